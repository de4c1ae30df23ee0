"""Pictures from a user's files: one image, a folder of them, or a video."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from cellsense.core.errors import InputError
from cellsense.drivers.samples import Frame, Image

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}


def read_image(path: Path, upright: bool = True) -> Image:
    """BGR, turned as its EXIF data says. A lens is calibrated on what the sensor saw, so not `upright`."""
    try:
        data = np.frombuffer(path.read_bytes(), np.uint8)
        image = cv2.imdecode(data, cv2.IMREAD_COLOR | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"{path} is not a readable picture")
    return cast(Image, image)


def size_of(image: Image) -> str:
    return f"{image.shape[1]} x {image.shape[0]}"


def image_files(folder: Path) -> list[Path]:
    """A folder's pictures by name, without the hidden companions that macOS leaves beside them."""
    files = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in files if path.suffix.lower() in IMAGE_SUFFIXES)


def read_frames(path: Path) -> Iterator[Frame]:
    """Still pictures carry `file`, since they are unrelated to each other; a video's frames do not."""
    if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
        files = image_files(path) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} holds no pictures; expected files ending in {', '.join(sorted(IMAGE_SUFFIXES))}")
        for index, file in enumerate(files):
            yield Frame(float(index), index, read_image(file), file.name)
    else:
        yield from _read_video(path)


def _read_video(path: Path) -> Iterator[Frame]:
    if not path.is_file():
        raise InputError(f"{path}: No such file or directory")
    capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    try:
        for index in count():
            found, image = capture.read()
            if not found:
                if index == 0:
                    raise InputError(f"{path} is neither a picture nor a readable video")
                return
            yield Frame(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, index, cast(Image, image))
    finally:
        capture.release()
