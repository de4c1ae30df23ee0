"""The optimisation loops: ours, and the original's as the baseline."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import affine_grid, grid_sample
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from cellsense.inference.pick.tiles import Attempts
from cellsense.training.pick.data import SceneBatches, TileBatches
from cellsense.training.pick.network import FEATURES, ORIGINAL_TILE_PX, PickNetwork, original_network
from cellsense.training.report import Steps

CROPS, CROP_PX = 6, 112
SMALL_CROPS, SMALL_CROP_WEIGHT = 4, 0.2
SIDE_TASK_WEIGHT = 0.4
MOMENTUM, WEIGHT_DECAY = 0.95, 0.05


class Fitter:
    """Learns from tiles and, if there are any, simulated scenes: those also show arms, walls and clutter."""

    def __init__(self, network: PickNetwork, tiles: TileBatches, scenes: SceneBatches | None, tile_weight: float):
        self.network, self.tiles, self.scenes, self.tile_weight = network, tiles, scenes, tile_weight
        # Also telling parts from floor, high from low and middle from end keeps the features useful for parts to come.
        self.side_tasks = nn.Conv2d(FEATURES, 3, 1)

    def fit(self, stage: str, total: int, landing_px: tuple[float, float], rate: float) -> None:
        kernels = [weight for weight in self.network.encoder.parameters() if weight.dim() == 4]
        others = [
            p for p in (*self.network.parameters(), *self.side_tasks.parameters()) if all(p is not k for k in kernels)
        ]
        muon, adam = Muon(kernels), torch.optim.AdamW(others, rate, fused=True)
        for step in (steps := Steps(stage, total)):
            loss = self._loss(landing_px)
            self.network.zero_grad()
            self.side_tasks.zero_grad()
            torch.autograd.backward(loss)
            adam.param_groups[0]["lr"] = step_rate = rate * min((step + 1) / 30, 1 - step / total)
            adam.step()
            muon.step(step_rate)
            steps.loss = 0.95 * (steps.loss or loss.item()) + 0.05 * loss.item()

    def _loss(self, landing_px: tuple[float, float]) -> Tensor:
        """Tiles share a batch with scene crops of their size, so the network learns both with and without context."""
        count, window = max(4, round(64 * min(1, self.tile_weight))), self.network.window
        windows, success = self.tiles.draw(count, window, landing_px)
        if not self.scenes:
            return self.tile_weight * cross_entropy(_middle(self.network(windows)[0], 1).flatten(), success)
        small_crops, small_truth = self.scenes.draw(SMALL_CROPS, window)
        logits, features = self.network(torch.cat([windows, small_crops]))
        crops, truth = self.scenes.draw(CROPS, CROP_PX)
        wide_logits, wide_features = self.network(crops)
        return (
            self.tile_weight * cross_entropy(_middle(logits[:count], 1).flatten(), success)
            + SMALL_CROP_WEIGHT * self._scene_loss(logits[count:], features[count:], small_truth)
            + self._scene_loss(wide_logits, wide_features, truth)
        )

    def _scene_loss(self, logits: Tensor, features: Tensor, truth: Tensor) -> Tensor:
        truth = _middle(truth, logits.shape[-1])
        side_loss = cross_entropy(self.side_tasks(features), truth[:, 1:])
        return cross_entropy(logits, truth[:, :1]) + SIDE_TASK_WEIGHT * side_loss


class Muon:
    """Momentum, orthogonalised. It needs a fraction of Adam's steps here.

    Torch's own works in bfloat16, which most CPUs emulate: its step would take longer than the network's.
    """

    def __init__(self, kernels: list[nn.Parameter]) -> None:
        self._momenta = {kernel: torch.zeros_like(kernel) for kernel in kernels}

    def step(self, rate: float) -> None:
        for kernel, momentum in self._momenta.items():
            assert kernel.grad is not None
            update = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
            update /= update.norm() + 1e-7
            for _ in range(4):  # Newton-Schulz, with the coefficients of Jordan et al.
                gram = update @ update.T
                update = torch.addmm(
                    update, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), update, beta=3.4445
                )
            like_adam = 0.2 * max(update.shape) ** 0.5
            kernel.detach().mul_(1 - rate * WEIGHT_DECAY).sub_(update.view_as(kernel), alpha=rate * like_adam)


def _middle(maps: Tensor, side: int) -> Tensor:
    outer = (maps.shape[-1] - side) // 2
    return maps[..., outer : outer + side, outer : outer + side]


def original_scores(training: Attempts, test: Attempts, epochs: int) -> NDArray[np.float64]:
    """Train the original network by its own recipe (Nadam, batches of 16, shear and zoom), and score the test tiles."""

    def tensor(attempts: Attempts) -> Tensor:
        size = (ORIGINAL_TILE_PX, ORIGINAL_TILE_PX)
        tiles = np.stack([cv2.resize(tile, size, interpolation=cv2.INTER_AREA) for tile in attempts.tiles])
        return torch.from_numpy(tiles).permute(0, 3, 1, 2) / 255

    torch.manual_seed(0)
    network, tiles, success = original_network(), tensor(training), torch.tensor(training.success).float()
    optimiser = torch.optim.NAdam(network.parameters(), 1e-4)
    for _ in (steps := Steps("training the original network", epochs)):
        for batch in torch.split(torch.randperm(len(tiles)), 16):
            warps = torch.eye(2, 3) + (2 * torch.rand(len(batch), 2, 3) - 1) * torch.tensor(
                [[0.2, 0.2, 0], [0, 0.2, 0]]
            )
            grid = affine_grid(warps, list(tiles[batch].shape), align_corners=False)
            warped = grid_sample(tiles[batch], grid, padding_mode="border", align_corners=False)
            loss = cross_entropy(
                network(warped.contiguous(memory_format=torch.channels_last)).flatten(), success[batch]
            )
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            steps.loss = loss.item()
    with torch.no_grad():
        return np.concatenate(
            [network.eval()(batch).flatten().double().numpy() for batch in torch.split(tensor(test), 64)]
        )
