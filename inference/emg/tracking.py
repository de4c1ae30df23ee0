"""Follows, without cues, how a profile's centres have moved since the band was last put on.

The stream is cut into steady stretches. A hypothesis is a turn of the band together with an intent for each stretch so
far, and carries a Kalman filter of the centres. The likeliest hypotheses are kept, and the best one of every turn, so
a stretch that was misread at first is put right once the gesture that it was taken for is really made.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from cellsense.inference.emg.features import FEATURE_PLACEMENTS, Features, turned
from cellsense.inference.emg.profile import Grip, Profile
from cellsense.inference.emg.signal import CHANNELS, Rows, Values, softmax

BLOCK_NOTES = 5  # half a second
SHORTEST_BLOCKS, LONGEST_BLOCKS = 3, 8  # of a stretch
NEW_STRETCH_ABOVE = 30.0  # the squared Mahalanobis distance of a block's levels from the stretch's

FRACTIONS = (0.0, -0.25, 0.25, -0.5)  # of the way to the next electrode, for each of the 16 placements
USUAL_TURN, ANY_TURN, MIRRORED = 0.5, 0.02, 0.005  # in electrodes; then the odds of any other turn against none
BEAM = 24

# Variances, in units of how much one hold of a gesture differs from the next.
HOLD_SHARE = 0.65  # that unit, as a share of the profile's covariance
REST_VARIANCE, UNKNOWN_VARIANCE = 2.5, 20.0
MOVE_TOGETHER, MOVE_IF_ALIKE, MOVE_ALONE = 0.2, 1.0, 0.5  # of the centres, when the band is put back on
UNMOVED = 0.2  # the share of that which remains if the band has stayed on
KEEP = 0.99  # of what was learned, at each gesture

SPARE_CENTRES = 5  # for gestures that the profile lacks, which would otherwise drag a known one toward them
REST_CHANCE = 0.4
FIRST_UNKNOWN = -3.0  # the log odds of a new unknown gesture, for each gesture that the profile has
TAIL = 6  # degrees of freedom: real holds stray further than a normal distribution allows
EVIDENCE = 2.4  # how many independent features a stretch is worth, per square root of their number
SPREAD_PENALTY = 0.8


@dataclass(slots=True)
class Hypotheses:
    """Every field has the hypotheses as its first axis."""

    origin: Rows  # the hypothesis at the start that this one descends from
    log_odds: Values
    centres: Values  # by intent and whitened feature
    covariance: Values  # of the centres' errors, by intent and intent: the same for every whitened feature

    def __getitem__(self, chosen: Rows) -> "Hypotheses":
        return Hypotheses(*(getattr(self, field.name)[chosen] for field in fields(self)))


class Tracker:
    """Gives `order`, which undoes the band's turn in the features, and the `centres` and their `doubt` after that."""

    def __init__(self, profile: Profile, width: int) -> None:
        """Uses the first `width` features."""
        centres, covariance = np.array(profile.centres)[:, :width], np.array(profile.covariance)[:width, :width]
        self.precision = np.linalg.inv(covariance).astype(np.float32)
        self._intents, self._width = profile.intents, width
        self._level_precision = np.linalg.inv(covariance[:CHANNELS, :CHANNELS])
        self._colour = np.linalg.cholesky(HOLD_SHARE * covariance).T
        self._whiten = np.linalg.inv(self._colour)
        self._noise = np.array([REST_VARIANCE] + [1.0] * (len(centres) - 1 + SPARE_CENTRES))
        gesture_chance = (1 - REST_CHANCE) / (len(centres) - 1)
        self._log_chances = np.log([REST_CHANCE, gesture_chance]).repeat([1, len(self._noise) - 1])
        self._placements, self._start = _starting_hypotheses(centres, self._whiten)
        self.restart(None)

    def restart(self, grip: Grip | None) -> None:
        self._block: list[list[float]] = []
        self._stretch: list[list[float]] = []  # the means of its blocks
        self._hypotheses = self._start
        if grip and len(grip.features) >= self._width:
            self._update(np.array(grip.features), LONGEST_BLOCKS, self._intents.index(grip.intent))
        self._summarise()

    def note(self, features: Features) -> None:
        """Takes the features of every tenth row."""
        self._block.append(features.tolist())
        if len(self._block) < BLOCK_NOTES:
            return
        block, self._block = np.mean(self._block, axis=0), []
        if blocks := len(self._stretch):
            stretch = np.mean(self._stretch, axis=0)
            change = (block - stretch)[:CHANNELS]
            if blocks == LONGEST_BLOCKS or change @ self._level_precision @ change > NEW_STRETCH_ABOVE:
                self._stretch = []
                if blocks >= SHORTEST_BLOCKS:
                    self._update(stretch, blocks)
                    self._summarise()
        self._stretch.append(block.tolist())

    def _update(self, stretch: Values, blocks: int, cued: int | None = None) -> None:
        before, count = self._hypotheses, len(self._noise)
        seen = (stretch[FEATURE_PLACEMENTS[:, : self._width]] @ self._whiten)[self._placements[before.origin]]
        errors = seen[:, None] - before.centres
        variances = before.covariance.diagonal(0, 1, 2) + self._noise * (0.8 + 1.6 / blocks)
        log_odds = before.log_odds[:, None] + self._log_chances + _log_likelihoods(errors, variances)
        unused = variances[:, -SPARE_CENTRES:] > UNKNOWN_VARIANCE / 2
        log_odds[:, -SPARE_CENTRES:][unused] += FIRST_UNKNOWN * (len(self._intents) - 1)
        log_odds[:, -SPARE_CENTRES:][unused & (unused.cumsum(axis=1) > 1)] = -np.inf  # they are all alike
        if cued is not None:
            log_odds[:, np.arange(count) != cued] = -np.inf

        ranked = np.argsort(-log_odds, axis=None, kind="stable")
        _, best_of_each_turn = np.unique(before.origin[ranked // count], return_index=True)
        parents, intents = np.divmod(ranked[np.union1d(np.arange(BEAM), best_of_each_turn)], count)
        after = before[parents]
        after.log_odds = log_odds[parents, intents] - log_odds.max()
        shared = before.covariance[parents, intents]
        gains = shared / variances[parents, intents, None]
        after.centres += gains[:, :, None] * errors[parents, intents, None]
        after.covariance -= gains[:, :, None] * shared[:, None]
        if intents[0]:  # a long rest makes it forget nothing
            start = self._start[after.origin]
            after.log_odds *= KEEP
            after.centres = KEEP * after.centres + (1 - KEEP) * start.centres
            after.covariance = KEEP**2 * after.covariance + (1 - KEEP**2) * start.covariance
        self._hypotheses = after

    def _summarise(self) -> None:
        """Averages the hypotheses that agree with the best one to the nearest electrode."""
        placements = self._placements[self._hypotheses.origin]
        placement = placements[self._hypotheses.log_odds.argmax()]
        agreeing = self._hypotheses[np.flatnonzero(placements == placement)]
        shares = softmax(agreeing.log_odds)
        known = agreeing.centres[:, :-SPARE_CENTRES]
        centres = np.tensordot(shares, known, 1)
        variances = agreeing.covariance.diagonal(0, 1, 2)[:, :-SPARE_CENTRES] + np.square(known - centres).mean(axis=2)
        self.order = FEATURE_PLACEMENTS[placement, : self._width]
        self.centres = (centres @ self._colour).astype(np.float32)
        self.doubt = (HOLD_SHARE * shares @ variances).astype(np.float32)

    def snapshot(self) -> dict[str, Any]:
        hypotheses = {field.name: getattr(self._hypotheses, field.name).tolist() for field in fields(Hypotheses)}
        return {"block": [*self._block], "stretch": [*self._stretch], "hypotheses": hypotheses}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._block, self._stretch = [*snapshot["block"]], [*snapshot["stretch"]]
        self._hypotheses = Hypotheses(**{name: np.array(values) for name, values in snapshot["hypotheses"].items()})
        self._summarise()


def _starting_hypotheses(centres: Values, whiten: Values) -> tuple[Rows, Hypotheses]:
    """Each one's placement, and the hypotheses. The first is that the band has stayed on, at even odds."""
    placements, fractions = np.divmod([0, *range(len(FEATURE_PLACEMENTS) * len(FRACTIONS))], len(FRACTIONS))
    electrodes = (placements + CHANNELS // 2) % CHANNELS - CHANNELS // 2 + np.array(FRACTIONS)[fractions]
    odds = np.where(placements < CHANNELS, np.exp(-np.abs(electrodes) / USUAL_TURN) + ANY_TURN, MIRRORED)
    odds[0] = odds[1:].sum()
    slipped = np.array([turned(centres, fraction) @ whiten for fraction in FRACTIONS])
    apart = np.square(slipped[0, :, None] - slipped[0]).sum(axis=2)
    alike = np.exp(-apart / (apart.mean() + 1e-9))
    known = len(centres)
    covariance = np.tile(UNKNOWN_VARIANCE * np.eye(known + SPARE_CENTRES), (len(odds), 1, 1))
    covariance[:, :known, :known] = MOVE_TOGETHER + MOVE_IF_ALIKE * alike + MOVE_ALONE * np.eye(known)
    covariance[0, :known, :known] *= UNMOVED
    spare = np.tile(centres.mean(axis=0) @ whiten, (len(FRACTIONS), SPARE_CENTRES, 1))
    slipped = np.concatenate([slipped, spare], axis=1)
    return placements, Hypotheses(np.arange(len(odds)), np.log(odds), slipped[fractions], covariance)


def _log_likelihoods(errors: Values, variances: Values) -> Values:
    """Of Student's t, tempered because the features are far from independent."""
    width = errors.shape[-1]
    misfit = (TAIL + width) * np.log1p(np.square(errors).sum(axis=-1) / variances / TAIL)
    likelihoods: Values = -EVIDENCE / np.sqrt(width) * (misfit + SPREAD_PENALTY * width * np.log(variances)) / 2
    return likelihoods
