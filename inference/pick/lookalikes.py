"""The turns and mirror images under which a part looks much like itself, and so could be mistaken."""

import cv2
import numpy as np
from numpy.typing import NDArray

from cellsense.drivers.samples import Image
from cellsense.inference.pick.fitting import (
    MIN_CONTRAST,
    VIEW_REACH,
    VIEW_SIDE,
    Contour,
    Poses,
    edge_pixels,
    placed,
    upright,
)

TURNS = 120
SAME_TURNS = 4  # a pose this few of them off fits its way back
NEAR = 3  # an edge this far from its place counts half
MIN_LIKENESS = 0.7
MAX_RIVALS = 3  # for each side


class Lookalikes:
    def __init__(self, contour: Contour) -> None:
        turns = placed(0, np.arange(TURNS) * 2 * np.pi / TURNS)
        self._ways = np.concatenate([turns, turns @ np.diag([1, -1, 1])])
        x, y = np.rint(self._ways[:, :2, :2] @ contour.points.T + VIEW_REACH).astype(np.intp).swapaxes(0, 1)
        self._pixels = np.ravel_multi_index((y, x), (VIEW_SIDE, VIEW_SIDE), mode="clip")
        likeness = self._likeness(self._pixels[0])
        self._alike = likeness >= MIN_LIKENESS
        self._alike[0, np.arange(-SAME_TURNS, SAME_TURNS + 1)] = False
        self._any = (self._alike & _peaks(likeness)).any() or self._alike[0].mean() > 0.5  # or it is nearly round

    def around(self, image: Image, pose: Poses) -> Poses:
        """This pose, and those of its lookalikes whose edges lie nearest to the picture's."""
        if not self._any:
            return pose[None]
        rows, columns, _ = edge_pixels(upright(image, pose), 2 * MIN_CONTRAST)
        likeness = self._likeness(rows * VIEW_SIDE + columns)
        rivals = self._alike & _peaks(likeness) & (likeness > 0.85 * likeness[0, 0])
        ways = (np.argsort(-likeness * rivals)[:, :MAX_RIVALS] + np.array([[0], [TURNS]])).ravel()
        return np.asarray(pose @ self._ways[[0, *ways[rivals.take(ways)]]])

    def _likeness(self, edge_pixels: NDArray[np.intp]) -> NDArray[np.float32]:
        """From 0 to 1, for each side and turn: how near the part's edges come to these pixels of the upright view."""
        elsewhere = np.ones((VIEW_SIDE, VIEW_SIDE), np.uint8)
        elsewhere.put(edge_pixels, 0)
        distances = cv2.distanceTransform(elsewhere, cv2.DIST_L2, 3).clip(0, VIEW_SIDE)
        return np.asarray((1 / (1 + (distances / NEAR) ** 2)).take(self._pixels).mean(1).reshape(2, TURNS), np.float32)


def _peaks(likeness: NDArray[np.float32]) -> NDArray[np.bool_]:
    return (likeness >= np.roll(likeness, 1, 1)) & (likeness > np.roll(likeness, -1, 1))
