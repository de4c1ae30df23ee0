"""Learns, without cues, what this wearer's three intents look like."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from inference.emg.profile import Values, round_the_arm
from inference.emg.signal import CHANNELS, INTENTS, Levels

SHARPENING = 2.0  # doubtful moments count for less
TRUSTED_AFTER = 10.0  # notes of the rarest intent, at ten a second, at which habits have half their weight
REMEMBERED = 600.0  # notes of each intent


class Habits:
    """The mean level of the moments that the classifier gave to each intent.

    The classifier is mostly right, so these means are good ones and settle the moments that it finds hard. They are
    fed by its votes alone, never by their own: a feedback loop could lock a mistake in.
    """

    def __init__(self, variation: Sequence[float]) -> None:
        self._precision = np.linalg.inv(round_the_arm(variation))
        self.forget()

    def forget(self) -> None:
        self._set(np.zeros((len(INTENTS), CHANNELS)), np.zeros(len(INTENTS)))

    def note(self, levels: Levels, logits: Values) -> None:
        votes = np.exp(SHARPENING * (logits - logits.max()))
        votes /= votes.sum()
        notes = np.minimum(self._notes + votes, REMEMBERED)
        self._set(self._centres + (votes / (notes + 1e-9))[:, None] * (levels - self._centres), notes)

    def evidence(self, levels: Levels) -> Values:
        return self._weights @ levels + self._biases

    def _set(self, centres: Values, notes: Values) -> None:
        self._centres, self._notes = centres, notes
        rarest = notes.min()
        self._weights: Values = rarest / (rarest + TRUSTED_AFTER) * centres @ self._precision
        self._biases: Values = -(self._weights * centres).sum(axis=1) / 2

    def snapshot(self) -> dict[str, Any]:
        return {"centres": self._centres.tolist(), "notes": self._notes.tolist()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._set(np.array(snapshot["centres"]), np.array(snapshot["notes"]))
