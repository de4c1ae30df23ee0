"""Completes 1.5 s of envelope to 2.56 s, a row at a time, with every rotation and completion in one batch."""

from collections.abc import Iterator
from math import prod
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from onnxruntime import OrtValue
from pydantic import BaseModel, Field

from cellsense.inference.emg.intents import USUAL_INTENTS
from cellsense.inference.emg.parameters import Parameters
from cellsense.inference.emg.signal import CHANNELS, LEVELS, NEW_ROWS, PROMPT_ROWS, WINDOW_ROWS, Rows
from cellsense.inference.model import Model

GENERATOR_FILE = "generator.onnx"
# A batch's cache should fit the processor's. Where even one completion's does not, a batch shares reading the weights.
SMALL_BATCH_BYTES, LARGE_BATCH_BYTES = 36 << 20, 400 << 20
ROUNDING = 1e-6  # of float32 sums near 1, which a high temperature would blow up into wild spikes

Floats = NDArray[np.float32]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Temperature = Annotated[float, Field(ge=0.05, le=5)]
TopK = Annotated[int, Field(ge=1, le=LEVELS)]


class Sampling(BaseModel, frozen=True):
    seed: Seed = 0
    temperature: Temperature = 1.0
    top_k: TopK | None = None


def intent_index(intent: str) -> int:
    """The generator reads a gesture off its prompt, and is told only relax, open, or any other, as close is."""
    return USUAL_INTENTS.index(intent if intent in USUAL_INTENTS else "close")


def draw(cumulative: Floats, chances: Floats, sampling: Sampling) -> Rows:
    """For each distribution, the level at which it passes its uniform `chance`."""
    if sampling.temperature != 1 or sampling.top_k:
        weights = np.diff(cumulative, prepend=np.float32(0))
        weights[weights < ROUNDING] = 0
        if sampling.top_k:
            weights[weights < np.partition(weights, -sampling.top_k)[..., -sampling.top_k, None]] = 0
        cumulative = ((weights / weights.max(axis=-1, keepdims=True)) ** (1 / sampling.temperature)).cumsum(axis=-1)
    levels: Rows = (cumulative > chances[..., None] * cumulative[..., -1:]).argmax(axis=-1)
    return levels


class Generator:
    def __init__(self, model: Model) -> None:
        self.size = size = Parameters.of(model).generator
        inputs = {"rows": (None, None, CHANNELS), "intent": (1,), "positions": (None,)}
        past = dict.fromkeys(size.cache_names("past"), (None, *size.cache_shape))
        present = dict.fromkeys(size.cache_names("present"), (None, *size.cache_shape))
        self._session = model.open(GENERATOR_FILE, inputs | past, {"cumulative": (None, CHANNELS, LEVELS)} | present)
        cache_bytes = len(past) * CHANNELS * prod(size.cache_shape) * 4
        self._batch = SMALL_BATCH_BYTES // cache_bytes or LARGE_BATCH_BYTES // cache_bytes

    def complete(self, prompt: Rows, intent: str, count: int, sampling: Sampling) -> Iterator[Rows]:
        """Windows that begin with the prompt. The n-th depends on the seed and n, not on `count`."""
        primed = self.start(intent)
        opening = primed.predict(prompt[None])
        for first in range(0, count, self._batch):
            numbers = range(first, min(first + self._batch, count))
            randoms = [np.random.default_rng([sampling.seed, number]) for number in numbers]
            chances = np.stack([random.random((NEW_ROWS, CHANNELS), np.float32) for random in randoms], axis=1)
            windows = np.empty((len(numbers), WINDOW_ROWS, CHANNELS), np.int64)
            windows[:, :PROMPT_ROWS] = prompt
            decoder = primed if count == 1 else primed.forked(len(numbers))
            for row, chance in enumerate(chances, PROMPT_ROWS):
                cumulative = opening if row == PROMPT_ROWS else decoder.predict(windows[:, :row])
                windows[:, row] = draw(cumulative, chance, sampling)
            yield from windows

    def start(self, intent: str) -> "Decoder":
        cache = np.zeros((4 * self.size.layers, CHANNELS, *self.size.cache_shape), np.float32)
        return Decoder(self, intent, cache, 0)


class Decoder:
    """Completions under way. Each cache is bound as both input and output, so it grows in place."""

    def __init__(self, generator: Generator, intent: str, cache: Floats, cached_rows: int) -> None:
        self._generator, self._intent, self._cache, self._cached_rows = generator, intent, cache, cached_rows
        self._binding = generator._session.io_binding()
        self._intent_index = np.array([intent_index(intent)])
        self._binding.bind_cpu_input("intent", self._intent_index)
        self._cumulative = np.empty((cache.shape[1] // CHANNELS, CHANNELS, LEVELS), np.float32)
        self._binding.bind_ortvalue_output("cumulative", OrtValue.ortvalue_from_numpy(self._cumulative))
        names = generator.size.cache_names
        self._past = dict(zip(names("past"), map(OrtValue.ortvalue_from_numpy, cache), strict=True))
        for present, value in zip(names("present"), self._past.values(), strict=True):
            self._binding.bind_ortvalue_output(present, value)

    def predict(self, rows: Rows) -> Floats:
        """The distributions of the row after `rows` (completion, row, channel), which extend the last call's."""
        rows, positions = np.ascontiguousarray(rows), np.arange(self._cached_rows, rows.shape[1])
        self._binding.bind_cpu_input("rows", rows)
        self._binding.bind_cpu_input("positions", positions)
        for name, value in self._past.items():  # each time, because a GPU copies an input when it is bound
            self._binding.bind_ortvalue_input(name, value)
        self._generator._session.run_with_iobinding(self._binding)
        self._cached_rows = rows.shape[1]
        return self._cumulative

    def forked(self, count: int) -> "Decoder":
        return Decoder(self._generator, self._intent, np.tile(self._cache, (1, count, 1, 1, 1)), self._cached_rows)
