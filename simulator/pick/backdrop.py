"""Everything in the picture that is not a part: table, bin, clutter and the robot's arm."""

import cv2
import numpy as np
from numpy.typing import NDArray

from cellsense.drivers.samples import Image
from cellsense.simulator.pick.heap import HALF_BIN_MM, RIM_MM
from cellsense.simulator.pick.optics import HEIGHT, WIDTH, Optics

WALL_MM = 7
Colour = NDArray[np.float64]


def colour(rng: np.random.Generator, low: float, high: float, hue: float) -> Colour:
    """A grey between two levels, tinged by up to `hue`."""
    return np.asarray(rng.uniform(low, high) * (1 + rng.uniform(-hue, hue, 3)))


def empty_bin(optics: Optics, rng: np.random.Generator, varied: bool) -> Image:
    """A pale bin on a table; if `varied`, one of any colour among clutter."""
    table = np.full((HEIGHT, WIDTH, 3), colour(rng, 40, 220, 0.2) if varied else colour(rng, 60, 85, 0.02), np.uint8)
    plastic = colour(rng, 50, 225, 0.25 * rng.random()) if varied else colour(rng, 165, 195, 0.012)
    floor = np.full_like(table, np.clip(plastic * rng.uniform(0.7 if varied else 0.9, 1), 0, 255))
    for _ in range(rng.integers(6, 30) if varied else 0):
        _litter(table, rng)
    for _ in range(rng.integers(3, 14)):
        start = rng.uniform(0, (WIDTH, HEIGHT))
        stroke(
            floor,
            start,
            start + rng.normal(0, 80 if varied else 25, 2),
            plastic * rng.uniform(0.6 if varied else 0.85, 0.95),
            1,
        )

    def beyond_walls_mm(z_mm: float) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        x, y = optics.ground(z_mm)
        return abs(x) - HALF_BIN_MM[0], abs(y) - HALF_BIN_MM[1]

    past_x, past_y = beyond_walls_mm(0)
    past_rim = np.maximum(*beyond_walls_mm(RIM_MM))
    walls = np.where(past_x > past_y, rng.uniform(0.7, 0.8), rng.uniform(0.8, 0.9))[..., None] * plastic
    picture = floor.astype(np.float32)
    for layer, past in ((walls, np.maximum(past_x, past_y)), (plastic * 1.15, past_rim), (table, past_rim - WALL_MM)):
        picture += np.clip(past * 1.5 + 0.5, 0, 1)[..., None] * (layer - picture)
    for cell_px, depth in ((80, 0.03), (12, 0.015), (3, 0.01)):
        blotches = rng.normal(1, depth * (rng.uniform(0, 3) if varied else 0.6), (HEIGHT // cell_px, WIDTH // cell_px))
        picture *= cv2.resize(blotches.astype(np.float32), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)[..., None]
    return picture.clip(0, 255).astype(np.uint8)


def draw_arm(picture: Image, wrist_px: NDArray[np.float64], rng: np.random.Generator | None = None) -> None:
    """A cobot that reaches in from below the picture; with `rng`, an arm of any size and colour from anywhere."""
    base_px, width_px = np.array([WIDTH * 0.62, HEIGHT + 150]), 86.0
    tube, cap = np.array([190.0, 186, 182]), np.array([222.0, 180, 132])
    if rng:
        base_px, width_px = wrist_px + rng.normal(0, 250, 2), rng.uniform(65, 190)
        tube, cap = colour(rng, 70, 230, 0.12), colour(rng, 120, 240, 0.25)
    for share in np.linspace(1, 0.15, 9):
        stroke(picture, base_px, wrist_px, tube * (1.12 - 0.6 * share**2), width_px * share)
    stroke(picture, base_px + 30, wrist_px + 22, np.full(3, 35.0), 4)
    for share, shade in ((1.22, 0.35), (1.15, 0.85), (1.02, 1.0)):
        stroke(picture, wrist_px, wrist_px, cap * shade, width_px * share)
    for angle in (0.5, 2.6, 4.7):
        screw = wrist_px + 0.42 * width_px * np.array([np.cos(angle), np.sin(angle)])
        stroke(picture, screw, screw, cap * 0.45, width_px / 11)


def _litter(table: Image, rng: np.random.Generator) -> None:
    """A cable, a pen, a sheet of paper, a torn edge or a chessboard."""
    at, ink = rng.uniform(0, (WIDTH, HEIGHT)), colour(rng, 15, 235, 0.3 * rng.random())
    match rng.integers(5):
        case 0 | 1 as thin:
            for end in at + np.cumsum(rng.normal(0, 70, (3, 2)), axis=0):
                width_px = rng.uniform(1, 4 if thin else 11)
                stroke(table, at, end, ink * 0.6, width_px)
                stroke(table, at, end, ink, width_px / 2)
                at = end
        case 2:
            sheet = cv2.boxPoints((at.tolist(), rng.uniform(70, 300, 2).tolist(), rng.uniform(0, 180)))
            cv2.fillPoly(table, [sheet.astype(np.int32)], ink.tolist(), cv2.LINE_AA)
        case 3:
            edge = at + np.outer(np.arange(60), rng.normal(0, 3, 2)) + rng.normal(0, 2.5, (60, 2))
            cv2.polylines(table, [edge.astype(np.int32)], False, ink.tolist(), 2, cv2.LINE_AA)
        case _:
            across = rng.normal(0, 16, 2)
            axes = np.array([across, [-across[1], across[0]]])
            for cell in np.ndindex(5, 4):
                square = at + np.add(cell, [(0, 0), (1, 0), (1, 1), (0, 1)]) @ axes
                cv2.fillPoly(table, [square.astype(np.int32)], [30 + 180 * (sum(cell) % 2)] * 3, cv2.LINE_AA)


def stroke(picture: Image, start: NDArray[np.float64], end: NDArray[np.float64], ink: Colour, width_px: float) -> None:
    ends = (point.astype(int).tolist() for point in (start, end))
    cv2.line(picture, next(ends), next(ends), ink.tolist(), max(1, round(width_px)), cv2.LINE_AA)
