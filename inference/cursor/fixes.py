"""Position from the IMU and occasional true positions, which may come late or be wrong.

Just after a fix, plain integration from the corrected velocity is the best guide; seconds later the tracker is.
The position moves from the one to the other as their variances say.
"""

from collections import deque
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import TypeAdapter

from cellsense.inference.cursor.aided import KNOWN_TURN, LEAD, LEVER, POSITION, STATES, TURN, VELOCITY, AidedFilter
from cellsense.inference.cursor.tracker import BREAK_M2, Tracker
from cellsense.inference.pipeline import Fields

MAX_DELAY_S = 1.0
MAX_AHEAD_S = 0.1
HISTORY = 210  # samples: the longest delay at 200 Hz
UNKNOWN_POSITION_M2 = 100.0
OUTLIER = 30.0  # squared miss over its variance; real motion has longer tails than a normal distribution
OUTLIER_WIDENING = 4.0  # one outlier widens the motion's variances by this, in case the filter was merely too sure
LOST_AFTER_S, LOST_AFTER_OUTLIERS = 1.0, 3  # after this many outliers in a row, for this long, the filter restarts

Verdict = Literal["accepted", "outlier", "too_old", "too_new"]


@dataclass(slots=True)
class Anchor:
    """The state just after the last accepted fix, and how it has developed since."""

    t_s: float
    position_m: complex
    turn: complex  # the rotation from the world's axes to those of the fixes
    variance_m2: float
    turn_variance: float
    filter_variance_m2: float
    tracked_m: complex
    tracker_variance_m2: float
    filter_share: float = 1.0
    ahead_m: complex = 0j  # how far the position is from where the tracker alone would be
    gained_m2: float = 0.0
    doubts: int = 0  # the number of outliers in a row
    doubted_s: float = 0.0  # when the first of them came
    doubt_m2: float = 0.0  # either the last of them or the position is wrong, so half its squared miss counts


ANCHOR: TypeAdapter[Anchor | None] = TypeAdapter(Anchor | None)


