"""Learns, without cues, how the band sits on this wearer and what their three intents look like."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from math import exp, log1p
from operator import mul
from typing import Any

import numpy as np

from cellsense.inference.emg.intents import USUAL_INTENTS
from cellsense.inference.emg.profile import circulant
from cellsense.inference.emg.running_means import Vector
from cellsense.inference.emg.signal import CHANNELS, Values, softmax

KEPT_NOTES = 150  # of each intent, so that a long rest does not push the gestures out
REFIT_EVERY_NOTES = 4
FEW_NOTES = 4.0  # an intent with this many has half its say
SHARPENING = 2.0  # doubtful moments count for less
PASSES = 4
USUAL_PLACEMENT = 1.5  # log odds: a quarter of all wearers put the band on as in training, the rest in 15 other ways
OPEN, CLOSE = map(USUAL_INTENTS.index, ("open", "close"))
NOTED_FLOAT = np.dtype("<f4")


class OnlineAdaptation:
    """Notes moments of the stream with the classifier's votes, and clusters them.

    The classifier is mostly right, so the clusters' centres are good ones, and settle the moments that it finds hard.
    Every refit starts again from its votes, so an early mistake is not locked in.
    """

    def __init__(self, variation: Sequence[float], placements: int) -> None:
        self._precision = np.linalg.inv(circulant(variation))
        self._usual = USUAL_PLACEMENT * (np.arange(placements) == 0)
        self._levels = np.zeros((len(USUAL_INTENTS), KEPT_NOTES, CHANNELS), NOTED_FLOAT)
        self._votes = np.zeros((len(USUAL_INTENTS), KEPT_NOTES, placements, len(USUAL_INTENTS)), NOTED_FLOAT)
        self.forget()

    def forget(self) -> None:
        self._noted = np.zeros(len(USUAL_INTENTS), np.int64)
        self._weigh_placements(self._usual)
        self._weights, self._bias = [0.0] * CHANNELS, 0.0  # from levels to the log odds of open against close

    def adjust(self, levels: Sequence[Vector], logits: Values) -> list[Vector]:
        """By row, each intent's logit, from the classifier's for each placement and intent.

        What was learned only chooses between the gestures. The odds of a gesture against rest stay the classifier's.
        """
        adjusted, summed = [], np.logaddexp.reduce(logits[:, None] + self._placements, axis=2).tolist()
        for row, ((rest, *gestures), (_, opening, closing)) in zip(levels, summed, strict=True):
            opening += sum(map(mul, row, self._weights), self._bias)
            shift = _either(*gestures) - _either(opening, closing)
            adjusted.append([rest, opening + shift, closing + shift])
        return adjusted

    def note(self, levels: Vector, logits: Values) -> None:
        votes = softmax(logits.ravel()).reshape(logits.shape) + 1e-9
        intent = votes.sum(axis=0).argmax()
        slot = intent, self._noted[intent] % KEPT_NOTES
        self._levels[slot], self._votes[slot] = levels, votes
        self._noted[intent] += 1
        if self._noted.sum() % REFIT_EVERY_NOTES == 0:
            filled = np.arange(KEPT_NOTES) < self._noted[:, None]
            self._refit(self._levels[filled].astype(float), self._votes[filled].astype(float))

    def _refit(self, levels: Values, votes: Values) -> None:
        """Sums are products with ones, and the notes are the last axis, because both are several times faster."""
        _, placements, intents = votes.shape
        by_intent, by_placement = (np.ones(placements) @ votes).T, votes @ np.ones(intents)
        # However long a gesture is held, it is one look at the placement.
        looks = by_intent @ np.log(by_placement) / (by_intent.sum(axis=1, keepdims=True) + FEW_NOTES)
        self._weigh_placements(log_odds := self._usual + looks.sum(axis=0))
        logits = np.log(softmax(log_odds) @ votes).T.copy()
        adjusted = logits
        for _ in range(PASSES):
            shares = softmax(SHARPENING * adjusted, axis=0)
            sizes = shares.sum(axis=1)
            centres = shares @ levels / (sizes[:, None] + 1e-9)
            trust = sizes.min() / (sizes.min() + FEW_NOTES)
            weights = trust * centres @ self._precision
            biases = -np.vecdot(weights, centres) / 2
            adjusted = logits + weights @ levels.T + biases[:, None]
        self._weights, self._bias = (weights[OPEN] - weights[CLOSE]).tolist(), float(biases[OPEN] - biases[CLOSE])

    def _weigh_placements(self, log_odds: Values) -> None:
        """The first row sums the placements as the classifier does, and the second by what was learned."""
        self._placements = np.stack([np.zeros_like(log_odds), log_odds])[..., None]

    def snapshot(self) -> dict[str, Any]:
        """The notes are in base64, because listing 25,000 numbers would hold the event loop up for milliseconds."""
        return {
            "levels": b64encode(self._levels.tobytes()).decode(),
            "votes": b64encode(self._votes.tobytes()).decode(),
            "noted": self._noted.tolist(),
            "placements": self._placements.tolist(),
            "weights": self._weights,
            "bias": self._bias,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        for notes, text in (self._levels, snapshot["levels"]), (self._votes, snapshot["votes"]):
            notes[:] = np.frombuffer(b64decode(text), NOTED_FLOAT).reshape(notes.shape)
        self._noted, self._placements = np.array(snapshot["noted"]), np.array(snapshot["placements"])
        self._weights, self._bias = snapshot["weights"], snapshot["bias"]


def _either(one: float, other: float) -> float:
    """The logit of two intents together. On two plain numbers, numpy's `logaddexp` takes several times as long."""
    return max(one, other) + log1p(exp(-abs(one - other)))
