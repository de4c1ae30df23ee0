"""Finds the points in one picture: first in the whole of it at half size, then on crops at full size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError, model_validator

from cellsense.core.errors import InputError
from cellsense.core.validation import explain
from cellsense.drivers.samples import Image
from cellsense.inference.model import CARD_FILE, Model
from cellsense.inference.points.coco import Names
from cellsense.inference.points.maps import (
    CROP_PX,
    FULL_ROTATION_DEG,
    PEAK_REACH,
    Flags,
    Floats,
    as_batch,
    crop,
    find_peaks,
    halved,
    padded,
    rescale,
    rotation,
    working_picture,
)
from cellsense.inference.points.placements import MIN_POINTS, Placements
from cellsense.inference.points.shapes import Shapes

Network = Callable[[Floats], Floats]

FINDER_FILE, REFINER_FILE = "finder.onnx", "refiner.onnx"
MIN_PEAK = 0.02  # lower peaks are ignored
STRONG_PEAK = 0.6  # a point with a peak this high is never taken to be hidden
PEAKS = 3  # candidates for each point
MISFIT_COST = 6.0  # in log odds, for a placement at twice the limit
EXPECTED_GAIN = 2.0  # in log odds, for a peak that lies where the previous frames lead one to expect it
PEAK_REACH_PX = 16  # at the working size; a peak further off is another candidate
CROPS = 16  # for each picture; with few points, each is cropped at several rotations
MAX_VIEWS = 4


class PlacementParameters(BaseModel):
    real: list[list[FiniteFloat]]
    imaginary: list[list[FiniteFloat]]
    limit: FiniteFloat = Field(gt=0)

    @classmethod
    def of(cls, placements: Placements) -> Self:
        covariance = placements.covariance.round(8)
        return cls(real=covariance.real.tolist(), imaginary=covariance.imag.tolist(), limit=placements.limit)

    def build(self) -> Placements:
        return Placements(np.array(self.real) + 1j * np.array(self.imaginary), self.limit)


class Parameters(BaseModel):
    """The `parameters` of a points model's card."""

    names: Names
    width: int = Field(640, ge=64, le=4096)
    refine: bool = False
    rotation_deg: float = Field(FULL_ROTATION_DEG, ge=0, le=FULL_ROTATION_DEG)  # each way, as the networks learned it
    visible_from: float = Field(0.35, gt=0, lt=1)  # the confidence from which a point counts as seen
    offset_px: tuple[FiniteFloat, FiniteFloat] = (0.0, 0.0)
    placements: PlacementParameters | None = None
    shapes: list[list[FiniteFloat]] | None = None

    @model_validator(mode="after")
    def _placements_fit_the_points(self) -> Self:
        if self.placements:
            covariance = self.placements.build().covariance
            if covariance.shape != (len(self.names),) * 2 or np.linalg.eigvalsh(covariance)[0] <= 0:
                raise ValueError("placements must be a positive definite matrix with a row for each name")
        if self.shapes is not None:
            moments = np.array(self.shapes)
            if moments.shape != (2 * len(self.names),) * 2 or np.linalg.eigvalsh(moments)[0] < -1e-4:
                raise ValueError("shapes must be a positive semidefinite matrix with two rows for each name")
        return self


@dataclass(frozen=True, slots=True)
class Sighting:
    """What the networks saw, in the picture's own pixels, before it is judged."""

    points: Floats
    heights: Floats  # of the finder's peaks
    certainty: Floats | None  # the same of the refiner's, if it ran

    @property
    def confidence(self) -> Floats:
        return self.heights if self.certainty is None else np.sqrt(self.heights * self.certainty)


@dataclass(frozen=True, slots=True)
class Detection:
    points: Floats
    confidence: Floats
    visible: Flags
    plausible: bool


@dataclass(frozen=True, slots=True)
class Expectation:
    """Where each point should be, in the picture's own pixels, and how far from there it may be."""

    points: Floats  # NaN where nothing is known
    reach_px: Floats


