"""The one training loop of all three networks."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from cellsense.training.report import Steps

WRONG_SHARE = 0.02  # of labels


def optimise(network: nn.Module, batch_loss: Callable[[], Tensor], steps: Steps, rate: float, decay: float) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), rate, betas=(0.9, 0.98), weight_decay=decay, fused=True)
    warm_up = max(steps.total // 25, 1)
    for step in steps:
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / warm_up, 1 - step / steps.total)
        loss = batch_loss()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        steps.loss = loss.item() if steps.loss is None else 0.95 * steps.loss + 0.05 * loss.item()
    network.eval()


def forgiving_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Each item's cross-entropy, bounded, since some wearers did not follow some cues."""
    return -(logits.softmax(1).gather(1, labels[:, None])[:, 0] + WRONG_SHARE).log()
