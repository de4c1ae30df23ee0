"""A part of the picture in which candidates may lie."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from cellsense.core.errors import InputError
from cellsense.drivers.samples import Image
from cellsense.inference.calibration.lens import Points
from cellsense.inference.pick.scorer import HeatMap
from cellsense.inference.pictures import size_of

Box = tuple[int, int, int, int]  # x, y, width, height
MIN_SIDE_PX = 10


class Area:
    """A polygon; without corners, the whole picture."""

    def __init__(self, corners_px: ArrayLike | None) -> None:
        self._corners_px = None if corners_px is None else np.asarray(corners_px, float)

    def box(self, image: Image) -> Box | None:
        if self._corners_px is None:
            return None
        corners_px = self._corners_px.clip(0, np.subtract(image.shape[1::-1], 1)).astype(np.int32)
        if cv2.contourArea(corners_px) < MIN_SIDE_PX**2:
            found = f"the outline encloses next to nothing of a picture of {size_of(image)}"
            raise InputError(f"{found}; expected its corners in pixels, in order round the bin")
        x, y, width, height = cv2.boundingRect(corners_px)
        return x, y, width, height

    def cells(self, heat: HeatMap) -> NDArray[np.bool_]:
        inside = np.full(heat.logits.shape, self._corners_px is None, np.uint8)
        if self._corners_px is not None:
            cv2.fillPoly(inside, [(heat.cells(self._corners_px) * 16).astype(np.int32)], 1, shift=4)
        return inside > 0

    def holds(self, pixels: Points) -> NDArray[np.bool_]:
        if self._corners_px is None:
            return np.ones(len(pixels), bool)
        corners_px = self._corners_px.astype(np.float32)
        return np.array([cv2.pointPolygonTest(corners_px, pixel, False) > 0 for pixel in pixels.tolist()], bool)
