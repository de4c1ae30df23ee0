"""Pictures as they are stored and shown."""

from typing import cast

import cv2
import numpy as np

from cellsense.core.errors import InputError
from cellsense.drivers.samples import Image

PREVIEW_QUALITY = 80
RECORDING_QUALITY = 92


def to_jpeg(image: Image, quality: int = PREVIEW_QUALITY) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def from_jpeg(data: bytes) -> Image:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) if data else None
    if image is None:
        raise InputError("the picture is not a readable JPEG")
    return cast(Image, image)
