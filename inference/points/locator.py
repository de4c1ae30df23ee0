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
    Flags,
    Floats,
    as_batch,
    crop,
    halved,
    padded,
    rescale,
    rotation,
    take_peaks,
    working_picture,
)
from cellsense.inference.points.placements import MIN_POINTS, Placements

Network = Callable[[Floats], Floats]

FINDER_FILE, REFINER_FILE = "finder.onnx", "refiner.onnx"
VISIBLE = 0.35  # the confidence from which a point counts as seen
USABLE = 0.15  # from this confidence a hidden point keeps its own peak, if that fits the other points
MIN_PEAK = 0.02  # lower peaks are ignored
STRONG_PEAK = 0.6  # a point with a peak this high is never taken to be hidden
PEAKS = 3  # candidates for each point
MISFIT_COST = 6.0  # in log odds, for a placement at twice the limit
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
    offset_px: tuple[FiniteFloat, FiniteFloat] = (0.0, 0.0)
    placements: PlacementParameters | None = None

    @model_validator(mode="after")
    def _placements_fit_the_points(self) -> Self:
        if self.placements:
            covariance = self.placements.build().covariance
            if covariance.shape != (len(self.names),) * 2 or np.linalg.eigvalsh(covariance)[0] <= 0:
                raise ValueError("placements must be a positive definite matrix with a row for each name")
        return self


@dataclass(frozen=True, slots=True)
class Detection:
    points: Floats
    confidence: Floats
    plausible: bool

    @property
    def visible(self) -> Flags:
        return self.confidence >= VISIBLE


class Locator:
    def __init__(self, parameters: Parameters, finder: Network, refiner: Network | None) -> None:
        self.parameters = parameters
        self.names = parameters.names
        learned = parameters.placements
        self.placements = learned.build() if learned else Placements.anything(len(self.names))
        self._finder = finder
        self._refiner = refiner
        # If only one or two points are seen, they are more likely look-alikes in an empty scene.
        self._min_seen = min(MIN_POINTS, (len(self.names) + 1) // 2)
        views = min(max(CROPS // len(self.names), 1), MAX_VIEWS)
        self._views = np.array([rotation(2 * np.pi * view / views) for view in range(views)])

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
        picture = working_picture(image, self.parameters.width)
        points, confidence = self._find(picture)
        if self._refiner and np.sort(confidence)[-self._min_seen] >= VISIBLE**2:
            refined, certainty = self._refine(self._refiner, picture, points)
            confidence = np.sqrt(confidence * certainty)
            points = np.where(confidence[:, None] >= USABLE, refined, points)
        if (presence := np.sort(confidence)[-self._min_seen]) < VISIBLE:
            confidence = np.minimum(confidence, presence)
        seen, usable = confidence >= VISIBLE, confidence >= USABLE
        kept = usable if self.placements.allows(points, usable) else seen
        points = self.placements.complete(points, kept) + self.parameters.offset_px
        plausible = bool(seen.any()) and self.placements.allows(points, seen)
        return Detection(rescale(points, picture.shape, image.shape), confidence, plausible)

    def _find(self, picture: Image) -> tuple[Floats, Floats]:
        small = padded(halved(picture))
        maps = self._finder(as_batch([small]))[0, :-1]
        cells, heights = zip(*(take_peaks(maps) for _ in range(PEAKS)), strict=True)
        peaks = rescale(np.stack(cells, axis=1), maps.shape[1:], (2 * small.shape[0], 2 * small.shape[1]))
        return choose_peaks(peaks, np.stack(heights, axis=1), self.placements)

    def _refine(self, refiner: Network, picture: Image, points: Floats) -> tuple[Floats, Floats]:
        count = len(points)
        crops = [crop(picture, point, axes, CROP_PX) for axes in self._views for point in points]
        maps = refiner(as_batch(crops))[np.arange(len(crops)), np.arange(len(crops)) % count]
        cells, heights = take_peaks(maps)
        shifts = rescale(cells, maps.shape[1:], (CROP_PX, CROP_PX)) - (CROP_PX - 1) / 2
        shifts = shifts.reshape(-1, count, 2) @ self._views.transpose(0, 2, 1)
        weights = heights.reshape(-1, count) + 1e-9
        return points + (shifts * weights[..., None]).sum(axis=0) / weights.sum(axis=0)[:, None], weights.mean(axis=0)


def choose_peaks(peaks: Floats, heights: Floats, placements: Placements) -> tuple[Floats, Floats]:
    """Take each point's strongest peak, unless a weaker one, or none, makes a far likelier placement.

    `peaks` and `heights` are points by rank. A strong peak that does not fit is kept if nothing else does either, so
    that a subject that is really out of shape is reported as such.
    """
    every, none = np.arange(len(peaks)), peaks.shape[1]
    odds = heights.clip(1e-6, 0.98)
    gains = np.column_stack([np.log(odds / (1 - odds) * (1 - MIN_PEAK) / MIN_PEAK), np.zeros(len(peaks))])
    gains[heights.max(axis=1) >= STRONG_PEAK, none] = -np.inf
    peaks, heights = np.concatenate([peaks, peaks[:, :1]], axis=1), np.column_stack([heights, np.zeros(len(peaks))])

    def cost(choice: np.typing.NDArray[np.intp]) -> float:
        excess = placements.misfits(peaks[every, choice], choice != none).max() / placements.limit
        return float(MISFIT_COST * np.log2(max(excess, 1)) - gains[every, choice].sum())

    choice = gains.argmax(axis=1)
    for _ in every:
        if placements.allows(peaks[every, choice], choice != none):
            break
        changes = [np.where(every == point, rank, choice) for point, rank in np.argwhere(gains >= 0)]
        best = min([choice, *changes], key=cost)
        if (best == choice).all():
            break
        choice = best
    return peaks[every, choice], heights[every, choice]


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
