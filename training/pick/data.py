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
from cellsense.training.pick.network import STRIDE, WINDOW

OVERSAMPLING = 2  # tiles are kept this much finer than the network sees them, so that turning does not blur them
SCENE_SHRINKAGE = 2
CROP_PX = 144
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

    def draw(self, count: int, landing_px: tuple[float, float]) -> tuple[Tensor, Tensor]:
        chosen = self.rng.integers(len(self.tiles), size=count)
        angles, zooms = self.rng.uniform(0, 2 * np.pi, count), OVERSAMPLING * np.exp(self.rng.normal(0, 0.07, count))
        cos, sin, mirror = zooms * np.cos(angles), zooms * np.sin(angles), self.rng.choice([-1, 1], count)
        turns = np.stack([mirror * cos, -sin, mirror * sin, cos], axis=1).reshape(-1, 2, 2)
        shifts = np.divide(landing_px, self.shrinkage) + self.rng.normal(0, 0.7, (count, 2))
        shifts += [middle(self.tiles[i]) for i in chosen] - turns.sum(2) * (WINDOW - 1) / 2
        flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        windows = [
            cv2.warpAffine(self.tiles[i], warp, (WINDOW, WINDOW), flags=flags, borderMode=border)
            for i, warp in zip(chosen, np.dstack([turns, shifts]), strict=True)
        ]
        return relight(np.stack(windows)), self.success[chosen]


class SceneBatches:
    def __init__(self, folder: Path, rng: np.random.Generator) -> None:
        if not (folder / "scenes").is_dir() or not (files := image_files(folder / "scenes")):
            raise InputError(f"{folder} has no scenes/; expected a folder written by `cellsense simulate pick`")
        self.scenes = [self._read(path, folder / "truth" / f"{path.stem}.png") for path in files]
        self.rng = rng

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Crops, and for each of their cells: the share that seals, the share on a part, and how far it stands out."""
        crops, truths = zip(*(self._crop() for _ in range(count)), strict=True)
        return relight(np.stack(crops)), torch.from_numpy(np.stack(truths)).permute(0, 3, 1, 2) / 255

    def _crop(self) -> tuple[NDArray[np.generic], NDArray[np.generic]]:
        scene = self.scenes[self.rng.integers(len(self.scenes))]
        y, x = (self.rng.integers(side - CROP_PX + 1) for side in scene.shape[:2])
        crop = np.rot90(scene[y : y + CROP_PX, x : x + CROP_PX][:: self.rng.choice([-1, 1])], int(self.rng.integers(4)))
        border = (WINDOW - STRIDE) // 2
        truth = crop[border:-border, border:-border, 3:]
        picture = cv2.GaussianBlur(crop[..., self.rng.permutation(3)], (3, 3), self.rng.uniform(0.1, 0.6))
        return picture, cv2.resize(truth, None, fx=1 / STRIDE, fy=1 / STRIDE, interpolation=cv2.INTER_AREA)

    @staticmethod
    def _read(picture: Path, truth: Path) -> Image:
        seals, heights_mm, _ = cv2.split(shrink(read_image(truth), SCENE_SHRINKAGE))
        standing_out = cv2.addWeighted(heights_mm, 8, cv2.blur(heights_mm, (25, 25)), -8, 128)
        on_part = np.where(heights_mm > 2, 255, 0).astype(np.uint8)
        return np.dstack([shrink(read_image(picture), SCENE_SHRINKAGE), seals, on_part, standing_out])


def relight(images: NDArray[np.generic]) -> Tensor:
    """Another contrast, brightness and white balance for each picture."""
    count = len(images)
    contrast = torch.exp(0.25 * torch.randn(count, 1, 1, 1))
    level = 128 * (1 - contrast) + 20 * torch.randn(count, 1, 1, 1) + 5 * torch.randn(count, 3, 1, 1)
    return (torch.from_numpy(images).permute(0, 3, 1, 2) * contrast + level).clamp_(0, 255)
