import shutil

import pytest

from cellsense.app.cell import Cell
from cellsense.app.settings import load_settings
from cellsense.core.assets import MODELS
from cellsense.simulator.emulators.biotac import BioTacEmulator
from cellsense.simulator.force.signal import touches
from tests.harness import in_background


@pytest.fixture
def finger(tmp_path):
    with in_background(BioTacEmulator(tmp_path / "finger", touches(0))) as emulator:
        yield emulator


@pytest.fixture
def force_toml(finger):
    return f"""
[devices.finger]
driver = "biotac"
port = "{finger.path}"
[pipelines.force]
device = "finger"
"""


@pytest.fixture
def cell(start_cell, force_toml):
    daemon = start_cell(force_toml)
    daemon.wait_for_result("force")
    return daemon


@pytest.fixture
def cell_in_process(tmp_path, monkeypatch):
    """`cell_in_process(toml)` gives a `Cell` that is not yet running."""
    monkeypatch.chdir(tmp_path)

    def build(toml):
        (tmp_path / "cell.toml").write_text(f"state = 'state'\n{toml}")
        return Cell(load_settings(tmp_path / "cell.toml"))

    return build


@pytest.fixture
def model_zip(tmp_path):
    return tmp_path / shutil.make_archive(tmp_path / "model", "zip", MODELS / "force", "biotac")
