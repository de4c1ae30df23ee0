"""Checks an IMU's samples against their own physics, which exposes wrong units and conventions.

Nothing accelerates one way for long, and the quaternion turns as the gyro says. A whole file is checked at once, and a
live stream over its last two seconds.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from math import dist, hypot

import numpy as np
from numpy.typing import NDArray

from cellsense.core.quaternions import Floats, inverse, rotate, turn_between
from cellsense.drivers.imu import ACCELERATION, GYRO, NEAR_ZERO_M_S2, QUATERNION, TIME
from cellsense.drivers.samples import ImuSample

SCREEN_EVERY_S = 0.5
WINDOW_S = 2.0
SUSPECT_M_S2, SUSPECT_TURN = 0.9, 0.01  # the second is a distance between quaternions: about one degree
MAX_WINDOW = 2000  # samples, in case the time stamps stand still
MIN_SAMPLES, MIN_DURATION_S = 5, 0.4

TOO_STRONG_M_S2 = 5.0  # as a mean over `LONG_S`; no hand gains that much speed
LONG_S = 1.5
MOST_GRAVITY_M_S2 = 12.0  # a larger mean is not gravity, however poor the sensor
STEADY_SHARE = 0.2  # over a shorter time, an acceleration counts only if it varies by less than this share
ONE_G_TOLERANCE = 0.06
SURE_OF_ONE_G_S = 10.0  # a mean of 1 m/s² for this long is no motion either
GRAVITY_ASTRAY = (
    "gravity is left in, and cannot be taken out: expected it all along, reading upward by the quaternion (w, x, y, z,"
    " from sensor to a world with z up)"
)

SPAN_S, MAX_SPAN_S = 0.1, 0.3  # turns are compared over spans, which average out noise and jitter
TURNING_RAD_S = 0.08  # well above a gyro's bias
MIN_SPANS = 3
# A chip may correct its heading unfelt, so a mismatch without a known cause must be large and last a second.
FAST_RAD_S, MIN_UNEXPLAINED_SPANS = 0.3, 10
MISMATCH, CLOSE_MATCH = 0.6, 0.3  # the difference between the two rates, as a share of the larger
MOST = 0.75

# For each mistake: the columns that hold w, x, y and z, and whether the rotation is inverted.
QUATERNION_MISTAKES = {
    "": ([0, 1, 2, 3], False),
    "the quaternion is in the order x, y, z, w (expected w, x, y, z)": ([3, 0, 1, 2], False),
    "the quaternion is conjugated (expected the rotation from sensor to world)": ([0, 1, 2, 3], True),
    "the quaternion is conjugated and in the order x, y, z, w": ([3, 0, 1, 2], True),
}
# For each mistake: the factor that undoes it.
GYRO_MISTAKES = {
    "": 1.0,
    "the gyro is in degrees per second (expected rad/s)": np.pi / 180,
    "the gyro was converted to radians twice": 180 / np.pi,
    "the gyro's signs are reversed": -1.0,
}


@dataclass(frozen=True, slots=True)
class Fault:
    """What stands in place of a sample that cannot be believed."""

    detail: str
    begins: bool  # the sample before was still believed


@dataclass(slots=True)
class Consistency:
    """A finding stands until later samples disprove it: a sensor at rest says nothing of its quaternion."""

    acceleration_fault: str | None = None
    rotation_fault: str | None = None
    window: list[list[float]] = field(default_factory=list)
    rotation_confirmed: bool = False
    screened_s: float = 0.0
    checked_s: float = 0.0

    @property
    def fault(self) -> str | None:
        if self.acceleration_fault and self.rotation_fault:
            return f"{self.acceleration_fault}; {self.rotation_fault}"
        return self.acceleration_fault or self.rotation_fault

    def add(self, sample: ImuSample) -> None:
        """Take a live sample that has an orientation."""
        t_s = sample.t_s
        if not self.window or abs(t_s - self.window[-1][TIME]) > SCREEN_EVERY_S:
            self.window, self.rotation_confirmed = [], False
            self.screened_s = self.checked_s = t_s
        self.window.append([t_s, *sample.linear_m_s2, *sample.gyro_rad_s, *sample.quaternion])
        if len(self.window) > MAX_WINDOW:
            del self.window[0]
        if abs(t_s - self.screened_s) >= SCREEN_EVERY_S:
            self.window = [row for row in self.window if abs(t_s - row[TIME]) <= WINDOW_S]
            self._screen([row for row in self.window if row[TIME] >= self.screened_s] or self.window)
            self.screened_s = t_s

    def _screen(self, newest: list[list[float]]) -> None:
        """A check takes as long as several samples, so without a reason it runs only once a window."""
        now_s = newest[-1][TIME]
        pushed = all(hypot(*row[ACCELERATION]) > SUSPECT_M_S2 for row in newest)
        turned = not self.rotation_confirmed and dist(newest[0][QUATERNION], newest[-1][QUATERNION]) > SUSPECT_TURN
        if self.fault or turned or pushed or abs(now_s - self.checked_s) >= WINDOW_S:
            self.check(np.array(self.window))
            self.checked_s = now_s
        if len(newest) >= MIN_SAMPLES and all(hypot(*row[ACCELERATION]) > TOO_STRONG_M_S2 for row in newest):
            self._check_acceleration(np.array(newest))  # it may have begun within the window

    def check(self, rows: Floats) -> None:
        if len(rows) >= MIN_SAMPLES and np.ptp(rows[:, TIME]) >= MIN_DURATION_S:
            self._check_acceleration(rows)
            self._check_rotation(rows)

    def _check_acceleration(self, rows: Floats) -> None:
        world = rotate(rows[:, QUATERNION], rows[:, ACCELERATION])
        mean, duration_s = world.mean(axis=0), np.ptp(rows[:, TIME])
        size = np.linalg.norm(mean)
        if size < NEAR_ZERO_M_S2:
            self.acceleration_fault = None
            return
        steady = np.linalg.norm(world.std(axis=0)) < STEADY_SHARE * size
        vertical = np.linalg.norm(abs(mean) - (0, 0, 1)) < ONE_G_TOLERANCE
        one_g = vertical or (abs(size - 1) < ONE_G_TOLERANCE and duration_s > LONG_S)
        if size > TOO_STRONG_M_S2 and (steady or duration_s > LONG_S):
            cause = GRAVITY_ASTRAY if size < MOST_GRAVITY_M_S2 else "its unit is wrong (expected m/s² or g)"
            self.acceleration_fault = f"the acceleration averages {size:.1f} m/s², so {cause}"
        elif one_g and (steady or duration_s > SURE_OF_ONE_G_S):
            self.acceleration_fault = f"the acceleration averages 1.0, so it is in g and {GRAVITY_ASTRAY}"

    def _check_rotation(self, rows: Floats) -> None:
        gyro, starts, ends, spans_s = _spans(rows)
        if len(gyro) < MIN_SPANS:
            return
        turn = _rates(starts, ends, spans_s)
        turn_rad_s, gyro_rad_s = np.linalg.norm(turn, axis=1), np.linalg.norm(gyro, axis=1)
        mismatched = _difference(turn, gyro) > MISMATCH
        turning, fast = turn_rad_s > TURNING_RAD_S, np.maximum(turn_rad_s, gyro_rad_s) > FAST_RAD_S
        causes = []
        if _mostly(mismatched[turning], MIN_SPANS):
            causes = list(_explanations(gyro[turning], starts[turning], ends[turning], spans_s[turning]))
        if causes:
            simplest = [cause for cause in causes if len(cause) == min(map(len, causes))]
            likely = ", or ".join(" and ".join(cause) for cause in simplest)
            self.rotation_fault = f"the gyro and the quaternion disagree: probably {likely}"
        elif _mostly(mismatched[fast], MIN_UNEXPLAINED_SPANS):
            self.rotation_fault = (
                f"the gyro and the quaternion disagree: they turn at {gyro_rad_s[fast].mean():.2g} and"
                f" {turn_rad_s[fast].mean():.2g} rad/s. Check that the gyro is in rad/s and not degrees, that the time"
                " is in seconds, and that both use the sensor's axes"
            )
        elif _mostly(~mismatched[turning], MIN_SPANS):
            self.rotation_fault, self.rotation_confirmed = None, True


def _spans(rows: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """For each span: the gyro's mean, the first and the last quaternion, and the duration."""
    stride = max(round(SPAN_S / max(np.median(np.diff(rows[:, TIME])), 1e-3)), 1)
    edges = rows[::stride]
    midpoints = (rows[1:, GYRO] + rows[:-1, GYRO]) / 2
    gyro = midpoints[: (len(edges) - 1) * stride].reshape(-1, stride, 3).mean(axis=1)
    spans_s = np.diff(edges[:, TIME])
    usable = (spans_s > SPAN_S / 2) & (spans_s < MAX_SPAN_S)
    return gyro[usable], edges[:-1, QUATERNION][usable], edges[1:, QUATERNION][usable], spans_s[usable]


