"""Pictures through OpenCV. All of this runs in the camera's own process."""

import os
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from math import inf
from pathlib import Path
from typing import Any, cast

import cv2

from cellsense.core.errors import DeviceError
from cellsense.drivers.camera.demand import is_wanted
from cellsense.drivers.camera.diagnosis import NOT_A_VIDEO, diagnose
from cellsense.drivers.camera.picture import START_OF_SCAN, Jpeg, Picture, Skipped
from cellsense.drivers.camera.process import Stream, paced
from cellsense.drivers.camera.source import Source
from cellsense.drivers.pixels import check_pixels, size_in_header
from cellsense.drivers.samples import Image

Backend = Callable[..., cv2.VideoCapture]
Size = tuple[int, int]

# Without the last two, FFmpeg studies a stream for seconds and then delivers those old frames as new.
NETWORK_OPTIONS = "rtsp_transport;tcp|tls_verify;1|fpsprobesize;0|analyzeduration;1"
UNDECODED = {"v4l2": (cv2.CAP_PROP_CONVERT_RGB, 0), "network": (cv2.CAP_PROP_FORMAT, -1)}
EXIF = b"Exif\0\0"
DEFAULT_FILE_FPS = 30.0
FAILED_READS_AT_THE_END = 100  # fewer in a row are damaged packets in a file
FAILED_READS_AT_THE_START = 20  # beyond those that time out: a decoder rejects what comes before a keyframe
V4L2_MANUAL_EXPOSURE = 1
V4L2_EXPOSURE_UNIT_MS = 0.1


@contextmanager
def open_capture(source: Source, backend: Backend, demand: Path) -> Iterator[Stream]:
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"  # both libraries' messages quote the address, password and all
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture = None
    try:
        capture = _open(source, backend)
        _checked_size(capture, source)
        details = _set_exposure_and_gain(capture, source) | _format_of(capture, source)
        grabs = _play(capture, source) if source.kind == "file" else _follow(capture, source)
        images = (_retrieve(capture, source) for _ in grabs)
        mjpeg = source.kind != "file" and details["format"] == "MJPG"
        # H.264 and its kin drop the sensor's noise, and rightly repeat the picture of a still scene.
        noisy = mjpeg or source.kind == "v4l2"
        pictures: Iterator[Picture | Jpeg | Skipped]
        if mjpeg and capture.set(*UNDECODED[source.kind]):
            pictures = _jpegs(images, source)
        elif noisy:  # each is needed, to tell whether the camera has frozen
            pictures = map(Picture, images)
        else:
            pictures = (Picture(_retrieve(capture, source)) if is_wanted(demand) else Skipped(size) for size in grabs)
        yield Stream(details, pictures, noisy)
    except cv2.error:
        raise DeviceError(f"{source} sent a picture that OpenCV cannot decode") from None
    finally:
        if capture is not None:
            capture.release()


def _open(source: Source, backend: Backend) -> cv2.VideoCapture:
    if source.kind == "network":
        os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", NETWORK_OPTIONS)
        # The OpenSSL inside OpenCV looks for authorities where the machine that built it kept them.
        if authorities := source.ca_file or ssl.get_default_verify_paths().cafile:
            os.environ["SSL_CERT_FILE"] = str(authorities)
        options = {  # these count only when given at opening
            cv2.CAP_PROP_OPEN_TIMEOUT_MSEC: round(source.open_timeout_s * 1000),
            cv2.CAP_PROP_READ_TIMEOUT_MSEC: round(source.timeout_s * 1000),
            cv2.CAP_PROP_N_THREADS: 1,  # each further decoding thread holds a frame back
        }
        capture = backend(source.address, cv2.CAP_FFMPEG, [number for pair in options.items() for number in pair])
    elif source.kind == "v4l2":
        capture = backend(source.address, cv2.CAP_V4L2)
        _configure(capture, source)
    else:
        capture = backend(str(Path(source.address).absolute()), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    if not capture.isOpened():
        raise DeviceError(f"cannot open {source}: {diagnose(source)}")
    return capture


def _configure(capture: cv2.VideoCapture, source: Source) -> None:
    wishes = {  # in this order: the format limits the sizes, and the size limits the rates
        cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"MJPG"),
        cv2.CAP_PROP_FRAME_WIDTH: source.width,
        cv2.CAP_PROP_FRAME_HEIGHT: source.height,
        cv2.CAP_PROP_FPS: source.fps,
        cv2.CAP_PROP_BUFFERSIZE: 2,  # 1 can halve the rate
    }
    for setting, value in wishes.items():
        if value is not None:
            capture.set(setting, value)


