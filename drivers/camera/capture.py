"""A camera's own process. OpenCV's reads block and sometimes never return, so they happen where they can be killed."""

import os
import ssl
import time
from collections.abc import Callable, Iterator
from math import inf
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np

from cellsense.core.errors import DeviceError, InputError
from cellsense.drivers.camera.diagnosis import NOT_A_VIDEO, diagnose
from cellsense.drivers.camera.memory import FrameRing
from cellsense.drivers.camera.source import Source
from cellsense.drivers.pixels import check_pixels
from cellsense.drivers.samples import Image

Backend = Callable[..., cv2.VideoCapture]

# Without the last two, FFmpeg studies a stream for seconds and then delivers those old frames as new.
NETWORK_OPTIONS = "rtsp_transport;tcp|tls_verify;1|fpsprobesize;0|analyzeduration;1"
DEFAULT_FILE_FPS = 30.0
FAILED_READS_AT_THE_END = 100  # fewer in a row are damaged packets in a file
FAILED_READS_AT_THE_START = 20  # beyond those that time out: a decoder rejects what comes before a keyframe
FROZEN_SHARE = 0.7  # of `timeout_s`, so that the cause is known by the time that results turn stale


def serve(connection: Connection, source: Source, first_index: int, backend: Backend) -> None:
    """For each request: send the stream's format, then a `FrameNotice` a frame, and at last a `DeviceError`."""
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"  # both libraries' messages quote the address, password and all
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    ring = FrameRing(first_index)
    while connection.recv():
        capture = None
        try:
            capture = _open(source, backend)
            _check_size(capture, source)
            stream_format = _format_of(capture, source)
            connection.send(stream_format)
            images = _play(capture, source) if source.kind == "file" else _follow(capture, source)
            # H.264 and its kin drop the sensor's noise, and rightly repeat the picture of a still scene.
            if source.kind == "v4l2" or (source.kind == "network" and stream_format["format"] == "MJPG"):
                images = _without_repeats(images, source)
            for image in images:
                connection.send(ring.put(image, time.monotonic()))
        except (DeviceError, InputError) as error:
            connection.send(DeviceError(str(error)))
        except cv2.error:
            connection.send(DeviceError(f"{source} sent a picture that OpenCV cannot decode"))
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


def _format_of(capture: cv2.VideoCapture, source: Source) -> dict[str, Any]:
    """What the camera chose, which need not be what it was asked for."""
    code = (int(capture.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF).to_bytes(4, "little")
    return {
        "format": code.decode() if code.isalnum() else None,
        "width": int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)),
        "height": int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)),
        "fps": None if source.kind == "network" else round(capture.get(cv2.CAP_PROP_FPS), 2),  # streams only guess
    }


def _check_size(capture: cv2.VideoCapture, source: Source) -> None:
    width, height = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
    check_pixels(int(width), int(height), f"the picture of {source}")


def _read(capture: cv2.VideoCapture, source: Source, attempts: int = 1, within_s: float = inf) -> Image | None:
    deadline_s = time.monotonic() + within_s
    for _ in range(attempts):
        if capture.grab():
            _check_size(capture, source)  # a stream can change its size
            return cast(Image | None, capture.retrieve()[1])
        if time.monotonic() > deadline_s:
            break
    return None


def _follow(capture: cv2.VideoCapture, source: Source) -> Iterator[Image]:
    """A live camera's pictures, up to the first failure after the first picture: later reads can give an old one."""
    wait_s = source.first_picture_timeout_s if source.kind == "network" else 0.0
    attempts = round(wait_s / source.timeout_s) + FAILED_READS_AT_THE_START
    if (image := _read(capture, source, attempts, wait_s)) is None:
        advice = f"; its keyframes must come within first_picture_timeout_s, {wait_s:g} s" if wait_s else ""
        raise DeviceError(f"{source} opened, but sent no picture{advice}")
    while image is not None:
        yield image
        image = _read(capture, source)
    raise DeviceError(f"{source} stopped sending pictures")


def _without_repeats(images: Iterator[Image], source: Source) -> Iterator[Image]:
    """A sensor's noise makes each picture differ from the last. The first is held back, as it may be a repeat too."""
    previous, changed_s, repeats = next(images), time.monotonic(), 0
    for image in images:
        # A few rows nearly always settle it.
        if np.array_equal(image[::64], previous[::64]) and np.array_equal(image, previous):
            repeats += 1
            if repeats > 1 and time.monotonic() - changed_s > FROZEN_SHARE * source.timeout_s:
                raise DeviceError(f"{source} is frozen, or sees only black or white: it repeats one picture")
        else:
            previous, changed_s, repeats = image, time.monotonic(), 0
            yield image


def _play(capture: cv2.VideoCapture, source: Source) -> Iterator[Image]:
    """A video file at the pace of a camera, over and over."""
    own_fps = capture.get(cv2.CAP_PROP_FPS)
    period_s = 1 / (source.fps or (own_fps if own_fps > 0 else DEFAULT_FILE_FPS))
    due_s = time.monotonic()
    while True:
        if (image := _read(capture, source, FAILED_READS_AT_THE_END)) is None:
            capture.set(cv2.CAP_PROP_POS_FRAMES, 0)
            image = _read(capture, source, FAILED_READS_AT_THE_END)
        if image is None:
            raise DeviceError(f"cannot play {source}: {NOT_A_VIDEO}")
        time.sleep(max(due_s - time.monotonic(), 0))
        yield image
        due_s = max(due_s + period_s, time.monotonic())
