"""A depth map on a coarser grid, with a plane fitted under the cup at every cell."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from cellsense.drivers.samples import Depth, Intrinsics
from cellsense.inference.calibration.lens import Points
from cellsense.inference.pick.scorer import Floats

Mask = NDArray[np.bool_]

PART_CELLS = 30  # depth is shrunk until a part is so long
CUP = 3  # its radius, in cells


class Relief:
    """`drift` is the camera's scale error, which is taken out."""

    def __init__(self, depth: Depth, intrinsics: Intrinsics, part_px: float, drift: float) -> None:
        self._intrinsics = intrinsics
        picture_size = np.array(depth.shape[::-1])
        size = np.maximum(picture_size * min(1, PART_CELLS / part_px), 1).round().astype(int)
        self.step_px = picture_size / size
        measured_mm = shrink_depth(depth, size.tolist()) / np.float32(drift)
        self.known = measured_mm > 0
        self.holes = _over_cup((~self.known).astype(np.float32))  # their share under the cup
        self.fitted = self.holes < 0.5
        usual_mm = float(np.median(measured_mm[self.known][::7])) if self.known.any() else 1.0
        self.cell_mm = usual_mm * float(self.step_px[0]) / intrinsics.fx

        self._filled_mm = _filled(measured_mm, usual_mm)
        z = self._filled_mm - np.float32(usual_mm)  # so that single precision is enough for the squares
        mean = _over_cup(z)
        self.depth_mm = mean + np.float32(usual_mm)
        self.slopes = [_over_cup(z, offsets / _SPREAD) for offsets in _OFFSETS]  # along x and y, in mm a cell
        along_plane = (self.slopes[0] ** 2 + self.slopes[1] ** 2) * _SPREAD
        self.rough_mm = np.sqrt(np.maximum(_over_cup(z * z) - mean**2 - along_plane, 0))
        whole = self.holes < 0.01
        self.noise_mm = max(float(np.percentile(self.rough_mm[whole][::7], 25)), 0.2) if whole.any() else 1.0

    def steady_slopes(self, row: int, column: int) -> Points:
        """Those under the cup alone are noisy, so all nearby cells in the same plane count."""
        cells = np.argwhere(disc(3 * CUP)) - 3 * CUP + (row, column)
        rows, columns = cells[((cells >= 0) & (cells < self._filled_mm.shape)).all(1)].T
        terms, z = np.c_[np.ones(len(rows)), columns - column, rows - row], self._filled_mm[rows, columns]
        known, under_cup = self.known[rows, columns], np.hypot(terms[:, 1], terms[:, 2]) <= CUP
        plane = np.array([values[row, column] for values in (self.depth_mm, *self.slopes)], float)
        for _ in range(3):
            same = under_cup | (known & (abs(terms @ plane - z) < 3 * self.noise_mm))
            plane = np.linalg.lstsq(terms[same], z[same], rcond=None)[0]
        return plane[1:]

    def lean_deg(self, up: Points) -> Floats:
        """From `up`, a unit vector in the camera's frame."""
        lens = self._intrinsics
        (step_x, step_y), (rows, columns) = self.step_px.tolist(), self._filled_mm.shape
        dz_dx, dz_dy = cv2.blur(self.slopes[0], (3, 3)) / step_x, cv2.blur(self.slopes[1], (3, 3)) / step_y
        x = (np.arange(columns, dtype=np.float32) + 0.5) * step_x - lens.cx
        y = (np.arange(rows, dtype=np.float32)[:, None] + 0.5) * step_y - lens.cy
        nx, ny = lens.fx * dz_dx, lens.fy * dz_dy
        nz = -(self.depth_mm + x * dz_dx + y * dz_dy)
        up_x, up_y, up_z = up.tolist()
        cosine = (nx * up_x + ny * up_y + nz * up_z) / np.sqrt(nx**2 + ny**2 + nz**2 + 1e-6)
        return cast(Floats, np.degrees(np.arccos(cosine.clip(-1, 1))))

    def nearest(self, pixels: Points) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The rows and columns of these pixels."""
        cells = ((pixels + 0.5) / self.step_px).astype(np.intp).clip(0, np.subtract(self._filled_mm.shape[::-1], 1))
        return cells[..., 1], cells[..., 0]


def shrink_depth(depth: Depth, size: Sequence[int]) -> Floats:
    """Each cell is the mean of its known pixels, or 0 if most are unknown."""
    total, known = (
        cv2.resize(each.astype(np.float32), size, interpolation=cv2.INTER_AREA) for each in (depth, depth > 0)
    )
    return np.where(known > 0.5, total / np.maximum(known, 0.5), 0).astype(np.float32)


def disc(radius: int) -> NDArray[np.uint8]:
    span = np.arange(-radius, radius + 1)
    return (np.hypot(span, span[:, None]) < radius + 0.3).astype(np.uint8)


_WEIGHTS = disc(CUP) / np.float32(disc(CUP).sum())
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
