"""A Kalman filter that integrates the IMU in the frame of the fixes, and is corrected by them.

With vectors as complex numbers, the unknown heading between the two frames is a factor, `TURN`, and the filter
stays linear, so it finds any heading. It also learns how the bias drifts with an uncalibrated gyro (`DRIFT`), what is
left of the difference between the two clocks (`LEAD`), and where the fixed point sits on the device (three more states,
along the sensor's axes).
"""

from collections.abc import Sequence
from math import exp

import numpy as np
from numpy.typing import NDArray

from cellsense.inference.cursor.inertia import Moment, Step
from cellsense.inference.cursor.tracker import Estimate

POSITION, VELOCITY, BIAS, TURN, DRIFT, LEAD = range(6)
LEVER = slice(6, 9)  # from the sensor to the fixed point
STATES = 9
FIRST_VARIANCES = np.array([0, 0, 0.1, 0, 0.05, 0.003, 0.02, 0.02, 0.02]) ** 2
UNKNOWN_TURN = 2.0  # the mean square distance between 1 and any other point of the unit circle
KNOWN_TURN = 0.1

# The variance that position, velocity, bias, turn and drift (rows) gain each second: always, and per square of the
# acceleration, the spin and the roughness. Fitted on the training recordings and simulated strokes.
NOISE = np.array(
    [
        [1e-6, 0.0, 0.0, 0.0],
        [1e-5, 4e-7, 4e-6, 2e-5],
        [1e-4, 2e-6, 2e-4, 4e-6],
        [1e-7, 0.0, 2e-6, 0.0],
        [1e-5, 0.0, 0.0, 0.0],
    ]
)
ADAPTATION = 0.15  # how fast the process noise follows the errors at the fixes
MAX_NORMALISED_ERROR = 8.0  # in variances, so that one bad fix cannot inflate the noise much
NOISE_FACTORS = (0.2, 300.0)  # the least and the most, as multiples of `NOISE`
GAP_NOISE = 10.0  # (m/s³)²: how the acceleration may have changed between two samples
# The tracker's error in velocity lasts for about this many steps, so each counts for that much less.
CORRELATED_STEPS = 20.0

Complexes = NDArray[np.complex128]


