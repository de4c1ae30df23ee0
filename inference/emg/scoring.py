"""How often the answers agree with the cues."""

from collections.abc import Iterable

from pydantic import BaseModel, computed_field

from cellsense.drivers.samples import EmgSample
from cellsense.inference.emg.files import REACTION_S, Hold
from cellsense.inference.emg.pipeline import EmgPipeline
from cellsense.inference.emg.settings import EmgSettings
from cellsense.inference.emg.signal import INTENTS, Intent
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields

PASSING_ACCURACY = 0.9


class Confusion(BaseModel):
    matrix: list[list[int]] = [[0] * (len(INTENTS) + 1) for _ in INTENTS]
    """Rows cued relax, open and close, by those answered relax, open, close and not at all."""
    problem: str | None = None
    """Why the last unanswered row went unanswered."""

    def count(self, cued: Intent, result: Fields) -> None:
        answered = result["status"] == "ok"
        self.matrix[INTENTS.index(cued)][INTENTS.index(result["intent"]) if answered else -1] += 1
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


def answers(pipeline: EmgPipeline, holds: Iterable[Hold]) -> Iterable[tuple[Intent, float, Fields]]:
    """Play the holds as one unbroken stream. Gives each row's cue, the time since it, and the answer."""
    clock_s = 0.0
    for hold in holds:
        signal = hold.signal
        for since_s, channels in zip((signal.times - signal.times[0]).tolist(), signal.counts.tolist(), strict=True):
            result = pipeline.process(EmgSample(clock_s + since_s, channels, signal.envelope))
            if not pipeline.repeating:
                yield hold.intent, since_s, result
        clock_s += since_s


def score_holds(pipeline: EmgPipeline, holds: Iterable[Hold]) -> Confusion:
    """Leaves out the half second after each cue."""
    confusion = Confusion()
    for cued, since_s, result in answers(pipeline, holds):
        if since_s >= REACTION_S:
            confusion.count(cued, result)
    return confusion


def score_model(model: Model, settings: EmgSettings, holds: Iterable[Hold]) -> Confusion:
    return score_holds(EmgPipeline(model, settings), holds)
