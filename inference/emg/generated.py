"""The generator as a pipeline of its own, in a worker process."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from cellsense.core.errors import InputError
from cellsense.drivers.samples import Sample
from cellsense.inference.emg.generator import Generator, Sampling
from cellsense.inference.emg.intents import codes_of
from cellsense.inference.emg.parameters import Parameters
from cellsense.inference.emg.settings import EmgSettings
from cellsense.inference.emg.signal import CHANNELS, PROMPT_ROWS
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields, Pipeline


@dataclass(slots=True)
class Prompt(Sample):
    """All that decides a completion, so that a replay gives the same one. `t_s` is the time of the last row."""

    rows: list[list[int]]
    intent: str
    seed: int
    count: int = 1
    temperature: float = 1.0
    top_k: int | None = None


class Completed(BaseModel):
    intent: str
    code: int = Field(description="As in the pipeline's results, or 0 if the live model has no such intent.")
    seed: int
    samples: list[list[int]] = Field(description="256 rows of 8 channels at 100 Hz; the first 150 are the prompt.")
    alternatives: list[list[list[int]]] = Field(description="Further completions, if more than one was asked for.")


class GeneratedPipeline(Pipeline[Prompt, EmgSettings]):
    kind = "emg"
    default_model = "armband"
    sample_type = Prompt
    Settings = EmgSettings
    Result = Completed
    heavy = True

    def __init__(self, model: Model, settings: EmgSettings) -> None:
        super().__init__(model, settings)
        self._generator = Generator(model)
        self._codes = codes_of(Parameters.of(model).intents)
        cumulative = self._generator.start("relax").predict(np.full((1, PROMPT_ROWS, CHANNELS), 25))
        if not np.allclose(cumulative[..., -1], 1, atol=0.01):
            raise InputError(f"{model.name}: the generator's probabilities do not add up to 1")

    def process(self, sample: Prompt) -> Fields:
        sampling = Sampling(seed=sample.seed, temperature=sample.temperature, top_k=sample.top_k)
        windows = self._generator.complete(np.array(sample.rows), sample.intent, sample.count, sampling)
        first, *others = (window.tolist() for window in windows)
        intent = {"intent": sample.intent, "code": self._codes.get(sample.intent, 0)}
        return {"status": "ok", **intent, "seed": sample.seed, "samples": first, "alternatives": others}

    @classmethod
    def read(cls, path: Path) -> Iterator[Prompt]:
        raise InputError("completions come from `cellsense generate`, or from replaying a recording")
