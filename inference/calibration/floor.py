"""Whether a bin's floor is bare, judged from one picture. It needs no model, so it holds for any part."""

import cv2
import numpy as np

from cellsense.drivers.samples import Image
from cellsense.inference.calibration.lens import Points

FLOOR_WIDTH_PX = 240  # the lengths below are in pixels of a floor this wide
SCRATCH_PX = 3  # anything thinner is a mark on the floor
SURROUNDINGS_PX = 61
MIN_CONTRAST = 0.2  # of the log brightness
DARK_OFFSET = 20  # keeps the noise of dark pixels down


def covered_share(picture: Image, floor_px: Points) -> float:
    """The share of this outline that is taken by patches which stand out from their surroundings.

    The surroundings are a median, which follows uneven light and the edge of a large shadow.
    """
    x, y, width, height = cv2.boundingRect(floor_px.clip(0, np.subtract(picture.shape[1::-1], 1)).astype(np.int32))
    scale = FLOOR_WIDTH_PX / max(width, height)
    floor = cv2.resize(picture[y : y + height, x : x + width], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    inside = np.zeros(floor.shape[:2], np.uint8)
    cv2.fillPoly(inside, [((floor_px - (x, y)) * scale).round().astype(np.int32)], 1)
    near, around = (np.log(cv2.medianBlur(floor, side) + float(DARK_OFFSET)) for side in (SCRATCH_PX, SURROUNDINGS_PX))
    stands_out = (abs(near - around).max(2) > MIN_CONTRAST).astype(np.uint8) & inside
    patches = cv2.morphologyEx(stands_out, cv2.MORPH_OPEN, np.ones((SCRATCH_PX, SCRATCH_PX), np.uint8))
    return float(patches.sum() / max(inside.sum(), 1))
