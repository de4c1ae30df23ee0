"""Momentum with orthogonalised steps (Muon), for short schedules. Torch's own takes no convolutions."""

import torch
from torch import Tensor, nn

RATE = 0.02
ADAM_RATE = 0.01
MOMENTUM = 0.9
DECAY = 0.03
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def orthogonalised(matrix: Tensor) -> Tensor:
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Optimiser:
    """Muon for the spatial filters, and Adam for the rest."""

    def __init__(self, network: nn.Module) -> None:
        self._network = network
        self._velocity = {p: torch.zeros(p.shape) for p in network.parameters() if p.ndim == 4 and p.shape[-1] > 1}
        others = [p for p in network.parameters() if p not in self._velocity]
        self._adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)

    def step(self, loss: Tensor, progress: float) -> None:
        """Descend `loss`, at a rate that rises briefly and falls to nothing as `progress` goes from 0 to 1."""
        pace = min(0.1 + progress / 0.02, 1.0 - progress)
        self._network.zero_grad()
        torch.autograd.backward(loss)
        self._adam.param_groups[0]["lr"] = ADAM_RATE * pace
        self._adam.step()
        for weights, velocity in self._velocity.items():
            assert weights.grad is not None
            velocity.mul_(MOMENTUM).add_(weights.grad)
            direction = orthogonalised(weights.grad.add(velocity, alpha=MOMENTUM).flatten(1)).view(weights.shape)
            weights.data.mul_(1 - RATE * pace * DECAY).sub_(direction, alpha=RATE * pace)
