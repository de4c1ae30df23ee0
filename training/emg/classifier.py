"""The intent network for anyone: it gives the same answer for every turn of the band, on either arm."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from inference.emg.files import Hold
from inference.emg.pipeline import CLASSIFIER_FILE
from inference.emg.signal import CHANNELS, INTENTS, LEVELS, NOISE_FLOOR, PLACEMENTS, ROTATIONS, levels_of
from training.emg.descent import descend
from training.emg.wearers import Wearers
from training.export import export_onnx
from training.report import Steps

WIDTH = 32
BATCH = 128
STRENGTH_SPREAD, CHANNEL_SPREAD = 0.35, 0.25  # of log gains
MAX_SLIP = 0.3  # of the way to the next electrode


class IntentNetwork(nn.Module):
    """Looks at the pattern round the arm from all sixteen placements, and averages what it sees."""

    def __init__(self) -> None:
        super().__init__()
        self.pattern = nn.Parameter(torch.randn(CHANNELS, WIDTH) / 4)
        self.strength = nn.Parameter(torch.randn(1, WIDTH) / 4)
        self.bias = nn.Parameter(torch.zeros(WIDTH))
        self.head = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, len(INTENTS)))

    def forward(self, levels: Tensor) -> Tensor:
        strength = levels.logsumexp(1, keepdim=True)
        features = torch.cat([levels.softmax(1) * CHANNELS - 1, strength - 6], 1)
        # Turning the weights, not the input, leaves the exported graph one product.
        turned = self.pattern[torch.tensor(PLACEMENTS.T)]
        weights = torch.cat([turned, self.strength.expand(1, len(PLACEMENTS), WIDTH)]).flatten(1)
        seen = (features @ weights).view(-1, len(PLACEMENTS), WIDTH) + self.bias
        return self.head(seen.relu().mean(1))  # type: ignore[no-any-return]


def fit_classifier(holds: Sequence[Hold], steps: Steps, folder: Path) -> None:
    parts = [levels_of(hold.steady_rows(), every=5) for hold in holds]
    levels = torch.tensor(np.concatenate(parts))
    intents = torch.tensor(np.repeat([INTENTS.index(hold.intent) for hold in holds], list(map(len, parts))))
    weights = 1 / intents.bincount().float()
    network = IntentNetwork()

    def batch_loss() -> Tensor:
        chosen = torch.randint(len(levels), (BATCH,))
        return functional.cross_entropy(network(_varied(levels[chosen])), intents[chosen], weights)

    descend(network, batch_loss, steps, rate=2e-2, decay=0.05)
    axes = {"levels": {0: "batch"}, "logits": {0: "batch"}}
    export_onnx(network, folder / CLASSIFIER_FILE, {"levels": levels[::50]}, ["logits"], axes)


def _varied(levels: Tensor) -> Tensor:
    """As another arm might give them: stronger or weaker, with electrodes that sit a little otherwise."""
    muscle = (torch.exp(2 * levels) - NOISE_FLOOR**2).clamp(min=1).sqrt()
    muscle = muscle.lerp(muscle.roll(1, 1), MAX_SLIP * torch.rand(len(levels), 1))
    muscle *= torch.exp(STRENGTH_SPREAD * torch.randn(len(levels), 1) + CHANNEL_SPREAD * torch.randn_like(levels))
    return (muscle**2 + NOISE_FLOOR**2).sqrt().clamp(max=LEVELS - 1).log()


def measure_variation(wearers: Wearers) -> list[float]:
    """How a wearer's levels stray from their mean for that gesture, as covariance by distance round the arm."""
    strays = []
    for holds in wearers.values():
        for intent in ("open", "close"):
            if parts := [levels_of(hold.steady_rows(), every=5) for hold in holds if hold.intent == intent]:
                levels = np.concatenate(parts)
                strays.append(levels - levels.mean(axis=0))
    covariance = np.cov(np.concatenate(strays).T) + 1e-3 * np.eye(CHANNELS)
    return [round(float(value), 5) for value in np.take_along_axis(covariance, ROTATIONS, axis=1).mean(axis=0)]