class Locator:
    def __init__(self, parameters: Parameters, finder: Network, refiner: Network | None) -> None:
        self.parameters = parameters
        self.names = parameters.names
        learned = parameters.placements
        self.placements = learned.build() if learned else Placements.anything(len(self.names))
        self._shapes = Shapes(np.array(parameters.shapes)) if parameters.shapes else None
        self._finder = finder
        self._refiner = refiner
        # If only one or two points are seen, they are more likely look-alikes in an empty scene.
        self._min_seen = min(MIN_POINTS, (len(self.names) + 1) // 2)
        self._views = _views(min(max(CROPS // len(self.names), 1), MAX_VIEWS), parameters.rotation_deg)

    @classmethod
    def open(cls, model: Model) -> Self:
        try:
            parameters = Parameters.model_validate(model.card.parameters)
        except ValidationError as error:
            raise InputError(f"{model.name}/{CARD_FILE}: {explain(error, 'parameters')}") from None
        maps = len(parameters.names) + 1
        refiner = _network(model, REFINER_FILE, maps) if parameters.refine else None
        return cls(parameters, _network(model, FINDER_FILE, maps), refiner)

    def locate(self, image: Image) -> Detection:
        sighting = self.search(image)
        return self.judge(sighting.points, sighting.confidence)

    def search(self, image: Image, expected: Expectation | None = None) -> Sighting:
        picture = working_picture(image, self.parameters.width)
        peaks, heights = self._find(picture)
        favoured = np.zeros(heights.shape, bool)
        if expected:
            misses = rescale(peaks, picture.shape, image.shape) - expected.points[:, None]
            favoured = np.linalg.norm(misses, axis=2) < expected.reach_px[:, None]
        points, heights = choose_peaks(peaks, heights, favoured, self.placements, self._shapes)
        certainty = None
        if self._refiner and np.sort(heights)[-self._min_seen] >= self.parameters.visible_from**2:
            points, certainty = self._refine(picture, points)
        return Sighting(rescale(points + self.parameters.offset_px, picture.shape, image.shape), heights, certainty)

    def refine(self, image: Image, near: Floats) -> tuple[Floats, Floats]:
        """The points that the refiner alone finds near these, and its certainty of each."""
        picture, offset_px = working_picture(image, self.parameters.width), self.parameters.offset_px
        points, certainty = self._refine(picture, rescale(near, image.shape, picture.shape) - offset_px)
        return rescale(points + offset_px, picture.shape, image.shape), certainty

    def judge(self, points: Floats, confidence: Floats) -> Detection:
        """Say which points are visible and whether they fit together, and predict the others from them.

        A point that is too faint to be visible keeps its own position, if that fits.
        """
        visible_from = self.parameters.visible_from
        if (presence := np.sort(confidence)[-self._min_seen]) < visible_from:
            confidence = np.minimum(confidence, presence)
        seen, found = confidence >= visible_from, confidence > 0
        fitting = found & (self.placements.misfits(points, found) <= self.placements.limit)
        points = self.placements.complete(points, seen | fitting)
        return Detection(points, confidence, seen, bool(seen.any()) and self.placements.allows(points, seen))

    def _find(self, picture: Image) -> tuple[Floats, Floats]:
        """Each point's strongest peaks and their heights."""
        small = padded(halved(picture))
        maps = self._finder(as_batch([small]))[0, :-1]
        covered = 2 * small.shape[0], 2 * small.shape[1]
        reach = min(max(PEAK_REACH_PX * maps.shape[1] // covered[0], 1), PEAK_REACH)
        cells, heights = find_peaks(maps, PEAKS, reach)
        return rescale(cells, maps.shape[1:], covered), heights

    def _refine(self, picture: Image, points: Floats) -> tuple[Floats, Floats]:
        assert self._refiner
        count = len(points)
        crops = [crop(picture, point, axes, CROP_PX) for axes in self._views for point in points]
        maps = self._refiner(as_batch(crops))[np.arange(len(crops)), np.arange(len(crops)) % count]
        cells, heights = find_peaks(maps)
        shifts = rescale(cells, maps.shape[1:], (CROP_PX, CROP_PX)) - (CROP_PX - 1) / 2
        shifts = shifts.reshape(-1, count, 2) @ self._views.transpose(0, 2, 1)
        weights = heights.reshape(-1, count) + 1e-9
        shift, certainty = np.einsum("vp,vpx->px", weights / weights.sum(axis=0), shifts), weights.mean(axis=0)
        return np.where(certainty[:, None] >= MIN_PEAK, points + shift, points), certainty


def choose_peaks(
    peaks: Floats, heights: Floats, favoured: Flags, placements: Placements, shapes: Shapes | None
) -> tuple[Floats, Floats]:
    """Take each point's strongest peak, unless a weaker one, or none, makes a far likelier placement.

    `peaks`, `heights` and `favoured` are points by rank. A strong peak that does not fit is kept if nothing else does
    either, so that a subject that is really out of shape is reported as such.
    """
    every, none = np.arange(len(peaks)), peaks.shape[1]
    odds = heights.clip(1e-6, 0.98)
    gains = np.column_stack([np.log(odds / (1 - odds) * (1 - MIN_PEAK) / MIN_PEAK), np.zeros(len(peaks))])
    gains[:, :none] += EXPECTED_GAIN * (favoured & (heights >= MIN_PEAK))
    gains[heights.max(axis=1) >= STRONG_PEAK, none] = -np.inf
    peaks, heights = np.concatenate([peaks, peaks[:, :1]], axis=1), np.column_stack([heights, np.zeros(len(peaks))])

    def cost(choice: np.typing.NDArray[np.intp]) -> float:
        excess = placements.misfits(peaks[every, choice], choice != none).max() / placements.limit
        return float(MISFIT_COST * np.log2(max(excess, 1)) - gains[every, choice].sum())

    choice = gains.argmax(axis=1)
    if shapes:
        choice = np.where(choice == none, none, shapes.likeliest(peaks[:, :none], gains[:, :none]))
    for _ in every:
        if placements.allows(peaks[every, choice], choice != none):
            break
        changes = [np.where(every == point, rank, choice) for point, rank in np.argwhere(gains >= 0)]
        best = min([choice, *changes], key=cost)
        if (best == choice).all():
            break
        choice = best
    return peaks[every, choice], heights[every, choice]


def _views(count: int, rotation_deg: float) -> Floats:
    """Rotations that are spread evenly over those that the refiner has learned."""
    angles_deg = 2 * rotation_deg * np.arange(count) / count
    if rotation_deg < FULL_ROTATION_DEG:
        angles_deg -= angles_deg.mean()
    return np.array([rotation(angle) for angle in np.radians(angles_deg)])


def _network(model: Model, file: str, maps: int) -> Network:
    session = model.open(file, {"image": (None, 3, None, None)}, {"maps": (None, maps, None, None)})
    shape = (2, 3, CROP_PX, CROP_PX) if file == REFINER_FILE else (1, 3, 48, 64)
    try:
        found = session.run(["maps"], {"image": np.zeros(shape, np.float32)})[0]
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise InputError(f"{model.name}/{file} does not take an image of shape {list(shape)}: {error}") from None
    if found.shape[:2] != (shape[0], maps) or not ((found >= 0) & (found <= 1.001)).all():
        raise InputError(f"{model.name}/{file}: expected {maps} maps with values in 0..1 for each image")
    return lambda images: session.run(["maps"], {"image": images})[0]
