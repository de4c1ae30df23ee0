"""A tile is the square of picture around an aim, sized to the part. Folders of them are training data."""

from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from cellsense.core.errors import InputError
from cellsense.drivers.jpeg import from_jpeg, to_jpeg
from cellsense.drivers.recording.reader import is_recording, read_messages
from cellsense.drivers.samples import Image
from cellsense.inference.pictures import image_files, read_image

OUTCOMES = ("success", "fail")
TILE_PER_PART = 224 / 120  # a tile's side over the length of a part
NETWORK_TILE_PX = 56  # what a tile shrinks to before the network sees it


def tile_px_for(part_px: float) -> int:
    return round(part_px * TILE_PER_PART)


def cut_tile(image: Image, centre: ArrayLike, side_px: int) -> Image:
    """Past the picture's edge, its last pixels repeat."""
    return cast(Image, cv2.getRectSubPix(image, (side_px, side_px), np.asarray(centre, float).tolist()))


def middle(image: Image) -> NDArray[np.float64]:
    return np.array([(image.shape[1] - 1) / 2, (image.shape[0] - 1) / 2])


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
    def read(cls, paths: Sequence[Path], tile_px: int | None = None) -> "Attempts":
        """From folders with `success/` and `fail/`, whose files are named in the order of time, and from recordings.

        A recorded tile was cut to its own part and calibration, so it is brought to `tile_px`.
        """
        in_folders = [pair for path in paths if not is_recording(path) for pair in _read_folder(path)]
        recorded = [pair for path in paths if is_recording(path) for pair in _read_recording(path)]
        if not in_folders and not recorded:
            raise InputError(f"{paths[0]} holds no attempts")
        decoded = cls.decode(recorded, tile_px or (len(in_folders[0][0]) if in_folders else None))
        return cls(
            [tile for tile, _ in in_folders] + decoded.tiles, np.array([ok for _, ok in (*in_folders, *recorded)])
        )

    @classmethod
    def decode(cls, stored: Sequence[tuple[bytes, bool]], tile_px: int | None = None) -> "Attempts":
        """Tiles that were cut under another calibration are brought to this size; by default, to the newest's."""
        side_px = tile_px or (len(from_jpeg(stored[-1][0])) if stored else 0)
        tiles = (from_jpeg(jpeg) for jpeg, _ in stored)
        return cls([shrink(tile, len(tile) / side_px) for tile in tiles], np.array([ok for _, ok in stored], bool))

    def write(self, folder: Path) -> None:
        for outcome in OUTCOMES:
            (folder / outcome).mkdir(parents=True, exist_ok=True)
        for number, (tile, success) in enumerate(zip(self.tiles, self.success, strict=True)):
            (folder / ("success" if success else "fail") / f"{number:06d}.jpg").write_bytes(to_jpeg(tile, 95))

    def select(self, chosen: NDArray[np.bool_]) -> "Attempts":
        return Attempts([self.tiles[i] for i in np.flatnonzero(chosen)], self.success[chosen])


def _read_folder(folder: Path) -> list[tuple[Image, bool]]:
    inside = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()} if folder.is_dir() else {}
    if missing := [outcome for outcome in OUTCOMES if outcome not in inside]:
        raise InputError(f"{folder} has no folder {missing[0]}/; expected tiles in success/ and fail/")
    files = sorted((path.name, path, outcome) for outcome in OUTCOMES for path in image_files(inside[outcome]))
    return [(read_image(path), outcome == "success") for _, path, outcome in files]


def _read_recording(recording: Path) -> list[tuple[bytes, bool]]:
    attempts = [message for topic, message in read_messages(recording) if topic.endswith(".attempts")]
    set_aside = {number for attempt in attempts for number in attempt["set_aside"]}
    kept = (attempt for attempt in attempts if attempt["teaches"] and attempt["id"] not in set_aside)
    return [(b64decode(attempt["jpeg"]), attempt["result"] == "success") for attempt in kept]
