import shutil

import pytest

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
def model_zip(tmp_path):
    return tmp_path / shutil.make_archive(tmp_path / "model", "zip", MODELS / "force", "biotac")
