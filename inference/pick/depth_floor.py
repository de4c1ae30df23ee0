"""Compares depth with that of the empty bin, which no light changes.

A depth camera's scale is off by a percent or two, and drifts as it warms up. The floor, whose height the robot has
touched, corrects the first. The rim, which is always in view, corrects the second.
"""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from io import BytesIO
from typing import cast

import cv2
import numpy as np

from cellsense.core.errors import InputError
from cellsense.drivers.jpeg import from_depth_png, to_depth_png
from cellsense.drivers.samples import Depth
from cellsense.inference.calibration.lens import Points
from cellsense.inference.pick.bin import Bin
from cellsense.inference.pick.relief import Mask, shrink_depth
from cellsense.inference.pick.scorer import Floats

KEPT_WIDTH_PX = 320
GRID = 24  # rays bend so smoothly that this many across the picture tell the rest
MAX_SCALE_ERROR = 0.06
MIN_MEASURED = 0.2  # of the floor or the rim, to correct anything by
RIM_MM = 3  # outward from its inner edge
WALL_MM = 4  # what stands nearer to a wall may be the wall


@dataclass(frozen=True, slots=True)
class Heights:
    """A depth map against the empty bin's, cell by cell."""

    raised_mm: Floats  # above the empty floor; 0 outside the bin
    in_reach: Mask  # within the margin, and below the start of the descent


def with_empty_depth(bin: Bin, depth: Depth) -> Bin:
    width = min(KEPT_WIDTH_PX, depth.shape[1])
    small = shrink_depth(depth, (width, round(width * depth.shape[0] / depth.shape[1]))).round().astype(np.uint16)
    bin = bin.model_copy(update={"empty_depth_png": b64encode(to_depth_png(small)).decode()})
    if abs(error := DepthFloor(bin).scale_error) > MAX_SCALE_ERROR:
        raise InputError(
            f"the camera measures the floor {abs(error):.0%} {'further' if error > 0 else 'nearer'} than the touched "
            f"points put it; expected within {MAX_SCALE_ERROR:.0%}. Empty the bin, and check the lens and the points"
        )
    return bin


class DepthFloor:
    def __init__(self, bin: Bin) -> None:
        assert bin.empty_depth_png
        self._bin, self._camera_mm = bin, bin.mapping.camera_mm
        self._axis = np.array(bin.mapping.projection[2][:3])  # the camera's, in the base frame
        empty = from_depth_png(BytesIO(b64decode(bin.empty_depth_png))).astype(np.float32)
        size = empty.shape[1], empty.shape[0]
        scale = np.divide(size, bin.size_px)
        pixels = (np.dstack(np.meshgrid(*map(np.arange, size))) + 0.5) / scale - 0.5

        rays = self._all_rays(size)
        floor_mm = (bin.floor_z_mm - self._camera_mm[2]) / rays[..., 2]  # its true depth
        measured = (empty > 0) & (on_floor := self._wall_distances_mm(rays, floor_mm) > WALL_MM)
        self._gain = np.array([0.0, 0.0, 1.0])  # the camera's scale, as a plane over the picture
        if measured.sum() > MIN_MEASURED * on_floor.sum():
            self._gain = np.linalg.lstsq(_affine(pixels[measured]), (empty / floor_mm)[measured], rcond=None)[0]
        gains = (_affine(pixels) @ self._gain).astype(np.float32)
        self.scale_error = float(gains[on_floor].mean() - 1)
        self._rays = cast(Floats, rays / gains[..., None])

        rim_mm = bin.along_walls_mm(40) + RIM_MM * bin.normals.repeat(40, axis=0)
        rim_px = (bin.mapping.to_pixels(rim_mm, bin.rim_z_mm) + 0.5) * scale
        columns, rows = rim_px.astype(int).clip(0, np.subtract(size, 1)).T
        self._rim, self._rim_mm = (rows, columns), empty[rows, columns]
        self._empty = cv2.blur(np.where(empty > 0, empty, floor_mm * gains).astype(np.float32), (5, 5))

    def up(self) -> Points:
        """The base's z, in the camera's frame."""
        mapping = self._bin.mapping
        assert mapping.lens
        return np.asarray(np.linalg.solve(mapping.lens.matrix, np.array(mapping.projection)[:, 2]), float)

    def drift(self, depth: Depth) -> float:
        """The camera's scale, over what it was."""
        now_mm = shrink_depth(depth, self._empty.shape[::-1])[self._rim]
        both = (now_mm > 0) & (self._rim_mm > 0)
        return float(np.median(now_mm[both] / self._rim_mm[both])) if both.mean() > MIN_MEASURED else 1.0

    def heights(self, depth_mm: Floats) -> Heights:
        """For depth without drift, over the whole picture at any resolution."""
        size = depth_mm.shape[::-1]
        rays = cast(Floats, cv2.resize(self._rays, size))
        distances_mm = np.where(depth_mm > 0, self._wall_distances_mm(rays, depth_mm), 0)
        raised_mm = np.where(distances_mm > WALL_MM, cv2.resize(self._empty, size) - depth_mm, 0)
        low_enough = self._camera_mm[2] + rays[..., 2] * depth_mm < self._bin.descent.z_start_mm
        return Heights(raised_mm.astype(np.float32), (distances_mm >= self._bin.margin_mm) & low_enough)

    def points_mm(self, pixels: Points, depths_mm: Points) -> Points:
        """In the base frame, for depths without drift."""
        true_mm = depths_mm / (_affine(pixels) @ self._gain)
        return np.asarray(self._camera_mm + self._rays_through(pixels) * true_mm[:, None], float)

    def _rays_through(self, pixels: Points) -> Points:
        """Where a millimetre of depth leads, in the base frame."""
        z_mm = self._bin.floor_z_mm
        rays = np.c_[self._bin.mapping.to_mm(pixels, z_mm), np.full(len(pixels), z_mm)] - self._camera_mm
        return np.asarray(rays / (rays @ self._axis)[:, None], float)

    def _all_rays(self, size: tuple[int, int]) -> Floats:
        """One more row and column all round, since enlarging does not reach past the outer ones' middles."""
        steps = (np.arange(-1, GRID + 1) + 0.5) / GRID
        pixels = np.dstack(np.meshgrid(steps, steps)) * self._bin.size_px - 0.5
        rays = self._rays_through(pixels.reshape(-1, 2)).reshape(GRID + 2, GRID + 2, 3).astype(np.float32)
        columns, rows = np.meshgrid(*((np.arange(side, dtype=np.float32) + 0.5) * GRID / side + 0.5 for side in size))
        return cast(Floats, cv2.remap(rays, columns, rows, cv2.INTER_LINEAR))

    def _wall_distances_mm(self, rays: Floats, depth_mm: Floats) -> Floats:
        """To the nearest wall."""
        x, y = rays[..., 0] * depth_mm, rays[..., 1] * depth_mm
        walls = zip(self._bin.wall_distances_mm(self._camera_mm[:2]).tolist(), self._bin.normals.tolist(), strict=True)
        return np.asarray(np.min([from_camera - x * nx - y * ny for from_camera, (nx, ny) in walls], axis=0))


def _affine(pixels: Points) -> Points:
    return np.concatenate([pixels, np.ones_like(pixels[..., :1])], axis=-1)
