"""A lens's focal length and distortion, from views of a flat board."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, Field

from cellsense.core.errors import InputError

Points = NDArray[np.float64]
MIN_VIEWS = 5
MAX_RMS_PX = 2.0
MIN_TILT_DEG = 8.0  # between views; boards that are all parallel say nothing about the focal length
MAX_UNCERTAINTY = 0.01  # the standard deviation of fx, fy, cx and cy, as a share of the focal length
MIN_COVERAGE = 0.2  # the distortion is known only where corners were seen
COVERAGE_GRID = (8, 6)
MAX_NEWTON_STEPS = 30
SETTLED_PX = 1e-3
PROBE_PX = 0.01
PROBES_PX = np.array([(0, 0), (PROBE_PX, 0), (0, PROBE_PX)])  # the slopes are taken to the right and downward


class Lens(BaseModel, allow_inf_nan=False, frozen=True):
    """OpenCV's pinhole camera. `distortion` is k1, k2, p1, p2, k3, then k4 to k6 for a wide-angle lens."""

    fx: float = Field(gt=0)
    fy: float = Field(gt=0)
    cx: float
    cy: float
    rms_px: float = 0.0
    distortion: Annotated[list[float], Field(min_length=5, max_length=8)] = [0.0] * 5
    width: int
    height: int

    @property
    def matrix(self) -> Points:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def distort(self, ideal_px: ArrayLike) -> Points:
        """Where this lens shows what a perfect one would show at these pixels."""
        centre, focal = np.array([self.cx, self.cy]), np.array([self.fx, self.fy])
        return np.asarray(bend((np.reshape(ideal_px, (-1, 2)) - centre) / focal, self.distortion) * focal + centre)

    def undistort(self, pixels: ArrayLike) -> Points:
        """The inverse of `distort`, by Newton's method: OpenCV's fixed-point iteration stalls on wide-angle lenses."""
        seen = np.reshape(pixels, (-1, 2)).astype(float)
        ideal = seen.copy()
        for _ in range(MAX_NEWTON_STEPS):
            bent, right, down = self.distort(ideal + PROBES_PX[:, None]).reshape(3, *ideal.shape)
            if abs(miss := seen - bent).max(initial=0) < SETTLED_PX:
                break
            ideal += _solved((right - bent) / PROBE_PX, (down - bent) / PROBE_PX, miss).clip(-self.fx, self.fx)
        return ideal


class View(NamedTuple):
    """Corners of a flat target, and where one picture shows them."""

    corners_mm: Points
    pixels: Points


@dataclass(frozen=True, slots=True)
class Fit:
    lens: Lens
    errors_px: list[float]
    normals: Points  # of the board in each view
    uncertainty: float


def bend(rays: Points, distortion: Sequence[float]) -> Points:
    """The last axis of `rays` holds x and y at a distance of 1."""
    x, y = rays[..., 0], rays[..., 1]
    k1, k2, p1, p2, k3, k4, k5, k6 = [*distortion, 0, 0, 0][:8]
    r2 = x * x + y * y
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    bent_x = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
    bent_y = y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
    return np.stack([bent_x, bent_y], axis=-1)


def coverage(views: Sequence[View], size: tuple[int, int]) -> float:
    """The share of the picture in which some corner was seen, on a coarse grid."""
    cells = _all_pixels(views).clip(0, np.subtract(size, 1)) * COVERAGE_GRID // size
    return len(np.unique(cells, axis=0)) / (COVERAGE_GRID[0] * COVERAGE_GRID[1])


