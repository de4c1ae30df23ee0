"""From the band's counts to what both networks see: a clipped, median-filtered envelope at 100 Hz."""

from collections import deque
from collections.abc import Iterable, Sequence
from operator import add, sub
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

T = TypeVar("T")
Row = list[int]  # by channel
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
    """`condition`, one sample at a time. On eight numbers, plain Python is faster than numpy."""

    def __init__(self, first: Sequence[float], envelope: bool) -> None:
        self.envelope = envelope
        self.samples = 0
        sizes = [abs(int(count)) for count in first]
        self._sizes = deque([sizes] * RECTIFIED_SAMPLES)
        self._sums = [RECTIFIED_SAMPLES * size for size in sizes]
        self._levels = deque([list(map(int, first)) if envelope else self._sums] * MEDIAN_ROWS, MEDIAN_ROWS)

    def push(self, counts: list[int]) -> Row | None:
        """The new row, if this sample completes one."""
        self.samples += 1
        if not self.envelope:
            self._sizes.append(sizes := list(map(abs, counts)))
            self._sums = list(map(sub, map(add, self._sums, sizes), self._sizes.popleft()))
            if self.samples % 2 == 0:
                return None
        self._levels.append(counts if self.envelope else self._sums)
        row = [ordered[MEDIAN_ROWS // 2] for ordered in map(sorted, zip(*self._levels, strict=True))]
        if min(row) < 0 or max(row) >= LEVELS:
            return [min(max(level, 0), LEVELS - 1) for level in row]
        return row

    def snapshot(self) -> dict[str, Any]:
        state = {"raw": to_ring(self._sizes, self.samples), "rows": to_ring(self._levels, self._rows())}
        return {"envelope": self.envelope, "samples": self.samples, **state}

    @classmethod
    def restored(cls, snapshot: dict[str, Any]) -> "Conditioner":
        conditioner = cls([0] * CHANNELS, snapshot["envelope"])
        conditioner.samples = snapshot["samples"]
        conditioner._sizes = from_ring(np.abs(snapshot["raw"]).tolist(), conditioner.samples)
        conditioner._sums = np.sum(conditioner._sizes, axis=0).tolist()
        conditioner._levels.extend(from_ring(snapshot["rows"], conditioner._rows()))
        return conditioner

    def _rows(self) -> int:
        return self.samples if self.envelope else (self.samples + 1) // 2


def to_ring(newest: Iterable[T], pushed: int) -> list[T]:
    """Snapshots hold the newest of so many values as a ring, with value n at n modulo its length."""
    ring = deque(newest)
    ring.rotate(pushed)
    return list(ring)


def from_ring(ring: Iterable[T], pushed: int) -> deque[T]:
    """Oldest first."""
    newest = deque(ring)
    newest.rotate(-pushed)
    return newest


def log_levels(rows: Rows) -> Levels:
    """A silent muscle reads the amplifier's noise, and what lies below that says nothing."""
    levels: Levels = np.log(np.maximum(rows, NOISE_FLOOR), dtype=np.float32)
    return levels


def levels_of(rows: Rows, every: int = 1) -> Levels:
    """What the classifier sees of each whole window: every channel's mean log envelope."""
    levels: Levels = sliding_window_view(log_levels(rows), LEVEL_ROWS, axis=0)[::every].mean(axis=-1)
    return levels


def softmax(logits: Values, axis: int = -1) -> Values:
    odds = np.exp(logits - logits.max(axis=axis, keepdims=True))
    shares: Values = odds / odds.sum(axis=axis, keepdims=True)
    return shares
