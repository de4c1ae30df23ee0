"""More signal like a wearer's short recording: generated, or the same with noise on it."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from cellsense.core.errors import InputError
from cellsense.inference.emg.files import Hold
from cellsense.inference.emg.generator import Generator, Sampling
from cellsense.inference.emg.signal import CHANNELS, LEVELS, NEW_ROWS, PROMPT_ROWS, Rows

Extension = Literal["none", "noise", "generated"]

PER_PROMPT = 8
NOISE = 0.15  # of a log level: once for each channel of a copy, and again for each value


def prompts_of(holds: Sequence[Hold], intent: str) -> list[Rows]:
    """The holds of this intent that are long enough to cut a prompt from."""
    long = [hold.steady_rows() for hold in holds if hold.intent == intent and hold.holds_a_prompt]
    if not long:
        raise InputError(f"there is no hold of {intent!r} that lasts 1.5 s")
    return long


def completions(
    generator: Generator, holds: Sequence[Hold], intent: str, numbers: range, sampling: Sampling
) -> Iterator[Rows]:
    """Whole windows, from prompts cut at random out of the holds. A long run may be split at multiples of 8."""
    sources = prompts_of(holds, intent)
    for first in numbers[::PER_PROMPT]:
        random = np.random.default_rng([sampling.seed, zlib.crc32(intent.encode()), first])
        reseeded = sampling.model_copy(update={"seed": int(random.integers(2**32))})
        yield from generator.complete(_cut(sources, random), intent, min(PER_PROMPT, numbers.stop - first), reseeded)


def noisy_copies(holds: Sequence[Hold], intent: str, count: int, seed: int) -> Iterator[Rows]:
    """As long as the new part of a completion."""
    sources, random = prompts_of(holds, intent), np.random.default_rng([seed, zlib.crc32(intent.encode())])
    for _ in range(count):
        start = random.integers(PROMPT_ROWS - NEW_ROWS + 1)
        noise = random.normal(0, NOISE, CHANNELS) + random.normal(0, NOISE, (NEW_ROWS, CHANNELS))
        yield (_cut(sources, random)[start : start + NEW_ROWS] * np.exp(noise)).clip(0, LEVELS - 1).astype(np.int64)


def _cut(sources: Sequence[Rows], random: np.random.Generator) -> Rows:
    rows = sources[int(random.integers(len(sources)))]
    start = random.integers(len(rows) - PROMPT_ROWS + 1)
    return rows[start : start + PROMPT_ROWS]
