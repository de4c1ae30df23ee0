import asyncio
import io
import json
import socket
import threading
import time
from functools import partial
from itertools import count, pairwise
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import PIL.ExifTags
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from cellsense.app.devices import Devices
from cellsense.app.hub import Hub
from cellsense.core.errors import DeviceError
from cellsense.drivers.camera.demand import Demand, is_wanted
from cellsense.drivers.camera.driver import CameraSettings
from cellsense.drivers.camera.memory import SLOTS, FrameRing, read_frame
from cellsense.drivers.camera.picture import Jpeg, Picture
from cellsense.drivers.camera.source import without_secrets
from cellsense.drivers.samples import FrameNotice, Intrinsics
from cellsense.simulator.emulators.camera import CameraEmulator
from tests.devices.rig import Rig, process_of, until
from tests.devices.webcam import GOOD_READS, Webcam


def grey(shade, width=64):
    return np.full((48, width, 3), shade, np.uint8)


@pytest.fixture
def camera():
    """Each picture's shade is its number, which `shown` holds."""
    numbers = count()

    def picture(t_s):
        emulator.shown = next(numbers)
        return grey(emulator.shown % 256)

    emulator = CameraEmulator(picture, fps=20)
    return emulator


@pytest.fixture
def webcam(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))

    def rig(flaw=None, **settings):
        rig = Rig("camera", source="/dev/v4l/by-id/stand-in", **settings)
        rig.driver.backend = partial(Webcam, tmp_path / "log", flaw)
        rig.log = lambda: (tmp_path / "log").read_text().splitlines()
        return rig

    return rig


def test_a_frame_is_a_private_copy_until_it_is_overwritten_or_its_ring_closes():
    ring = FrameRing()
    notices = [ring.put(grey(shade, width=100 - shade)[:, ::-1], shade / 10) for shade in range(SLOTS + 1)]
    assert read_frame(notices[0]) is None
    read_frame(notices[1]).image[:] = 0
    for shade, frame in enumerate(map(read_frame, notices[1:]), 1):
        assert (frame.index, frame.t_s) == (shade, shade / 10)
        assert np.array_equal(frame.image, grey(shade, width=100 - shade))
    ring.close()
    assert read_frame(notices[-1]) is None


def test_a_notice_cannot_read_any_other_file(tmp_path):
    (tmp_path / "other").write_bytes(bytes(100))
    with (tmp_path / "other").open() as other:
        assert read_frame(FrameNotice(0, 0, 1, 1, f"/proc/self/fd/{other.fileno()}")) is None


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://admin:p@ss/w#rd@camera:554/live", "rtsp://admin:***@camera:554/live"),
        ("http://sesame@camera/video", "http://***@camera/video"),
        ("http://camera/cgi?user=a&PWD=sesame&size=2", "http://camera/cgi?user=a&PWD=***&size=2"),
        ("rtsp://camera/user=a_password=sesame_channel=1", "rtsp://camera/user=a_password=***"),
        ("http://camera:81/cgi?password=ses@me", "http://camera:***"),
        ("http://camera:8080/video", "http://camera:8080/video"),
        ("films/take@2.mp4", "films/take@2.mp4"),
    ],
)
def test_an_address_is_shown_without_its_secrets(address, shown):
    assert without_secrets(address) == shown


@given(st.text(st.characters(exclude_characters="="), min_size=1, max_size=20))
def test_no_password_shows_whatever_it_holds(password):
    assert without_secrets(f"rtsp://admin:{password}@camera/live") == "rtsp://admin:***@camera/live"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"source": "ftp://camera/video"}, "rtsp"),
        ({"source": "rtsp://camera/live", "password": "sesame"}, "needs a username"),
        ({"source": "rtsp://admin:sesame@camera/live", "username": "admin"}, "no login of its own"),
        ({"source": "/dev/video0", "username": "admin"}, "network address"),
        ({"source": "rtsp://camera/live", "gain": 0}, "for V4L2 cameras"),
        ({"source": "/dev/video0", "roi": [-1, 0, 20, 20]}, "roi"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, words):
    with pytest.raises(ValidationError, match=words):
        CameraSettings(driver="camera", **settings)


def test_a_login_moved_into_its_own_keys_is_shown_as_before_so_that_calibrations_still_apply():
    settings = CameraSettings(driver="camera", source="rtsp://camera/live", username="admin", password="a#b/c")
    assert str(settings.to_source()) == without_secrets("rtsp://admin:a%23b%2Fc@camera/live")


