import asyncio
import subprocess
import sys
import tomllib
from itertools import count, pairwise

from cellsense.drivers.camera.memory import read_frame
from cellsense.drivers.samples import EmgSample
from cellsense.inference.force.files import read_frames
from cellsense.inference.tables import Table
from cellsense.simulator.cell import simulated_cell
from cellsense.simulator.emulators.myo import ADDRESS, MyoEmulator
from cellsense.simulator.stages import recorded
from tests.devices.rig import Rig
from tests.harness import free_port, in_background, receive, wait_for


def simulate(folder, *arguments):
    """With nothing on its standard input, it ends as soon as it is ready."""
    command = [
        sys.executable,
        "-m",
        "cellsense.simulator.demo",
        "--folder",
        folder,
        "--url",
        f"http://127.0.0.1:{free_port()}",
    ]
    return subprocess.run([*command, *arguments], input="", capture_output=True, text=True, timeout=60)


def test_the_simulator_ends_with_its_input_and_keeps_its_addresses_from_run_to_run(tmp_path):
    folder, cells = tmp_path / 'a "folder" é', []
    for _ in range(2):
        done = simulate(folder)
        assert (done.returncode, done.stdout, done.stderr) == (0, "ready\n", "")
        cells.append(tomllib.loads((folder / "cell.toml").read_text()))
    assert cells[0]["devices"] == cells[1]["devices"]
    assert cells[0]["devices"]["finger"]["port"] == str(folder / "finger")
    assert set(cells[0]["pipelines"]) == {"force", "cursor", "pick", "emg", "points"}
    assert not (folder / "finger").is_symlink()


def test_a_folder_without_recordings_is_named(tmp_path):
    done = simulate(tmp_path, "--recordings", tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f"{tmp_path} has no cursor/test")


async def test_real_recordings_come_through_the_real_drivers_unchanged(tmp_path, real_data):
    async def first_sample(table):
        async with Rig(table.pop("driver"), **table) as rig:
            (sample,) = await rig.more()
            return read_frame(sample) if "source" in table else sample

    async with simulated_cell(tmp_path, recorded(real_data)):
        tables = tomllib.loads((tmp_path / "cell.toml").read_text())["devices"]
        finger, imu, armband, bin_frame, arm_frame = await asyncio.gather(*map(first_sample, tables.values()))
    assert list(finger.electrodes) in [frame.electrodes for frame in read_frames(real_data / "force/trial2.csv")]
    motion = Table.read(min(real_data.glob("cursor/test/*.csv"))).numbers(["lax", "lay", "laz"])
    assert list(imu.linear_m_s2) in motion.round(2).tolist()
    muscles = Table.read(min(real_data.glob("emg/armband/test/*.csv"))).numbers([f"emg{i}" for i in range(8)])
    assert list(armband.channels) in muscles.tolist()
    assert (bin_frame.image.shape, arm_frame.image.shape) == ((960, 1280, 3), (480, 640, 3))


def test_a_consumer_that_stalls_for_six_seconds_does_not_cost_the_armband_a_sample(tmp_path, start_cell):
    band = MyoEmulator(tmp_path / "myo", (EmgSample(0, [n % 100] * 8) for n in count()))
    with in_background(band):
        cell = start_cell(f'[devices.armband]\ndriver = "myo"\nport = "{band.path}"\naddress = "{ADDRESS}"')
        wait_for(lambda: cell.status()["devices"]["armband"]["state"] == "streaming")
        with cell.stream("armband", max_queue=1, close_timeout=0), cell.stream("armband") as attentive:
            counts = [sample["channels"][0] for sample in receive(attentive, 6 * 200)]
        assert all(later == (earlier + 1) % 100 for earlier, later in pairwise(counts))
        assert cell.status()["devices"]["armband"]["connections"] == 1


def test_the_plate_and_the_wearer_follow_their_cues_and_the_cursor_has_a_camera(demo):
    demo.wait_for_result("emg")
    demo.call("pipelines/emg/check")
    demo.wait_for_result("force")
    wait_for(lambda: demo.call("pipelines/force/collection")["direction"])
    assert [demo.call("pipelines/force/check_mount", press=press)["off_deg"] for press in ("pad", "tip")] == [0, 0]
    cues = wait_for(lambda: (cues := demo.call("pipelines/emg/cues"))["phase"] == "done" and cues)
    assert cues["checked"]["passed"]
    assert "Fixes from the camera" in demo.http.get("/pipelines/cursor").text
