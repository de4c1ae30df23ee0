"""From a classifier's flickering logits to an intent that can drive a gripper."""

from collections.abc import Sequence
from math import exp, log

from cellsense.inference.emg.intents import RELAX

FOLLOW = 0.05  # of the way to the newest logits, each row
LEAST_DOUBT = 2 * exp(-4)  # the odds of all other intents together never fall below this
RELAX_BELOW = 0.1


class Decision:
    """Averages slowly, but lets no intent fall far behind: a clear change takes a few rows, a doubtful one many.

    A gesture that has become unlikely ends in `relax`, even if no other intent is likely.
    """

    def __init__(self, intents: Sequence[str], switch_above: float) -> None:
        self.intent = RELAX
        self.logits = [0.0] * len(intents)
        self._intents = intents
        self._switch_above = switch_above
        self._deepest = log(LEAST_DOUBT / (len(intents) - 1))

    def update(self, logits: list[float]) -> dict[str, float]:
        """Returns the probabilities."""
        moved = [old + FOLLOW * (new - old) for old, new in zip(self.logits, logits, strict=True)]
        top = max(moved)
        self.logits = [max(logit - top, self._deepest) for logit in moved]
        odds = list(map(exp, self.logits))
        best = 1 / sum(odds)
        # To four decimals. Rounding to whole numbers is several times faster.
        probabilities = {
            intent: round(each * best * 1e4) / 1e4 for intent, each in zip(self._intents, odds, strict=True)
        }
        if best > self._switch_above:
            self.intent = self._intents[moved.index(top)]
        elif probabilities[self.intent] < RELAX_BELOW:
            self.intent = RELAX
        return probabilities
