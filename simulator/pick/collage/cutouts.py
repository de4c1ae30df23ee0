"""Parts of random outline, relief and finish, seen from above."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from cellsense.simulator.pick.collage.paint import Canvas, box, line, lit, material, noise, polygon, printed

MAX_SLOPE = 0.8


@dataclass(frozen=True, slots=True)
class Cutout:
    """Square maps with the part's long axis along x."""

    colours: Canvas
    form: Canvas  # cover from 0 to 1, the slopes along and across, and whether the surface would seal
    gloss: float
    thickness_px: float
    edge_shade: float  # of its sides, against its top

    @classmethod
    def random(
        cls, rng: np.random.Generator, length_px: float, colour: Canvas, print_share: float, hollow: bool = False
    ) -> "Cutout":
        side = int(1.3 * length_px) + 12
        width_px = min(length_px, max(13, length_px * rng.uniform(0.28, 0.85)))
        build = rng.choice(3, p=[0.62, 0.23, 0.15])
        mask, relief = (_plate, _turned, _lump)[build](rng, side, length_px, width_px)
        if hollow:  # only a frame, too thin for the cup
            mask = mask * (_depth_inside(mask) < rng.uniform(3, 7))
            mask[int(side * rng.uniform(0.5, 1)) :] = 0
        slopes = [cv2.Sobel(relief, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1))]
        seals = mask * (np.hypot(*slopes) < MAX_SLOPE)
        colours = material(rng, side, colour, rng.choice([0.03, 0.14]))
        if rng.random() < print_share:
            colours = printed(rng, colours)
        if rng.random() < 0.3:  # a burnt, worn or bright edge
            colours = lit(colours, 1 + rng.uniform(-0.7, 0.4) * (mask - cv2.erode(mask, np.ones((3, 3)))))
        gloss = rng.uniform(0, 1.4) if rng.random() < (0.8 if build == 1 else 0.4) else 0
        thickness_px = rng.uniform(1, 4) * rng.choice([1, 1, 3]) if build == 0 else width_px / 2
        form = np.dstack([mask, *slopes, seals]).astype(np.float32)
        return cls(colours, form, gloss, thickness_px, rng.uniform(0.15, 1) if build == 0 else 0)


def _plate(rng: Generator, side: int, length_px: float, width_px: float) -> tuple[Canvas, Canvas]:
    """Flat, with tabs, notches and holes."""
    mask, middle, size = np.zeros((side, side), np.float32), side / 2, np.array([length_px, width_px])

    def somewhere(reach: float) -> Canvas:
        return np.asarray(middle + size * rng.uniform(-reach, reach, 2) * (1, rng.integers(2)), np.float32)

    match rng.integers(8):
        case 0:
            angles = np.linspace(0, 2 * np.pi, 40)
            axes = size if rng.random() < 0.5 else rng.uniform(width_px, length_px)
            polygon(mask, middle + np.c_[np.cos(angles), np.sin(angles)] * axes / 2, 1)
        case 1:
            corners = rng.integers(3, 9)
            angles = (np.arange(corners) + rng.normal(0, 0.15, corners)) * 2 * np.pi / corners
            polygon(mask, middle + np.c_[np.cos(angles), np.sin(angles)] * (size + length_px) / 4, 1)
        case 2 | 3:
            polygon(mask, box((middle, middle), size * (1, 0.75)), 1)
            for _ in range(rng.integers(1, 4)):
                polygon(mask, box(somewhere(0.35), rng.uniform(0.12, 0.7, 2) * length_px * (0.6, 1.1)), 1)
        case _:
            polygon(mask, box((middle, middle), size), 1)
    for _ in range(rng.choice([0, 0, 0, 1, 2, 4])):  # along the edge
        at = middle + size / 2 * rng.permutation([rng.choice([-1, 1]), rng.uniform(-1, 1)])
        polygon(mask, box(at, rng.uniform(0.06, 0.25, 2) * length_px, rng.choice([0, 0, 45])), rng.integers(2))
    mask = (cv2.GaussianBlur(mask, (0, 0), rng.choice([0.3, 0.3, 1.5, 3.5])) > 0.5).astype(np.float32)
    holes = rng.choice([0, 1, 2, 4], p=[0.55, 0.27, 0.12, 0.06])
    for _ in range(holes):
        at, across_px = somewhere(0.3), width_px * rng.uniform(0.12, 0.7 / holes**0.5)
        if rng.random() < 0.8:
            line(mask, [at, at + np.array([rng.choice([0, 0, 0, length_px / 5]), 0])], 0, across_px)
        else:
            polygon(mask, box(at, across_px * rng.uniform(0.6, 1.3, 2)), 0)
    relief = np.minimum(_depth_inside(mask), rng.choice([0.1, 0.7, 1.5, 2.5])) * rng.uniform(0.4, 1)
    return mask, relief.astype(np.float32)


def _turned(rng: Generator, side: int, length_px: float, width_px: float) -> tuple[Canvas, Canvas]:
    """A cylinder, a can, a bottle or a stepped shaft."""
    along = np.arange(side, dtype=np.float32) - side / 2
    radii = np.full(side, min(width_px, 0.6 * length_px) / 2)
    if rng.random() < 0.35:
        neck = np.clip((along - rng.uniform(0, 0.4) * length_px) / rng.uniform(1, length_px / 4), 0, 1)
        radii *= 1 - rng.uniform(0.2, 0.7) * neck
    radii = (radii - np.clip(abs(along) - length_px / 2 + rng.uniform(0, 3), 0, None)) * (abs(along) < length_px / 2)
    relief = np.sqrt(np.clip(radii**2 - along[:, None] ** 2, 0, None)).astype(np.float32)
    return (relief > 0).astype(np.float32), relief


def _lump(rng: Generator, side: int, length_px: float, width_px: float) -> tuple[Canvas, Canvas]:
    """A fruit, a bag or a casting."""
    mask = np.zeros((side, side), np.float32)
    along = np.linspace(-1, 1, 7)
    spine = np.c_[along * (length_px - width_px) / 2, (along**2 - 0.5) * rng.normal(0, length_px / 9)]
    line(mask, side / 2 + spine, 1, width_px)
    wobble = rng.uniform(0, 0.15) * noise(rng, side, length_px / 4)
    mask = (cv2.GaussianBlur(mask, (0, 0), width_px / 8) + wobble * mask > 0.5).astype(np.float32)
    depth = _depth_inside(mask)
    dome = np.sqrt(depth * (2 * depth.max() - depth)) * rng.uniform(0.3, 1)
    return mask, (cv2.GaussianBlur(dome, (0, 0), 1) + 6 * wobble).astype(np.float32)


def _depth_inside(mask: Canvas) -> Canvas:
    return np.asarray(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 5), np.float32)
