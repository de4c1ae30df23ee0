from contextlib import ExitStack

import pytest

from cellsense.simulator.emulators.biotac import BioTacEmulator
from cellsense.simulator.force.signal import touches
from tests.harness import in_background


@pytest.fixture
def add_finger(tmp_path):
    """`add_finger(pipeline)` starts an emulated finger, and gives it with its part of a cell.toml."""
    with ExitStack() as running:

        def add(pipeline, frames=None):
            device = f"{pipeline}_sensor"
            finger = running.enter_context(in_background(BioTacEmulator(tmp_path / device, frames or touches(0))))
            return finger, (
                f'[devices.{device}]\ndriver = "biotac"\nport = "{finger.path}"\n'
                f'[pipelines.{pipeline}]\nkind = "force"\ndevice = "{device}"\n'
            )

        yield add