class Fixes:
    """Until the first fix, it only keeps enough samples to use a fix that comes late."""

    def __init__(self, tracker: Tracker) -> None:
        self.anchor: Anchor | None = None
        self._tracker = tracker
        self._filter = AidedFilter()
        self._history: deque[tuple[complex, ...]] = deque(maxlen=HISTORY)

    def follow(self) -> None:
        """Follow the tracker, after each sample."""
        now, estimate = self._tracker.now, self._tracker.estimate
        self._history.append((now.t_s or 0.0, now.acceleration_m_s2, *now.axes))
        if now.step and (anchor := self.anchor):
            self._filter.advance(now.step, estimate)
            if estimate.moving:
                by_filter = max(self._filter.position_variance_given_turn() - anchor.filter_variance_m2, 1e-9)
                # A sensor that the fixes show to be poor misleads the tracker too.
                by_tracker = (estimate.variance_m2 - anchor.tracker_variance_m2) * max(self._filter.noise_factor, 1)
                # Squared, since the two share much of their error, and so gain less from being averaged.
                anchor.filter_share = share = by_tracker**2 / (by_tracker**2 + by_filter**2)
                anchor.gained_m2 = share * by_filter + (1 - share) * by_tracker

    def locate(self, anchor: Anchor, tracked_m: complex) -> tuple[complex, float]:
        """The position at the newest sample, and its variance. At rest only a fix changes it."""
        moved_m = tracked_m - anchor.tracked_m
        carried_m = anchor.position_m + anchor.turn * moved_m
        if self._tracker.estimate.moving:
            anchor.ahead_m = anchor.filter_share * (self._filter.position_m(self._tracker.now) - carried_m)
        variance_m2 = anchor.variance_m2 + anchor.gained_m2 + anchor.doubt_m2 + anchor.turn_variance * abs(moved_m) ** 2
        return carried_m + anchor.ahead_m, variance_m2

    def restart(self, from_m: complex | None = None) -> None:
        """After a break in the samples, neither the position nor the heading can be relied on."""
        self._history.clear()
        if anchor := self.anchor:
            position_m, variance_m2 = self.locate(anchor, self._tracker.position_m())
            position_m = position_m if from_m is None else from_m
            self._filter.begin(position_m, variance_m2 + BREAK_M2, anchor.turn, self._tracker.estimate)
            self._set_anchor(anchor.t_s)

    def fix(self, position_m: complex, t_s: float, noise_m: float) -> tuple[Verdict, float | None]:
        """What became of a true position, and by how much the filter had missed it."""
        anchor, aided, now_s = self.anchor, self._filter, self._history[-1][0].real
        if not now_s - MAX_DELAY_S <= t_s <= now_s + MAX_AHEAD_S:
            return "too_old" if t_s < now_s else "too_new", None
        if not anchor:
            aided.begin(position_m, UNKNOWN_POSITION_M2, 1, self._tracker.estimate)
        view, variance = aided.view(self._history, now_s - self._tracker.now.elapsed_s, t_s)
        miss_m, variance = abs(position_m - complex(view @ aided.mean)), variance + 2 * noise_m**2
        normalised_error = miss_m**2 / (aided.variance(view) + variance)
        if anchor and normalised_error > OUTLIER:
            if not anchor.doubts:
                anchor.doubted_s = now_s
                aided.covariance[VELOCITY:TURN, VELOCITY:TURN] *= OUTLIER_WIDENING
            anchor.doubts, anchor.doubt_m2 = anchor.doubts + 1, miss_m**2 / 2
            if anchor.doubts < LOST_AFTER_OUTLIERS or now_s - anchor.doubted_s < LOST_AFTER_S:
                return "outlier", miss_m
            aided.begin(position_m, UNKNOWN_POSITION_M2, anchor.turn, self._tracker.estimate)
        elif anchor and self._tracker.estimate.moving:
            aided.adapt(normalised_error)
        aided.update(view, position_m, variance)
        self._set_anchor(max(t_s, anchor.t_s) if anchor else t_s)
        return "accepted", miss_m if anchor else None

    def snapshot(self) -> Fields:
        arrays = {"history": self._history, "mean": self._filter.mean, "covariance": self._filter.covariance}
        pairs = {name: np.array(values, complex).view(float).ravel().tolist() for name, values in arrays.items()}
        return {
            "anchor": ANCHOR.dump_python(self.anchor, mode="json"),
            "noise_factor": self._filter.noise_factor,
            **pairs,
        }

    def restore(self, snapshot: Fields) -> None:
        history, mean, covariance = (
            np.array(snapshot[name], float).view(complex) for name in ("history", "mean", "covariance")
        )
        self.anchor = ANCHOR.validate_python(snapshot["anchor"])
        self._history = deque(map(tuple, history.reshape(-1, 5).tolist()), HISTORY)
        self._filter.mean, self._filter.covariance = mean, covariance.reshape(STATES, STATES)
        self._filter.noise_factor = snapshot["noise_factor"]

    def _set_anchor(self, t_s: float) -> None:
        aided, tracker = self._filter, self._tracker
        turn, turn_variance = aided.mean.item(TURN), aided.covariance.item(TURN, TURN).real
        if turn and turn_variance < KNOWN_TURN:
            turn /= abs(turn)
        else:  # until there has been motion enough to show the heading, the estimate of it is only noise
            turn = self.anchor.turn if self.anchor else 1 + 0j
        view = np.zeros(STATES, complex)
        view[[POSITION, VELOCITY, LEAD]] = 1, tracker.now.elapsed_s, aided.mean[VELOCITY]
        view[LEVER] = tracker.now.axes
        self.anchor = Anchor(
            t_s,
            aided.position_m(tracker.now),
            turn,
            aided.variance(view),
            turn_variance,
            aided.position_variance_given_turn(),
            tracker.position_m(),
            tracker.estimate.variance_m2,
        )
