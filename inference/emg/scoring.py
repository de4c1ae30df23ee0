"""How often the answers agree with the cues."""

from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

from pydantic import BaseModel, computed_field

from cellsense.inference.emg.files import REACTION_S, Hold
from cellsense.inference.emg.parameters import Parameters
from cellsense.inference.emg.pipeline import EmgPipeline
from cellsense.inference.emg.profile import Grip
from cellsense.inference.emg.settings import EmgSettings
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields

PASSING_ACCURACY = 0.9


class Confusion(BaseModel):
    intents: list[str]
    matrix: list[list[int]]
    """The rows cued with each intent, by those answered with each intent and, last, not at all."""
    problem: str | None = None
    """Why the last unanswered row went unanswered."""

    long_only: ClassVar = ("intents",)

    def count(self, cued: str, result: Fields) -> None:
        answered = result["status"] == "ok"
        self.matrix[self.intents.index(cued)][self.intents.index(result["intent"]) if answered else -1] += 1
        if not answered and (result["status"] != "calibrating" or not self.problem):
            self.problem = result["detail"]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def accuracy(self) -> float:
        return round(sum(row[index] for index, row in enumerate(self.matrix)) / self._rows(), 4)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        """Whether that is good enough to drive a gripper."""
        return self.accuracy >= PASSING_ACCURACY

    @property
    def unanswered_share(self) -> float:
        return sum(row[-1] for row in self.matrix) / self._rows()

    def _rows(self) -> int:
        return max(sum(map(sum, self.matrix)), 1)


def answers(pipeline: EmgPipeline, holds: Iterable[Hold]) -> Iterable[tuple[str, float, Fields]]:
    """Play the holds as one unbroken stream. Gives each row's cue, the time since it, and the answer."""
    clock_s = 0.0
    for hold in holds:
        since_s = hold.signal.times - hold.signal.times[0]
        samples = replace(hold.signal, times=clock_s + since_s).samples()
        for seconds, answer in zip(since_s.tolist(), pipeline.new_answers(samples), strict=True):
            if answer:
                yield hold.intent, seconds, answer
        clock_s += since_s[-1]


def score_holds(pipeline: EmgPipeline, holds: Iterable[Hold], reaction_s: float = REACTION_S) -> Confusion:
    """Leaves out the wearer's reaction to each cue."""
    intents = Parameters.of(pipeline.model).intents
    confusion = Confusion(intents=intents, matrix=[[0] * (len(intents) + 1) for _ in intents])
    for cued, since_s, result in answers(pipeline, holds):
        if since_s >= reaction_s:
            confusion.count(cued, result)
    return confusion


def score_model(model: Model, settings: EmgSettings, grip: Grip | None, holds: Iterable[Hold]) -> Confusion:
    pipeline = EmgPipeline(model, settings)
    if grip:
        pipeline.use_grip(grip)
    return score_holds(pipeline, holds)