def _set_exposure_and_gain(capture: cv2.VideoCapture, source: Source) -> dict[str, Any]:
    """Gives what the camera chose: it takes the nearest value that it has."""
    chosen = {}
    if source.exposure_ms is not None:
        capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, V4L2_MANUAL_EXPOSURE)
        if not capture.set(cv2.CAP_PROP_EXPOSURE, round(source.exposure_ms / V4L2_EXPOSURE_UNIT_MS)):
            raise DeviceError(f"{source} does not let its exposure be set; remove exposure_ms")
        chosen["exposure_ms"] = round(capture.get(cv2.CAP_PROP_EXPOSURE) * V4L2_EXPOSURE_UNIT_MS, 1)
    if source.gain is not None:
        if not capture.set(cv2.CAP_PROP_GAIN, source.gain):
            raise DeviceError(f"{source} does not let its gain be set; remove gain")
        chosen["gain"] = capture.get(cv2.CAP_PROP_GAIN)
    return chosen


def _format_of(capture: cv2.VideoCapture, source: Source) -> dict[str, Any]:
    """What the camera chose, which need not be what it was asked for."""
    code = (int(capture.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF).to_bytes(4, "little")
    return {
        "format": code.decode() if code.isalnum() else None,
        "width": int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)),
        "height": int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)),
        "fps": None if source.kind == "network" else round(capture.get(cv2.CAP_PROP_FPS), 2),  # streams only guess
    }


def _checked_size(capture: cv2.VideoCapture, source: Source) -> Size:
    width, height = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
    check_pixels(width, height, f"the picture of {source}")
    return width, height


def _grab(capture: cv2.VideoCapture, source: Source, attempts: int = 1, within_s: float = inf) -> Size | None:
    """Takes in the next picture, which can be retrieved until the one after."""
    deadline_s = time.monotonic() + within_s
    for _ in range(attempts):
        if capture.grab():
            return _checked_size(capture, source)  # a stream can change its size
        if time.monotonic() > deadline_s:
            break
    return None


def _retrieve(capture: cv2.VideoCapture, source: Source) -> Image:
    retrieved, image = capture.retrieve()
    if not retrieved:
        raise DeviceError(f"{source} sent a picture that OpenCV cannot decode")
    return cast(Image, image)


def _follow(capture: cv2.VideoCapture, source: Source) -> Iterator[Size]:
    """Grabs a live camera's pictures, up to the first failure after the first one: later grabs can give an old one."""
    wait_s = source.first_picture_timeout_s if source.kind == "network" else 0.0
    attempts = round(wait_s / source.timeout_s) + FAILED_READS_AT_THE_START
    if not (size := _grab(capture, source, attempts, wait_s)):
        advice = f"; its keyframes must come within first_picture_timeout_s, {wait_s:g} s" if wait_s else ""
        raise DeviceError(f"{source} opened, but sent no picture{advice}")
    while size:
        yield size
        size = _grab(capture, source)
    raise DeviceError(f"{source} stopped sending pictures")


def _jpegs(packets: Iterator[Image], source: Source) -> Iterator[Picture | Jpeg]:
    """Those without a header are left out. The first is decoded here, so a camera with only damaged ones is silent."""
    proven = False
    for packet in packets:
        data = packet.tobytes()
        if not (size := size_in_header(BytesIO(data))):
            continue
        check_pixels(*size, f"the picture of {source}")
        may_be_turned = EXIF in data[: data.rfind(START_OF_SCAN)]  # a reader would obey the tag, and no video does
        if may_be_turned or not proven:
            if (image := cv2.imdecode(packet, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)) is None:
                continue
            proven = True
        yield Picture(cast(Image, image)) if may_be_turned else Jpeg(data, size)


def _play(capture: cv2.VideoCapture, source: Source) -> Iterator[Size]:
    own_fps = capture.get(cv2.CAP_PROP_FPS)
    return paced(_round_and_round(capture, source), source.fps or (own_fps if own_fps > 0 else DEFAULT_FILE_FPS))


def _round_and_round(capture: cv2.VideoCapture, source: Source) -> Iterator[Size]:
    """Grabs a video file's pictures."""
    while True:
        if not (size := _grab(capture, source, FAILED_READS_AT_THE_END)):
            capture.set(cv2.CAP_PROP_POS_FRAMES, 0)
            size = _grab(capture, source, FAILED_READS_AT_THE_END)
        if not size:
            raise DeviceError(f"cannot play {source}: {NOT_A_VIDEO}")
        yield size
