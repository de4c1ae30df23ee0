"""A camera's own process. OpenCV's reads block and sometimes never return, so they happen where they can be killed."""

import os
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np

from cellsense.core.errors import DeviceError
from cellsense.drivers.camera.memory import FrameRing
from cellsense.drivers.camera.source import Source
from cellsense.drivers.samples import Image

Backend = Callable[..., cv2.VideoCapture]

# Without the last two, FFmpeg studies a stream for seconds and then delivers those old frames as new.
NETWORK_OPTIONS = "rtsp_transport;tcp|fpsprobesize;0|analyzeduration;1"
DEFAULT_FILE_FPS = 30.0
ADVICE = {
    "network": "check its address and password, and that it is switched on",
    "v4l2": "another program may be using it; `cellsense devices` lists the cameras",
    "file": "it is not a video that FFmpeg can read",
}


def serve(connection: Connection, source: Source, first_index: int, backend: Backend) -> None:
    """For each request: send the stream's format, then a `FrameNotice` a frame, and at last a `DeviceError`."""
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"  # both libraries' messages quote the address, password and all
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    ring = FrameRing(first_index)
    while connection.recv():
        capture = None
        try:
            capture = _open(source, backend)
            connection.send(_format_of(capture, source))
            for image in _play(capture, source) if source.kind == "file" else _follow(capture, source):
                connection.send(ring.put(image, time.monotonic()))
        except DeviceError as error:
            connection.send(error)
        except cv2.error:
            connection.send(DeviceError(f"{source} sent a picture that OpenCV cannot decode"))
        if capture is not None:
            capture.release()


def _open(source: Source, backend: Backend) -> cv2.VideoCapture:
    if source.kind == "network":
        os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", NETWORK_OPTIONS)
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
        missing = source.kind != "network" and not Path(source.address).exists()
        advice = "it does not exist; `cellsense devices` lists the cameras" if missing else ADVICE[source.kind]
        raise DeviceError(f"cannot open {source}: {advice}")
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


def _format_of(capture: cv2.VideoCapture, source: Source) -> dict[str, Any]:
    """What the camera chose, which need not be what it was asked for."""
    code = (int(capture.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF).to_bytes(4, "little")
    return {
        "format": code.decode() if code.isalnum() else None,
        "width": int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)),
        "height": int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)),
        "fps": None if source.kind == "network" else round(capture.get(cv2.CAP_PROP_FPS), 2),  # streams only guess
    }


def _follow(capture: cv2.VideoCapture, source: Source) -> Iterator[Image]:
    """A live camera's pictures. It is given up at the first failure: later reads can succeed with an old picture."""
    last_stamp = None
    last_image: cv2.typing.MatLike = np.empty(0)
    while True:
        found, image = capture.read()
        if not found:
            raise DeviceError(f"{source} stopped sending pictures")
        stamp = capture.get(cv2.CAP_PROP_POS_MSEC)
        if stamp != last_stamp or not np.array_equal(image, last_image):
            yield cast(Image, image)
        last_stamp, last_image = stamp, image


def _play(capture: cv2.VideoCapture, source: Source) -> Iterator[Image]:
    """A video file at the pace of a camera, over and over."""
    own_fps = capture.get(cv2.CAP_PROP_FPS)
    period_s = 1 / (source.fps or (own_fps if own_fps > 0 else DEFAULT_FILE_FPS))
    due_s = time.monotonic()
    while True:
        found, image = capture.read()
        if not found:
            capture.set(cv2.CAP_PROP_POS_FRAMES, 0)
            found, image = capture.read()
        if not found:
            raise DeviceError(f"cannot play {source}: {ADVICE['file']}")
        time.sleep(max(due_s - time.monotonic(), 0))
        yield cast(Image, image)
        due_s = max(due_s + period_s, time.monotonic())
