"""From a tracker's poses to the plate's normal in the finger's frame, at each tactile frame's own stamp."""

from bisect import bisect_left, insort
from collections.abc import Sequence
from math import atan2, degrees, hypot
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from cellsense.core.quaternions import inverse, rotate

NEAR_S = 0.002  # a pose this close to a frame is taken as it is
MAX_GAP_S = 0.05  # across a longer gap, a hand's path is a guess
KEPT_S = 5.0
MAX_POSES = 4000
STILL = (1.0, 0.0, 0.0, 0.0)

Array = NDArray[np.float64]


class Track:
    """One body's recent orientations as quaternions (w, x, y, z), in the order of their stamps."""

    def __init__(self) -> None:
        self._poses: list[tuple[float, Sequence[float]]] = []

    @property
    def newest_s(self) -> float | None:
        return self._poses[-1][0] if self._poses else None

    def add(self, stamp_s: float, quaternion: Sequence[float]) -> None:
        if self._poses and abs(stamp_s - self._poses[-1][0]) > KEPT_S:  # the clock has stepped
            self._poses.clear()
        insort(self._poses, (stamp_s, quaternion), key=itemgetter(0))
        del self._poses[:-MAX_POSES]

    def has_reached(self, stamp_s: float) -> bool:
        return bool(self._poses) and self._poses[-1][0] >= stamp_s - NEAR_S

    def at(self, stamp_s: float) -> Sequence[float] | None:
        after = bisect_left(self._poses, stamp_s, key=itemgetter(0))
        around = self._poses[max(after - 1, 0) : after + 1]
        nearest = min(around, key=lambda pose: abs(pose[0] - stamp_s), default=None)
        if nearest and abs(nearest[0] - stamp_s) <= NEAR_S:
            return nearest[1]
        if len(around) < 2 or around[1][0] - around[0][0] > MAX_GAP_S:
            return None
        (start_s, start), (end_s, end) = around
        share = (stamp_s - start_s) / (end_s - start_s)
        sign = 1 if np.dot(start, end) >= 0 else -1  # a quaternion and its negative are the same rotation
        return [(1 - share) * first + sign * share * last for first, last in zip(start, end, strict=True)]


class Rig:
    def __init__(self, mount_offset_deg: Sequence[float]) -> None:
        self.plate, self.mount = Track(), Track()
        self.offset = from_turns(mount_offset_deg)

    def add_plate(self, stamp_s: float, quaternion: Sequence[float], *, mount_is_still: bool) -> None:
        self.plate.add(stamp_s, quaternion)
        if mount_is_still:
            self.mount.add(stamp_s, STILL)

    def has_reached(self, stamp_s: float) -> bool:
        return self.plate.has_reached(stamp_s) and self.mount.has_reached(stamp_s)

    def direction(self, stamp_s: float) -> list[float] | None:
        """The third column of FᵀP, where P is the plate's rotation and F the mount's times the offset."""
        plate, mount = self.plate.at(stamp_s), self.mount.at(stamp_s)
        if plate is None or mount is None:
            return None
        normal = rotate(inverse(mount), rotate(plate, (0, 0, 1)))
        return list((normal @ self.offset).round(5).tolist())


def from_turns(turns_deg: Sequence[float]) -> Array:
    """Turns about the fixed x, y and z axes, in that order."""
    matrix = np.eye(3)
    for axis, half_rad in zip(np.eye(3), np.radians(turns_deg) / 2, strict=True):
        matrix = rotate([np.cos(half_rad), *axis * np.sin(half_rad)], matrix.T).T
    return matrix


def to_turns(matrix: Array) -> list[float]:
    """The turn about x is whatever the other two leave, which is right in gimbal lock too."""
    x, y, z = matrix[:, 0].round(9) + 0.0  # so that rounding errors choose no turn about z there
    about_y, about_z = degrees(atan2(-z, hypot(x, y))), degrees(atan2(y, x))
    left = from_turns([0, about_y, about_z]).T @ matrix
    return [round(turn, 1) + 0.0 for turn in (degrees(atan2(left[2, 1], left[1, 1])), about_y, about_z)]
