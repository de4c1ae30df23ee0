"""The two ways to tell intents apart: a network for any wearer, and one that compares the signal with a profile."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cellsense.inference.emg.features import Features
from cellsense.inference.emg.intents import USUAL_INTENTS
from cellsense.inference.emg.online import OnlineAdaptation
from cellsense.inference.emg.parameters import Parameters
from cellsense.inference.emg.profile import Grip, Profile
from cellsense.inference.emg.running_means import HISTORIES, NOW, SPANS, Moment, Vector
from cellsense.inference.emg.signal import CHANNELS, Values
from cellsense.inference.emg.tracking import Tracker
from cellsense.inference.model import BoundNetwork, Model, Session

CLASSIFIER_FILE, MATCHER_FILE = "classifier.onnx", "matcher.onnx"
LINEAR_SHARE = 1.0
REST_LEAD = 1.5  # keeps an arm that is slow to let go at rest
RELEASED_LINEAR_SHARE = 0.2  # for the matcher in profiles of release 0.1, which takes no `doubt` and needs no lead


class AnyWearer:
    intents = list(USUAL_INTENTS)
    note_every_rows = 20
    switch_above = 0.8
    uses_texture = False

    def __init__(self, model: Model, parameters: Parameters) -> None:
        inputs = {"levels": (None, CHANNELS), "history": (None, HISTORIES, CHANNELS)}
        outputs = {"logits": (None, None, len(self.intents))}
        session = model.open(CLASSIFIER_FILE, inputs, outputs, optional=["history"])
        self.takes_batches = _takes_batches(session)
        example = {"levels": np.full((1, CHANNELS), 4), "history": np.full((1, HISTORIES, CHANNELS), 4)}
        self._network = BoundNetwork(session, ["logits"], **example)
        self.probe = self._network.run(**example)[0][0].copy()
        self._online = OnlineAdaptation(parameters.variation, placements=len(self.probe))

    def restart(self, width: int, grip: Grip | None) -> None:
        self._online.forget()

    def logits(self, moments: Sequence[Moment], noted: Sequence[int]) -> list[Vector]:
        """By row and intent. It learns from each of the `noted` rows before it answers that one."""
        levels = [means[NOW][:CHANNELS] for means, _ in moments]
        run = self._network.run if len(moments) == 1 else self._network.run_batch
        (by_placement,) = run(levels=levels, history=[histories for _, histories in moments])
        logits, start = [], 0
        for row in noted:
            logits += self._online.adjust(levels[start:row], by_placement[start:row]) if row else []
            self._online.note(levels[row], by_placement[row])
            start = row
        return logits + self._online.adjust(levels[start:], by_placement[start:])

    def snapshot(self) -> dict[str, Any]:
        return self._online.snapshot()

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._online.restore(snapshot)


class OneWearer:
    note_every_rows = 10
    switch_above = 0.7

    def __init__(self, model: Model, profile: Profile) -> None:
        self.intents = profile.intents
        count, self._widest = len(profile.intents), len(profile.covariance)
        inputs = {
            "levels": (None, SPANS, self._widest),
            "centres": (1, count, self._widest),
            "precision": (1, self._widest, self._widest),
            "doubt": (1, count),
        }
        self._session = model.open(MATCHER_FILE, inputs, {"logits": (None, 1, count)}, optional=["doubt"])
        self.takes_batches = _takes_batches(self._session)
        self._takes_doubt = any(tensor.name == "doubt" for tensor in self._session.get_inputs())
        self._trackers = {width: Tracker(profile, width) for width in {CHANNELS, self._widest}}
        self.tracker = self._trackers[self._widest]
        self.probe = self.match(np.full((1, SPANS, self._widest), 4, np.float32))

    @property
    def uses_texture(self) -> bool:
        return len(self.tracker.precision) > CHANNELS

    def restart(self, width: int, grip: Grip | None) -> None:
        """An envelope has only levels, and so has a profile that was fitted on one."""
        self.tracker = self._trackers[min(width, self._widest)]
        self.tracker.restart(grip)

    def logits(self, moments: Sequence[Moment], noted: Sequence[int]) -> list[Vector]:
        """By row and intent. It learns from each of the `noted` rows before it answers that one."""
        means = np.array([means for means, _ in moments], np.float32)
        logits, start = list[Vector](), 0
        for row in noted:
            logits += self.match(means[start:row]).tolist() if row else []
            self.tracker.note(means[row, NOW])
            start = row
        logits += self.match(means[start:]).tolist()
        return logits

    def match(self, means: Features) -> Values:
        """From means by row, span and feature to logits by row and intent."""
        tracker = self.tracker
        placed = means.take(tracker.order, axis=2)
        inputs = {"levels": placed, "centres": tracker.centres[None], "precision": tracker.precision[None]}
        if self._takes_doubt:
            inputs["doubt"] = tracker.doubt[None]
        logits: Values = self._session.run(["logits"], inputs)[0][:, 0]
        return logits if self.uses_texture else logits + self._linear_logits(placed[:, NOW])

    def _linear_logits(self, levels: Features) -> Values:
        """On levels alone the matcher does better with a share of the plain linear discriminant."""
        centres = self.tracker.centres
        weights = (LINEAR_SHARE if self._takes_doubt else RELEASED_LINEAR_SHARE) * centres @ self.tracker.precision
        logits: Values = levels @ weights.T - np.vecdot(weights, centres) / 2
        if self._takes_doubt:
            logits[:, 0] += REST_LEAD
        return logits

    def snapshot(self) -> dict[str, Any]:
        return self.tracker.snapshot()

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.tracker.restore(snapshot)


def _takes_batches(session: Session) -> bool:
    """A user's own network may have been exported for one row only."""
    return not any(isinstance(tensor.shape[0], int) for tensor in session.get_inputs() if tensor.name == "levels")
