"""What a classifier is shown: each channel's level now, and its running means over the last seconds."""

from typing import Any

import numpy as np

from cellsense.inference.emg.profile import Values
from cellsense.inference.emg.signal import CHANNELS, LEVEL_ROWS, Levels, Rows, log_levels

KEEP = np.array([0, *np.exp(-1 / np.array([20, 100, 400]))])[:, None]  # of each span's past, from row to row
SPANS = len(KEEP)
MEAN = np.full(LEVEL_ROWS, 1 / LEVEL_ROWS)


def means(sums: Values) -> Levels:
    """`sums` has each channel's weighted sum, and then the sum of the weights."""
    levels: Levels = np.divide(sums[..., :CHANNELS], sums[..., CHANNELS:], dtype=np.float32)
    return levels


class RunningMeans:
    def __init__(self) -> None:
        self._window = np.ones((LEVEL_ROWS, CHANNELS + 1))
        self._sums = np.zeros((SPANS, CHANNELS + 1))
        self._rows = 0

    def push(self, row: Rows) -> Levels | None:
        """The levels by span and channel, once there are rows enough for one."""
        self._window[self._rows % LEVEL_ROWS, :CHANNELS] = log_levels(row)
        self._rows += 1
        if self._rows < LEVEL_ROWS:
            return None
        self._sums = KEEP * self._sums + MEAN.dot(self._window)
        return means(self._sums)

    def snapshot(self) -> dict[str, Any]:
        return {"window": self._window.tolist(), "sums": self._sums.tolist(), "rows": self._rows}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._window[:], self._sums[:], self._rows = snapshot["window"], snapshot["sums"], snapshot["rows"]
