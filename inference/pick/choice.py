"""The one spot that the robot is sent to."""

from dataclasses import dataclass, field, replace
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from cellsense.drivers.jpeg import RECORDING_QUALITY, to_jpeg
from cellsense.drivers.samples import Frame, Image
from cellsense.inference.calibration.lens import Points
from cellsense.inference.pick.angle import long_axes_deg
from cellsense.inference.pick.bin import Bin
from cellsense.inference.pick.matching import Match
from cellsense.inference.pick.pipeline import PickPipeline
from cellsense.inference.pick.poses import Pose, grips_px
from cellsense.inference.pick.presence import SMALLEST_PART_AREA, find_parts
from cellsense.inference.pick.scorer import Floats, HeatMap, probability
from cellsense.inference.pick.shift import Shift
from cellsense.inference.pick.site import Site
from cellsense.inference.pick.spots import Avoided, Comparison, compare
from cellsense.inference.pick.surface import cell_pixels
from cellsense.inference.pick.tiles import cut_tile

Way = Literal["best", "beside"]
Obstacle = Literal["uncalibrated", "resized", "moved", "blocked", "empty", "unreachable", "reserved", "unmatched"]

DISTINCT_COLOUR = 0.5  # a log ratio that shading and the usual changes of light do not reach
PEAKS = 8  # of the heat map, that are turned into aims
RESCORED_AIMS = 4  # the best of those are scored again from eight sides; more would hardly add a success
# As shares of the part's length:
SPOT_RADIUS = 0.25
PART_RADIUS = 1.0  # the aim may have been at one end of the part
BESIDE = 0.12
HEIGHT_ERROR = 0.45  # how far a part may lie above or below the heap's estimated height
# In logits. Taking from the thickest part of the heap keeps it level, and the height of a level heap is known.
CROWD_BONUS = 6.0
GAP_PENALTY = 10.0
TOP_BONUS = 6.0  # with depth, for each part length of height: nothing lies on the topmost part
MATCH_BONUS = 30.0  # for all of a taught part's edges
HOPELESS = 0.001  # the best score in a bin that holds only dirt, or shadows with fine detail
DOUBTFUL_TRIES = 3
WORTH_WAITING = 0.5  # if the free parts score below this share of the reserved ones


@dataclass(frozen=True, slots=True)
class Aim:
    pixel: tuple[float, float]
    x_mm: float
    y_mm: float
    score: float
    tile_jpeg: bytes
    bare_floor: bool
    doubtful: bool = False  # the picture may show only light or dirt
    pose: Pose = field(default_factory=Pose)


@dataclass(frozen=True, slots=True)
class Choice:
    found: Aim | Obstacle
    comparison: Comparison
    shift: Shift  # where the bin stood


def choose(pipeline: PickPipeline, frame: Frame, avoided: list[Avoided], way: Way, seed: int) -> Choice:
    """For the frame that the pipeline has just processed, or is about to."""
    if frame is not pipeline.frame:
        pipeline.look_for_robot(frame)
    if pipeline.view != "clear":
        return Choice(pipeline.view, Comparison(frame.t_s, set(), set()), pipeline.standing.shift)
    return _choose_in(pipeline, frame, avoided, way, seed)


def choose_again(pipeline: PickPipeline, avoided: list[Avoided], way: Way) -> Choice | None:
    """For the newest frame that the pipeline has processed, if that is clear."""
    frame = pipeline.clear_frame
    return _choose_in(pipeline, frame, avoided, way, seed=0) if frame else None


def compare_again(pipeline: PickPipeline, avoided: list[Avoided]) -> Comparison | None:
    """Likewise, without the cost of a choice."""
    frame = pipeline.clear_frame
    return compare(avoided, frame.image, frame.t_s) if frame else None


def _choose_in(pipeline: PickPipeline, frame: Frame, avoided: list[Avoided], way: Way, seed: int) -> Choice:
    comparison = compare(avoided, frame.image, frame.t_s)
    still = [each for each in avoided if each.spot.pick_id in comparison.unchanged or frame.t_s < each.until_s]
    if pipeline.matches is not None:
        found = _find_taught(pipeline, frame.image, pipeline.matches, still)
    else:
        found = _find(pipeline, frame.image, still, way, np.random.default_rng(seed))
    return Choice(found, comparison, pipeline.standing.shift)


