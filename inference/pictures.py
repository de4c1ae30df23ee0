"""Pictures from a user's files: one image, a folder of them, or a video. Messages name the file, not its folder."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import cv2

from cellsense.core.errors import InputError
from cellsense.drivers.pixels import check_pixels, decode_picture
from cellsense.drivers.samples import Frame, Image

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
DEPTH_ENDING = ".depth.png"
FAILED_READS_AT_THE_END = 1000  # OpenCV reports a damaged frame and a video's end alike; each try takes 15 µs
DURATION_SLACK_S = 1.0  # a file's stated length may be that of its sound


def read_image(path: Path, upright: bool = True) -> Image:
    """BGR, turned as its EXIF data says. A lens is calibrated on what the sensor saw, so not `upright`."""
    try:
        with path.open("rb") as file:
            return decode_picture(file, path.name, cv2.IMREAD_COLOR | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def size_of(image: Image) -> str:
    return f"{image.shape[1]} x {image.shape[0]}"


def is_depth_file(path: Path) -> bool:
    return path.name.lower().endswith(DEPTH_ENDING)


def image_files(folder: Path) -> list[Path]:
    """A folder's pictures by name, without depth maps or the hidden companions that macOS leaves beside them."""
    files = (path for path in folder.iterdir() if not path.name.startswith(".") and not is_depth_file(path))
    return sorted(path for path in files if path.suffix.lower() in IMAGE_SUFFIXES)


def holds_stills(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES


def read_frames(path: Path) -> Iterator[Frame]:
    """Still pictures carry `file`, since they are unrelated to each other; a video's frames do not."""
    if holds_stills(path):
        files = image_files(path) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} holds no pictures; expected files ending in {', '.join(sorted(IMAGE_SUFFIXES))}")
        for index, file in enumerate(files):
            yield Frame(float(index), index, read_image(file), file.name)
    else:
        with open_video(path) as capture:
            yield from _read_video(capture, path.name)


@contextmanager
def open_video(path: Path) -> Iterator[cv2.VideoCapture]:
    if not path.is_file():
        raise InputError(f"{path}: No such file or directory")
    capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    try:
        _check_frame_size(capture, path.name)
        yield capture
    finally:
        capture.release()


def next_frame(capture: cv2.VideoCapture, index: int, name: str) -> Frame | None:
    """None for a damaged frame, and at the end."""
    if not capture.grab():
        return None
    _check_frame_size(capture, name)  # it can change part-way
    found, image = capture.retrieve()
    return Frame(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, index, cast(Image, image)) if found else None


def _check_frame_size(capture: cv2.VideoCapture, name: str) -> None:
    check_pixels(int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), name)


def _read_video(capture: cv2.VideoCapture, name: str) -> Iterator[Frame]:
    """Reads on past damaged frames, and logs what was lost."""
    last, read, failed = None, 0, 0
    while failed < FAILED_READS_AT_THE_END:
        if frame := next_frame(capture, (last.index + 1 if last else 0) + failed, name):
            last, read, failed = frame, read + 1, 0
            yield frame
        else:
            failed += 1
    if last is None:
        raise InputError(f"{name} is neither a picture nor a readable video")
    if skipped := last.index + 1 - read:
        log.warning("%s: skipped %d damaged frame%s, and read %d", name, skipped, "s" if skipped > 1 else "", read)
    fps = capture.get(cv2.CAP_PROP_FPS)
    stated_s = (capture.get(cv2.CAP_PROP_FRAME_COUNT) - 1) / fps if fps > 0 else 0
    if last.t_s < stated_s - DURATION_SLACK_S:
        log.warning("%s: the pictures end at %.1f s of %.1f s; the file may be cut short", name, last.t_s, stated_s)
