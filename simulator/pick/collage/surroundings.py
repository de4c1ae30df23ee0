"""What must never be picked: floors, walls, rims, rails, cables, glare and stains."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cellsense.simulator.pick.collage.paint import Canvas, any_colour, blend, box, line, lit, material, noise, polygon

SIDE_PX = 384
Corners = NDArray[np.float64]


def surroundings(rng: Generator, floor_colour: Canvas) -> tuple[Canvas, Corners]:
    """A table or a bin, and the corners of the floor on which parts may lie."""
    picture = material(rng, SIDE_PX, floor_colour, rng.choice([0.04, 0.15]))
    for _ in range(rng.choice([0, 0, 2, 8])):
        _mark(picture, rng, floor_colour)
    if rng.random() < 0.25:
        return _glare(picture, rng), box([SIDE_PX / 2] * 2, [1.1 * SIDE_PX] * 2)
    centre, size = rng.normal(SIDE_PX / 2, 45, 2), rng.uniform(170, 400, 2)
    turn_deg = rng.normal(0, 4) if rng.random() < 0.7 else rng.uniform(0, 90)
    floor = box(centre, size, turn_deg) + rng.normal(0, 3, (4, 2))
    wall_px = rng.choice([8, 30, 75]) * rng.uniform(0.5, 1.3)
    rim = box(centre + rng.normal(0, wall_px / 3, 2), size + 2 * wall_px, turn_deg)
    plastic = floor_colour * rng.uniform(0.75, 1.15) if rng.random() < 0.7 else any_colour(rng)
    for n in range(4):
        _wall(picture, rng, floor[[n - 1, n]], rim[[n - 1, n]], plastic)
    picture = _glare(np.asarray(cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.4, 1.5)), np.float32), rng)
    outside = np.ones((SIDE_PX, SIDE_PX), np.float32)
    polygon(outside, rim, 0)
    picture = blend(picture, _workshop(rng), outside)
    rim_px, rim_colour = rng.uniform(3, 22), plastic if rng.random() < 0.7 else any_colour(rng)
    edge = np.linspace(rim, np.roll(rim, -1, axis=0), 20, axis=1).reshape(-1, 2)
    edge += rng.normal(0, rng.choice([0, 0, 0, 1.5]), edge.shape)  # torn, like cardboard
    for share in (1, 0.7, 0.25)[: rng.integers(1, 4)]:
        line(picture, edge, rim_colour * rng.uniform(0.5, 1.4), rim_px * share)
    return picture, floor


def cable(picture: Canvas, rng: Generator) -> None:
    bearings = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(rng.normal(0, 0.08), 0.12, 40))
    path = rng.uniform(0, SIDE_PX, 2) + np.cumsum(9 * np.c_[np.cos(bearings), np.sin(bearings)], axis=0)
    ink, width_px = any_colour(rng), rng.uniform(1, 8)
    line(picture, path, ink * 0.6, width_px)
    line(picture, path, ink, width_px / 2)


def rail(picture: Canvas, rng: Generator, at: Corners, turn_deg: float, ink: Canvas) -> None:
    """With its grooves, along this direction or across it."""
    width_px, bearing_deg = rng.uniform(6, 45), turn_deg + rng.choice([0, 90]) + rng.normal(0, 3)
    for share in (1, *np.sort(rng.uniform(0.05, 0.85, rng.integers(5)))[::-1]):
        polygon(picture, box(at, (2 * SIDE_PX, width_px * share), bearing_deg), ink * rng.uniform(0.3, 1.5))


def _wall(picture: Canvas, rng: Generator, foot: Corners, top: Corners, plastic: Canvas) -> None:
    """Shaded from its foot to its top, and sometimes ribbed."""

    def strip(along: tuple[float, float], up: tuple[float, float], shade: float) -> None:
        low, high = (ends[0] + np.outer(along, ends[1] - ends[0]) for ends in (foot, top))
        lower, upper = (low + share * (high - low) for share in up)
        polygon(picture, [*lower, *upper[::-1]], plastic * shade)

    shades = np.linspace(rng.uniform(0.55, 1.05), rng.uniform(0.7, 1.25), 10)
    for step, shade in enumerate(shades):
        strip((0, 1), (step / 10, 1), shade)
    for at in rng.uniform(0, 0.9, rng.choice([0, 0, 2, 5])):
        along, up = (at, at + rng.uniform(0.01, 0.15)), (rng.choice([0, 0.3]), rng.choice([0.8, 1]))
        strip(along, up, shades.mean() * rng.uniform(0.75, 1.2))
    if rng.random() < 0.4:
        line(picture, foot, plastic * rng.uniform(0.5, 1.4), rng.uniform(1, 4))


def _workshop(rng: Generator) -> Canvas:
    picture = material(rng, SIDE_PX, any_colour(rng), 0.2)
    turn_deg = rng.normal(0, 10)
    for _ in range(rng.choice([0, 2, 6, 14])):
        at, ink = rng.uniform(0, SIDE_PX, 2), any_colour(rng)
        match rng.integers(8):
            case 0 | 1:
                cable(picture, rng)
            case 2:  # a sheet, or the edge of a table
                polygon(picture, box(at, rng.uniform(170, 500, 2), rng.uniform(0, 90)), ink)
            case 3:  # a chessboard
                across = rng.normal(0, 14, 2)
                axes = np.array([across, [-across[1], across[0]]])
                for cell in np.ndindex(6, 5):
                    polygon(picture, at + box(cell, (1, 1)) @ axes, [30 + 190 * (sum(cell) % 2)] * 3)
            case _:
                rail(picture, rng, at, turn_deg, ink)
    return picture


def _mark(floor: Canvas, rng: Generator, colour: Canvas) -> None:
    """A scratch, a seam, a speck or a moulded ring."""
    at, ink = rng.uniform(0, SIDE_PX, 2), colour * rng.uniform(0.6, 1.25)
    match rng.integers(5):
        case 0:
            line(floor, [at, at], ink * rng.uniform(0.4, 1), rng.uniform(2, 8))
        case 1:
            faint = colour * rng.uniform(0.88, 1.12)
            cv2.circle(floor, at.astype(int).tolist(), int(rng.integers(6, 70)), faint.tolist())
        case _:
            reach = rng.normal(0, rng.choice([15, 200]), 2)
            line(floor, [at - reach, at + reach], ink, rng.uniform(1, 2.5))


def _glare(picture: Canvas, rng: Generator) -> Canvas:
    """Soft reflections of lamps, and soft shadows or stains."""
    if rng.random() < 0.5:
        glare: Canvas = np.zeros((SIDE_PX // 2, SIDE_PX // 2), np.float32)
        for at in rng.uniform(0, SIDE_PX / 2, (rng.integers(1, 9), 2)):
            line(glare, [at, at + rng.normal(0, 9, 2)], rng.uniform(15, 140), rng.choice([1, 2, 5, 14]))
        glare = cv2.resize(cv2.GaussianBlur(glare, (0, 0), rng.uniform(1.2, 6)), (SIDE_PX, SIDE_PX))
        picture = picture + cv2.cvtColor(glare, cv2.COLOR_GRAY2BGR)
    if rng.random() < 0.35:
        shadow = np.clip((noise(rng, SIDE_PX, rng.uniform(60, 200)) - 0.4) * rng.uniform(1, 9), 0, 1)
        picture = lit(picture, 1 - rng.uniform(0.1, 0.5) * shadow)
    return picture