def _find(
    pipeline: PickPipeline, image: Image, avoided: list[Avoided], way: Way, rng: np.random.Generator
) -> Aim | Obstacle:
    site, heat, surface, part_px = pipeline.site, pipeline.heat, pipeline.surface, pipeline.part_px
    assert site and heat and pipeline.small is not None
    floor = site.watch.floor_picture(pipeline.small)
    if not (presence := find_parts(site.watch, floor, part_px, surface, pipeline.setup.part_height_mm)):
        return "empty"
    cells_px = cell_pixels(heat)
    near_parts = _share_around(presence.evident, site, cells_px, part_px) > SMALLEST_PART_AREA / 2
    untried = pipeline.reachable(site, heat) & _is_clear_of(avoided, cells_px, SPOT_RADIUS * part_px)
    reserved = [each for each in avoided if each.whole_part]
    allowed = untried & _is_clear_of(reserved, cells_px, PART_RADIUS * part_px)
    scores = probability(heat.logits)
    best_untried, best_allowed = (scores[cells & near_parts].max(initial=-1) for cells in (untried, allowed))
    doubtful = bool(presence.doubtful or best_untried < HOPELESS)
    tried_enough = doubtful and sum(each.spot.doubtful for each in avoided) >= DOUBTFUL_TRIES
    if best_untried < presence.least_score or tried_enough:
        return "empty" if presence.doubtful else "unreachable"
    if best_allowed < (0 if doubtful else WORTH_WAITING * best_untried):
        return "reserved"

    if surface and surface.floor:
        robust, bonus = heat, TOP_BONUS * surface.heights(cells_px)
    else:
        robust = _over_heights(heat, site.bin, HEIGHT_ERROR * part_px / site.bin.px_per_mm)
        crowd_bonus = float(np.clip(heat.logits.max(), 1, CROWD_BONUS))  # it must not outweigh a modest model's scores
        bonus = crowd_bonus * _share_around(presence.occupied, site, cells_px, 2 * part_px)
        bonus[_gaps(site, floor, cells_px, scores * untried)] -= GAP_PENALTY
    wanted_px = robust.peaks(allowed & near_parts, PEAKS, bonus)[0]
    if way == "beside":
        wanted_px += rng.normal(0, BESIDE * part_px, wanted_px.shape)
    wanted_px = surface.settle(wanted_px) if surface else wanted_px
    aims_mm, pixels = pipeline.aims_mm(site.bin, wanted_px)
    # Refining, and the margin, can bring an aim back toward a spot that is avoided.
    clear = _is_clear_of(avoided, pixels, SPOT_RADIUS * part_px)
    rescored = np.flatnonzero(clear) if clear.any() else np.arange(len(pixels))
    rescored = rescored[: RESCORED_AIMS if way == "best" else 1]  # a better score would undo the step aside
    aims_mm, pixels = aims_mm[rescored], pixels[rescored]
    tiles = [cut_tile(image, pixel, pipeline.scorer.tile_px) for pixel in pixels]
    logits = pipeline.scorer.score_tiles(tiles) + (surface.logits(pixels) if surface else 0)
    best = int((logits + (bonus + robust.logits - heat.logits)[heat.nearest(pixels)]).argmax())
    (x_px, y_px), (x_mm, y_mm) = pixels[best].tolist(), aims_mm[best].round(2).tolist()
    score, bare_floor = float(probability(logits)[best]), not near_parts[heat.nearest(pixels)][best]
    [pose] = pipeline.poses(site.bin, pixels[[best]], long_axes_deg(image, pixels[[best]], part_px))
    return Aim((x_px, y_px), x_mm, y_mm, score, to_jpeg(tiles[best], RECORDING_QUALITY), bare_floor, doubtful, pose)


