"""Small networks from a frame and its rest level to a direction, trained side by side as one batch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.onnx.utils import register_custom_op_symbolic

from inference.force.presses import MIRRORED, Presses
from inference.force.rest import FULL_SCALE, LOG_TO_COUNTS
from training.report import Steps

BATCH = 64
WEIGHT_DECAY = 0.01
LINEAR_UP_TO = 0.3  # counts of deformation a count of pressure; the electrode under the plate goes far beyond
CROWD_REACH, CROWD_POWER = 0.12, 0.7  # rows of a rare direction are drawn more often
# What the zero and the finger may differ by, from those in the data.
ELECTRODE_DRIFT_COUNTS = 1.5
PRESSURE_DRIFT_COUNTS = 4.0
GAIN_SPREAD = 0.07
ELECTRODE_GAIN_SPREAD = 0.02

# ONNX has the operator, but the exporter does not know it.
register_custom_op_symbolic("aten::asinh", lambda graph, values: graph.op("Asinh", values), 17)


@dataclass(frozen=True, slots=True)
class Recipe:
    depth: int = 2
    width: int = 48
    rate: float = 0.015
    steps: int = 1500


def changes(counts: Tensor) -> tuple[Tensor, Tensor]:
    """The pressure above rest, and `rest.deformation` less its mean, which is all that warming changes."""
    count = int(counts.shape[-1]) - 1
    pressure, electrodes = torch.split(counts, [1, count], -1)
    frame_minus_rest, centred = torch.tensor([1.0, -1.0]), (torch.eye(count) - 1 / count) * LOG_TO_COUNTS
    return frame_minus_rest @ pressure, frame_minus_rest @ (electrodes / (FULL_SCALE - electrodes)).log() @ centred


def features(pressure: Tensor, deformation: Tensor) -> Tensor:
    """The pattern for each count of pressure, and at unit length, so that light and hard touches teach each other."""
    pressure = pressure.clamp(min=10)
    pattern = torch.asinh(deformation / (pressure * LINEAR_UP_TO))
    shape = pattern / (torch.linalg.vector_norm(pattern, dim=-1, keepdim=True) + 1e-3)
    return torch.cat([0.18 * pattern, 0.7 * shape, 0.25 * (pressure / 200).log()], -1)


class Members(nn.Module):
    """Independent networks of one shape.

    Each learns a finger that is its own mirror image, and the small turn by which the tracker's idea of that
    finger's frame is off. Without the turn, real and mirrored presses would contradict each other.
    """

    def __init__(self, count: int, inputs: int, recipe: Recipe) -> None:
        super().__init__()
        sizes = list(pairwise([inputs, *[recipe.width] * recipe.depth, 3]))
        self.weights = nn.ParameterList(torch.randn(count, a, b) / a**0.5 for a, b in sizes)
        self.biases = nn.ParameterList(torch.zeros(count, 1, b) for _, b in sizes)
        self.twist = nn.Parameter(torch.zeros(count, 3, 3))
        with torch.no_grad():
            self.weights[0] *= 3  # neighbouring directions differ little in their features
            self.weights[-1] *= 0.1
            self.biases[-1][..., 2] = 1

    def turn(self) -> Tensor:
        return torch.eye(3) + 0.3 * (self.twist - self.twist.mT)

    def forward(self, values: Tensor, flip: Tensor) -> Tensor:
        return (_layers(values, self.weights, self.biases) * flip) @ self.turn()


class Direction(nn.Module):
    """Some of the members, averaged: what is exported."""

    def __init__(self, members: Members, chosen: Iterable[int]) -> None:
        super().__init__()
        at = list(chosen)
        self.weights, self.biases = (
            nn.ParameterList(part[at].detach() for part in [*parts[:-1], parts[-1] @ members.turn()])
            for parts in (list(members.weights), list(members.biases))
        )

    def forward(self, counts: Tensor) -> Tensor:
        return _layers(features(*changes(counts)), self.weights, self.biases).mean(0)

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
    flip, odds = torch.ones_like(truth), torch.stack([_odds(truth, torch.from_numpy(rows)) for rows in subsets])
    if presses.electrodes + 1 == len(MIRRORED):  # an SP's layout is not published
        counts, flip = torch.cat([counts, counts[..., MIRRORED]]), torch.cat([flip, flip * torch.tensor([1, -1, 1])])
        truth, odds = truth.repeat(2, 1), odds.repeat(1, 2)
    pressure, deformation = changes(counts)
    members = Members(len(subsets), 2 * presses.electrodes + 1, recipe)
    optimiser = torch.optim.AdamW(members.parameters(), recipe.rate, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, recipe.rate, total_steps=recipe.steps, pct_start=0.15)
    batches = torch.split(torch.multinomial(odds, BATCH * recipe.steps, replacement=True), BATCH, dim=1)
    for step in (steps := Steps(stage, recipe.steps)):
        rows = batches[step]
        found = members(features(*_disturb(pressure[rows], deformation[rows])), flip[rows])
        loss = torch.linalg.vector_norm(found - truth[rows], dim=-1).mean()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        steps.loss = loss.item()
    return members


def _layers(values: Tensor, weights: Iterable[Tensor], biases: Iterable[Tensor]) -> Tensor:
    for layer, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        values = (nn.functional.silu(values) if layer else values) @ weight + bias
    return values


def _odds(directions: Tensor, allowed: Tensor) -> Tensor:
    folded = torch.cat([directions[:, ::2], directions[:, 1:2].abs()], 1)
    others = folded[allowed][:: int(allowed.sum()) // 500 + 1]
    crowd = (-0.5 * (torch.cdist(folded, others) / CROWD_REACH) ** 2).exp().mean(1)
    return allowed * (crowd + 0.005).pow(-CROWD_POWER)


def _disturb(pressure: Tensor, deformation: Tensor) -> tuple[Tensor, Tensor]:
    gain, pressure_drift = torch.randn(2, *pressure.shape)
    own_gain, own_drift = torch.randn(2, *deformation.shape)
    return (
        pressure * (1 + GAIN_SPREAD * gain) + PRESSURE_DRIFT_COUNTS * pressure_drift,
        deformation * (1 + ELECTRODE_GAIN_SPREAD * own_gain) + ELECTRODE_DRIFT_COUNTS * own_drift,
    )
