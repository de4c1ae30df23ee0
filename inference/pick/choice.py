"""The one spot that the robot is sent to."""

from dataclasses import dataclass, field
from typing import Literal, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from drivers.commands import Refused
from drivers.jpeg import RECORDING_QUALITY, from_jpeg, to_jpeg
from drivers.samples import Frame, Image
from inference.calibration.lens import Points
from inference.pick.pipeline import PickPipeline, Site
from inference.pick.scorer import Floats, HeatMap, probability
from inference.pick.tiles import TILE_PER_PART, cut_tile, middle
from inference.pick.watch import log_brightness, unlikeness
from inference.pipeline import Fields

Way = Literal["best", "beside", "random"]
Obstacle = Literal["uncalibrated", "resized", "moved", "blocked", "empty", "unreachable"]

SECOND_LOOKS = 8  # so many peaks are scored again from eight sides
# As shares of the part's length:
AVOIDED_RADIUS = 0.25
BESIDE = 0.12
SMALLEST_PART_AREA = 0.02  # and of its square; a flat part in the floor's colour shows only its edges
CHANGED = 0.25


@dataclass(frozen=True, slots=True)
class Failure:
    pixel: tuple[float, float]
    tile_jpeg: bytes


@dataclass(frozen=True, slots=True)
class Aim:
    pixel: tuple[float, float]
    x_mm: float
    y_mm: float
    score: float
    tile_jpeg: bytes
    bare_floor: bool


@dataclass(frozen=True, slots=True)
class Choice:
    found: Aim | Obstacle
    forgiven: list[Failure] = field(default_factory=list)  # the picture there has changed


def choose(
    pipeline: PickPipeline, frame: Frame, result: Fields, failures: list[Failure], way: Way, seed: int
) -> Choice:
    """For a frame that the pipeline has just processed."""
    site, heat, image = pipeline.site, pipeline.heat, frame.image
    if result["status"] != "ok":
        raise Refused(result["detail"])
    if result["view"] != "clear" or not site or not heat:
        return Choice(result["view"])
    tile_px, rng = pipeline.scorer.tile_px, np.random.default_rng(seed)
    part_px = tile_px / TILE_PER_PART
    forgiven = [failure for failure in failures if _has_changed(failure, image)]
    avoided_px = np.reshape([failure.pixel for failure in failures if failure not in forgiven], (-1, 2))
    occupied = site.watch.occupied(image)
    if occupied.sum() < SMALLEST_PART_AREA * (part_px * site.watch.scale) ** 2:
        return Choice("empty", forgiven)

    def is_free(pixels: Points) -> NDArray[np.bool_]:
        distances_px = np.linalg.norm(pixels[..., None, :] - avoided_px, axis=-1)
        return np.asarray((distances_px > AVOIDED_RADIUS * part_px).all(-1))

    cells_px = heat.pixels(np.indices(heat.logits.shape)[::-1].transpose(1, 2, 0))
    near_parts = _near(occupied, site, cells_px, part_px)
    allowed = pipeline.reachable(site, heat) & is_free(cells_px)
    if not (allowed & near_parts).any():
        return Choice("unreachable", forgiven)
    if way == "random":
        wanted_px = rng.choice(cells_px[allowed], SECOND_LOOKS) + rng.uniform(-0.5, 0.5, 2) * heat.step_px
    else:
        wanted_px = heat.peaks(allowed & near_parts, SECOND_LOOKS)[0]
        if way == "beside":
            wanted_px += rng.normal(0, BESIDE * part_px, wanted_px.shape)
    aims_mm, pixels = pipeline.aims_mm(site.bin, wanted_px)
    tiles = [cut_tile(image, pixel, tile_px) for pixel in pixels]
    scores = probability(pipeline.scorer.score_tiles(tiles))
    # Refining, and the margin, can bring an aim back toward a spot that failed.
    best = int((is_free(pixels) + (scores if way == "best" else 0)).argmax())
    (x_px, y_px), (x_mm, y_mm) = pixels[best].tolist(), aims_mm[best].round(2).tolist()
    bare_floor = not _cell(near_parts, heat, pixels[best])
    aim = Aim((x_px, y_px), x_mm, y_mm, float(scores[best]), to_jpeg(tiles[best], RECORDING_QUALITY), bare_floor)
    return Choice(aim, forgiven)


def _near(occupied: NDArray[np.bool_], site: Site, cells_px: Points, part_px: float) -> NDArray[np.bool_]:
    """Whether each cell has something within half a part of it."""
    side = max(3, round(part_px * site.watch.scale))
    share = cv2.blur(occupied.astype(np.float32), (side, side))
    x, y = (cells_px * site.watch.scale).astype(np.float32).transpose(2, 0, 1)
    return np.asarray(cv2.remap(share, x, y, cv2.INTER_NEAREST) > SMALLEST_PART_AREA / 2)


def _cell(values: NDArray[np.bool_], heat: HeatMap, pixel: Points) -> bool:
    column, row = heat.cells(pixel).round().astype(int).clip(0, np.subtract(values.shape[::-1], 1))
    return bool(values[row, column])


def _has_changed(failure: Failure, image: Image) -> bool:
    def pattern(tile: Image) -> Floats:
        core = cut_tile(tile, middle(tile), len(tile) // 2)
        return log_brightness(cast(Image, cv2.resize(core, (14, 14), interpolation=cv2.INTER_AREA))).ravel()

    then = from_jpeg(failure.tile_jpeg)
    return bool(unlikeness(pattern(then), pattern(cut_tile(image, failure.pixel, len(then)))) > CHANGED)
