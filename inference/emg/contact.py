"""Tells a band that hears the arm from one that lies on a table or has lost a channel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cellsense.inference.emg.signal import CHANNELS, LEVELS, RECTIFIED_SAMPLES, Rows

KEPT_SAMPLES = 100  # half a second of raw counts, which holds whole cycles of both mains frequencies
# The limits are on the envelope's scale. Beside each is the extreme of ten real wearers.
SATURATED = 960  # on every channel at once: 532
QUIET, LOUD = 28, 200  # both neighbours of a quiet channel: under 100
HUM_SHARE, HUM_COUNTS = 0.8, 20
MAINS = np.exp(2j * np.pi * np.outer([50, 60], np.arange(KEPT_SAMPLES)) / 200)
BEFORE, AFTER = np.roll(np.arange(CHANNELS), 1), np.roll(np.arange(CHANNELS), -1)


class Contact:
    def __init__(self) -> None:
        self._counts = np.zeros((KEPT_SAMPLES, CHANNELS), np.int64)
        self._samples = 0

    def push(self, channels: Sequence[int]) -> None:
        self._counts[self._samples % KEPT_SAMPLES] = channels
        self._samples += 1

    def problem(self, envelope: bool) -> str | None:
        counts = self._counts[: self._samples]
        span = counts.max(axis=0) - counts.min(axis=0)
        level = np.abs(counts).sum(axis=0) * ((1 if envelope else RECTIFIED_SAMPLES) / len(counts))
        # Even a silent muscle's raw counts span 3, and some channel's span 5. An envelope is smoother.
        if span.max() <= (0 if envelope else 2):
            return "the band hears nothing: is it on the arm?"
        if level.min() > SATURATED:
            return "every channel is saturated: is the band on the arm?"
        dead = (span == 0) & (level != LEVELS - 1) if envelope else (span <= 1) | _humming(counts)
        dead |= (level < QUIET) & (np.minimum(level[BEFORE], level[AFTER]) > LOUD)
        if not dead.any():
            return None
        if dead.sum() > CHANNELS // 2:
            return "most channels hear no muscle: is the band on the arm?"
        names = ", ".join(f"emg{channel}" for channel in np.flatnonzero(dead))
        return f"no muscle signal on {names}: press the band onto the skin, or replace it"

    def snapshot(self) -> dict[str, Any]:
        return {"counts": self._counts.tolist(), "samples": self._samples}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._counts[:], self._samples = snapshot["counts"], snapshot["samples"]


def _humming(counts: Rows) -> Any:
    """An electrode off the skin is an aerial."""
    power = np.square(counts).sum(axis=0) / len(counts)
    hum = 2 * np.abs(MAINS[:, : len(counts)] @ counts / len(counts)).max(axis=0) ** 2
    return (hum > HUM_SHARE * power) & (power > HUM_COUNTS**2)
