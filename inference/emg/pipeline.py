"""Relax, open or close, a hundred times a second."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import BaseModel, Field

from cellsense.core.commands import Done, Message, command
from cellsense.core.errors import InputError
from cellsense.drivers.samples import EmgSample
from cellsense.inference.emg.classifiers import open_classifier
from cellsense.inference.emg.contact import Contact
from cellsense.inference.emg.decision import Decision
from cellsense.inference.emg.files import GAP_S, read_signal
from cellsense.inference.emg.generated import GeneratedPipeline
from cellsense.inference.emg.online import OnlineAdaptation
from cellsense.inference.emg.parameters import Parameters
from cellsense.inference.emg.running_means import SPANS, RunningMeans
from cellsense.inference.emg.settings import EmgSettings
from cellsense.inference.emg.signal import CHANNELS, FILLING_ROWS, Conditioner, Intent, Rows
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields, Pipeline

SETTLING_ROWS = 40  # enough to fill the filters, and to tell whether the band is on an arm
LETTING_GO_ROWS = 150  # after the cues, for the hand to leave the last cued gesture
CHECK_EVERY_ROWS = 5
NOTE_EVERY_ROWS = 20
CALIBRATING = {"status": "calibrating", "detail": "the signal is settling"}
CUEING = {"status": "calibrating", "detail": "the wearer is following cues"}


class Cueing(Message):
    cueing: bool


class EmgResult(BaseModel):
    intent: Intent
    probabilities: dict[Intent, float]
    envelope: list[int] = Field(description="The newest row of the clipped and filtered envelope.")


class EmgPipeline(Pipeline[EmgSample, EmgSettings]):
    kind = "emg"
    default_model = "armband"
    sample_type = EmgSample
    Settings = EmgSettings
    Result = EmgResult
    companions: ClassVar = {"generated": GeneratedPipeline}

    def __init__(self, model: Model, settings: EmgSettings) -> None:
        super().__init__(model, settings)
        self._classify = open_classifier(model)
        logits = self._classify(np.full((1, SPANS, CHANNELS), 4.0, np.float32))
        if not np.isfinite(logits).all():
            raise InputError(f"{model.name}: the classifier's logits are not finite")
        self._online = OnlineAdaptation(Parameters.of(model).variation, placements=logits.shape[1])
        self._fingerprint = logits.ravel().astype(float).round(2).tolist()
        self._last_s: float | None = None
        self._cueing = False
        self._begin(EmgSample(0.0, [0] * CHANNELS))

    def _begin(self, first: EmgSample) -> None:
        self._conditioner = Conditioner(first.channels, first.envelope)
        self._contact = Contact()
        self._rows = 0
        self._problem: str | None = None
        self._fields: Fields = CALIBRATING
        self._reset()

    def _reset(self) -> None:
        """After a break or a fault the band may sit otherwise, or on someone else."""
        self._means, self._decision = RunningMeans(), Decision()
        self._online.forget()
        self._unsettled_rows = SETTLING_ROWS

    def process(self, sample: EmgSample) -> Fields:
        unbroken = self._last_s is not None and abs(sample.t_s - self._last_s) <= GAP_S
        if not unbroken or sample.envelope != self._conditioner.envelope:
            self._begin(sample)
        self._last_s = sample.t_s
        self._contact.push(sample.channels)
        row = self._conditioner.push(sample.channels)
        self.repeating = row is None
        if row is not None:
            self._fields = self._answer(row)
        return self._fields

    def _answer(self, row: Rows) -> Fields:
        self._rows += 1
        if self._rows >= SETTLING_ROWS and self._rows % CHECK_EVERY_ROWS == 0:
            self._problem = self._contact.problem(self._conditioner.envelope)
        if self._problem:
            self._reset()
            return {"status": "fault", "detail": self._problem}
        if self._cueing:
            return CUEING
        self._unsettled_rows = max(self._unsettled_rows - 1, 0)
        if self._unsettled_rows >= SETTLING_ROWS - FILLING_ROWS or (levels := self._means.push(row)) is None:
            return CALIBRATING
        logits = self._classify(levels[None])[0]
        probabilities = self._decision.update(self._online.adjust(levels[0], logits).tolist())
        if self._unsettled_rows:
            return CALIBRATING
        if self._rows % NOTE_EVERY_ROWS == 0 and self.settings.learn_habits:
            self._online.note(levels[0], logits)
        intent = self._decision.intent
        return {"status": "ok", "intent": intent, "probabilities": probabilities, "envelope": row.tolist()}

    @command("internal")
    def set_cueing(self, request: Cueing) -> Done:
        """Give no intent while the wearer follows cues, and until they have had time to let go."""
        self._cueing = request.cueing
        self._fields = CUEING
        self._reset()
        self._unsettled_rows = LETTING_GO_ROWS
        return Done()

    def snapshot(self) -> Fields:
        return {
            "classifier": self._fingerprint,
            "last_s": self._last_s,
            "conditioner": self._conditioner.snapshot(),
            "contact": self._contact.snapshot(),
            "habits": self._online.snapshot(),
            "decision": asdict(self._decision),
            "memory": self._means.snapshot(),
            "rows": self._rows,
            "unsettled_rows": self._unsettled_rows,
            "cueing": self._cueing,
            "problem": self._problem,
            "fields": self._fields,
        }

    def restore(self, snapshot: Fields) -> None:
        self._conditioner = Conditioner.restored(snapshot["conditioner"])
        self._contact.restore(snapshot["contact"])
        if snapshot["classifier"] == self._fingerprint:  # what it learned is made of one classifier's votes
            self._online.restore(snapshot["habits"])
        self._decision = Decision(**snapshot["decision"])
        self._means.restore(snapshot["memory"])
        self._last_s, self._rows = snapshot["last_s"], snapshot["rows"]
        self._unsettled_rows, self._cueing = snapshot["unsettled_rows"], snapshot["cueing"]
        self._problem, self._fields = snapshot["problem"], snapshot["fields"]

    @classmethod
    def read(cls, path: Path) -> Iterator[EmgSample]:
        return read_signal(path).samples()
