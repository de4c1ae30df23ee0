"""The rows that the networks learn from: each press and its mirror image, disturbed as a real finger would be."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cellsense.inference.force.presses import MIRRORED, Presses
from cellsense.training.force.features import Changes, features

DENSITY_REACH, DENSITY_POWER = 0.12, 0.7
# What the zero and the finger may differ by, from those in the data.
ELECTRODE_DRIFT_COUNTS = 1.5
WANDER_SHARE, MAX_WANDER_COUNTS = 0.35, 15.0  # of how the rest level's own pattern moved from press to press
LOAD_GAIN_SPREAD = 0.2
ELECTRODE_GAIN_SPREAD = 0.02


class Examples:
    def __init__(self, presses: Presses) -> None:
        changes, counts = Changes(presses.electrodes), torch.from_numpy(presses.counts)
        deformation, load = changes(counts)
        wander = _wander(changes, counts[:, 1])
        self._directions = torch.from_numpy(presses.directions)
        flip = torch.ones_like(self._directions)
        self._copies = 2 if presses.electrodes + 1 == len(MIRRORED) else 1  # an SP's layout is not published
        if self._copies == 2:
            deformation, wander = (torch.cat([values, values[:, MIRRORED]]) for values in (deformation, wander))
            flip = torch.cat([flip, flip * torch.tensor([1, -1, 1])])
        self._deformation, self._wander, self._load = deformation, wander, load.repeat(self._copies, 1)
        self.inputs = 2 * deformation.shape[1]
        self.truth = self._directions.repeat(self._copies, 1)
        self.flip = flip  # what a row's direction is multiplied by to undo its mirroring

    def sampling_weights(self, subset: NDArray[np.bool_]) -> Tensor:
        """How often to draw each row: never outside the subset, and more often where its direction is rare."""
        allowed = torch.from_numpy(subset)
        folded = torch.cat([self._directions[:, ::2], self._directions[:, 1:2].abs()], 1)
        others = folded[allowed][:: int(allowed.sum()) // 500 + 1]
        density = (-0.5 * (torch.cdist(folded, others) / DENSITY_REACH) ** 2).exp().mean(1)
        return (allowed * (density + 0.005).pow(-DENSITY_POWER)).repeat(self._copies)

    def augmented(self, rows: Tensor) -> Tensor:
        deformation, load, wander = self._deformation[rows], self._load[rows], self._wander[rows.roll(1, -1)]
        load_gain, wander_gain = torch.randn(2, *load.shape)
        own_gain, own_drift = torch.randn(2, *deformation.shape)
        drift = ELECTRODE_DRIFT_COUNTS * own_drift + WANDER_SHARE * wander_gain * wander
        return features(
            deformation * (1 + ELECTRODE_GAIN_SPREAD * own_gain) + drift, load * (LOAD_GAIN_SPREAD * load_gain).exp()
        )


def _wander(changes: Changes, rests: Tensor) -> Tensor:
    """Each row's rest level as a deformation of the usual one. Another day's or finger's is cut short."""
    deformation: Tensor = changes(torch.stack([rests, rests.mean(0).expand_as(rests)], 1))[0]
    return (deformation - deformation.mean(0)).clamp(-MAX_WANDER_COUNTS, MAX_WANDER_COUNTS)
