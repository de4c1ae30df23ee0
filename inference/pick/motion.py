"""Notices what keeps moving in the bin, such as a hand or parts that are being poured in."""

from collections import deque
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from cellsense.drivers.samples import Image
from cellsense.inference.pick.scorer import Floats
from cellsense.inference.pick.tiles import shrink
from cellsense.inference.pick.watch import log_brightness

WIDTH_PX = 200  # the bin's, in the pictures that are compared
APART_S = 0.09  # time for a slow hand to move by more than a tremor
CONTRAST = 0.15  # of the log brightness
NEARBY_PX = 9
MOVING_PX = 25  # an area
# Once it moves. A slow hand hovers around the first limit, and `next` would take the one picture that is under it.
STILL_MOVING_PX = 10


class Motion:
    """A place moves if it differs across three pictures. A pick, or a light switched on, changes it only once."""

    def __init__(self, box: tuple[int, int, int, int]) -> None:
        x, y, width, height = box
        self._box = np.s_[y : y + height, x : x + width]
        self._earlier: deque[tuple[float, Floats]] = deque(maxlen=3)
        self._moving = False

    def moves(self, image: Image, t_s: float) -> bool:
        inside = image[self._box]
        now = log_brightness(shrink(inside, inside.shape[1] / WIDTH_PX))
        earlier = [picture for taken_s, picture in self._earlier if t_s - taken_s >= APART_S]
        if len(earlier) == len(self._earlier):
            self._earlier.append((t_s, now))
        if len(earlier) < 2:
            return False
        before = cv2.dilate(_differences(earlier[-2], earlier[-1]), np.ones((NEARBY_PX, NEARBY_PX), np.uint8))
        moving_px = np.count_nonzero(np.logical_and(before, _differences(earlier[-1], now)))
        self._moving = bool(moving_px >= (STILL_MOVING_PX if self._moving else MOVING_PX))
        return self._moving


def _differences(before: Floats, after: Floats) -> NDArray[np.uint8]:
    """Apart from a shift of a pixel, and from a change of light that takes whole rows, as flicker does."""
    after = after - np.median((after - before)[:, ::4], axis=1, keepdims=True)
    slack = np.ones((3, 3), np.uint8)
    beyond = np.maximum(after - cv2.dilate(before, slack), cv2.erode(before, slack) - after)
    return cast(NDArray[np.uint8], (beyond > CONTRAST).astype(np.uint8))
