"""Position from the IMU and occasional true positions: a Kalman filter in the frame of those fixes.

With vectors as complex numbers, the unknown heading between the two frames is a factor, `TURN`, and the filter
stays linear, so it finds any heading. It also learns where the fixed point sits on the device (`LEVER`, along the
sensor's three axes) and what is left of the difference between the two clocks (`LEAD`).
"""

from collections import deque
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from inference.cursor.inertia import Step
from inference.cursor.tracker import Tracker
from inference.pipeline import Fields

POSITION, VELOCITY, BIAS, TURN, LEAD = range(5)
LEVER = slice(5, 8)
FIRST_VARIANCES = np.array([1e3, 0, 0.1, 0, 0.003, 0.01, 0.01, 0.01]) ** 2
UNKNOWN_TURN = 2.0  # the mean square distance between 1 and any other point of the unit circle

MAX_DELAY_S = 1.0
MAX_AHEAD_S = 0.1
HISTORY = 210  # samples: the longest delay at 200 Hz
OUTLIER = 30.0  # squared miss over its variance; real motion has longer tails than a normal distribution
DOUBT_S, DOUBT_COUNT = 1.0, 3  # when fixes disagree for this long and this often, it is the filter that is wrong

# Variances gained a second, as (always, per (m/s²)² of acceleration, per (rad/s)² of spin).
CREEP_M2 = 1e-6
VELOCITY_NOISE = (1e-5, 1e-5, 1e-4)
BIAS_NOISE = (1e-4, 1e-5, 1e-3)
TURN_NOISE = (1e-7, 0.0, 1e-5)
GAP_NOISE = 10.0  # (m/s³)²: how the acceleration may have changed unseen
REPEATS = 40.0  # the tracker's error in velocity lasts for about this many steps, so each counts for that much less

Verdict = Literal["accepted", "outlier", "too_old", "too_new"]
Complexes = NDArray[np.complex128]


@dataclass(slots=True)
class Tally:
    accepted: int = 0
    rejected: int = 0
    last_s: float | None = None  # when the last accepted fix was true
    doubts: int = 0  # outliers in a row,
    doubted_s: float = 0.0  # and when the first of them came


