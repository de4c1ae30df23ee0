"""Small networks from a frame and its rest level to a direction, trained side by side as one batch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import normalize, silu

from cellsense.inference.force.presses import Presses
from cellsense.training.force.examples import Examples
from cellsense.training.force.features import GAINS, Changes, features, fixed_layer
from cellsense.training.report import Steps

BATCH = 64
WEIGHT_DECAY = 0.01
LEAST_AXIS_SPREAD = 0.15


@dataclass(frozen=True, slots=True)
class Hyperparameters:
    depth: int = 2
    width: int = 48
    rate: float = 0.015
    steps: int = 3000


class Members(nn.Module):
    """Independent networks of one shape.

    Each learns a finger that is its own mirror image, and the small turn by which the tracker's idea of that
    finger's frame is off. Without the turn, real and mirrored presses would contradict each other.
    """

    def __init__(self, count: int, inputs: int, hyper: Hyperparameters) -> None:
        super().__init__()
        sizes = list(pairwise([inputs, *[hyper.width] * hyper.depth, 3]))
        self.gains = GAINS.repeat_interleave(inputs // len(GAINS))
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
        values = values * self.gains
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = torch.baddbmm(bias, silu(values) if layer else values, weight)
        return (values * flip) @ self.turn()


class Direction(nn.Module):
    """Some of the members, averaged: what is exported. Their first layers are joined into one, as are their last."""

    def __init__(self, members: Members, chosen: Iterable[int]) -> None:
        super().__init__()
        at = list(chosen)
        (first, *inner, last), (first_bias, *inner_biases, last_bias) = (
            [part[at].detach() for part in parts] for parts in (members.weights, members.biases)
        )
        turn = members.turn()[at].detach() / len(at)
        self.changes = Changes(len(members.gains) // len(GAINS) - 1)
        self.first = fixed_layer(first.mT.flatten(0, 1) * members.gains, first_bias.flatten())
        self.weights, self.biases = nn.ParameterList(inner), nn.ParameterList(inner_biases)
        self.last = fixed_layer((last @ turn).flatten(0, 1).T, (last_bias @ turn).sum((0, 1)))
        self._apart = -1, *first_bias.shape  # rows, members, 1, width
        self.size = sum(part[at].numel() for part in [*members.weights, *members.biases])

    def forward(self, counts: Tensor) -> Tensor:
        values = silu(self.first(features(*self.changes(counts)))).reshape(self._apart)
        for weight, bias in zip(self.weights, self.biases, strict=True):
            values = silu(values @ weight + bias)
        direction: Tensor = self.last(values.flatten(1))
        return direction

    def predict(self, presses: Presses) -> NDArray[np.float32]:
        with torch.no_grad():
            return normalize(self(torch.from_numpy(presses.counts)), dim=1).numpy()


def fit(
    presses: Presses, subsets: Sequence[NDArray[np.bool_]], hyper: Hyperparameters, stage: str, seed: int = 0
) -> Members:
    """Train one member on each subset of the rows."""
    torch.manual_seed(seed)
    examples = Examples(presses)
    members = Members(len(subsets), examples.inputs, hyper)
    # z varies least, so it would be learned worst.
    axis_weights = 1 / examples.truth.std(0).clamp(min=LEAST_AXIS_SPREAD)
    axis_weights /= axis_weights.mean()
    optimiser = torch.optim.AdamW(members.parameters(), hyper.rate, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, hyper.rate, total_steps=hyper.steps, pct_start=0.15)
    sampling_weights = torch.stack([examples.sampling_weights(rows) for rows in subsets])
    batches = torch.split(torch.multinomial(sampling_weights, BATCH * hyper.steps, replacement=True), BATCH, dim=1)
    for step in (steps := Steps(stage, hyper.steps)):
        rows = batches[step]
        found = members(examples.augmented(rows), examples.flip[rows])
        loss = torch.linalg.vector_norm((found - examples.truth[rows]) * axis_weights, dim=-1).mean()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        steps.loss = loss.item()
    return members
