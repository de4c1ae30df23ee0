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

CROPS = 4
SIDE_TASK_WEIGHT = 0.15


class Fitter:
    """Learns from tiles and, if there are any, simulated scenes: those also show arms, walls and clutter."""

    def __init__(self, network: PickNetwork, tiles: TileBatches, scenes: SceneBatches | None, tile_weight: float):
        self.network, self.tiles, self.scenes, self.tile_weight = network, tiles, scenes, tile_weight
        # Also telling parts from floor, and high from low, keeps the features useful for parts to come.
        self.side_tasks = nn.Conv2d(FEATURES, 2, 1)

    def fit(self, stage: str, total: int, landing_px: tuple[float, float], rate: float) -> None:
        kernels = [weight for weight in self.network.encoder.parameters() if weight.dim() == 4]
        others = [
            p for p in (*self.network.parameters(), *self.side_tasks.parameters()) if all(p is not k for k in kernels)
        ]
        # Muon needs a fraction of Adam's steps here. It takes matrices, so it gets views of the kernels.
        matrices = [kernel.detach().flatten(1) for kernel in kernels]
        optimisers = [
            torch.optim.Muon(matrices, rate, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, rate, fused=True),
        ]
        for step in (steps := Steps(stage, total)):
            loss = self._loss(landing_px)
            self.network.zero_grad()
            self.side_tasks.zero_grad()
            torch.autograd.backward(loss)
            for matrix, kernel in zip(matrices, kernels, strict=True):
                matrix.grad = None if kernel.grad is None else kernel.grad.flatten(1)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 30, 1 - step / total)
                optimiser.step()
            steps.loss = 0.95 * (steps.loss or loss.item()) + 0.05 * loss.item()

    def _loss(self, landing_px: tuple[float, float]) -> Tensor:
        windows, success = self.tiles.draw(max(4, round(64 * min(1, self.tile_weight))), landing_px)
        loss = self.tile_weight * cross_entropy(self.network(windows)[0].flatten(), success)
        if self.scenes:
            crops, truth = self.scenes.draw(CROPS)
            logits, features = self.network(crops)
            loss += cross_entropy(logits, truth[:, :1])
            loss += SIDE_TASK_WEIGHT * cross_entropy(self.side_tasks(features), truth[:, 1:])
        return loss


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
