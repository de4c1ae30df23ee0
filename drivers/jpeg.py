"""Pictures as they are stored and shown."""

from io import BytesIO

import cv2

from cellsense.drivers.pixels import decode_picture
from cellsense.drivers.samples import Image

PREVIEW_QUALITY = 80
RECORDING_QUALITY = 92


def to_jpeg(image: Image, quality: int = PREVIEW_QUALITY) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def from_jpeg(data: bytes) -> Image:
    return decode_picture(BytesIO(data), "the JPEG")
