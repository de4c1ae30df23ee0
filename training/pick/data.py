"""Batches for the pick network: real or stored attempts as tiles, and simulated bins with truth for every pixel."""

from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cellsense.core.errors import InputError
from cellsense.drivers.samples import Image
from cellsense.inference.pick.tiles import NETWORK_TILE_PX, Attempts, middle, shrink
from cellsense.inference.pictures import image_files, read_image
from cellsense.training.pick.network import STRIDE

OVERSAMPLING = 2  # tiles are kept this much finer than the network sees them, so that turning does not blur them
SCENE_SHRINKAGE = 2
HELD_OUT_SHARE = 5


def held_out(count: int) -> NDArray[np.bool_]:
    """A fifth of the attempts, in runs: neighbours in time show the same heap."""
    run = max(1, min(40, count // 20))
    return np.asarray(np.arange(count) // run % HELD_OUT_SHARE == HELD_OUT_SHARE - 1)


class TileBatches:
    """Turns tiles about the place where the cup landed. Turned about the aim, they would blur what it touched."""

    def __init__(self, attempts: Attempts, tile_px: int, rng: np.random.Generator) -> None:
        self.shrinkage = tile_px / NETWORK_TILE_PX / OVERSAMPLING
        self.tiles = [cv2.GaussianBlur(shrink(tile, self.shrinkage), (3, 3), 0.55) for tile in attempts.tiles]
        self.success = torch.tensor(attempts.success, dtype=torch.float32)
        self.rng = rng

    def draw(self, count: int, window: int, landing_px: tuple[float, float]) -> tuple[Tensor, Tensor]:
        chosen = self.rng.integers(len(self.tiles), size=count)
        angles, zooms = self.rng.uniform(0, 2 * np.pi, count), OVERSAMPLING * np.exp(self.rng.normal(0, 0.07, count))
        cos, sin, mirror = zooms * np.cos(angles), zooms * np.sin(angles), self.rng.choice([-1, 1], count)
        turns = np.stack([mirror * cos, -sin, mirror * sin, cos], axis=1).reshape(-1, 2, 2)
        shifts = np.divide(landing_px, self.shrinkage) + self.rng.normal(0, 0.7, (count, 2))
        shifts += [middle(self.tiles[i]) for i in chosen] - turns.sum(2) * (window - 1) / 2
        flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        windows = [
            cv2.warpAffine(self.tiles[i], warp, (window, window), flags=flags, borderMode=border)
            for i, warp in zip(chosen, np.dstack([turns, shifts]), strict=True)
        ]
        return relight(np.stack(windows)), self.success[chosen]


class SceneBatches:
    def __init__(self, folder: Path, rng: np.random.Generator) -> None:
        if not (folder / "scenes").is_dir() or not (files := image_files(folder / "scenes")):
            raise InputError(f"{folder} has no scenes/; expected a folder written by `cellsense simulate pick`")
        self.scenes = [self._read(path, folder / "truth" / f"{path.stem}.png") for path in files]
        self._ends = np.cumsum([picture.size for picture, _ in self.scenes])  # to draw them by their area
        self.rng = rng

    def draw(self, count: int, side: int) -> tuple[Tensor, Tensor]:
        """Crops, and for each of their cells the share that seals, followed by the side tasks."""
        crops, truths = zip(*(self._crop(side) for _ in range(count)), strict=True)
        return relight(np.stack(crops)), torch.from_numpy(np.stack(truths)).permute(0, 3, 1, 2) / 255

    def _crop(self, side: int) -> tuple[NDArray[np.generic], NDArray[np.generic]]:
        rng = self.rng
        scene = self.scenes[self._ends.searchsorted(rng.integers(self._ends[-1]), "right")]
        y, x = (rng.integers(extent - side + 1) for extent in scene[0].shape[:2])
        picture, truth = (layer[y : y + side, x : x + side] for layer in scene)
        picture = cv2.GaussianBlur(picture, (3, 3), rng.uniform(0.1, 0.6))
        shuffled_colours, saturation = np.eye(3)[rng.permutation(3)], rng.uniform(0.5, 1.3)
        picture = cv2.transform(picture, shuffled_colours * saturation + (1 - saturation) / 3)
        truth = cv2.resize(truth, None, fx=1 / STRIDE, fy=1 / STRIDE, interpolation=cv2.INTER_AREA)
        if rng.integers(2):
            picture, truth = cv2.transpose(picture), cv2.transpose(truth)
        if (flip := int(rng.integers(-1, 3))) < 2:
            picture, truth = cv2.flip(picture, flip), cv2.flip(truth, flip)
        return picture, truth

    @staticmethod
    def _read(picture: Path, truth: Path) -> tuple[Image, Image]:
        seals, heights_mm, nearness = cv2.split(shrink(read_image(truth), SCENE_SHRINKAGE))
        standing_out = cv2.addWeighted(heights_mm, 8, cv2.blur(heights_mm, (25, 25)), -8, 128)
        on_part = np.where(heights_mm > 2, 255, 0).astype(np.uint8)
        return shrink(read_image(picture), SCENE_SHRINKAGE), np.dstack([seals, on_part, standing_out, nearness])


def relight(images: NDArray[np.generic]) -> Tensor:
    """Another contrast, brightness and white balance for each picture."""
    count = len(images)
    contrast = torch.exp(0.25 * torch.randn(count, 1, 1, 1))
    mean = torch.from_numpy(images[:, ::4, ::4]).float().mean((1, 2, 3), keepdim=True)
    level = mean * (1 - contrast + 0.18 * torch.randn(count, 1, 1, 1) + 0.04 * torch.randn(count, 3, 1, 1))
    return (torch.from_numpy(images).permute(0, 3, 1, 2) * contrast + level).clamp_(0, 255)
