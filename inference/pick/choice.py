"""The one spot that the robot is sent to."""

from dataclasses import dataclass, field, replace
from typing import Literal, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from cellsense.core.commands import Refused
from cellsense.drivers.jpeg import RECORDING_QUALITY, from_jpeg, to_jpeg
from cellsense.drivers.samples import Frame, Image
from cellsense.inference.calibration.lens import Points
from cellsense.inference.pick.bin import Bin
from cellsense.inference.pick.pipeline import PickPipeline, Site
from cellsense.inference.pick.scorer import Floats, HeatMap, probability
from cellsense.inference.pick.tiles import TILE_PER_PART, cut_tile, middle
from cellsense.inference.pick.watch import log_brightness, unlikeness
from cellsense.inference.pipeline import Fields

Way = Literal["best", "beside", "random"]
Obstacle = Literal["uncalibrated", "resized", "moved", "blocked", "empty", "unreachable"]

SECOND_LOOKS = 8  # so many peaks are scored again from eight sides
# As shares of the part's length:
AVOIDED_RADIUS = 0.25
BESIDE = 0.12
HEIGHT_DOUBT = 0.45  # how far a part may lie above or below the heap's estimated height
SMALLEST_PART_AREA = 0.02  # and of its square; a flat part in the floor's colour shows only its edges
CHANGED = 0.25
# In logits. Taking from the thick of the heap keeps it level, and the height of a level heap is known.
CROWD_BONUS = 6.0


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
    near_parts = _share_around(occupied, site, cells_px, part_px) > SMALLEST_PART_AREA / 2
    bonus = CROWD_BONUS * _share_around(occupied, site, cells_px, 2 * part_px)
    hedged = _hedged(heat, site.bin, HEIGHT_DOUBT * part_px / site.bin.px_per_mm)
    allowed = pipeline.reachable(site, heat) & is_free(cells_px)
    if not (allowed & near_parts).any():
        return Choice("unreachable", forgiven)
    if way == "random":
        wanted_px = rng.choice(cells_px[allowed], SECOND_LOOKS) + rng.uniform(-0.5, 0.5, 2) * heat.step_px
    else:
        wanted_px = hedged.peaks(allowed & near_parts, SECOND_LOOKS, bonus)[0]
        if way == "beside":
            wanted_px += rng.normal(0, BESIDE * part_px, wanted_px.shape)
    aims_mm, pixels = pipeline.aims_mm(site.bin, wanted_px)
    tiles = [cut_tile(image, pixel, tile_px) for pixel in pixels]
    logits = pipeline.scorer.score_tiles(tiles)
    merits = logits + (bonus + hedged.logits - heat.logits)[heat.nearest(pixels)] if way == "best" else 0
    # Refining, and the margin, can bring an aim back toward a spot that failed.
    best = int((1e6 * is_free(pixels) + merits).argmax())
    (x_px, y_px), (x_mm, y_mm) = pixels[best].tolist(), aims_mm[best].round(2).tolist()
    bare_floor = not near_parts[heat.nearest(pixels)][best]
    aim = Aim(
        (x_px, y_px), x_mm, y_mm, float(probability(logits)[best]), to_jpeg(tiles[best], RECORDING_QUALITY), bare_floor
    )
    return Choice(aim, forgiven)


def _hedged(heat: HeatMap, bin: Bin, doubt_mm: float) -> HeatMap:
    """Each cell's chance if its height is in doubt: the cup then lands nearer to the camera's axis, or further."""
    places_mm, size = bin.centre_mm + 50 * np.eye(3, 2), heat.logits.shape[::-1]

    def cells(z_mm: float) -> Floats:
        return heat.cells(bin.mapping.to_pixels(places_mm, bin.floor_z_mm + z_mm)).astype(np.float32)

    warps = (cv2.getAffineTransform(cells(z_mm), cells(0)) for z_mm in (-doubt_mm, doubt_mm))
    shifted = [cv2.warpAffine(heat.logits, warp, size, borderMode=cv2.BORDER_REPLICATE) for warp in warps]
    chances = np.average(probability(np.array([heat.logits, *shifted])), 0, [2, 1, 1]).clip(1e-9, 1 - 1e-9)
    return replace(heat, logits=np.log(chances / (1 - chances)).astype(np.float32))


def _share_around(occupied: NDArray[np.bool_], site: Site, cells_px: Points, side_px: float) -> Floats:
    """For each cell, how much of the square around it is occupied."""
    side = max(3, round(side_px * site.watch.scale))
    share = cv2.blur(occupied.astype(np.float32), (side, side))
    x, y = (cells_px * site.watch.scale).astype(np.float32).transpose(2, 0, 1)
    return np.asarray(cv2.remap(share, x, y, cv2.INTER_NEAREST), np.float32)


def _has_changed(failure: Failure, image: Image) -> bool:
    def pattern(tile: Image) -> Floats:
        core = cut_tile(tile, middle(tile), len(tile) // 2)
        return log_brightness(cast(Image, cv2.resize(core, (14, 14), interpolation=cv2.INTER_AREA))).ravel()

    then = from_jpeg(failure.tile_jpeg)
    return bool(unlikeness(pattern(then), pattern(cut_tile(image, failure.pixel, len(then)))) > CHANGED)