def unseen_corners(views: Sequence[View], size: tuple[int, int]) -> list[str]:
    """The corners of the picture that no view reaches, in words."""
    thirds = {tuple(third) for third in (_all_pixels(views) * 3 // size).tolist()}
    corners = {"top left": (0, 0), "top right": (2, 0), "bottom left": (0, 2), "bottom right": (2, 2)}
    return [name for name, third in corners.items() if third not in thirds]


def fit_lens(views: Sequence[View], size: tuple[int, int]) -> tuple[Lens, list[float]]:
    """The lens, and the error of each view in pixels."""
    if len(views) < MIN_VIEWS:
        raise InputError(f"the board was found in {len(views)} pictures; expected at least {MIN_VIEWS}")
    fit = unchecked_fit(views, size)
    tilt_deg = np.degrees(np.arccos(abs(fit.normals @ fit.normals.T).min().clip(0, 1)))
    if tilt_deg < MIN_TILT_DEG:
        raise InputError(
            f"the board's tilt differs by only {tilt_deg:.0f}° between views; tilt it by 20° or more in some"
        )
    if fit.lens.rms_px > MAX_RMS_PX:
        raise InputError(
            f"the views fit to {fit.lens.rms_px:.1f} px; expected under {MAX_RMS_PX:g}. Is the board flat and still?"
        )
    uncertainty, covered = fit.uncertainty, coverage(views, size)
    if not uncertainty <= MAX_UNCERTAINTY:
        found = f"the views leave the lens uncertain by {uncertainty:.1%}; expected under {MAX_UNCERTAINTY:.0%}"
        raise InputError(f"{found}. Add views {_wanted_views(fit.normals, views, size)}")
    if covered < MIN_COVERAGE:
        found = f"the views cover {covered:.0%} of the picture; expected at least {MIN_COVERAGE:.0%}"
        raise InputError(f"{found}. Add views {_wanted_views(fit.normals, views, size)}")
    return fit.lens, fit.errors_px


def unchecked_fit(views: Sequence[View], size: tuple[int, int]) -> Fit:
    try:
        plain, wide = (_calibrate(views, size, flags) for flags in (0, cv2.CALIB_RATIONAL_MODEL))
    except (cv2.error, ValueError):
        raise InputError("these views fit no lens; hold the board at several places and angles") from None
    # The extra terms run wild outside the views, so they are used only if they fit much better.
    fit = wide if wide.lens.rms_px < min(0.8 * plain.lens.rms_px, plain.lens.rms_px - 0.05) else plain
    # They can also stand in for each other, which inflates the wide fit's deviations however good the views.
    return replace(fit, uncertainty=min(plain.uncertainty, fit.uncertainty))


def _solved(first: Points, second: Points, wanted: Points) -> Points:
    """For each row, how much of `first` and of `second` make `wanted`; none where the two are parallel.

    This is Cramer's rule. On the few points of a robot's answer, numpy's solver takes several times as long.
    """
    (a, c), (b, d), (x, y) = first.T, second.T, wanted.T
    determinant = a * d - b * c
    determinant[abs(determinant) < 1e-12] = np.inf
    return np.asarray(np.array([d * x - b * y, a * y - c * x]).T / determinant[:, None])


def _all_pixels(views: Sequence[View]) -> Points:
    return np.concatenate([np.zeros((0, 2)), *(view.pixels for view in views)])


def _calibrate(views: Sequence[View], size: tuple[int, int], flags: int) -> Fit:
    flat = [np.pad(view.corners_mm, ((0, 0), (0, 1))).astype(np.float32) for view in views]
    seen = [view.pixels.astype(np.float32) for view in views]
    rms_px, matrix, distortion, rotations, _, deviations, _, errors = cv2.calibrateCameraExtended(
        flat, seen, size, np.eye(3), np.zeros(8), flags=flags
    )
    (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
    terms = distortion.ravel()[:8].tolist()
    lens = Lens(fx=fx, fy=fy, cx=cx, cy=cy, rms_px=rms_px, distortion=terms, width=size[0], height=size[1])
    normals = np.array([cv2.Rodrigues(rotation)[0][:, 2] for rotation in rotations], float)
    return Fit(lens, errors.ravel().tolist(), normals, float(deviations.ravel()[:4].max() / fx))


def _wanted_views(normals: Points, views: Sequence[View], size: tuple[int, int]) -> str:
    """The tilts and the corners of the picture that these views lack."""
    spans_deg = np.ptp(np.degrees(np.arctan(normals[:, :2] / normals[:, 2:])), axis=0)
    ways = ("to the left and right", "up and down")
    tilts = [way for way, span_deg in zip(ways, spans_deg, strict=True) if span_deg < 30]
    places = unseen_corners(views, size)
    wanted = [f"tilted by 20° or more {', and '.join(tilts)}"] if tilts else []
    wanted += [f"at the picture's {', '.join(places)}"] if places else []
    return "; and views ".join(wanted) or "in which the board is sharp, and closer to the camera"
