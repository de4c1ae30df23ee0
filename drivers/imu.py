"""Makes any IMU's readings into samples: with or without gravity, in g or m/s², with or without a quaternion."""

from collections.abc import Sequence
from math import hypot

import numpy as np
from numpy.typing import NDArray
from vqf import VQF

from cellsense.core.errors import InputError
from cellsense.core.quaternions import Floats, rotate
from cellsense.drivers.samples import GRAVITY_M_S2, ImuSample

TIME, ACCELERATION, GYRO, QUATERNION = 0, slice(1, 4), slice(4, 7), slice(7, 11)  # the columns of a row
NO_ORIENTATION = (0.0, 0.0, 0.0, 0.0)

FIRST_WINDOW_S, WINDOW_S = 0.3, 2.0  # how much of a live stream is judged at once
MAX_WINDOW = 10_000  # samples, in case the time stamps stand still
MAX_GAP_S = 0.5  # nothing can be said of the motion in a longer silence
GRAVITY_TOLERANCE = 0.15  # as a share; an uncalibrated accelerometer is off by up to a tenth
NEAR_ZERO_M_S2 = 0.5
# A mean of 1 could also be a push of 1 m/s², unless it is steady or lasts longer than any push.
STEADY_SHARE, LONGER_THAN_A_PUSH_S = 0.2, 1.9
LOST_M_S2 = 2.0  # this much gravity leaks into the motion only if the fused orientation is far off