class FixFilter:
    """Idle until the first fix, but for remembering enough samples to use one that comes late."""

    def __init__(self, tracker: Tracker) -> None:
        self.tally = Tally()
        self._tracker = tracker
        self._history: deque[tuple[complex, ...]] = deque(maxlen=HISTORY)  # time, acceleration and three axes
        self._mean = np.zeros(8, complex)
        self._covariance = np.zeros((8, 8), complex)
        self._transition = np.eye(8, dtype=complex)
        self._note()

    @property
    def active(self) -> bool:
        return self.tally.last_s is not None

    @property
    def turn(self) -> complex:
        """The rotation from the world's axes to those of the fixes."""
        turn = self._values[TURN]
        return turn / abs(turn) if turn else 1

    def position_m(self) -> complex:
        """At the newest sample."""
        position, velocity, bias, turn, lead, x, y, z = self._values
        integrator = self._tracker.integrator
        across, along, up = integrator.axes
        position += x * across + y * along + z * up
        if not self._tracker.estimate.moving:
            return position
        since_s = integrator.elapsed_s
        now_m_s = velocity + turn * integrator.velocity
        return position + (velocity - bias * (since_s / 2)) * since_s + turn * integrator.travel + lead * now_m_s

    def add(self, step: Step | None) -> None:
        """Follow the tracker, after each sample."""
        integrator = self._tracker.integrator
        self._history.append((integrator.t_s or 0.0, integrator.acceleration, *integrator.axes))
        if step and self.active:
            self._advance(step)
            self._note()

    def restart(self) -> None:
        """After a break in the samples, neither the position nor the heading can be relied on."""
        self._history.clear()
        if self.active:
            self._begin(self.position_m(), self.turn)
            self._covariance[POSITION, POSITION] = 0.1**2
            self._note()

    def fix(self, position_m: complex, t_s: float, noise_m: float) -> tuple[Verdict, float | None]:
        """What became of a true position, and by how much the filter had missed it."""
        tally, now_s = self.tally, self._history[-1][0].real
        if not now_s - MAX_DELAY_S <= t_s <= now_s + MAX_AHEAD_S:
            tally.rejected += 1
            return "too_old" if t_s < now_s else "too_new", None
        if not self.active:
            self._begin(position_m, 1)
        view, unseen_m2 = self._view(t_s)
        miss, variance = position_m - complex(view @ self._mean), 2 * noise_m**2 + unseen_m2
        if abs(miss) ** 2 > OUTLIER * ((view @ self._covariance @ view.conj()).real + variance):
            tally.doubts, tally.doubted_s = tally.doubts + 1, tally.doubted_s if tally.doubts else now_s
            if tally.doubts < DOUBT_COUNT or now_s - tally.doubted_s < DOUBT_S:
                tally.rejected += 1
                return "outlier", abs(miss)
            self._begin(position_m, self.turn)
        self._update(view, position_m, variance)
        self._note()
        tally.accepted, tally.doubts, tally.last_s = tally.accepted + 1, 0, max(t_s, tally.last_s or t_s)
        return "accepted", abs(miss)

    def snapshot(self) -> Fields:
        arrays = {"history": self._history, "mean": self._mean, "covariance": self._covariance}
        pairs = {name: np.array(values, complex).view(float).ravel().tolist() for name, values in arrays.items()}
        return {"tally": asdict(self.tally), **pairs}

    def restore(self, snapshot: Fields) -> None:
        history, mean, covariance = (
            np.array(snapshot[name]).view(complex) for name in ("history", "mean", "covariance")
        )
        self.tally = Tally(**snapshot["tally"])
        self._history = deque(map(tuple, history.reshape(-1, 5).tolist()), HISTORY)
        self._mean, self._covariance = mean, covariance.reshape(8, 8)
        self._note()

    def _begin(self, position_m: complex, turn: complex) -> None:
        estimate = self._tracker.estimate
        turned = np.array([0, estimate.velocity_m_s, estimate.bias_m_s2, 1, 0, 0, 0, 0], complex)
        self._mean = turned * turn
        self._mean[POSITION] = position_m
        self._covariance = np.diag(FIRST_VARIANCES) + UNKNOWN_TURN * np.outer(turned, turned.conj())
        self._covariance[VELOCITY, VELOCITY] += 4 * estimate.velocity_variance

    def _advance(self, step: Step) -> None:
        estimate, duration_s, transition = self._tracker.estimate, step.duration_s, self._transition
        transition[:3, 1:4] = (
            (duration_s, -duration_s * duration_s / 2, step.travel_m),
            (1, -duration_s, step.velocity_m_s),
            (0, 1, step.tilt_m_s2 + step.turn_m_s2),
        )
        rested_at = self._mean[POSITION]
        self._mean = transition @ self._mean
        self._covariance = covariance = transition @ self._covariance @ transition.conj().T
        push, spin = abs(step.velocity_m_s / duration_s) ** 2, step.spin_rad_s**2
        covariance[POSITION, POSITION] += CREEP_M2 * duration_s
        for at, (always, pushed, spun) in ((VELOCITY, VELOCITY_NOISE), (BIAS, BIAS_NOISE), (TURN, TURN_NOISE)):
            covariance[at, at] += (always + pushed * push + spun * spin) * duration_s
        covariance[VELOCITY, VELOCITY] += GAP_NOISE * (1 + push) * step.gap_s**4
        # The tracker's own velocity, turned, is a measurement too: a firm zero at rest, and otherwise a hint.
        hint, repeats = (estimate.velocity_m_s, REPEATS) if estimate.moving or estimate.settling_s else (0j, 1)
        self._update(np.array([0, 1, 0, -hint, 0, 0, 0, 0]), 0, repeats * estimate.velocity_variance + 1e-7)
        if not estimate.moving:
            self._mean[POSITION] = rested_at

    def _view(self, t_s: float) -> tuple[Complexes, float]:
        """How the position at another time follows from the state at the last step, and the variance that adds."""
        times, *columns = np.array(self._history).T
        times, step_s = times.real, times[-1].real - self._tracker.integrator.elapsed_s
        span_s = t_s - step_s
        inside = times[(times - step_s) * (times - t_s) < 0]
        way = np.concatenate([[step_s], inside if span_s > 0 else inside[::-1], [t_s]])
        pushes = np.interp(way, times, columns[0])
        gains = np.concatenate([[0], np.cumsum((pushes[1:] + pushes[:-1]) / 2 * np.diff(way))])
        velocity = self._mean[VELOCITY] + self._mean[TURN] * gains[-1] - self._mean[BIAS] * span_s
        axes = (np.interp(t_s, times, axis) for axis in columns[1:])
        view = np.array([1, span_s, -span_s * span_s / 2, np.trapezoid(gains, way), velocity, *axes])
        noise = VELOCITY_NOISE[0] + VELOCITY_NOISE[1] * float(np.mean(abs(pushes) ** 2))
        return view, noise * abs(span_s) ** 3 / 3

    def _update(self, view: Complexes, seen: complex, variance: float) -> None:
        shared = self._covariance @ view.conj()
        gain = shared / ((view @ shared).real + variance)
        self._mean = self._mean + gain * (seen - view @ self._mean)
        self._covariance = self._covariance - gain[:, None] * (view @ self._covariance)

    def _note(self) -> None:
        """Copy out what every sample needs, since plain numbers are much quicker than an array's."""
        self._values: list[complex] = self._mean.tolist()
        view = np.array([1, 0, 0, 0, self._values[VELOCITY], *self._tracker.integrator.axes])
        self.variance_m2 = max(float((view @ self._covariance @ view.conj()).real), 0.0)
