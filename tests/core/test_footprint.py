"""What a running daemon does without, to keep its memory small."""

import subprocess
import sys

import psutil

import cellsense
from cellsense.inference.emg.generated import Prompt

IMPORT_A_DAEMON = """
import pkgutil, sys
import cellsense.app.daemon
from cellsense.drivers.registry import driver_class
from cellsense.kinds.registry import find_kind
for kind in map(find_kind, ["force", "cursor", "emg", "pick", "points"]):
    pkgutil.resolve_name(kind.pipeline), pkgutil.resolve_name(kind.workflow)
for driver in ["biotac", "bno055", "myo", "camera"]:
    driver_class(driver)
print(*sys.modules)
"""


def test_five_pipelines_load_no_library_that_only_fitting_and_training_need():
    loaded = subprocess.run([sys.executable, "-c", IMPORT_A_DAEMON], capture_output=True, text=True, check=True).stdout
    assert not {"scipy", "sklearn", "torch", "matplotlib", "onnx", "rich"} & set(loaded.split())


async def test_the_generator_gets_a_process_at_its_first_request_and_replays_from_before_it(cell_in_process):
    def helpers():
        return set(psutil.Process().children())

    cell = cell_in_process("devices.band = { driver = 'push', samples = 'emg' }\npipelines.emg.device = 'band'")
    before, folder = helpers(), cell.state.recordings / "shift"
    async with cell.running():
        generator = cell.runners["emg"].companions["generated"]
        await generator.swap(generator.model)
        await cell.recorder.start(folder, [])
        assert len(helpers() - before) == 1  # the recording's writer
        live = await generator.process(Prompt(0.0, [[25] * 8] * 150, "relax", seed=1))
        assert len(helpers() - before) == 2
    [again] = cellsense.infer("emg", folder, name="emg.generated")
    assert again["samples"] == live["samples"]
