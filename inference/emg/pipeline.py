"""Relax, open or close, a hundred times a second."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import BaseModel, Field

from cellsense.core.commands import Done, Message, Refused, command
from cellsense.core.errors import InputError
from cellsense.drivers.builders import EmgRows
from cellsense.drivers.samples import EmgSample
from cellsense.inference.emg.bands import ONLY_RINGS, Band
from cellsense.inference.emg.classifiers import AnyWearer, OneWearer
from cellsense.inference.emg.decision import RELAX_BELOW, Decision
from cellsense.inference.emg.features import FEATURES
from cellsense.inference.emg.files import read_signal
from cellsense.inference.emg.generated import GeneratedPipeline
from cellsense.inference.emg.intake import Arrival, Intake
from cellsense.inference.emg.intents import RELAX, codes_of
from cellsense.inference.emg.parameters import Parameters
from cellsense.inference.emg.profile import Grip
from cellsense.inference.emg.running_means import RunningMeans, Vector, from_format_1
from cellsense.inference.emg.settings import EmgSettings
from cellsense.inference.emg.signal import CHANNELS, FILLING_ROWS
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields, Pipeline
from cellsense.inference.pipes import piped_samples
from cellsense.inference.table_text import arriving_text

SETTLING_ROWS = 40  # enough to fill the filters, and to tell whether the band is on an arm
LETTING_GO_ROWS = 150  # after the cues, for the hand to leave the last cued gesture
TRAILING_ROWS = 30  # by which the filters and the decision trail a clear change of the hand
UNDECIDED_ROWS = 50  # longer than an ordinary change of intent takes
CALIBRATING = {"status": "calibrating", "detail": "the signal is settling"}
UNDECIDED = {"status": "calibrating", "detail": "the hand makes a gesture, but it is not yet clear which"}
STARVED = {"status": "fault", "detail": "most of the band's samples are lost: bring it nearer, or check its link"}
CUEING = {"status": "calibrating", "detail": "the wearer is following cues"}


class Cueing(Message):
    cueing: bool


class EmgResult(BaseModel):
    intent: str
    code: int = Field(description="1 relax, 2 open, 3 close, then a profile's own intents in alphabetical order.")
    probabilities: dict[str, float]
    envelope: list[int] = Field(description="The newest row of the clipped and filtered envelope.")


class EmgPipeline(Pipeline[EmgSample, EmgSettings]):
    kind = "emg"
    default_model = "armband"
    sample_type = EmgSample
    Settings = EmgSettings
    Result = EmgResult
    block_samples = 1000
    companions: ClassVar = {"generated": GeneratedPipeline}

    def __init__(self, model: Model, settings: EmgSettings) -> None:
        super().__init__(model, settings)
        parameters = Parameters.of(model)
        profile = parameters.profile
        self._classifier = OneWearer(model, profile) if profile else AnyWearer(model, parameters)
        if not np.isfinite(self._classifier.probe).all():
            raise InputError(f"{model.name}: the classifier's logits are not finite")
        self._codes = codes_of(parameters.intents)
        # What was learned online holds only for the network and the profile that it was learned with.
        self._fingerprint = [zlib.crc32(repr(profile).encode()), self._classifier.probe.astype(float).round(2).tolist()]
        self.grip = profile.grip if profile else None
        self._band = profile.band if profile else None
        if not profile and settings.counts_per_unit:
            self._band = Band(channels=CHANNELS, counts_per_unit=settings.counts_per_unit)
        self._cueing = False
        self._begin(EmgSample(0.0, [0] * CHANNELS))

    def _begin(self, first: EmgSample) -> None:
        self._intake = Intake(first, self._band)
        self._rows = 0  # that have been answered
        self._problem: str | None = None
        self._fields: Fields = CALIBRATING
        self._forget_the_wearer()
        self._settle(SETTLING_ROWS)

    def _forget_the_wearer(self) -> None:
        """After a break or a fault the band may sit otherwise, or on someone else."""
        self._classifier.restart(CHANNELS if self._intake.envelope else FEATURES, self.grip)

    def _settle(self, rows: int) -> None:
        self._means, self._decision = RunningMeans(), Decision(self._classifier.intents, self._classifier.switch_above)
        self._unsettled_rows, self._undecided_rows = rows, 0

    def process(self, sample: EmgSample) -> Fields:
        return self.new_answers([sample])[0] or self._fields

    def process_block(self, samples: Sequence[EmgSample]) -> list[Fields]:
        fields = self._fields
        return [fields := answer or fields for answer in self.new_answers(samples)]

    def new_answers(self, samples: Iterable[EmgSample]) -> list[Fields | None]:
        """For each sample, the answer to the row that it completes, or None if it completes none."""
        answers: list[Fields | None] = []
        waiting: list[int] = []  # for each sample that has no answer yet, how many rows were waiting after it
        for sample in samples:
            refusal, follows = self._refusal(sample), self._intake.follows(sample)
            if waiting and (refusal or not follows or len(waiting) == self.block_samples):
                answers += self._catch_up(waiting)
                waiting = []
            if refusal:
                self._intake.last_s = None
                answers.append(refusal)
                continue
            if not follows:
                self._begin(sample)
            waiting.append(self._intake.take(sample))
        answers += self._catch_up(waiting)
        self.repeating = answers[-1] is None
        return answers

    def _refusal(self, sample: EmgSample) -> Fields | None:
        """Why the model does not serve the band that this sample is from, if it does not."""
        channels = len(sample.channels) if sample.rate_hz else None
        if channels == (self._band.channels if self._band else None):
            return None
        if isinstance(self._classifier, OneWearer):
            fitted_on = f"a band of {self._band.channels} channels" if self._band else "a Myo"
            detail = f"the profile was fitted on {fitted_on}, and this is another band: fit a new profile"
        elif channels is None:
            return None
        elif channels == CHANNELS:
            detail = "this band is not a Myo: fit a profile, or set counts_per_unit for the model for any wearer"
        else:
            detail = f"this band has {channels} channels, and the model for any wearer {ONLY_RINGS}: fit a profile"
        return {"status": "calibrating", "detail": detail}

    def _catch_up(self, waiting: list[int]) -> list[Fields | None]:
        """Answers the samples that are waiting."""
        if not (rows := self._intake.rows()):
            return [None] * len(waiting)
        first, answers = self._rows + 1, list[Fields]()
        for number, problem in self._intake.problems(first, self._rows + len(rows)).items():
            if problem != self._problem:
                answers += self._answer(rows[len(answers) : number - first])
                self._problem = problem
                if not problem:
                    self._forget_the_wearer()
                    self._settle(SETTLING_ROWS)
        answers += self._answer(rows[len(answers) :])
        self._fields = answers[-1]
        return [answers[after - 1] if after > before else None for before, after in pairwise([0, *waiting])]

    def _answer(self, rows: list[Arrival]) -> list[Fields]:
        """To the next rows, over which the band's contact does not change."""
        self._rows += len(rows)
        if self._problem or self._cueing:
            return [{"status": "fault", "detail": self._problem} if self._problem else CUEING] * len(rows)
        filling_rows = max(self._unsettled_rows - (SETTLING_ROWS - FILLING_ROWS), 0)
        levels = [level for row, _ in rows[filling_rows:] if (level := self._means.levels(row))]
        without_level = len(rows) - len(levels)
        self._unsettled_rows = max(self._unsettled_rows - without_level, 0)
        logits = self._logits(levels) if levels else []
        return [CALIBRATING] * without_level + list(map(self._decide, logits, rows[without_level:]))

    def _logits(self, levels: list[Vector]) -> list[Vector]:
        """Of the newest rows, which have these levels."""
        classifier, first, features = self._classifier, self._rows - len(levels) + 1, levels
        if classifier.uses_texture:
            textures = self._intake.textures(range(first, self._rows + 1)).tolist()
            features = [level + texture for level, texture in zip(levels, textures, strict=True)]
        every = classifier.note_every_rows
        noted = range(-first % every, len(levels), every) if self.settings.learn_habits else ()
        moments = list(map(self._means.push, features))
        if classifier.takes_batches:
            return classifier.logits(moments, noted)
        return [classifier.logits([moment], [0] if at in noted else [])[0] for at, moment in enumerate(moments)]

    def _decide(self, logits: Vector, arrival: Arrival) -> Fields:
        row, recent_rows = arrival
        probabilities = self._decision.update(logits)
        if self._unsettled_rows:
            self._unsettled_rows -= 1
            if self._unsettled_rows:
                return CALIBRATING
        intent = self._decision.intent
        # Until it knows how the band is turned, the model for any wearer may be sure only that this is no rest.
        undecided = intent == RELAX and probabilities[RELAX] < RELAX_BELOW and isinstance(self._classifier, AnyWearer)
        self._undecided_rows = self._undecided_rows + 1 if undecided else 0
        # These delays pass row by row, so lost samples stretch them. They must still fit into the recent rows.
        if recent_rows < TRAILING_ROWS:
            return STARVED
        if self._undecided_rows > min(UNDECIDED_ROWS, recent_rows - TRAILING_ROWS):
            return UNDECIDED
        code = self._codes[intent]
        return {"status": "ok", "intent": intent, "code": code, "probabilities": probabilities, "envelope": row}

    @command("internal")
    def set_cueing(self, request: Cueing) -> Done:
        """Give no intent while the wearer follows cues, and until they have had time to let go."""
        self._cueing, self._fields = request.cueing, CUEING
        self._settle(LETTING_GO_ROWS)
        return Done()

    @command("internal")
    def use_grip(self, request: Grip) -> Done:
        """Find the band's new place from one cued grip."""
        if request.intent not in self._classifier.intents:
            raise Refused(f"the live model has no intent {request.intent!r}")
        self.grip = request
        self._forget_the_wearer()
        return Done()

    def snapshot(self) -> Fields:
        learned = {
            "grip": self.grip and self.grip.model_dump(),
            "classifier": self._classifier.snapshot(),
            "fingerprint": self._fingerprint,
        }
        return {
            **self._intake.snapshot(),
            "learned": learned if self._intake.last_s is not None else None,
            "decision": {"intent": self._decision.intent, "logits": self._decision.logits},
            "intents": self._classifier.intents,
            "means": self._means.snapshot(),
            "rows": self._rows,
            "unsettled_rows": self._unsettled_rows,
            "undecided_rows": self._undecided_rows,
            "cueing": self._cueing,
            "problem": self._problem,
            "fields": self._fields,
        }

    def restore(self, snapshot: Fields) -> None:
        self._intake.restore(snapshot)
        self._means.restore(snapshot["means"] | from_format_1(snapshot.get("memory")))
        self._rows = snapshot["rows"]
        self._unsettled_rows, self._cueing = snapshot["unsettled_rows"], snapshot["cueing"]
        self._problem, self._fields = snapshot["problem"], snapshot["fields"]
        self._undecided_rows = snapshot["undecided_rows"]
        if snapshot["intents"] == self._classifier.intents:
            decision = snapshot["decision"]
            self._decision.intent, self._decision.logits = decision["intent"], decision["logits"]
        else:  # the decision starts again from relax, which a hand that grips must not be given
            self._unsettled_rows = max(self._unsettled_rows, SETTLING_ROWS - FILLING_ROWS)
        self._forget_the_wearer()
        if (learned := snapshot["learned"]) and learned["fingerprint"] == self._fingerprint:
            self.grip = learned["grip"] and Grip.model_validate(learned["grip"])
            self._classifier.restore(learned["classifier"])

    @classmethod
    def read(cls, path: Path) -> Iterator[EmgSample]:
        if path.is_fifo():
            return piped_samples(path, arriving_text(path), EmgRows, "time_elapsed")
        return read_signal(path).samples()
