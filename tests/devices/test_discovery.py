import asyncio
import json
import sys
from itertools import repeat
from pathlib import Path

import pytest
from serial.tools.list_ports_common import ListPortInfo

from cellsense.app.cli.devices import devices
from cellsense.app.cli.init import init
from cellsense.drivers import discovery
from cellsense.drivers.samples import EmgSample, ImuSample, TactileFrame
from cellsense.simulator.emulators.biotac import BioTacEmulator
from cellsense.simulator.emulators.bno055 import Bno055Emulator
from cellsense.simulator.emulators.myo import ADDRESS, MyoEmulator
from tests.devices.rig import Wire


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A /dev and /sys of our own. Calling it adds a serial port, and gives the path where its device belongs."""
    ports = []
    monkeypatch.setattr(discovery, "DEV", tmp_path)
    monkeypatch.setattr(discovery, "VIDEO_CLASS", tmp_path / "video4linux")
    monkeypatch.setattr(discovery, "comports", lambda: ports)

    def add_port(name, vid=None, pid=None):
        ports.append(port := ListPortInfo(str(tmp_path / name)))
        port.vid, port.pid = vid, pid
        return tmp_path / name

    return add_port


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return str(path)


async def test_the_command_tells_the_devices_apart_and_hears_the_armbands(tmp_path):
    async with (
        BioTacEmulator(tmp_path / "a", repeat(TactileFrame(0, 9, range(24)))),
        Bno055Emulator(tmp_path / "b", repeat(ImuSample(0, (0, 0, 0), (0, 0, 0), (1, 0, 0, 0)))),
        MyoEmulator(tmp_path / "c", repeat(EmgSample(0, [0] * 8))),
        Wire(tmp_path / "d", "none"),
    ):
        command = [Path(sys.executable).with_name("cellsense"), "devices", *(tmp_path / name for name in "abcde")]
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        finger, imu, dongle, stranger, absent = map(json.loads, (await process.communicate())[0].splitlines())
    assert (finger["driver"], finger["details"]) == ("biotac", {"electrodes": 24})
    assert (imu["driver"], imu["path"]) == ("bno055", str(tmp_path / "b"))
    assert dongle["details"] == {"armbands": [{"address": ADDRESS, "address_type": 0, "rssi_dbm": -57}]}
    assert (stranger["driver"], stranger["seems"]) == (None, "nothing that CellSense knows")
    assert "does not exist" in absent["seems"]


async def test_ports_and_cameras_are_listed_by_their_stable_paths(machine, tmp_path):
    by_id = link(tmp_path / "serial/by-id/usb-Bluegiga", machine("ttyACM0", 0x2458, 1))
    link(tmp_path / "serial/by-path/pci-0", tmp_path / "ttyACM0")
    camera = link(tmp_path / "v4l/by-path/pci-1-video-index0", tmp_path / "video0")
    for index in range(2):
        (node := tmp_path / f"video4linux/video{index}").mkdir(parents=True)
        (node / "name").write_text("HD Webcam\n")
        (node / "index").write_text(f"{index}\n")
    found = await discovery.discover()
    assert [(one.path, one.usb_id, one.name) for one in found] == [
        (by_id, "2458:0001", None),
        (camera, None, "HD Webcam"),
    ]


async def test_by_default_no_port_is_opened_and_a_dongle_is_known_by_its_usb_id(machine, monkeypatch, tmp_path, capfd):
    monkeypatch.setattr(discovery, "_open_files", set)
    async with Wire(machine("ttyUSB0", 0x403, 0x6001), "") as gripper, Wire(machine("ttyACM0", 0x2458, 1), "") as myo:
        await asyncio.to_thread(devices)
        await asyncio.to_thread(init, config=tmp_path / "cell.toml")
    assert gripper.heard == myo.heard == b""
    assert f"equipment is on them: {gripper.path}." in capfd.readouterr().err
    assert f'\nport = "{myo.path}"' in (tmp_path / "cell.toml").read_text()


async def test_built_in_and_busy_ports_are_left_alone(machine):
    async with Wire(machine("ttyS0"), "none") as console, Wire(machine("ttyUSB0", 0x403, 0x6001), "none") as gripper:
        built_in, busy = await discovery.discover(probe=True)
    assert "built-in" in built_in.seems
    assert "in use" in busy.seems
    assert console.heard == gripper.heard == b""


async def test_a_known_dongle_is_scanned_at_once(machine, monkeypatch):
    monkeypatch.setattr(discovery, "_open_files", set)  # an emulator holds its own port open
    async with MyoEmulator(machine("ttyACM0", 0x2458, 1), repeat(EmgSample(0, [0] * 8))) as dongle:
        dongle.addresses = []
        (found,) = await discovery.discover(probe=True)
    assert found.driver == "myo"
    assert "no armband in range" in found.seems
