"""From a classifier's flickering logits to an intent that can drive a gripper."""

from dataclasses import dataclass
from math import exp

from inference.emg.signal import INTENTS, Intent

FOLLOW = 0.2  # of the way to the newest probabilities, each row
SWITCH_ABOVE = 0.7


@dataclass(slots=True)
class Decision:
    intent: Intent = "relax"
    probabilities: tuple[float, ...] = (1.0, 0.0, 0.0)

    def update(self, logits: list[float]) -> None:
        top = max(logits)
        odds = [exp(logit - top) for logit in logits]
        share = FOLLOW / sum(odds)
        self.probabilities = tuple(
            [(1 - FOLLOW) * old + share * new for old, new in zip(self.probabilities, odds, strict=True)]
        )
        if (best := max(self.probabilities)) > SWITCH_ABOVE:
            self.intent = INTENTS[self.probabilities.index(best)]
