"""A tile is the square of picture around an aim, sized to the part. Folders of them are training data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from drivers.errors import InputError
from drivers.samples import Image
from inference.pictures import image_files, read_image

TILE_PER_PART = 224 / 120  # a tile's side over the length of a part
NETWORK_TILE_PX = 56  # what a tile shrinks to before the network sees it


def tile_px_for(part_px: float) -> int:
    return round(part_px * TILE_PER_PART)


def cut_tile(image: Image, centre: ArrayLike, side_px: int) -> Image:
    """Past the picture's edge, its last pixels repeat."""
    return cast(Image, cv2.getRectSubPix(image, (side_px, side_px), np.asarray(centre, float).tolist()))


def middle(image: Image) -> NDArray[np.float64]:
    return (np.array(image.shape[1::-1]) - 1) / 2


def shrink(image: Image, factor: float) -> Image:
    """Halving takes OpenCV's fast path, and leaves a step small enough to interpolate without aliasing."""
    size = [max(1, round(side / factor)) for side in image.shape[1::-1]]
    while image.shape[1] > 2 * size[0] + 1 and image.shape[0] > 2:
        image = cast(Image, cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2)))
    return cast(Image, cv2.resize(image, size))


@dataclass(frozen=True, slots=True)
class Attempts:
    """Tiles with what came of them, oldest first."""

    tiles: list[Image]
    success: NDArray[np.bool_]

    @classmethod
    def read(cls, folders: Sequence[Path]) -> "Attempts":
        """From the folders' `success/` and `fail/`. Files are taken to be named in the order of time."""
        files: list[tuple[Path, bool]] = []
        for folder in folders:
            inside = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()} if folder.is_dir() else {}
            if missing := [name for name in ("success", "fail") if name not in inside]:
                raise InputError(f"{folder} has no folder {missing[0]}/; expected tiles in success/ and fail/")
            found = [(path, name == "success") for name in ("success", "fail") for path in image_files(inside[name])]
            files += sorted(found, key=lambda file: file[0].name)
        if not files:
            raise InputError(f"{folders[0]} holds no tiles in success/ or fail/")
        return cls([read_image(path) for path, _ in files], np.array([success for _, success in files]))

    def select(self, chosen: NDArray[np.bool_]) -> "Attempts":
        return Attempts([self.tiles[i] for i in np.flatnonzero(chosen)], self.success[chosen])