async def test_after_an_idle_spell_the_next_frame_is_a_new_one(camera):
    async with camera, Rig("camera", source=camera.url, timeout_s=10) as rig:
        await rig.more()
        await asyncio.sleep(2)
        trigger_s, number = time.monotonic(), camera.shown
        await until(lambda: rig.samples[-1].t_s > trigger_s)
        frame = read_frame(rig.samples[-1])
    assert frame.image.mean() >= number - 3
    assert rig.driver.details == {"source": camera.url, "format": "MJPG", "width": 64, "height": 48, "fps": None}
    assert read_frame(rig.samples[-1]) is None, "the memory goes with the process"


async def test_a_stall_an_unplug_and_a_killed_process_each_heal_and_keep_the_password(camera, caplog, capfd):
    async with camera, Rig("camera", source=camera.url.replace("//", "//admin:sesame@")) as rig:
        await rig.more()
        camera.frozen = True
        await rig.fault()
        camera.frozen = False
        await rig.more()
        camera.unplug()
        await rig.fault("cannot open http://admin:***@127.0.0.1")
        camera.plug()
        process_of(*await rig.more()).kill()
        await rig.fault()
        await rig.more()
    assert all(earlier.index < later.index for earlier, later in pairwise(rig.samples))
    shown = [json.dumps(rig.driver.health()), repr(rig.driver.settings), rig.driver.settings.model_dump_json()]
    assert "sesame" not in "".join([*shown, caplog.text, *capfd.readouterr()])


async def test_a_still_scene_is_live_but_a_repeated_picture_is_never_delivered_even_after_reopening(camera):
    camera.picture = lambda t_s: grey(128)
    async with camera, Rig("camera", source=camera.url) as rig:
        await rig.more(20)
        camera.repeating = True
        await rig.fault(camera.url, "is frozen")
        delivered, rig.driver.last_error = len(rig.samples), ""
        await rig.fault("is frozen")
        assert len(rig.samples) == delivered
        camera.repeating = False
        await rig.more()


