"""The intent network for anyone: it knows every turn of the band, on either arm."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cellsense.inference.emg.classifiers import CLASSIFIER_FILE
from cellsense.inference.emg.extension import prompts_of
from cellsense.inference.emg.files import Hold
from cellsense.inference.emg.signal import (
    CHANNELS,
    INTENTS,
    LEVELS,
    NOISE_FLOOR,
    PLACEMENTS,
    ROTATIONS,
    Levels,
    Rows,
    levels_of,
)
from cellsense.training.emg.optimise import optimise
from cellsense.training.emg.wearers import Wearers
from cellsense.training.export import export_onnx
from cellsense.training.report import Steps

WIDTH = 32
BATCH = 128
STRENGTH_SPREAD, CHANNEL_SPREAD = 0.35, 0.25  # of log gains
MAX_SLIP = 0.3  # of the way to the next electrode


class IntentNetwork(nn.Module):
    """One small network looks at the pattern round the arm from each of the sixteen placements."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(CHANNELS + 1, WIDTH), nn.ReLU(), nn.Linear(WIDTH, len(INTENTS)))

    def forward(self, levels: Tensor) -> Tensor:
        features = torch.cat([levels.softmax(1) * CHANNELS - 1, levels.logsumexp(1, keepdim=True) - 6], 1)
        views = np.pad(PLACEMENTS, ((0, 0), (0, 1)), constant_values=CHANNELS)  # strength is the same in all
        return self.layers(features[:, torch.tensor(views)])  # type: ignore[no-any-return]


def fit_classifier(wearers: Wearers, steps: Steps, folder: Path) -> None:
    by_wearer = [_levels_by_intent(holds) for holds in wearers.values()]
    usual = np.median([_patterns(wearer) for wearer in by_wearer], axis=0)
    parts = [levels[:, _placement(wearer, usual)] for wearer in by_wearer for levels in wearer]
    levels = torch.tensor(np.concatenate(parts))
    intents = torch.tensor(np.repeat(np.arange(len(parts)) % len(INTENTS), list(map(len, parts))))
    chances = (1 / intents.bincount())[intents].cumsum(0)
    network = IntentNetwork()

    def batch_loss() -> Tensor:
        chosen = torch.searchsorted(chances, torch.rand(BATCH) * chances[-1])
        logits, cued = network(_varied(levels[chosen])), intents[chosen]
        # The intent together with the placement, which is now the first; and the intent whatever the placement.
        return functional.cross_entropy(logits.flatten(1), cued) + functional.cross_entropy(logits.logsumexp(1), cued)

    optimise(network, batch_loss, steps, rate=2e-2, decay=0.05)
    axes = {"levels": {0: "batch"}, "logits": {0: "batch"}}
    export_onnx(network, folder / CLASSIFIER_FILE, {"levels": levels[::50]}, ["logits"], axes)


def _levels_by_intent(holds: Sequence[Hold]) -> list[Levels]:
    return [np.concatenate([levels_of(rows, every=5) for rows in prompts_of(holds, intent)]) for intent in INTENTS]


def _patterns(wearer: list[Levels]) -> Levels:
    return np.array([levels.mean(axis=0) - levels.mean() for levels in wearer[1:]])


def _placement(wearer: list[Levels], usual: Levels) -> Rows:
    """The order of channels in which this wearer's gestures look most like most wearers'."""
    misfit = np.square(_patterns(wearer)[:, PLACEMENTS] - usual[:, None]).sum(axis=(0, 2))
    order: Rows = PLACEMENTS[misfit.argmin()]
    return order


def _varied(levels: Tensor) -> Tensor:
    """As another arm might give them: stronger or weaker, with electrodes that sit a little otherwise."""
    muscle = (torch.exp(2 * levels) - NOISE_FLOOR**2).clamp(min=1).sqrt()
    slip = MAX_SLIP * (2 * torch.rand(len(levels), 1) - 1)
    muscle = muscle.lerp(torch.where(slip > 0, muscle.roll(1, 1), muscle.roll(-1, 1)), slip.abs())
    muscle *= torch.exp(STRENGTH_SPREAD * torch.randn(len(levels), 1) + CHANNEL_SPREAD * torch.randn_like(levels))
    return (muscle**2 + NOISE_FLOOR**2).sqrt().clamp(max=LEVELS - 1).log()


def measure_variation(wearers: Wearers) -> list[float]:
    """How a wearer's levels stray from their mean for that gesture, as covariance by distance round the arm."""
    strays = [levels - levels.mean(axis=0) for holds in wearers.values() for levels in _levels_by_intent(holds)[1:]]
    covariance = np.cov(np.concatenate(strays).T) + 1e-3 * np.eye(CHANNELS)
    return [round(float(value), 5) for value in np.take_along_axis(covariance, ROTATIONS, axis=1).mean(axis=0)]
