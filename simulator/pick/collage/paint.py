"""Random colours, textures and print. Pictures are float32 BGR, 0 to 255."""

import string
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

Canvas = NDArray[Any]  # OpenCV's type stubs do not keep a picture's type


def any_colour(rng: Generator) -> Canvas:
    """Greys and muted colours are the commonest, as in a workshop."""
    saturation = rng.choice([0.06, 0.35, 1.0], p=[0.35, 0.3, 0.35]) * rng.uniform(0.2, 1)
    hsv = np.array([[[rng.uniform(0, 360), saturation, rng.triangular(5, 220, 255)]]], np.float32)
    return np.asarray(cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)[0, 0], np.float32)


def plain(side: int, colour: Canvas) -> Canvas:
    return np.asarray(cv2.repeat(colour.astype(np.float32).reshape(1, 1, 3), side, side), np.float32)


def noise(rng: Generator, side: int, cell_px: float, stretch: float = 1) -> Canvas:
    """Smooth, with a spread of about 1."""
    cells = rng.standard_normal((int(side / cell_px) + 2, int(side / cell_px / stretch) + 2), np.float32)
    return np.asarray(cv2.resize(cells, (side, side), interpolation=cv2.INTER_CUBIC), np.float32)


def lit(picture: Canvas, light: NDArray[np.floating]) -> Canvas:
    return np.asarray(picture * cv2.cvtColor(light.astype(np.float32, copy=False), cv2.COLOR_GRAY2BGR), np.float32)


def blend(below: Canvas, above: Canvas, cover: Canvas) -> Canvas:
    return np.asarray(cv2.blendLinear(above, below, cover, 1 - cover), np.float32)


def material(rng: Generator, side: int, colour: Canvas, roughness: float) -> Canvas:
    """Blotchy, and sometimes grained or woven."""
    depths = roughness * rng.random(3) ** 2
    light = 1 + depths[0] * noise(rng, side, rng.uniform(25, 90)) + depths[1] / 2 * noise(rng, side, rng.uniform(3, 14))
    match rng.integers(6):
        case 0:
            light += depths[2] * noise(rng, side, rng.uniform(2, 8), rng.uniform(6, 40))
        case 1:
            wave = np.sin(np.arange(side, dtype=np.float32) * rng.uniform(0.4, 1.6))
            light += depths[2] * wave * (wave[:, None] if rng.random() < 0.6 else 1)
    return lit(plain(side, colour), light)


def polygon(picture: Canvas, corners: ArrayLike, ink: ArrayLike) -> None:
    cv2.fillPoly(picture, [np.asarray(corners).round().astype(np.int32)], np.ravel(ink).tolist())


def line(picture: Canvas, points: ArrayLike, ink: ArrayLike, width_px: float) -> None:
    """Through one point twice, it is a disc."""
    path = np.asarray(points).round().astype(np.int32)
    cv2.polylines(picture, [path], False, np.ravel(ink).tolist(), max(1, round(width_px)))


def box(centre: ArrayLike, size: ArrayLike, turn_deg: float = 0) -> NDArray[np.float64]:
    return np.asarray(cv2.boxPoints((np.ravel(centre).tolist(), np.ravel(size).tolist(), float(turn_deg))), float)


def printed(rng: Generator, surface: Canvas) -> Canvas:
    """With the bands, patches and lettering of a label or a package."""
    side, picture = len(surface), cv2.convertScaleAbs(surface)
    inks = [any_colour(rng), any_colour(rng), np.full(3, 235.0), np.full(3, 25.0)]
    for _ in range(rng.integers(1, 4 + side // 12)):
        at, ink = rng.uniform(0.15, 0.85, 2) * side, inks[rng.integers(len(inks))]
        match rng.integers(7):
            case 0:
                polygon(picture, box(at, (side * rng.uniform(0.03, 0.25), 2 * side), rng.choice([0, 0, 90])), ink)
            case 1:
                polygon(picture, box(at, rng.uniform(0.05, 0.3, 2) * side), ink)
            case 2:
                for spot in at + rng.normal(0, side / 16, (6, 2)):
                    polygon(picture, spot + rng.normal(0, side / 22, (4, 2)), ink * rng.uniform(0.7, 1.1))
            case _:
                size = rng.uniform(0.15, 0.2 + side / 250)
                for row in range(rng.integers(1, 5) if size < 0.4 else 1):
                    text = "".join(rng.choice(list(string.ascii_letters), rng.integers(3, 12)))
                    start = (at + np.array([-side / 5, 32 * size * row])).astype(int).tolist()
                    cv2.putText(picture, text, start, cv2.FONT_HERSHEY_SIMPLEX, size, ink.tolist(), int(1 + 3 * size))
    return np.ascontiguousarray(np.rot90(picture, int(rng.integers(4))), np.float32)
