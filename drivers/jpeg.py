"""Pictures as they are stored and shown."""

from io import BytesIO
from typing import IO, cast

import cv2
import numpy as np

from cellsense.core.errors import InputError
from cellsense.drivers.pixels import decode_picture
from cellsense.drivers.samples import Depth, Image

PREVIEW_QUALITY = 80
RECORDING_QUALITY = 92


def to_jpeg(image: Image, quality: int = PREVIEW_QUALITY) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def from_jpeg(data: bytes) -> Image:
    return decode_picture(BytesIO(data), "the JPEG")


def to_depth_png(depth: Depth) -> bytes:
    return cv2.imencode(".png", depth)[1].tobytes()


def from_depth_png(file: IO[bytes], name: str = "the depth") -> Depth:
    depth = cast(Depth, decode_picture(file, name, cv2.IMREAD_UNCHANGED))
    if depth.dtype != np.uint16 or depth.ndim != 2:
        raise InputError(f"{name} is not a depth map; expected one channel of 16 bits, in millimetres")
    return depth
