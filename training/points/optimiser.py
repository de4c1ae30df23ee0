"""Torch's Muon for the spatial filters, which suits short schedules, and Adam for the other weights."""

import torch
from torch import Tensor, nn

MUON_RATE = 0.02
ADAM_RATE = 0.01
BLOCK_FILTERS = 16  # Muon works in bfloat16, which most CPUs emulate; blocks take 13 ms a step, and whole layers 31


class Optimiser:
    """For a network whose weights are stored channels last."""

    def __init__(self, network: nn.Module) -> None:
        self._network = network
        filters = [p for p in network.parameters() if p.ndim == 4 and p.shape[-1] > 1]
        self._blocks = {weights: _as_matrices(weights.detach()) for weights in filters}
        others = [p for p in network.parameters() if p not in self._blocks]
        matrices = [block for blocks in self._blocks.values() for block in blocks]
        muon = torch.optim.Muon(matrices, weight_decay=0.03, momentum=0.9, ns_steps=4)
        adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)
        self._rates: dict[torch.optim.Optimizer, float] = {muon: MUON_RATE, adam: ADAM_RATE}

    def step(self, loss: Tensor, progress: float) -> None:
        """Descend `loss`, at a rate that rises briefly and falls to nothing as `progress` goes from 0 to 1."""
        self._network.zero_grad()
        torch.autograd.backward(loss)
        for weights, blocks in self._blocks.items():
            assert weights.grad is not None
            for block, gradient in zip(blocks, _as_matrices(weights.grad), strict=True):
                block.grad = gradient
        for optimiser, rate in self._rates.items():
            optimiser.param_groups[0]["lr"] = rate * min(0.1 + progress / 0.02, 1.0 - progress)
            optimiser.step()


def _as_matrices(filters: Tensor) -> tuple[Tensor, ...]:
    """Muon takes only matrices. These share the filters' memory, so a step on them changes the filters."""
    return torch.split(filters.permute(0, 2, 3, 1).view(len(filters), -1), BLOCK_FILTERS)
