"""What depth says about a cup at each place: whether the spot is flat, level, uncovered and not the bin itself."""

from dataclasses import replace
from typing import cast

import cv2
import numpy as np

from cellsense.drivers.samples import Depth, Intrinsics
from cellsense.inference.calibration.lens import Points
from cellsense.inference.pick.depth_floor import DepthFloor
from cellsense.inference.pick.relief import CUP, PART_CELLS, Mask, Relief, disc
from cellsense.inference.pick.scorer import Floats, HeatMap

# In the relief's cells:
COVER = 13  # what stands higher within this distance may lie on the part
SETTLE = 3  # how far an aim may move toward a better spot
WIDEST_HEAP = 75  # without a calibration, anything wider counts as the floor

RAISED_MM = 3.5  # less is lost in the noise
LEVEL_DEG = 15  # a cup's bellows follow so much
# In logits:
IDEAL = 2.0
ROUGH, LEANING, COVERED, FLOOR = 8.0, 8.0, 4.0, 12.0  # the most that each takes away
UNKNOWN = -3.0  # holes lie along edges, but dark and shiny parts make them too


class Surface:
    def __init__(self, depth: Depth, intrinsics: Intrinsics, part_px: float, floor: DepthFloor | None) -> None:
        self.floor, self._depth = floor, depth
        self._relief = relief = Relief(depth, intrinsics, part_px, floor.drift(depth) if floor else 1)
        smooth = np.where(relief.known & relief.fitted, relief.depth_mm, np.float32(0))
        self._heights = floor.heights(smooth) if floor else None
        self.raised_mm = self._heights.raised_mm if self._heights else _above_surroundings(smooth)
        self._fit = self._fitness(floor.up() if floor else np.array([0, 0, -1.0]))
        self._logits = self._fit

    def rule_out_floor(self) -> None:
        """For parts that are thick enough to stand out from it. Without a bin, a hole may be anything out of range."""
        on_floor = np.where(self._relief.known, (1.5 - self.raised_mm / RAISED_MM).clip(0, 1), 0 if self.floor else 0.5)
        self._logits = self._fit - FLOOR * cast(Floats, cv2.blur(on_floor.astype(np.float32), (3, 3)))

    def raised(self) -> Mask:
        """Where something at least as wide as the cup stands on the floor."""
        return _opened(self.raised_mm > RAISED_MM)

    def unknown(self) -> Mask:
        return _opened(~self._relief.known)

    def weigh(self, heat: HeatMap) -> HeatMap:
        """Each of its cells gains the evidence of the best spot that an aim there can settle on."""
        best = cv2.dilate(self._logits, disc(SETTLE))
        return replace(heat, logits=heat.logits + best[self._relief.nearest(cell_pixels(heat))])

    def in_reach(self, pixels: Points, otherwise: Mask) -> Mask:
        if not self._heights:
            return otherwise
        at = self._relief.nearest(pixels)
        return np.where(self._relief.fitted[at] & self._relief.known[at], self._heights.in_reach[at], otherwise)

    def settle(self, pixels: Points) -> Points:
        """Each pixel, moved to the best spot nearby."""
        moves = np.argwhere(disc(SETTLE)) - SETTLE
        options = pixels[:, None] + moves * self._relief.step_px
        best = (self.logits(options) - 0.1 * (moves**2).sum(1)).argmax(1)
        return np.asarray(options[np.arange(len(pixels)), best], float)

    def logits(self, pixels: Points) -> Floats:
        return self._logits[self._relief.nearest(pixels)]

    def heights(self, pixels: Points) -> Floats:
        """Above the floor, in part lengths."""
        return cast(Floats, self.raised_mm[self._relief.nearest(pixels)] / (PART_CELLS * self._relief.cell_mm))

    def depth_mm(self, pixel: Points) -> float | None:
        """As the camera measured it."""
        x, y = np.round(pixel).astype(int).clip(0, np.subtract(self._depth.shape[::-1], 1))
        around = self._depth[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
        return float(np.median(around[around > 0])) if self._depth[y, x] else None

    def z_mm(self, pixels: Points) -> Points:
        """The height of what the cup would touch, in the base frame. NaN where it is unknown."""
        at = self._relief.nearest(pixels)
        return np.where(self._relief.fitted[at], self._points_mm(pixels, self._relief.depth_mm[at])[:, 2], np.nan)

    def planes(self, pixels: Points) -> list[tuple[float, tuple[float, float, float]] | None]:
        """The height and the unit normal at each pixel, in the base frame."""
        relief = self._relief
        at = relief.nearest(pixels)
        slopes = np.reshape([relief.steady_slopes(row, column) for row, column in zip(*at, strict=True)], (-1, 2))
        spots, beside, below = (
            self._points_mm(pixels + step * relief.step_px, relief.depth_mm[at] + slopes @ step)
            for step in np.array([(0, 0), (1, 0), (0, 1)])
        )
        normals = np.cross(below - spots, beside - spots)
        normals = (normals / np.linalg.norm(normals, axis=1, keepdims=True)).round(4).tolist()
        heights_mm = self.z_mm(pixels).round(2).tolist()
        return [None if np.isnan(z) else (z, tuple(normal)) for z, normal in zip(heights_mm, normals, strict=True)]

    def _points_mm(self, pixels: Points, depths_mm: Floats) -> Points:
        if not self.floor:
            return np.full((len(pixels), 3), np.nan)
        return self.floor.points_mm(pixels, depths_mm.astype(float))

    def _fitness(self, up: Points) -> Floats:
        relief = self._relief
        cup_mm = CUP * relief.cell_mm
        rough = (cv2.blur(relief.rough_mm, (3, 3)) - 1.2 * relief.noise_mm) / (0.5 * relief.noise_mm + 0.05 * cup_mm)
        leaning = (relief.lean_deg(up) - LEVEL_DEG) / 10
        highest_mm = cv2.erode(np.where(relief.fitted, relief.depth_mm, np.float32(1e6)), disc(COVER))
        own_rise_mm = COVER * np.hypot(*(cv2.blur(slope, (5, 5)) for slope in relief.slopes))
        covered = (relief.depth_mm - highest_mm - own_rise_mm) / cup_mm
        terms = ((rough, ROUGH), (leaning, LEANING), (covered, COVERED))
        fit = IDEAL - np.sum([np.minimum(2 * excess.clip(0) ** 2, most) for excess, most in terms], axis=0)
        fit = np.where(relief.fitted, fit + 2 * (UNKNOWN - IDEAL) * relief.holes, UNKNOWN)
        return cast(Floats, cv2.blur(fit.astype(np.float32), (3, 3)))  # the cup may land a little off


def cell_pixels(heat: HeatMap) -> Points:
    return heat.pixels(np.indices(heat.logits.shape)[::-1].transpose(1, 2, 0))


def _above_surroundings(depth_mm: Floats) -> Floats:
    """A floor or a wall, at any slope, has nothing deeper on one side of it. A part has on all sides."""
    padded = np.pad(depth_mm, WIDEST_HEAP)
    closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((WIDEST_HEAP, WIDEST_HEAP), np.uint8))
    inner = np.s_[WIDEST_HEAP:-WIDEST_HEAP]
    return np.where(depth_mm > 0, closed[inner, inner] - depth_mm - RAISED_MM / 2, 0).astype(np.float32)


def _opened(mask: Mask) -> Mask:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, disc(CUP)) > 0
