"""Against pylon's own camera emulator. Every test names its interface, so that no search reaches a network."""

import sys
from unittest.mock import Mock

import pytest

from cellsense.core.errors import DeviceError, InputError
from cellsense.drivers.basler import driver as basler
from cellsense.drivers.camera.memory import read_frame
from tests.devices.rig import Rig, process_of

pytest.importorskip("pypylon.pylon")
FIRST = {"interface": "emulator", "serial": "0815-0000"}


@pytest.fixture(autouse=True)
def two_cameras(monkeypatch):
    monkeypatch.setenv("PYLON_CAMEMU", "2")


def opened(**settings):
    return basler.open_camera(basler.BaslerSettings(driver="basler", **FIRST | settings))


async def test_it_streams_its_roi_with_the_exposure_and_gain_asked_for_and_comes_back_after_a_crash():
    async with Rig("basler", **FIRST, roi=[100, 50, 320, 240], exposure_ms=2.5, gain=6, fps=10, timeout_s=10) as rig:
        (notice,) = await rig.more()
        image = read_frame(notice).image
        assert image.shape == (240, 320, 3) and image.std() > 10
        process_of(notice).kill()
        await rig.fault("0815-0000")
        assert (await rig.more())[0].index > notice.index
    chosen = [rig.driver.details[key] for key in ("exposure_ms", "gain", "fps", "width")]
    assert chosen == pytest.approx([2.5, 6, 10, 1024], rel=0.01)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"serial": None}, r"several Basler cameras \(0815-0000, 0815-0001\)"),
        ({"serial": "123"}, "123 was not found .found: 0815-0000"),
        ({"gain": 100}, "gain is 100; this camera takes 0 to 48"),
    ],
)
def test_what_cannot_work_says_what_would(settings, words):
    with pytest.raises(DeviceError, match=words), opened(**settings):
        pass


def test_the_set_that_is_loaded_is_the_one_that_the_camera_starts_with():
    camera = Mock()  # the emulator accepts the command, but restores nothing
    camera.UserSetDefault.Value = "UserSet2"
    basler._load_start_up_set(camera)
    assert camera.UserSetSelector.Value == "UserSet2" and camera.UserSetLoad.Execute.called


def test_the_names_of_older_cameras_work_too(monkeypatch):
    monkeypatch.setattr(basler, "EXPOSURE_US", ("Absent", basler.EXPOSURE_US[1]))
    monkeypatch.setattr(basler, "GAIN", ("Absent", basler.GAIN[1]))
    with opened(exposure_ms=5, gain=300) as stream:
        assert (stream.details["exposure_ms"], stream.details["gain"]) == (5, 300)


def test_incomplete_pictures_are_skipped_until_nothing_else_comes(monkeypatch):
    pictures, losses = basler._pictures, [3, 1000]

    def lose_packets(pylon, camera, settings):
        camera.ForceFailedBufferCount.Value = losses.pop(0)
        camera.ForceFailedBuffer.Execute()
        return pictures(pylon, camera, settings)

    monkeypatch.setattr(basler, "_pictures", lose_packets)
    with opened(timeout_s=30) as stream:
        assert all(next(stream.pictures).image.std() > 10 for _ in range(4))
    with pytest.raises(DeviceError, match="incomplete pictures"), opened(timeout_s=1, fps=20) as stream:
        list(stream.pictures)


def test_without_pypylon_it_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypylon.pylon", None)
    with pytest.raises(InputError, match=r"pip install '\.\[basler\]'"), opened():
        pass
