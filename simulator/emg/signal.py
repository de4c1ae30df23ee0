"""A simulated wearer: a few muscles round a forearm, each heard most by the electrodes nearest to it."""

import zlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import count

import numpy as np
from numpy.typing import NDArray

from cellsense.drivers.samples import EmgSample

RATE_HZ = 200
BLOCK = 10  # samples made at once
ROUND = ("relax", "open", "relax", "close")
HOLD_S = 3.0
OFFSET, FLOOR = -1.0, 0.9  # a Myo's resting mean and noise, in counts
FOLLOW = 0.45  # how much of the way to its target a muscle goes in one block

# The finger extensors, the thumb's, the superficial and the deep flexors, and the muscles that hold the forearm up.
MUSCLE_AT = np.array([1.2, 6.3, 5.0, 7.4, 3.0])  # in electrodes round the arm
EFFORT = {
    "relax": np.array([0.6, 0.0, 0.0, 0.0, 1.6]),
    "open": np.array([42.0, 9.0, 2.0, 2.0, 4.0]),
    "close": np.array([5.0, 3.0, 24.0, 16.0, 17.0]),
}


@lru_cache
def effort_of(intent: str) -> NDArray[np.float64]:
    """For a name of the user's own, the wearer makes up a gesture, and always the same one."""
    if intent in EFFORT:
        return EFFORT[intent]
    shares = np.random.default_rng(zlib.crc32(intent.encode())).dirichlet([0.6] * len(MUSCLE_AT))
    effort: NDArray[np.float64] = EFFORT["relax"] + 50 * shares
    return effort


class Wearer:
    """Goes round the gestures by itself, or follows `cue` while that names one."""

    def __init__(self, seed: int) -> None:
        self.cue: str | None = None
        self._random = np.random.default_rng(seed)
        places = MUSCLE_AT + self._random.normal(0, 0.15, len(MUSCLE_AT))
        apart = np.abs((np.arange(8) - places[:, None] + 4) % 8 - 4)
        self._heard = self._random.lognormal(0, 0.12, 8) / (1 + (apart / 0.9) ** 2)

    def gestures(self) -> Iterator[tuple[EmgSample, str]]:
        effort, tremor = EFFORT["relax"], np.zeros(len(MUSCLE_AT))
        for first in count(0, BLOCK):
            intent = self.cue or ROUND[int(first / RATE_HZ / HOLD_S) % len(ROUND)]
            effort = effort + FOLLOW * (effort_of(intent) - effort)
            tremor = 0.95 * tremor + self._random.normal(0, 0.05, len(tremor))
            for index, channels in enumerate(self._counts(effort * np.exp(tremor)).tolist(), first):
                yield EmgSample(index / RATE_HZ, channels), intent

    def _counts(self, effort: NDArray[np.float64]) -> NDArray[np.int64]:
        own = self._random.normal(size=(BLOCK, 8)) * np.hypot(0.7 * effort @ self._heard, FLOOR)
        shared = self._random.normal(size=(BLOCK, len(effort))) * 0.7 * effort @ self._heard
        counts: NDArray[np.int64] = np.rint(own + shared + OFFSET).clip(-128, 127).astype(np.int64)
        return counts


def gestures(seed: int) -> Iterator[tuple[EmgSample, str]]:
    """Raw samples without end, each with the intent behind it."""
    return Wearer(seed).gestures()
