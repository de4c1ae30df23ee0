"""From a classifier's flickering logits to an intent that can drive a gripper."""

from dataclasses import dataclass
from math import exp

from cellsense.inference.emg.signal import INTENTS, Intent

FOLLOW = 0.05  # of the way to the newest logits, each row
DEEPEST = -4.0
SWITCH_ABOVE = 0.7


@dataclass(slots=True)
class Decision:
    """Averages slowly, but lets no intent fall far behind: a clear change takes a few rows, a doubtful one many."""

    intent: Intent = "relax"
    logits: tuple[float, ...] = (0.0, 0.0, 0.0)

    def update(self, logits: list[float]) -> dict[Intent, float]:
        """Returns the probabilities."""
        moved = [old + FOLLOW * (new - old) for old, new in zip(self.logits, logits, strict=True)]
        top = max(moved)
        self.logits = tuple([max(logit - top, DEEPEST) for logit in moved])
        relax, open_, close = map(exp, self.logits)
        best = 1 / (relax + open_ + close)
        if best > SWITCH_ABOVE:
            self.intent = INTENTS[moved.index(top)]
        return {"relax": round(relax * best, 4), "open": round(open_ * best, 4), "close": round(close * best, 4)}
