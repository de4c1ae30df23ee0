"""Tells a band that hears the arm from one that lies on a table or has lost a channel."""

from collections.abc import Sequence
from itertools import compress, groupby
from typing import Any

import numpy as np

from cellsense.inference.emg.signal import (
    CHANNELS,
    COLUMNS,
    LEVELS,
    RAW_RATE_HZ,
    RECTIFIED_SAMPLES,
    Rows,
    Values,
    from_ring,
    to_ring,
)

KEPT_SAMPLES, NEWEST_SAMPLES = 100, 20  # both hold whole cycles of both mains frequencies
# Levels are on the envelope's scale. Beside each limit is the extreme of 57 real wearers, some of whose bands hum.
SATURATED = 960  # on every channel at once: 686
QUIET, LOUD = 28, 200  # both neighbours of a quiet channel: 135
ALL_HUM, ALL_HUM_NEWEST = 0.65, 0.85  # the share of hum in every channel's power at once: 0.49, and 0.74
ONLY_HUM, MOSTLY_HUM = 0.993, 0.8  # in one channel: 0.989
DEAF_BY = 4  # how much more muscle both neighbours of a humming channel hear than it does: 2.3
MAINS_PHASES = 2 * np.pi * np.outer([50, 60], np.arange(KEPT_SAMPLES)) / RAW_RATE_HZ
MAINS = np.concatenate([np.cos(MAINS_PHASES), np.sin(MAINS_PHASES)])
BEFORE, AFTER = np.roll(np.arange(CHANNELS), 1), np.roll(np.arange(CHANNELS), -1)

Flags = list[bool]  # one for each channel


class Contact:
    """Keeps the newest counts. They wait in a list until they are looked at, which costs less than an array."""

    def __init__(self) -> None:
        self.samples = 0
        self._counts: Rows = np.zeros((KEPT_SAMPLES, CHANNELS), np.int64)
        self._waiting: list[list[int]] = []

    def push(self, counts: list[int]) -> None:
        self._waiting.append(counts)
        self.samples += 1

    def catch_up(self) -> None:
        """Forget all but the samples that are waiting and the half second before them."""
        if self._waiting:
            self._counts, self._waiting = np.concatenate([self._counts[-KEPT_SAMPLES:], self._waiting]), []

    def windows(self, ends: Sequence[int], length: int) -> Rows:
        """By window, time and channel. Each ends after so many samples of the stream."""
        self.catch_up()
        dropped = self.samples - len(self._counts)
        return np.array([self._counts[end - dropped - length : end - dropped] for end in ends])

    def problems(self, ends: Sequence[int], envelope: bool) -> list[str | None]:
        """What is wrong, if anything, after each of these numbers of samples."""
        problems = []
        for length, alike in groupby(ends, lambda end: min(end, KEPT_SAMPLES)):
            windows = self.windows(list(alike), length)
            problems += _judge(windows.transpose(2, 0, 1).astype(float, order="C"), envelope)
        return problems

    def snapshot(self) -> dict[str, Any]:
        newest = self.windows([self.samples], KEPT_SAMPLES)[0].tolist()
        return {"counts": to_ring(newest, self.samples), "samples": self.samples}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.samples, self._waiting = snapshot["samples"], []
        self._counts = np.array(from_ring(snapshot["counts"], self.samples))


def _judge(counts: Values, envelope: bool) -> list[str | None]:
    """From counts by channel, window and time, in which order they sum fastest, to each window's problem.

    The newest tenth of a second is judged too, which finds a lost band before the intent can change.
    """
    sizes, scale = np.abs(counts), 1 if envelope else RECTIFIED_SAMPLES
    span, level = np.maximum.reduce(counts, axis=2) - np.minimum.reduce(counts, axis=2), _means(sizes, scale)
    # Even a silent muscle's raw counts span 3, and some channel's span 5. An envelope is smoother.
    silent = span <= (0 if envelope else 2)
    saturated = _means(sizes[..., -NEWEST_SAMPLES:], scale) > SATURATED
    dead = (level < QUIET) & (_quieter_neighbour(level) > LOUD)
    if envelope:
        dead |= silent & (level != LEVELS - 1)
        humming = just_humming = np.zeros_like(dead)
    else:
        power, hum = _power_and_hum_share(counts)  # an electrode off the skin is an aerial
        humming, just_humming = hum > ALL_HUM, _power_and_hum_share(counts[..., -NEWEST_SAMPLES:])[1] > ALL_HUM_NEWEST
        dead |= span <= 1
        if hum.max() > MOSTLY_HUM:
            muscle = np.sqrt(power * np.maximum(1 - hum, 0))
            dead |= (hum > ONLY_HUM) | ((hum > MOSTLY_HUM) & (_quieter_neighbour(muscle) > DEAF_BY * muscle))
    return list(map(_problem, *(flags.T.tolist() for flags in (silent, saturated, humming, just_humming, dead))))


def _problem(silent: Flags, saturated: Flags, humming: Flags, just_humming: Flags, dead: Flags) -> str | None:
    if all(silent):
        return "the band hears nothing: is it on the arm?"
    if all(saturated):
        return "every channel is saturated: is the band on the arm?"
    if all(humming) or all(just_humming):
        return "the band hears only mains hum: is it on the arm?"
    if sum(dead) > CHANNELS // 2:
        return "most channels hear no muscle: is the band on the arm?"
    if any(dead):
        return f"no muscle signal on {', '.join(compress(COLUMNS, dead))}: press the band onto the skin, or replace it"
    return None


def _quieter_neighbour(values: Values) -> Values:
    return np.minimum(values.take(BEFORE, axis=0), values.take(AFTER, axis=0))


def _means(values: Values, scale: float = 1) -> Values:
    """Over time. On so few numbers, this takes half as long as `mean`."""
    means: Values = np.add.reduce(values, axis=2) / (values.shape[2] / scale)
    return means


def _power_and_hum_share(counts: Values) -> tuple[Values, Values]:
    """The summed power, and how much of it is at 50 or 60 Hz."""
    varying, samples = counts - _means(counts)[..., None], counts.shape[2]
    power, parts = np.vecdot(varying, varying), np.square(varying @ MAINS[:, :samples].T)
    at_mains = parts[..., :2] + parts[..., 2:]
    hum = np.maximum(at_mains[..., 0], at_mains[..., 1]) * (2 / samples)
    return power, hum / (power + 1e-9)
