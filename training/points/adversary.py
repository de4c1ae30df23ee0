"""A discriminator that tells predicted maps from ideal spots, and whose output is added to the loss."""

import random
from collections import deque
from statistics import fmean

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

MAX_SHARE = 0.4  # of the whole loss
EPOCH_STEPS = 10
PATIENCE_EPOCHS = 10
FIRST_INTERVAL_EPOCHS = 2.0
INTERVAL_GROWTH = 1.5
HISTORY_BATCHES = 32
TRAINING_STEPS = 20
TRAINING_MAPS = 16


class Schedule:
    """The discriminator trains on demand: when its signal has stopped improving, or after a growing interval."""

    def __init__(self) -> None:
        self._interval = FIRST_INTERVAL_EPOCHS
        self._signals: list[float] = []  # one for each epoch since it last trained

    def is_due(self, signal: float) -> bool:
        self._signals.append(signal)
        since_best = len(self._signals) - 1 - self._signals.index(min(self._signals))
        if since_best < PATIENCE_EPOCHS and len(self._signals) < self._interval:
            return False
        self._signals.clear()
        self._interval *= INTERVAL_GROWTH
        return True


def capped(signal: Tensor, supervised: Tensor) -> Tensor:
    allowed = supervised * MAX_SHARE / (1 - MAX_SHARE)
    return signal * (allowed / (signal + 1e-9)).clamp(max=1).detach()


class Adversary:
    """Scores single maps of training crops. It also trains on older predictions, so that it does not forget them."""

    def __init__(self, seed: int) -> None:
        self._discriminator = nn.Sequential(
            nn.Conv2d(1, 8, 4, 4),
            nn.LeakyReLU(0.2),
            nn.Conv2d(8, 16, 3, 2, 1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(16, 16, 3, 1, 1),
            nn.AdaptiveMaxPool2d(1),
            nn.Flatten(),
            nn.Linear(16, 1),
        )
        self._optimiser = torch.optim.Adam(self._discriminator.parameters(), 3e-3, betas=(0.5, 0.99))
        self._history: deque[tuple[Tensor, Tensor]] = deque(maxlen=HISTORY_BATCHES)
        self._schedule = Schedule()
        self._signals: list[float] = []
        self._random = random.Random(seed)

    def loss(self, maps: Tensor, spots: Tensor, supervised: Tensor) -> Tensor:
        """`maps` and `spots` are stacks of single maps."""
        if len(self._signals) == EPOCH_STEPS:
            self._history.append((maps.detach(), spots))
            if self._schedule.is_due(fmean(self._signals)):
                self._train()
            self._signals.clear()
        signal = softplus(-self._discriminator(maps[:, None])).mean()
        self._signals.append(signal.item())
        return capped(signal, supervised)

    def _train(self) -> None:
        for step in range(TRAINING_STEPS):
            maps, spots = self._random.choice(self._history) if step % 2 else self._history[-1]
            chosen = torch.randint(len(maps), (TRAINING_MAPS,))
            loss = softplus(self._discriminator(maps[chosen, None])) + softplus(
                -self._discriminator(spots[chosen, None])
            )
            self._optimiser.zero_grad()
            torch.autograd.backward(loss.mean())
            self._optimiser.step()