def as_camera_sends(shade, **options):
    """The right half is white."""
    image, file = grey(shade), io.BytesIO()
    image[:, 32:] = 255
    PIL.Image.fromarray(image).save(file, "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize("roi", [None, (16, 8, 32, 16)])
async def test_a_cameras_jpegs_are_decoded_only_by_their_users_and_never_turned_or_in_part(camera, roi):
    turned = PIL.Image.Exif()
    turned[PIL.ExifTags.Base.Orientation] = 6
    sent = [as_camera_sends(10), as_camera_sends(50, exif=turned), as_camera_sends(90)[:-12], b"\xff\xd8 noise"]
    camera._encode = lambda scene: sent[camera.shown % 4]
    async with camera, Rig("camera", source=camera.url, roi=roi) as rig:
        notices = await rig.more(9)
        frames = [frame for frame in map(read_frame, rig.samples[-6:]) if frame]
    assert {bool(notice.jpeg_bytes) for notice in notices} == {True, False}
    assert {frame.image[0, 0, 0] for frame in frames} == {10, 50}
    assert {(frame.image.shape, frame.image[0, -1, 0]) for frame in frames} == {
        ((16, 32, 3) if roi else (48, 64, 3), 255)
    }
    assert {frame.jpeg for frame in frames} == ({None} if roi else {None, sent[0]})


def test_a_frozen_camera_is_noticed_although_it_writes_the_time_into_its_jpegs():
    first, again, other = (
        Jpeg(as_camera_sends(shade, comment=str(t_s)), (64, 48)) for t_s, shade in enumerate([9, 9, 19])
    )
    assert again.data != first.data and again.repeats(first) and not other.repeats(first)


async def test_a_process_that_was_only_held_up_is_kept(camera):
    async with camera, Rig("camera", source=camera.url, timeout_s=2) as rig:
        process = process_of(*await rig.more())
        process.suspend()
        await rig.fault("no new picture")
        process.resume()
        assert process_of(*await rig.more()) == process


async def test_a_scene_that_is_slow_to_draw_does_not_silence_the_emulator(camera):
    async with camera, Rig("camera", source=camera.url, timeout_s=10) as rig:
        await rig.more()
        drawn = threading.Event()
        camera.picture = lambda t_s: grey(drawn.wait(30))
        await rig.more(6)
        drawn.set()


async def test_a_silent_rtsp_listener_fails_at_the_set_timeout_and_not_ffmpegs_own():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        source = f"rtsp://127.0.0.1:{silent.getsockname()[1]}/live"
        async with asyncio.timeout(25), Rig("camera", source=source, open_timeout_s=0.5) as rig:
            await rig.fault("cannot open")


@pytest.fixture
def film(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "a film.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for shade in (0, 100, 200):
        writer.write(grey(shade))
    writer.release()
    return str(tmp_path / "a film.avi")


async def test_a_video_file_plays_round_and_round(film):
    async with Rig("camera", source=film) as rig:
        notices = await rig.more(5)
        assert [round(read_frame(notice).image.mean(), -2) for notice in notices] == [0, 100, 200, 0, 100]
    assert notices[-1].t_s - notices[1].t_s > 0.19, "it is paced"


async def test_frames_that_nobody_wants_are_counted_without_their_pixels(film):
    async def have_pixels():
        """The first may have been under way."""
        return {read_frame(notice) is not None for notice in (await rig.more(4))[2:]}

    async with Rig("camera", source=film, roi=(0, 0, 32, 16), timeout_s=10) as rig:
        rig.driver.demand.want("slow", time.monotonic() + 1000)
        assert await have_pixels() == {False}
        rig.driver.demand.want("eager", time.monotonic())
        assert await have_pixels() == {True}
        rig.driver.demand.want("eager", None)
        assert await have_pixels() == {False}
    assert [(each.index, each.width) for each in rig.samples] == [(index, 32) for index in range(len(rig.samples))]


async def test_a_wait_for_a_frame_asks_for_pixels_and_gives_up_on_a_camera_whose_frames_are_all_damaged():
    async def send():
        while True:
            await asyncio.sleep(0.001)
            wishes.add(is_wanted(demand.path))
            hub.topic("eye").publish(ring.skip((64, 48), time.monotonic()))
            hub.topic("eye").publish(ring.put_jpeg(Jpeg(b"noise", (64, 48)), time.monotonic()))

    hub, ring, demand, wishes = Hub(), FrameRing(), Demand(), set()
    devices = Devices(hub)
    devices["eye"] = SimpleNamespace(sample_type=FrameNotice, demand=demand)
    devices.want_frames("eye", "pipeline", time.monotonic() + 1000)
    sending = asyncio.create_task(send())
    assert (await devices.next_frame("eye")).jpeg_bytes
    assert True in wishes and not is_wanted(demand.path)
    with pytest.raises(DeviceError, match="10 pictures in a row that cannot be read"):
        await devices.frame("eye")
    sending.cancel()
    ring.close()


def test_a_video_in_shared_memory_is_no_device():
    assert CameraSettings(driver="camera", source="/dev/shm/film.mp4").to_source().kind == "file"


async def test_a_missing_camera_names_the_command_that_lists_them(tmp_path):
    async with Rig("camera", source=str(tmp_path / "absent")) as rig:
        await rig.fault("does not exist", "cellsense devices")


async def test_mjpg_is_asked_for_first_and_the_real_format_is_reported(webcam):
    async with webcam(width=1280, height=720, fps=30, exposure_ms=12.5, roi=[8, 4, 32, 16]) as rig:
        (notice,) = await rig.more()
    assert (notice.width, notice.height) == (32, 16)
    assert rig.log() == [
        f"open {cv2.CAP_V4L2}",
        f"set 6 {0x47504A4D}",
        "set 3 1280",
        "set 4 720",
        "set 5 30",
        "set 38 2",
        "set 21 1",
        "set 15 125",
    ]
    assert rig.driver.details["exposure_ms"] == 10
    assert rig.driver.details.items() >= {"format": "YUYV", "width": 64, "height": 48, "fps": 10}.items()


async def test_a_control_that_the_webcam_lacks_is_named(webcam):
    async with webcam(gain=4) as rig:
        await rig.fault("remove gain")


def test_a_roi_cuts_the_depth_too_and_moves_the_principal_point():
    depth = np.arange(48 * 64, dtype=np.uint16).reshape(48, 64)
    whole = Picture(np.dstack([depth % 251] * 3).astype(np.uint8), depth, Intrinsics(500, 501, 32, 24))
    part = whole.cropped((10, 4, 54, 20))
    assert part.image.shape == (20, 54, 3) and part.intrinsics == Intrinsics(500, 501, 22, 20)
    assert (part.depth[0, 0], part.image[0, 0, 0]) == (4 * 64 + 10, (4 * 64 + 10) % 251)
    with pytest.raises(DeviceError, match="past the 64 x 48 picture"):
        whole.cropped((11, 4, 54, 20))


def test_each_roi_is_another_camera_to_a_calibration():
    rois = [None, [0, 0, 32, 32], [1, 0, 32, 32]]
    names = [Rig("camera", source="/dev/video0", roi=roi).driver.details["source"] for roi in rois]
    assert names[0] == "/dev/video0" and len(set(names)) == 3


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [("fails once", "stopped sending"), ("repeats", "frozen"), ("blocks", "no new picture"), ("grows", "megapixels")],
)
async def test_a_webcam_that_fails_repeats_or_blocks_is_unhealthy_until_reopened(webcam, flaw, cause):
    async with webcam(flaw) as rig:
        await rig.fault(cause)
        assert len(rig.samples) == GOOD_READS - 1
        (notice,) = await rig.more()
        assert read_frame(notice).image.mean() >= 100
    assert rig.log().count(f"open {cv2.CAP_V4L2}") == 2
