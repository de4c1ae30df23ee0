"""What the networks are shown: the features now, their running means, and the quietest and loudest of late."""

from collections import deque
from math import exp
from typing import Any

import numpy as np

from cellsense.inference.emg.signal import CHANNELS, LEVEL_ROWS, LEVELS, Row, from_ring, log_levels, to_ring

KEEP = (0.0, exp(-1 / 20), exp(-1 / 100), exp(-1 / 400))  # of each span's past, from row to row
SPANS = len(KEEP)
NOW, BRIEF, SECOND = 0, 1, 2  # the spans of one row, 0.2 s and 1 s
HISTORIES = 4  # each channel's level over 0.2 s and 1 s, at its quietest and at its loudest
EXTREMES_FADE = 5e-5  # of a log level, each row: a factor of 1.35 in a minute
LOG_LEVELS: list[float] = log_levels(np.arange(LEVELS)).tolist()
STATE = ("means", "weights", "quietest", "loudest")

Vector = list[float]
Moment = tuple[list[Vector], list[Vector]]  # a row's means by span and feature, and its histories


class RunningMeans:
    """On one row of eight channels, plain Python is faster than numpy. No list is changed once it is given out."""

    def __init__(self) -> None:
        self._rows = 0
        self._window = deque([[0.0] * CHANNELS] * LEVEL_ROWS, LEVEL_ROWS)
        self._means = [[0.0] * CHANNELS] * SPANS
        self._weights = [0.0] * SPANS
        self._quietest, self._loudest = [99.0] * CHANNELS, [0.0] * CHANNELS

    def levels(self, row: Row) -> Vector | None:
        """Takes a row, and gives each channel's level once there are rows enough."""
        self._window.append([LOG_LEVELS[value] for value in row])
        self._rows += 1
        if self._rows < LEVEL_ROWS:
            return None
        return [total / LEVEL_ROWS for total in map(sum, zip(*self._window, strict=True))]

    def push(self, features: Vector) -> Moment:
        if len(self._means[NOW]) != len(features):  # at the start, or after a change of model
            self._means = [means[:CHANNELS] + features[CHANNELS:] for means in self._means]
        means, weights = [features], [1.0]
        for span in range(BRIEF, SPANS):
            weights.append(weight := KEEP[span] * self._weights[span] + 1)
            means.append([old + (new - old) / weight for old, new in zip(self._means[span], features, strict=True)])
        self._means, self._weights = means, weights
        brief, second = means[BRIEF][:CHANNELS], means[SECOND][:CHANNELS]
        quiet, loud = zip(self._quietest, brief, strict=True), zip(self._loudest, second, strict=True)
        self._quietest = [new if new < old + EXTREMES_FADE else old + EXTREMES_FADE for old, new in quiet]
        self._loudest = [new if new > old - EXTREMES_FADE else old - EXTREMES_FADE for old, new in loud]
        return means, [brief, second, self._quietest, self._loudest]

    def snapshot(self) -> dict[str, Any]:
        state = {name: getattr(self, f"_{name}") for name in STATE}
        return {"rows": self._rows, "window": to_ring(self._window, self._rows), **state}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._rows = snapshot["rows"]
        self._window.extend(from_ring(snapshot["window"], self._rows))
        for name in STATE:
            setattr(self, f"_{name}", snapshot[name])


def from_format_1(memory: dict[str, Any] | None) -> dict[str, Any]:
    """Recordings of that format hold a `memory` of weighted sums, whose last column is the weights."""
    if not memory:
        return {}
    window, sums = np.array(memory["window"]), np.array(memory["sums"])
    means = sums[:, :-1] / np.maximum(sums[:, -1:], 1)
    state = {"window": window[:, :-1], "means": means, "weights": sums[:, -1]}
    return {"rows": memory["rows"]} | {name: values.tolist() for name, values in state.items()}
