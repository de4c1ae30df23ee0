"""From the band's counts to what both networks see: a clipped, median-filtered envelope at 100 Hz."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Rows = NDArray[np.int64]  # time by channel, behind any batch axes
Levels = NDArray[np.float32]
Values = NDArray[np.float64]

CHANNELS = 8
COLUMNS = tuple(f"emg{channel}" for channel in range(CHANNELS))
RAW_RATE_HZ, RAW_RANGE = 200, (-128, 127)
ROWS_PER_S = 100
LEVELS = 1000
RECTIFIED_SAMPLES = 16  # their plain sum has the scale of the band's own envelope: about 25 at rest
MEDIAN_ROWS = 9
FILLING_ROWS = 12  # until both filters are full, a row mostly repeats the first sample
NOISE_FLOOR = 16
LEVEL_ROWS = 8
PROMPT_ROWS, WINDOW_ROWS = 150, 256
NEW_ROWS = WINDOW_ROWS - PROMPT_ROWS
ROTATIONS = (np.arange(CHANNELS)[:, None] + np.arange(CHANNELS)) % CHANNELS  # row c has channel c first
PLACEMENTS = np.concatenate([ROTATIONS, -ROTATIONS % CHANNELS])  # each turn of the band, on either arm


def condition(counts: Rows, envelope: bool) -> Rows:
    """A whole recording's rows. Raw input gives one for its first sample and for every second one after that."""
    if not envelope:
        counts = _trailing(np.abs(counts), RECTIFIED_SAMPLES)[::2].sum(axis=-1)
    return np.sort(_trailing(counts.clip(0, LEVELS - 1), MEDIAN_ROWS))[..., MEDIAN_ROWS // 2]


def _trailing(values: Rows, length: int) -> Rows:
    return sliding_window_view(np.pad(values, ((length - 1, 0), (0, 0)), mode="edge"), length, axis=0)


class Conditioner:
    """`condition`, one sample at a time."""

    def __init__(self, first: Sequence[float], envelope: bool) -> None:
        self.envelope = envelope
        self.samples = 0
        self._raw = np.tile(np.array(first, np.int64), (RECTIFIED_SAMPLES, 1))
        self._rows = np.tile(self._level(first), (MEDIAN_ROWS, 1))

    def push(self, channels: Sequence[float]) -> Rows | None:
        """The new row, if this sample completes one."""
        index = self.samples
        self.samples += 1
        if not self.envelope:
            self._raw[index % RECTIFIED_SAMPLES] = channels
            index, between_rows = divmod(index, 2)
            if between_rows:
                return None
        self._rows[index % MEDIAN_ROWS] = self._level(channels)
        ordered = self._rows.copy()
        ordered.sort(axis=0)
        row: Rows = np.minimum(ordered[MEDIAN_ROWS // 2], LEVELS - 1)
        return row

    def _level(self, channels: Sequence[float]) -> Rows:
        return np.maximum(channels, 0) if self.envelope else np.add.reduce(np.abs(self._raw))

    def snapshot(self) -> dict[str, Any]:
        state = {"raw": self._raw.tolist(), "rows": self._rows.tolist()}
        return {"envelope": self.envelope, "samples": self.samples, **state}

    @classmethod
    def restored(cls, snapshot: dict[str, Any]) -> "Conditioner":
        conditioner = cls([0] * CHANNELS, snapshot["envelope"])
        conditioner.samples = snapshot["samples"]
        conditioner._raw[:], conditioner._rows[:] = snapshot["raw"], snapshot["rows"]
        return conditioner


def log_levels(rows: Rows) -> Levels:
    """A silent muscle reads the amplifier's noise, and what lies below that says nothing."""
    levels: Levels = np.log(np.maximum(rows, NOISE_FLOOR), dtype=np.float32)
    return levels


def levels_of(rows: Rows, every: int = 1) -> Levels:
    """What the classifier sees of each whole window: every channel's mean log envelope."""
    levels: Levels = sliding_window_view(log_levels(rows), LEVEL_ROWS, axis=0)[::every].mean(axis=-1)
    return levels


def softmax(logits: Values) -> Values:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    shares: Values = odds / odds.sum(axis=-1, keepdims=True)
    return shares
