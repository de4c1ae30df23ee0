"""The losses. They ask for Gaussian spots, centred on the labels, in a placement that the subject allows."""

import numpy as np
import torch
from torch import Tensor

from cellsense.inference.points.placements import MIN_POINTS, Placements

SPOT_CELLS = 1.4  # the standard deviation of an ideal spot


def ideal_spots(points: Tensor, visible: Tensor, side: int) -> Tensor:
    """Batch by points by side by side, from positions in cells. Spots that overlap share their cells."""
    offsets = (torch.arange(side) - points[..., None]) / SPOT_CELLS
    across, down = (torch.exp(-0.5 * offsets.square().clamp(max=30)) * visible[..., None, None]).unbind(2)
    spots = down[..., :, None] * across[..., None, :]
    return spots / spots.sum(dim=1, keepdim=True).clamp(min=1)


def cross_entropy(log_maps: Tensor, spots: Tensor) -> Tensor:
    """Divided by the spots' total area. It is needed because Dice barely moves a map that starts out empty."""
    targets = torch.cat([spots, (1 - spots.sum(dim=1, keepdim=True)).clamp(min=0)], dim=1)
    excess = torch.xlogy(targets, targets).sum() - (targets * log_maps).sum()
    return excess / spots.sum().clamp(min=10)


def dice(maps: Tensor, squares: Tensor, spots: Tensor) -> Tensor:
    over = (0, 2, 3)
    return 1 - ((2 * (maps * spots).sum(over) + 1) / (squares.sum(over) + spots.square().sum(over) + 1)).mean()


def centres_of_mass(mass: Tensor) -> Tensor:
    across, down = mass.sum(dim=2), mass.sum(dim=3)
    cells = torch.arange(mass.shape[-1], dtype=mass.dtype)
    return torch.stack([across @ cells, down @ cells], dim=-1) / (across.sum(dim=2, keepdim=True) + 1e-6)


def distance(centres: Tensor, points: Tensor, counted: Tensor) -> Tensor:
    """Linear for a near miss, and gentle on a far one, which may be a wrong label."""
    cells = ((centres - points).square().sum(dim=-1) + 0.01).sqrt()
    return (torch.log1p(cells) * counted).sum() / counted.sum().clamp(min=1)


def implausibility(centres: Tensor, counted: Tensor, placements: Placements) -> Tensor:
    """How far the predicted placements pass the limit of `Placements.misfits`, in a form that has gradients."""
    rows = np.zeros((*counted.shape, counted.shape[1]), np.complex64)
    for row, seen in zip(rows, counted.numpy(), strict=True):
        if seen.sum() >= MIN_POINTS:
            subset = placements.subset(seen)
            scale = np.sqrt(subset.spread / subset.precision.diagonal().real)
            row[np.ix_(seen, seen)] = subset.precision * scale[:, None]
    shares = counted / counted.sum(dim=1, keepdim=True).clamp(min=1)
    z = torch.view_as_complex(centres)
    z = z - (z * shares).sum(dim=1, keepdim=True)
    size = (z.abs().square() * shares).sum(dim=1, keepdim=True).sqrt().detach() + 1
    misfits = (torch.from_numpy(rows) @ z[..., None])[..., 0].abs() / size
    return torch.log((misfits / placements.limit).clamp(min=1)).mean()