def _find_taught(pipeline: PickPipeline, image: Image, matches: list[Match], avoided: list[Avoided]) -> Aim | Obstacle:
    site, surface, part_px, pixels = pipeline.site, pipeline.surface, pipeline.part_px, grips_px(matches)
    assert site and pipeline.small is not None
    if not matches:
        floor = site.watch.floor_picture(pipeline.small)
        presence = find_parts(site.watch, floor, part_px, surface, pipeline.setup.part_height_mm)
        return "unmatched" if presence and not presence.doubtful else "empty"
    failed = [each for each in avoided if not each.whole_part]
    reserved = [each for each in avoided if each.whole_part]
    if not (untried := _is_clear_of(failed, pixels, SPOT_RADIUS * part_px)).any():
        return "unreachable"
    if not (allowed := untried & _is_clear_of(reserved, pixels, PART_RADIUS * part_px)).any():
        return "reserved"
    ranks = MATCH_BONUS * np.array([match.score for match in matches]) + (surface.logits(pixels) if surface else 0)
    best = int(np.where(allowed, ranks, -np.inf).argmax())
    match, pixel = matches[best], pixels[[best]]
    [(x_mm, y_mm)], [(x_px, y_px)] = pipeline.aims_mm(site.bin, pixel)[0].round(2).tolist(), pixel.tolist()
    tile_jpeg = to_jpeg(cut_tile(image, match.grip_px, pipeline.scorer.tile_px), RECORDING_QUALITY)
    [pose] = pipeline.poses(site.bin, pixel, [match.angle_deg], [match])
    return Aim((x_px, y_px), x_mm, y_mm, match.score, tile_jpeg, bare_floor=False, pose=pose)


def _is_clear_of(avoided: list[Avoided], pixels: Points, radius_px: float) -> NDArray[np.bool_]:
    spots_px = np.reshape([each.spot.pixel for each in avoided], (-1, 2))
    return np.asarray((np.linalg.norm(pixels[..., None, :] - spots_px, axis=-1) > radius_px).all(-1))


def _over_heights(heat: HeatMap, bin: Bin, error_mm: float) -> HeatMap:
    """Each cell's chance if its height may be wrong: the cup then lands nearer to the camera's axis, or further."""
    places_mm, size = bin.centre_mm + 50 * np.eye(3, 2), heat.logits.shape[::-1]

    def cells(z_mm: float) -> Floats:
        return heat.cells(bin.mapping.to_pixels(places_mm, bin.floor_z_mm + z_mm)).astype(np.float32)

    warps = (cv2.getAffineTransform(cells(z_mm), cells(0)) for z_mm in (-error_mm, error_mm))
    shifted = [cv2.warpAffine(heat.logits, warp, size, borderMode=cv2.BORDER_REPLICATE) for warp in warps]
    chances = np.average(probability(np.array([heat.logits, *shifted])), 0, [2, 1, 1]).clip(1e-9, 1 - 1e-9)
    return replace(heat, logits=np.log(chances / (1 - chances)).astype(np.float32))


def _gaps(site: Site, floor: Floats, cells_px: Points, scores: NDArray[np.float64]) -> NDArray[np.bool_]:
    """The cells in the floor's colour, if the parts have another. A gap in a heap can have the outline of a part."""
    difference = _mean_around(site.watch.difference(floor), site, cells_px, 0)
    of_parts = np.average(difference, weights=scores**2 + 1e-12)
    return np.asarray((of_parts > DISTINCT_COLOUR) & (difference < of_parts / 3))


def _share_around(occupied: NDArray[np.bool_], site: Site, cells_px: Points, side_px: float) -> Floats:
    """For each cell, how much of the square around it is occupied."""
    return _mean_around(occupied.view(np.uint8), site, cells_px, side_px)


def _mean_around(values: NDArray[np.uint8] | Floats, site: Site, cells_px: Points, side_px: float) -> Floats:
    """The values are in the watch's picture."""
    side = max(3, round(side_px * site.watch.scale))
    x, y = (cells_px * site.watch.scale).astype(np.float32).transpose(2, 0, 1)
    return np.asarray(cv2.remap(cv2.boxFilter(values, cv2.CV_32F, (side, side)), x, y, cv2.INTER_NEAREST), np.float32)
