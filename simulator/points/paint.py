"""Shapes, clutter and light for the arm's scene."""

from typing import cast

import cv2
import numpy as np
from numpy.typing import ArrayLike

from cellsense.drivers.samples import Image
from cellsense.inference.points.maps import Floats, rotation

WIDTH, HEIGHT = 640, 480
SUBPIXEL_BITS = 4
CIRCLE = np.array([rotation(angle)[:, 0] for angle in np.linspace(0, 2 * np.pi, 24, endpoint=False)])
SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def fill(image: Image, outline: Floats, colour: ArrayLike) -> None:
    corners = np.round(outline * (1 << SUBPIXEL_BITS)).astype(np.int32)
    cv2.fillConvexPoly(image, corners, np.asarray(colour, float).tolist(), cv2.LINE_AA, SUBPIXEL_BITS)


def capsule(length: float, radius: float) -> Floats:
    """A bar with round ends, from the origin along x."""
    ring = np.roll(CIRCLE, 6, axis=0) * radius
    return np.concatenate([ring[:13] + np.array([length, 0]), ring[12:], ring[:1]])


def anywhere(random: np.random.Generator) -> Floats:
    return random.random(2) * (WIDTH, HEIGHT)


def muted_colour(random: np.random.Generator) -> Floats:
    return (random.uniform(45, 205) + random.normal(0, 20, 3)).clip(0, 255)


def smooth_field(random: np.random.Generator, cells: int, mean: Floats, spread: float) -> Image:
    coarse = (mean + random.normal(0, spread, (cells, cells, 1)) * np.ones(3)).clip(0, 255).astype(np.uint8)
    return cast(Image, cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC))


def backdrop(random: np.random.Generator, desk: Floats, sticker_colours: Floats) -> Image:
    """A wall and a desk, strewn with boxes, bars and cables, and with dots and scraps in every sticker's colour."""
    image = smooth_field(random, int(random.integers(4, 40)), muted_colour(random), 8)
    fill(image, desk, muted_colour(random))
    for _ in range(random.integers(15, 35)):
        outline = (SQUARE, CIRCLE, capsule(5, 0.4) - (2.5, 0))[random.integers(3)] * random.uniform(8, 45, 2)
        outline = outline @ rotation(random.uniform(0, np.pi)) + anywhere(random)
        colour = muted_colour(random) if random.random() < 0.8 else random.uniform(0, 255, 3)
        fill(image, outline + 3, colour * 0.45)
        fill(image, outline, colour)
    for _ in range(random.integers(2, 6)):
        along = np.linspace(0, 1, 40)[:, None]
        start, bend, end = anywhere(random), anywhere(random), anywhere(random)
        cable = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
        shade = (muted_colour(random) * 0.6).tolist()
        cv2.polylines(image, [cable.astype(np.int32)], False, shade, int(random.integers(2, 5)), cv2.LINE_AA)
    for colour in sticker_colours:
        scrap = SQUARE * random.uniform(4, 16, 2) @ rotation(random.uniform(0, np.pi))
        fill(image, scrap + anywhere(random), colour)
        for _ in range(random.integers(1, 3)):
            fill(image, CIRCLE * random.uniform(5, 8) + anywhere(random), colour)
    return image