class ImuBuilder:
    """One for each stream. Nothing accelerates one way for long, so a mean of 9.81 or 1 upward is gravity.

    Whatever fits neither is passed on as it is, for the cursor's checks to name the mistake.
    """

    def __init__(self) -> None:
        self.gravity: float | None = None
        """What gravity reads as: 9.81, 1, or 0 where it is taken out already. None until that is known."""
        self._problem: str | None = None
        self._window: list[list[float]] = []
        self._period_s = self._filter_step_s = 0.0
        self._filter: VQF | None = None
        self._last_s = 0.0

    def add(
        self, t_s: float, acceleration: Sequence[float], gyro: Sequence[float], quaternion: Sequence[float] | None
    ) -> ImuSample:
        """The next sample of a live stream. The gyro is in rad/s, and the quaternion is w, x, y, z or None.

        Samples have no orientation until gravity is known. Raises `InputError` while no orientation can be fused.
        """
        row, window = [t_s, *acceleration, *gyro, *(quaternion or ())], self._window
        if window and (len(row) != len(window[-1]) or abs(t_s - window[-1][TIME]) > MAX_GAP_S):
            window.clear()
        window.append(row)
        span_s, unknown = t_s - window[0][TIME], self.gravity is None
        full = span_s >= WINDOW_S or len(window) >= MAX_WINDOW
        step = span_s // FIRST_WINDOW_S
        if full or (unknown and (len(window) == 1 or step != (window[-2][TIME] - window[0][TIME]) // FIRST_WINDOW_S)):
            self.judge(np.array(window), final=full)
        if full:
            window.clear()
        return self.convert(t_s, acceleration, gyro, quaternion)

    def judge(self, rows: Floats, final: bool = True) -> None:
        """Find what gravity reads as, from rows of time, acceleration, gyro and perhaps quaternion."""
        if rows.shape[1] > GYRO.stop:
            gravity, self._problem = _gravity_by_orientation(rows), None
            if gravity is not None:
                self.gravity = gravity
            elif final and self.gravity is None and _oriented(rows).any():
                self.gravity = 0.0
        elif (span_s := np.ptp(rows[:, TIME])) >= FIRST_WINDOW_S or final:
            steps_s = np.diff(rows[:, TIME])
            unbroken_s = steps_s[abs(steps_s) <= MAX_GAP_S]
            self._period_s = max(unbroken_s.mean(), 1e-4) if len(unbroken_s) else span_s or 0.01
            self._judge_fusion(rows)

    def convert(
        self, t_s: float, acceleration: Sequence[float], gyro: Sequence[float], quaternion: Sequence[float] | None
    ) -> ImuSample:
        """The next sample, by what `judge` has found."""
        if self._problem:
            raise InputError(self._problem)
        if not self.gravity:
            quaternion = quaternion if quaternion and self.gravity == 0 else NO_ORIENTATION
            return ImuSample(t_s, acceleration, gyro, quaternion, measured_m_s2=acceleration)
        measured = [value * (GRAVITY_M_S2 / self.gravity) for value in acceleration]
        w, x, y, z = quaternion = quaternion or self._fuse(t_s, measured, gyro)
        weight = GRAVITY_M_S2 / (hypot(w, x, y, z) ** 2 or 1)
        up = 2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z
        linear = [value - weight * share for value, share in zip(measured, up, strict=True)]
        return ImuSample(t_s, linear, gyro, quaternion, measured_m_s2=measured)

    def _judge_fusion(self, rows: Floats) -> None:
        size = float(np.median(np.linalg.norm(rows[:, ACCELERATION], axis=1)))
        gravity = next((one_g for one_g in (GRAVITY_M_S2, 1.0) if abs(size / one_g - 1) < 2 * GRAVITY_TOLERANCE), None)
        if gravity is None:
            if self.gravity is None or size < NEAR_ZERO_M_S2:  # a brisk shake proves nothing
                self._problem = (
                    f"there is no quaternion, and the acceleration's size is {size:.2g}; an orientation can be fused"
                    " only from an acceleration with gravity left in, in m/s² or g"
                )
            return
        measured = rows[:, ACCELERATION] * (GRAVITY_M_S2 / gravity)
        as_radians, as_degrees = (
            _motion_m_s2(measured, gyro, self._period_s) for gyro in (rows[:, GYRO], np.radians(rows[:, GYRO]))
        )
        lost = as_radians > max(LOST_M_S2, 2 * as_degrees)
        if lost or self._problem or gravity != self.gravity:
            self._filter = None
        self.gravity = gravity
        cause = "the gyro does not turn as gravity does: probably it is in degrees per second (expected rad/s)"
        self._problem = cause if lost else None

    def _fuse(self, t_s: float, measured: Sequence[float], gyro: Sequence[float]) -> list[float]:
        step_s, self._last_s = t_s - self._last_s, t_s
        if self._filter is None or abs(step_s) > MAX_GAP_S:
            step_s = self._filter_step_s = self._period_s
            self._filter = VQF(step_s)
        # The filter takes even steps, so the turn of a longer or shorter one is fitted into its step.
        self._filter.update(np.multiply(gyro, step_s / self._filter_step_s), np.array(measured, float))
        return list(self._filter.getQuat6D().tolist())


def _oriented(rows: Floats) -> NDArray[np.bool_]:
    return np.asarray(abs(np.linalg.norm(rows[:, QUATERNION], axis=1) - 1) < 0.1)


def _gravity_by_orientation(rows: Floats) -> float | None:
    if not len(rows := rows[_oriented(rows)]):
        return None
    world = rotate(rows[:, QUATERNION], rows[:, ACCELERATION])
    mean, span_s = world.mean(axis=0), np.ptp(rows[:, TIME])
    if np.linalg.norm(mean) < NEAR_ZERO_M_S2:
        return 0.0
    if np.linalg.norm(mean / GRAVITY_M_S2 - (0, 0, 1)) < GRAVITY_TOLERANCE:
        return GRAVITY_M_S2
    steady = span_s >= FIRST_WINDOW_S and np.linalg.norm(world.std(axis=0)) < STEADY_SHARE
    if np.linalg.norm(mean - (0, 0, 1)) < GRAVITY_TOLERANCE and (steady or span_s > LONGER_THAN_A_PUSH_S):
        return 1.0
    return None


def _motion_m_s2(measured: Floats, gyro: Floats, period_s: float) -> float:
    """The typical acceleration that is left once gravity is taken out along the fused orientation."""
    fused = VQF(period_s).updateBatch(np.ascontiguousarray(gyro), np.ascontiguousarray(measured))["quat6D"]
    world = rotate(fused, measured) - (0, 0, GRAVITY_M_S2)
    return float(np.sqrt(np.mean(np.sum(world**2, axis=1))))
