"""From pictures to the networks' inputs, and from their maps back to pixels. Whole numbers are pixel centres."""

import math
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from cellsense.drivers.samples import Image

Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]

SIDE_STEP = 16  # a user's own finder may halve its input four times
CROP_PX = 48
PEAK_REACH = 4  # the cells each way from a peak that count toward its centre
FULL_ROTATION_DEG = 180.0  # each way


def working_scale(image: Image, width: int) -> float:
    """Working pixels to one of the picture's own."""
    return math.sqrt(width * width * 0.75 / (image.shape[0] * image.shape[1]))


def working_picture(image: Image, width: int) -> Image:
    """Scale to the area of a 4:3 picture `width` wide, in the picture's own aspect ratio, with even sides."""
    scale = working_scale(image, width)
    rows, columns = (min(max(2 * round(side * scale / 2), 2), 8 * width) for side in image.shape[:2])
    if (rows, columns) == image.shape[:2]:
        return image
    while image.shape[0] >= 2 * rows and image.shape[1] >= 2 * columns:  # far quicker than one area resize
        image = halved(image)
    return cast(Image, cv2.resize(image, (columns, rows)))


def halved(image: Image) -> Image:
    return cast(Image, cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2)))


def rescale(points: Floats, source: tuple[int, ...], target: tuple[int, ...]) -> Floats:
    """Carry (x, y) from a grid of shape `source` to one of shape `target` that covers the same area."""
    return cast(Floats, (points + 0.5) * np.array([target[1] / source[1], target[0] / source[0]]) - 0.5)


def padded(image: Image) -> Image:
    below, right = (-side % SIDE_STEP for side in image.shape[:2])
    return cast(Image, cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REPLICATE))


def as_batch(images: list[Image]) -> NDArray[np.float32]:
    return np.multiply(np.stack(images).transpose(0, 3, 1, 2), np.float32(1 / 255), order="C")


def rotation(angle_rad: float) -> Floats:
    cos, sin = np.cos(angle_rad), np.sin(angle_rad)
    return np.array([[cos, -sin], [sin, cos]])


def crop(image: Image, centre: Floats, axes: Floats, side: int) -> Image:
    """A square whose pixel `p` shows the picture at `centre + axes @ (p - middle)`."""
    matrix = np.column_stack([axes, centre - axes.sum(axis=1) * (side - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cast(Image, cv2.warpAffine(image, matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE))


def find_peaks(maps: Floats, count: int = 1, reach: int = PEAK_REACH) -> tuple[Floats, Floats]:
    """Each map's strongest peaks, as maps by rank: their centres of mass in cells, and their heights.

    The flank of a broad peak is no peak. A map with too few gets some of height 0.
    """
    every, (height, width) = np.arange(len(maps)), maps.shape[1:]
    summits = maps
    if count > 1:
        square = np.ones((2 * reach + 1,) * 2, np.uint8)
        summits = maps * (maps == np.array([cv2.dilate(each, square) for each in maps]))
    offsets, centres, heights = np.arange(-reach, reach + 1), [], []
    for _ in range(count):
        row, column = np.divmod(summits.reshape(len(maps), -1).argmax(axis=1), width)
        rows, columns = row[:, None, None] + offsets[:, None], column[:, None, None] + offsets
        window = every[:, None, None], rows.clip(0, height - 1), columns.clip(0, width - 1)
        mass = np.square(maps[window] * ((window[1] == rows) & (window[2] == columns)), dtype=float) + 1e-30
        moments = np.stack([(mass * columns).sum(axis=(1, 2)), (mass * rows).sum(axis=(1, 2))], axis=1)
        centres.append(moments / mass.sum(axis=(1, 2))[:, None])
        heights.append(summits[every, row, column])
        if count > 1:
            summits[window] = 0
    return np.stack(centres, axis=1), np.stack(heights, axis=1).astype(float)