class AidedFilter:
    def __init__(self) -> None:
        self.mean = np.zeros(STATES, complex)
        self.covariance = np.zeros((STATES, STATES), complex)
        self.noise_factor = 1.0
        self._transition = np.eye(STATES, dtype=complex)

    def begin(self, position_m: complex, variance_m2: float, turn: complex, estimate: Estimate) -> None:
        """Start from the tracker's motion, with `turn` as no more than a guess."""
        turned = np.zeros(STATES, complex)
        turned[[VELOCITY, BIAS, TURN]] = estimate.velocity_m_s, estimate.bias_m_s2, 1
        self.mean = turned * turn
        self.mean[POSITION] = position_m
        self.covariance = np.diag(FIRST_VARIANCES) + UNKNOWN_TURN * np.outer(turned, turned.conj())
        self.covariance[POSITION, POSITION] += variance_m2
        self.covariance[VELOCITY, VELOCITY] += 4 * estimate.velocity_variance

    def advance(self, step: Step, estimate: Estimate) -> None:
        duration_s, transition = step.duration_s, self._transition
        transition[POSITION:TURN, VELOCITY:LEAD] = (
            (duration_s, -duration_s * duration_s / 2, step.travel_m, 0),
            (1, -duration_s, step.velocity_m_s, 0),
            (0, 1, step.tilt_m_s2 + step.turn_m_s2, duration_s),
        )
        push = abs(step.velocity_m_s / duration_s) ** 2
        noise = NOISE @ (1, push, step.spin_rad_s**2, step.roughness_m_s2**2) * (duration_s * self.noise_factor)
        noise[VELOCITY] += GAP_NOISE * (1 + push) * step.gap_s**4
        self.mean = transition @ self.mean
        self.covariance = transition @ self.covariance @ transition.conj().T
        self.covariance.ravel()[: len(NOISE) * (STATES + 1) : STATES + 1] += noise

        # The tracker's velocity is a measurement too: a firm zero at rest, and otherwise a hint. It comes from the
        # same IMU, so it says nothing of the turn, and is weighed as if that were known.
        resting = not estimate.moving and not estimate.settling_s
        hint, repeats = (0j, 1.0) if resting else (estimate.velocity_m_s, CORRELATED_STEPS)
        with_turn = self.covariance[:, TURN]
        shared = self.covariance[:, VELOCITY] - with_turn * (with_turn[VELOCITY].conjugate() / with_turn[TURN])
        variance = repeats * estimate.velocity_variance + 1e-7
        view = np.zeros(STATES, complex)
        view[VELOCITY], view[TURN] = 1, -hint
        self._correct(view, 0, variance, shared / (shared[VELOCITY].real + variance))

    def update(self, view: Complexes, seen: complex, variance: float) -> None:
        expected = self.variance(view) + variance
        self._correct(view, seen, variance, self.covariance @ view.conj() / expected)
        # Unless it is held to a length of 1, the turn shrinks to explain away a poor sensor's errors.
        turn, with_turn = self.mean.item(TURN), self.covariance[:, TURN]
        if turn and with_turn[TURN].real < KNOWN_TURN:
            self.mean += with_turn * ((turn / abs(turn) - turn) / with_turn[TURN])

    def adapt(self, normalised_error: float) -> None:
        """Expect as much noise as the fixes show. `normalised_error` is a squared error over its variance."""
        least, most = NOISE_FACTORS
        change = exp(ADAPTATION * (min(normalised_error, MAX_NORMALISED_ERROR) - 1))
        self.noise_factor = min(max(self.noise_factor * change, least), most)

    def variance(self, view: Complexes) -> float:
        return max(float((view @ self.covariance @ view.conj()).real), 0.0)

    def position_variance_given_turn(self) -> float:
        item = self.covariance.item
        return float(item(POSITION, POSITION).real - abs(item(POSITION, TURN)) ** 2 / item(TURN, TURN).real)

    def position_m(self, now: Moment) -> complex:
        position, velocity, bias, turn, _, lead, x, y, z = self.mean.tolist()
        (across, along, up), since_s = now.axes, now.elapsed_s
        position += (velocity - bias * (since_s / 2)) * since_s + turn * now.travel_m
        position += lead * (velocity + turn * now.velocity_m_s) + x * across + y * along + z * up
        return complex(position)

    def view(self, history: Sequence[Sequence[complex]], step_s: float, t_s: float) -> tuple[Complexes, float]:
        """How the position at `t_s` follows from the state at `step_s`, and the variance that the way there adds.

        Each row of `history` is a sample's time, acceleration and three axes.
        """
        times, accelerations, *axes = np.array(history).T
        times, span_s = times.real, t_s - step_s
        between = times[(times - step_s) * (times - t_s) < 0]
        way = np.concatenate([[step_s], between if span_s > 0 else between[::-1], [t_s]])
        pushes = np.interp(way, times, accelerations)
        gains = np.concatenate([[0], np.cumsum((pushes[1:] + pushes[:-1]) / 2 * np.diff(way))])
        velocity = self.mean[VELOCITY] + self.mean[TURN] * gains[-1] - self.mean[BIAS] * span_s
        lever = (np.interp(t_s, times, axis) for axis in axes)
        view = np.array([1, span_s, -span_s * span_s / 2, np.trapezoid(gains, way), 0, velocity, *lever])
        return view, float(NOISE[VELOCITY, :2] @ (1, np.mean(abs(pushes) ** 2))) * abs(span_s) ** 3 / 3

    def _correct(self, view: Complexes, seen: complex, variance: float, gain: Complexes) -> None:
        """Right for any gain, and keeps the covariance Hermitian, without which rounding errors grow."""
        shared = self.covariance @ view.conj()
        self.mean = self.mean + gain * (seen - view @ self.mean)
        half = self.covariance / 2 - gain[:, None] * (shared - gain * (((view @ shared).real + variance) / 2)).conj()
        self.covariance = half + half.conj().T