def _rates(starts: Floats, ends: Floats, spans_s: Floats, inverted: bool = False) -> Floats:
    """What a gyro should read between two quaternions."""
    turn_rad = turn_between(inverse(starts), inverse(ends)) if inverted else turn_between(starts, ends)
    return turn_rad / spans_s[:, None]


def _explanations(gyro: Floats, starts: Floats, ends: Floats, spans_s: Floats) -> Iterator[list[str]]:
    """Each set of mistakes which, undone, makes the gyro and the quaternion agree."""
    for mistakes in product(QUATERNION_MISTAKES, GYRO_MISTAKES):
        (order, inverted), factor = QUATERNION_MISTAKES[mistakes[0]], GYRO_MISTAKES[mistakes[1]]
        turn = _rates(starts[:, order], ends[:, order], spans_s, inverted)
        if _mostly(_difference(turn, gyro * factor) < CLOSE_MATCH, MIN_SPANS):
            yield list(filter(None, mistakes))


def _difference(one: Floats, other: Floats) -> Floats:
    larger = np.linalg.norm([one, other], axis=2).max(axis=0)
    return np.asarray(np.linalg.norm(one - other, axis=1) / np.maximum(larger, 1e-9))


def _mostly(flags: NDArray[np.bool_], at_least: int) -> bool:
    return bool(flags.sum() >= max(at_least, MOST * len(flags)))
