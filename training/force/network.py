"""Small networks from a frame and its rest level to a direction, trained side by side as one batch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from inference.force.presses import MIRRORED, Presses
from inference.force.rest import FULL_SCALE, LOG_TO_COUNTS
from training.report import Steps

BATCH = 96
WEIGHT_DECAY = 0.01
# What the zero and the finger may differ by, from those in the data.
COMMON_DRIFT_COUNTS = 6.0
ELECTRODE_DRIFT_COUNTS = 2.0
PRESSURE_DRIFT_COUNTS = 4.0
GAIN_SPREAD = 0.05
ELECTRODE_GAIN_SPREAD = 0.04


@dataclass(frozen=True, slots=True)
class Recipe:
    depth: int = 3
    width: int = 64
    rate: float = 0.01
    steps: int = 2000


def changes(counts: Tensor) -> tuple[Tensor, Tensor]:
    """The pressure above rest, and `inference.force.rest.deformation` in units of `LOG_TO_COUNTS`."""
    pressure, electrodes = counts.split([1, counts.shape[-1] - 1], -1)
    frame_minus_rest = torch.tensor([1.0, -1.0])
    return frame_minus_rest @ pressure, frame_minus_rest @ (electrodes / (FULL_SCALE - electrodes)).log()


def features(pressure: Tensor, deformation: Tensor) -> Tensor:
    """The electrodes' pattern apart from its size, so that light and hard touches teach each other."""
    compressed = deformation * (deformation * deformation + 1e-5).pow(-0.15)
    size = torch.linalg.vector_norm(compressed, dim=-1, keepdim=True) + 1e-3
    sizes = torch.cat([size, pressure.clamp(min=10) / 200], -1).log()
    return torch.cat([compressed / size, sizes * 0.3], -1)


class Members(nn.Module):
    """Independent networks of one shape. `side` is -1 for mirror images, which are nearly but not quite real."""

    def __init__(self, count: int, inputs: int, recipe: Recipe) -> None:
        super().__init__()
        sizes = list(pairwise([inputs, *[recipe.width] * recipe.depth, 3]))
        self.weights = nn.ParameterList(torch.randn(count, a, b) / a**0.5 for a, b in sizes)
        self.biases = nn.ParameterList(torch.zeros(count, 1, b) for _, b in sizes)
        self.sides = nn.Parameter(torch.zeros(count, 1, recipe.width))
        with torch.no_grad():
            self.weights[0] *= 3  # the pattern has unit length, not unit variance
            self.weights[-1] *= 0.1
            self.biases[-1][..., 2] = 1

    def forward(self, values: Tensor, side: Tensor) -> Tensor:
        values = torch.baddbmm(self.biases[0] + side * self.sides, values, self.weights[0])
        for weight, bias in list(zip(self.weights, self.biases, strict=True))[1:]:
            values = torch.baddbmm(bias, nn.functional.silu(values), weight)
        return values


class Direction(nn.Module):
    """Some of the members, averaged: what is exported."""

    def __init__(self, members: Members, chosen: Iterable[int]) -> None:
        super().__init__()
        at = list(chosen)
        biases = [members.biases[0] + members.sides, *list(members.biases)[1:]]
        self.weights = nn.ParameterList(weight[at].detach() for weight in members.weights)
        self.biases = nn.ParameterList(bias[at].detach() for bias in biases)

    def forward(self, counts: Tensor) -> Tensor:
        values = features(*changes(counts))
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = (nn.functional.silu(values) if layer else values) @ weight + bias
        return values.mean(0)

    def predict(self, presses: Presses) -> NDArray[np.float32]:
        with torch.no_grad():
            return nn.functional.normalize(self(torch.from_numpy(presses.counts)), dim=1).numpy()

    @property
    def size(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())


def fit(presses: Presses, subsets: Sequence[NDArray[np.bool_]], recipe: Recipe, stage: str, seed: int = 0) -> Members:
    """Train one member on each subset of the rows."""
    torch.manual_seed(seed)
    counts, truth = torch.from_numpy(presses.counts), torch.from_numpy(presses.directions)
    side, allowed = torch.ones(len(presses), 1), torch.from_numpy(np.array(subsets)).float()
    if presses.electrodes + 1 == len(MIRRORED):  # an SP's layout is not published
        counts, truth = torch.cat([counts, counts[..., MIRRORED]]), torch.cat([truth, truth * torch.tensor([1, -1, 1])])
        side, allowed = torch.cat([side, -side]), allowed.repeat(1, 2)
    pressure, deformation = changes(counts)
    members = Members(len(subsets), presses.electrodes + 2, recipe)
    optimiser = torch.optim.AdamW(members.parameters(), recipe.rate, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, recipe.rate, total_steps=recipe.steps, pct_start=0.15)
    batches = torch.multinomial(allowed, BATCH * recipe.steps, replacement=True).split(BATCH, dim=1)
    for step in (steps := Steps(stage, recipe.steps)):
        rows = batches[step]
        found = members(features(*_disturb(pressure[rows], deformation[rows])), side[rows])
        loss = torch.linalg.vector_norm(found - truth[rows], dim=-1).mean()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        steps.loss = loss.item()
    return members


def _disturb(pressure: Tensor, deformation: Tensor) -> tuple[Tensor, Tensor]:
    common, gain, pressure_gain, pressure_drift = torch.randn(4, *pressure.shape)
    own_gain, own_drift = torch.randn(2, *deformation.shape)
    drift = (COMMON_DRIFT_COUNTS * common + ELECTRODE_DRIFT_COUNTS * own_drift) / LOG_TO_COUNTS
    return (
        pressure * (1 + GAIN_SPREAD * pressure_gain) + PRESSURE_DRIFT_COUNTS * pressure_drift,
        deformation * (1 + GAIN_SPREAD * gain + ELECTRODE_GAIN_SPREAD * own_gain) + drift,
    )
