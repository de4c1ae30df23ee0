"""What depth says about a cup at each place: whether the spot is flat, level, uncovered and not the bin itself."""

from dataclasses import replace
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from cellsense.drivers.samples import Depth, Intrinsics
from cellsense.inference.calibration.lens import Points
from cellsense.inference.pick.depth_floor import DepthFloor, Mask, shrink_depth
from cellsense.inference.pick.scorer import Floats, HeatMap

PART_CELLS = 30  # depth is shrunk until a part is so long; the lengths below are in these cells
CUP = 3  # a radius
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
        picture_size = np.array(depth.shape[::-1])
        size = np.maximum(picture_size * min(1, PART_CELLS / part_px), 1).round().astype(int)
        self._step_px = picture_size / size
        measured = shrink_depth(depth, size.tolist()) / np.float32(floor.drift(depth) if floor else 1)
        self._known = measured > 0
        self._holes = _over_cup((~self._known).astype(np.float32))
        self._usual_mm = float(np.median(measured[self._known][::7])) if self._known.any() else 1.0
        self._cell_mm = self._usual_mm * float(self._step_px[0]) / intrinsics.fx

        # A plane under the cup at every cell. Around the usual depth, single precision is enough for the squares.
        self._z = z = _filled(measured, self._usual_mm) - np.float32(self._usual_mm)
        self._mean = _over_cup(z)
        self._slopes = [_over_cup(z, offsets / _SPREAD) for offsets in _OFFSETS]
        along_plane = (self._slopes[0] ** 2 + self._slopes[1] ** 2) * _SPREAD
        self._rough_mm = np.sqrt(np.maximum(_over_cup(z * z) - self._mean**2 - along_plane, 0))
        whole = self._holes < 0.01
        self._noise_mm = max(float(np.percentile(self._rough_mm[whole][::7], 25)), 0.2) if whole.any() else 1.0

        smooth = np.where(self._holes < 0.5, self._mean + np.float32(self._usual_mm), 0).astype(np.float32)
        self._heights = floor.heights(np.where(self._known, smooth, 0)) if floor else None
        self.raised_mm = self._heights.raised_mm if self._heights else _above_surroundings(smooth)
        self._fit = self._fitness(intrinsics, floor.up() if floor else np.array([0, 0, -1.0]))
        self._logits = self._fit

    def rule_out_floor(self) -> None:
        """For parts that are thick enough to stand out from it. Without a bin, a hole may be anything out of range."""
        on_floor = np.where(self._known, (1.5 - self.raised_mm / RAISED_MM).clip(0, 1), 0 if self.floor else 0.5)
        self._logits = self._fit - FLOOR * cast(Floats, cv2.blur(on_floor.astype(np.float32), (3, 3)))

    def raised(self) -> Mask:
        """Where something at least as wide as the cup stands on the floor."""
        return _opened(self.raised_mm > RAISED_MM)

    def unknown(self) -> Mask:
        return _opened(~self._known)

    def weigh(self, heat: HeatMap) -> HeatMap:
        """Each of its cells gains the evidence of the best spot that an aim there can settle on."""
        best = cv2.dilate(self._logits, _disc(SETTLE))
        return replace(heat, logits=heat.logits + best[self._nearest(cell_pixels(heat))])

    def in_reach(self, pixels: Points, otherwise: Mask) -> Mask:
        if not self._heights:
            return otherwise
        at = self._nearest(pixels)
        return np.where((self._holes < 0.5)[at] & self._known[at], self._heights.in_reach[at], otherwise)

    def settle(self, pixels: Points) -> Points:
        """Each pixel, moved to the best spot nearby."""
        moves = np.argwhere(_disc(SETTLE)) - SETTLE
        options = pixels[:, None] + moves * self._step_px
        best = (self.logits(options) - 0.1 * (moves**2).sum(1)).argmax(1)
        return np.asarray(options[np.arange(len(pixels)), best], float)

    def logits(self, pixels: Points) -> Floats:
        return self._logits[self._nearest(pixels)]

    def heights(self, pixels: Points) -> Floats:
        """Above the floor, in part lengths."""
        return cast(Floats, self.raised_mm[self._nearest(pixels)] / (PART_CELLS * self._cell_mm))

    def depth_mm(self, pixel: Points) -> float | None:
        """As the camera measured it."""
        x, y = np.round(pixel).astype(int).clip(0, np.subtract(self._depth.shape[::-1], 1))
        around = self._depth[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
        return float(np.median(around[around > 0])) if self._depth[y, x] else None

    def z_mm(self, pixels: Points) -> Points:
        """The height of what the cup would touch, in the base frame. NaN where it is unknown."""
        at = self._nearest(pixels)
        return np.where(self._holes[at] < 0.5, self._points_mm(pixels, self._mean[at])[:, 2], np.nan)

    def planes(self, pixels: Points) -> list[tuple[float, tuple[float, float, float]] | None]:
        """The height and the unit normal at each pixel, in the base frame."""
        at = self._nearest(pixels)
        slopes = np.reshape([self._steady_slopes(row, column) for row, column in zip(*at, strict=True)], (-1, 2))
        spots = self._points_mm(pixels, self._mean[at])
        beside, below = (
            self._points_mm(pixels + step * self._step_px, self._mean[at] + slopes @ step) for step in np.eye(2)
        )
        normals = np.cross(below - spots, beside - spots)
        normals = (normals / np.linalg.norm(normals, axis=1, keepdims=True)).round(4).tolist()
        heights_mm = self.z_mm(pixels).round(2).tolist()
        return [None if np.isnan(z) else (z, tuple(normal)) for z, normal in zip(heights_mm, normals, strict=True)]

    def _points_mm(self, pixels: Points, z: Floats) -> Points:
        if not self.floor:
            return np.full((len(pixels), 3), np.nan)
        return self.floor.points_mm(pixels, z.astype(float) + self._usual_mm)

    def _steady_slopes(self, row: int, column: int) -> Points:
        """Those under the cup alone are noisy, so all nearby cells in the same plane count."""
        cells = np.argwhere(_disc(3 * CUP)) - 3 * CUP + (row, column)
        rows, columns = cells[((cells >= 0) & (cells < self._z.shape)).all(1)].T
        terms, z = np.c_[np.ones(len(rows)), columns - column, rows - row], self._z[rows, columns]
        known, under_cup = self._known[rows, columns], np.hypot(terms[:, 1], terms[:, 2]) <= CUP
        plane = np.array([values[row, column] for values in (self._mean, *self._slopes)], float)
        for _ in range(3):
            same = under_cup | (known & (abs(terms @ plane - z) < 3 * self._noise_mm))
            plane = np.linalg.lstsq(terms[same], z[same], rcond=None)[0]
        return plane[1:]

    def _fitness(self, intrinsics: Intrinsics, up: Points) -> Floats:
        cup_mm = CUP * self._cell_mm
        rough = (self._rough_mm - 1.5 * self._noise_mm) / (self._noise_mm + 0.1 * cup_mm)
        lean_deg = self._lean_deg(intrinsics, up)
        leaning = (lean_deg - LEVEL_DEG) / 10
        slope = np.hypot(*(cv2.blur(each, (5, 5)) for each in self._slopes))
        covered = (self._mean - cv2.erode(self._mean, _disc(COVER)) - COVER * slope) / cup_mm
        terms = ((rough, ROUGH), (leaning, LEANING), (covered, COVERED))
        fit = IDEAL - np.sum([np.minimum(2 * excess.clip(0) ** 2, most) for excess, most in terms], axis=0)
        fit = np.where(self._holes < 0.5, fit + 2 * (UNKNOWN - IDEAL) * self._holes, UNKNOWN)
        return cast(Floats, cv2.blur(fit.astype(np.float32), (3, 3)))  # the cup may land a little off

    def _lean_deg(self, intrinsics: Intrinsics, up: Points) -> Floats:
        (step_x, step_y), (rows, columns) = self._step_px.tolist(), self._z.shape
        dz_dx, dz_dy = cv2.blur(self._slopes[0], (3, 3)) / step_x, cv2.blur(self._slopes[1], (3, 3)) / step_y
        x = (np.arange(columns, dtype=np.float32) + 0.5) * step_x - intrinsics.cx
        y = (np.arange(rows, dtype=np.float32)[:, None] + 0.5) * step_y - intrinsics.cy
        nx, ny = intrinsics.fx * dz_dx, intrinsics.fy * dz_dy
        nz = -(self._mean + self._usual_mm + x * dz_dx + y * dz_dy)
        up_x, up_y, up_z = up.tolist()
        cosine = (nx * up_x + ny * up_y + nz * up_z) / np.sqrt(nx**2 + ny**2 + nz**2 + 1e-6)
        return cast(Floats, np.degrees(np.arccos(cosine.clip(-1, 1))))

    def _nearest(self, pixels: Points) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        cells = ((pixels + 0.5) / self._step_px).astype(np.intp).clip(0, np.subtract(self._z.shape[::-1], 1))
        return cells[..., 1], cells[..., 0]


def cell_pixels(heat: HeatMap) -> Points:
    return heat.pixels(np.indices(heat.logits.shape)[::-1].transpose(1, 2, 0))


def _disc(radius: int) -> NDArray[np.uint8]:
    span = np.arange(-radius, radius + 1)
    return (np.hypot(span, span[:, None]) < radius + 0.3).astype(np.uint8)


_WEIGHTS = _disc(CUP) / np.float32(_disc(CUP).sum())
_OFFSETS = np.meshgrid(*[np.arange(-CUP, CUP + 1, dtype=np.float32)] * 2)
_SPREAD = float((_WEIGHTS * _OFFSETS[0] ** 2).sum())


def _over_cup(values: Floats, weights: Floats | float = 1) -> Floats:
    return cast(Floats, cv2.filter2D(values, -1, _WEIGHTS * weights, borderType=cv2.BORDER_REPLICATE))


def _filled(depth_mm: Floats, otherwise_mm: float) -> Floats:
    """A small hole takes the mean of its border, and a large one is given up."""
    side = (2 * CUP + 1,) * 2
    known = cv2.blur((depth_mm > 0).astype(np.float32), side)
    border = np.where(known > 0.01, cv2.blur(depth_mm, side) / np.maximum(known, 0.01), otherwise_mm)
    return np.where(depth_mm > 0, depth_mm, border).astype(np.float32)


def _above_surroundings(depth_mm: Floats) -> Floats:
    """A floor or a wall, at any slope, has nothing deeper on one side of it. A part has on all sides."""
    padded = np.pad(depth_mm, WIDEST_HEAP)
    closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((WIDEST_HEAP, WIDEST_HEAP), np.uint8))
    inner = np.s_[WIDEST_HEAP:-WIDEST_HEAP]
    return np.where(depth_mm > 0, closed[inner, inner] - depth_mm - RAISED_MM / 2, 0).astype(np.float32)


def _opened(mask: Mask) -> Mask:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _disc(CUP)) > 0
