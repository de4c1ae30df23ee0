"""Laying a taught part's edges onto a picture's, for many poses at once.

Lengths are in hundredths of the part's length. A pose is a 3 x 3 affine matrix from there to pixels, so it can also
hold the foreshortening of a part that leans, or a mirror image.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from cellsense.drivers.samples import Image
from cellsense.inference.calibration.lens import Points

Floats = NDArray[np.float32]
Poses = NDArray[np.float64]

LENGTH = 100
MAX_PX_PER_UNIT = 1.5  # a larger part is halved, or the samples would step over thin edges
STEP = 1.25  # between two samples across an edge
ALONG = 2  # two rows of samples lie this far to either side of each point
TOLERANCE = 3  # how far from its place an edge still counts as seen
MIN_CONTRAST = 5  # in grey levels
MIN_RELATIVE_CONTRAST = 0.12  # of the part's usual edge
VIEW_REACH = 80
VIEW_SIDE = 2 * VIEW_REACH + 1


def placed(centres: ArrayLike, turns: ArrayLike, scales: ArrayLike = 1) -> Poses:
    """Poses that scale, turn by so many radians, and shift."""
    along = np.multiply(scales, np.exp(1j * np.asarray(turns)))
    poses = np.zeros((*along.shape, 3, 3))
    poses[..., 0, 0] = poses[..., 1, 1] = along.real
    poses[..., 0, 1], poses[..., 1, 0] = -along.imag, along.imag
    poses[..., :2, 2], poses[..., 2, 2] = centres, 1
    return poses


def moved(points: ArrayLike, pose: NDArray[np.floating]) -> Points:
    return np.asarray(np.asarray(points) @ pose[:2, :2].T + pose[:2, 2])


def halved(image: Image, length_px: float) -> tuple[Image, Poses]:
    """The picture at the size at which a part of this length is fitted, and the way back to its own pixels."""
    factor = 1
    while length_px / factor > MAX_PX_PER_UNIT * LENGTH and min(image.shape[:2]) > 1:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        image, factor = np.asarray(cv2.resize(image[: 2 * height, : 2 * width], (width, height)), np.uint8), 2 * factor
    return image, placed((factor - 1) / 2, 0, factor)


def edge_pixels(image: Image, contrast: float) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
    """The rows, columns and normals (0 to pi) of the edges that step by about so many grey levels."""
    smooth = cv2.GaussianBlur(image, (3, 3), 0.7)
    dx, dy = cv2.Scharr(smooth, cv2.CV_16S, 1, 0), cv2.Scharr(smooth, cv2.CV_16S, 0, 1)
    at = np.flatnonzero(cv2.Canny(dx, dy, 8 * contrast, 12 * contrast, L2gradient=True) > 0)
    gx, gy = (np.ascontiguousarray(d.reshape(-1, 3).take(at, 0).T, np.float32) for d in (dx, dy))
    rows, columns = np.divmod(at, image.shape[1])
    return rows, columns, np.arctan2(2 * (gx * gy).sum(0), (gx * gx - gy * gy).sum(0)) / 2 % np.pi


def upright(image: Image, pose: Poses) -> Image:
    """The part as its own frame sees it, with the origin in the middle."""
    view, flags = (pose @ placed(-VIEW_REACH, 0))[:2], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, view, (VIEW_SIDE,) * 2, None, flags, cv2.BORDER_REPLICATE), np.uint8)


@dataclass(frozen=True, slots=True)
class Sighting:
    """For each pose and edge: how far along its normal the picture has an edge, and that edge's contrast."""

    offsets: Floats
    contrasts: Floats

    @property
    def found(self) -> NDArray[np.bool_]:
        usual = np.sort(self.contrasts)[:, self.contrasts.shape[1] // 2, None]
        return np.asarray(self.contrasts > np.maximum(MIN_CONTRAST, MIN_RELATIVE_CONTRAST * usual))

    @property
    def seen(self) -> NDArray[np.bool_]:
        return self.found & (abs(self.offsets) < TOLERANCE)


@dataclass(frozen=True, slots=True)
class Contour:
    """Points on a part's edges, with their unit normals."""

    points: Points
    normals: Points

    @classmethod
    def of(cls, points: Points, normal_angles: NDArray[np.floating]) -> Self:
        return cls(points, np.c_[np.cos(normal_angles), np.sin(normal_angles)].astype(float))

    @property
    def normal_angles(self) -> Points:
        return np.asarray(np.arctan2(self.normals[:, 1], self.normals[:, 0]) % np.pi)

    def select(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> "Contour":
        return Contour(self.points[chosen], self.normals[chosen])

    def thinned(self, count: int) -> "Contour":
        return self.select(np.linspace(0, len(self.points), min(count, len(self.points)), False).astype(np.intp))

    def profiles(self, image: Image, poses: Poses, steps: int, step: float) -> Floats:
        """The contrast (offset, pose, edge) of what runs along each edge, up to so many steps to either side of it."""
        across = np.arange(-steps - 1, steps + 2)[:, None, None] * step * self.normals
        along = np.array([-ALONG, ALONG])[:, None, None, None] * (self.normals[:, ::-1] * (1, -1))
        stencil = (self.points + across + along).reshape(-1, len(self.points), 2)
        stencil = np.dstack([stencil, np.ones(stencil.shape[:2])]).transpose(0, 2, 1).astype(np.float32)
        x, y = ((poses[:, axis].astype(np.float32) @ stencil).reshape(-1, len(self.points)) for axis in (0, 1))
        samples = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        left, right = samples.reshape(2, 2 * steps + 3, len(poses), -1, 3).astype(np.float32)
        both = left + right
        # What changes along the edge counts against it, so that an edge 30 degrees astray has no contrast left.
        energy = ((both[2:] - both[:-2]) / 2) ** 2 - 3 * (step / ALONG) ** 2 * (left[1:-1] - right[1:-1]) ** 2
        return np.asarray(np.sqrt(np.maximum(energy[..., 0] + energy[..., 1] + energy[..., 2], 0) / 3))

    def look(self, image: Image, poses: Poses, steps: int = 3, step: float = STEP) -> Sighting:
        """The edge that each point most likely means: a near one, unless another is much stronger."""
        profiles = self.profiles(image, poses, steps, step)
        before, here, after = profiles[:-2], profiles[1:-1], profiles[2:]
        nearness = np.exp(-0.5 * (np.arange(1 - steps, steps, dtype=np.float32) / steps) ** 2)[:, None, None]
        peaks = here * ((here >= before) & (here >= after))
        best = (peaks * nearness).argmax(0)[None]
        before, peak, after = (np.take_along_axis(values, best, 0)[0] for values in (before, peaks, after))
        between = ((after - before) / (2 * np.maximum(2 * peak - before - after, 1e-3))).clip(-0.5, 0.5)
        return Sighting(((best[0] + 1 - steps + between) * step).astype(np.float32), peak)

    def fit(self, image: Image, poses: Poses, steps: int, step: float, stiffness: float) -> Poses:
        """One round of robust least squares. `stiffness` is a length: the larger, the less the part may stretch."""
        sighting = self.look(image, poses, steps, step)
        (x, y), (nx, ny) = self.points.T, self.normals.T
        # How each edge moves along its normal with a shift in x and y, a turn, a growth, and two kinds of stretch.
        moves = np.c_[nx, ny, x * ny - y * nx, x * nx + y * ny, x * nx - y * ny, y * nx + x * ny]
        squares = poses[:, :2, :2].mT @ poses[:, :2, :2]
        stretch = np.zeros((len(poses), 6))
        stretch[:, 4], stretch[:, 5] = (squares[:, 0, 0] - squares[:, 1, 1]) / 2, squares[:, 0, 1]
        stretch /= np.trace(squares, axis1=1, axis2=2)[:, None]
        springs = len(x) * np.array([0.01, 0.01, 1, stiffness**2 / 2, stiffness**2, stiffness**2])
        found, change = sighting.found, np.zeros((len(poses), 6))
        for spread in (steps * step, step, 0.7 * step):
            weights = found / (1 + ((sighting.offsets - change @ moves.T) / spread) ** 2) ** 2
            normal = (moves.T * weights[:, None]) @ moves + np.diag(springs)
            pull = (weights * sighting.offsets) @ moves - springs * stretch
            change = np.linalg.solve(normal, pull[..., None])[..., 0]
        dx, dy, turn, growth, wider, skew = change.T
        update = placed(np.c_[dx, dy], turn, 1 + growth)
        update[:, :2, :2] += np.array([[wider, skew], [skew, -wider]]).transpose(2, 0, 1)
        return poses @ update
