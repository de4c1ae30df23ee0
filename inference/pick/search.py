"""Where in a small copy of the picture a taught part may lie, at any angle.

This is matching by edge directions, after Hinterstoisser et al.'s LINE-2D: each of a few of the part's edges scores
for an edge of its own direction nearby, whichever side of it is the brighter.
"""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cellsense.drivers.samples import Image
from cellsense.inference.pick.fitting import LENGTH, MIN_CONTRAST, Contour, Poses, edge_pixels, placed
from cellsense.inference.pick.tiles import shrink

PART_PX = 28  # the part's length in the small copy
DIRECTIONS = 8
TURNS = 36
SCALES = (0.96, 1.09)  # the top of a heap is nearer to the camera
POINTS = 60  # so that their scores add up within a byte
BY_DIFFERENCE = np.array([4, 2, 0, 0, 0, 0, 0, 2], np.uint8)  # an edge's score, by how many directions it is astray
MIN_SHARE = 0.55  # of a full score


class Search:
    def __init__(self, contour: Contour) -> None:
        contour = contour.thinned(POINTS)
        turns = np.tile(np.arange(TURNS) * 2 * np.pi / TURNS, len(SCALES))
        self._poses = placed(0, turns, np.repeat(SCALES, TURNS) * PART_PX / LENGTH)
        self._offsets = np.rint(self._poses[:, :2, :2] @ contour.points.T).astype(np.intp)
        self._directions = _direction_bins(contour.normal_angles + turns[:, None])
        self._margin = int(abs(self._offsets).max()) // 2 + 1  # in cells of two pixels
        self._min_score = MIN_SHARE * BY_DIFFERENCE[0] * len(contour.points)

    def starts(self, image: Image, length_px: float, count: int) -> Poses:
        """The best poses, right to about a twentieth of the part's length."""
        small = shrink(image, length_px / PART_PX)
        scores = self._scores(small)
        best = scores.max(0)
        rows, columns = np.nonzero((best >= cv2.dilate(best, np.ones((3, 3), np.uint8))) & (best >= self._min_score))
        order = np.argsort(255 - best[rows, columns], kind="stable")[:count]
        rows, columns = rows[order], columns[order]
        poses = self._poses[scores[:, rows, columns].argmax(0)]
        poses[:, :2, 2] = 2 * np.c_[columns, rows]
        x, y = np.divide(image.shape[1::-1], small.shape[1::-1])
        return np.asarray(np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]]) @ poses)

    def _scores(self, small: Image) -> NDArray[np.uint8]:
        """For each pose, at every second row and column."""
        margin, (height, width) = self._margin, ((side + 1) // 2 for side in small.shape[:2])
        rows, columns, normals = edge_pixels(small, MIN_CONTRAST)
        maps = np.zeros((DIRECTIONS, 2 * (height + 2 * margin + 1), 2 * (width + 2 * margin)), np.uint8)
        astray = (_direction_bins(normals) - np.arange(DIRECTIONS)[:, None]) % DIRECTIONS
        maps[:, rows + 2 * margin, columns + 2 * margin] = BY_DIFFERENCE[astray]
        spread = cv2.dilate(maps.reshape(-1, maps.shape[2]), np.ones((3, 3), np.uint8))
        # With odd and even rows and columns apart, an edge's scores for all places are one run of memory.
        split = np.ascontiguousarray(spread.reshape(DIRECTIONS, -1, 2, width + 2 * margin, 2).transpose(0, 2, 4, 1, 3))
        x, y = self._offsets[:, 0], self._offsets[:, 1]
        firsts = np.ravel_multi_index((self._directions, y % 2, x % 2, y // 2 + margin, x // 2 + margin), split.shape)
        runs = sliding_window_view(split.ravel(), height * split.shape[-1])
        scores = np.stack([runs[first].sum(0, dtype=np.uint8) for first in firsts])
        return np.asarray(scores.reshape(len(firsts), height, -1)[..., :width], np.uint8)


def _direction_bins(normals: NDArray[np.floating]) -> NDArray[np.intp]:
    return np.asarray(np.rint(normals * DIRECTIONS / np.pi).astype(np.intp) % DIRECTIONS)
