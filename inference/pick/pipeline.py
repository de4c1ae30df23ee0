"""Pictures of a bin in, the best places for a suction cup out."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from cellsense.core.commands import Done, Message, command
from cellsense.drivers.samples import Frame
from cellsense.inference.calibration.lens import Points
from cellsense.inference.model import Model
from cellsense.inference.pick.bin import Bin
from cellsense.inference.pick.heights import Contact, Contacts, heap_z_mm
from cellsense.inference.pick.motion import Motion
from cellsense.inference.pick.scorer import MAX_TILE_PX, MIN_TILE_PX, Head, HeatMap, Scorer, probability
from cellsense.inference.pick.tiles import tile_px_for
from cellsense.inference.pick.watch import RimView, Watch
from cellsense.inference.pictures import read_frames
from cellsense.inference.pipeline import Fields, Pipeline, PipelineSettings

MIN_SHOWN_SCORE = 0.1
View = Literal[RimView, "resized", "uncalibrated"]


class PickSettings(PipelineSettings):
    part_px: float | None = Field(None, ge=15, le=1000)
    """A part's length in the picture, until the bin is calibrated and the length is given in millimetres."""
    candidates: int = Field(10, ge=1, le=100)
    """How many candidates a result lists at most."""
    rate_hz: float = Field(5, gt=0, le=60)
    """How often the bin is scored for the live view. `next` always scores a picture of its own."""
    blocked_wait_s: float = Field(1.5, ge=0, le=10)
    """How long `next` waits for the arm to leave the view."""
    explore: float = Field(0.02, ge=0, le=1)
    """The share of picks that aim a little beside the best spot, to keep learning."""
    kept_attempts: int = Field(50_000, ge=100, le=10_000_000)
    """A part's oldest successes and failures are deleted past this number; each takes 5 to 20 kB."""


class Candidate(BaseModel):
    pixel: tuple[float, float]
    score: float
    x_mm: float | None
    y_mm: float | None


class Heat(BaseModel):
    png: str  # in base 64: grey, 255 for a certain pick
    box_px: tuple[float, float, float, float]  # what it covers: x, y, width, height


class PickResult(BaseModel):
    candidates: list[Candidate]
    view: View
    heat: Heat | None
    margin_px: list[tuple[float, float]] | None


class Setup(Message):
    """The bin and the part in it."""

    bin: Bin | None = None
    part_length_mm: float | None = None
    part_height_mm: float = 0
    head: Head | None = None


@dataclass(frozen=True, slots=True)
class Site:
    """What follows from a calibration, worked out once."""

    bin: Bin
    watch: Watch
    motion: Motion
    box: tuple[int, int, int, int]
    margin_px: Points

    @classmethod
    def of(cls, bin: Bin) -> "Site":
        rim_px = bin.mapping.to_pixels(bin.along_walls_mm(8), bin.rim_z_mm).clip(0, np.subtract(bin.size_px, 1))
        x, y, width, height = cv2.boundingRect(rim_px.astype(np.int32))
        margin_px = cv2.approxPolyDP(bin.margin_px().astype(np.float32), 0.5, closed=True).reshape(-1, 2)
        box = x, y, width, height
        return cls(bin, Watch(bin), Motion(box), box, margin_px.astype(float).round(1))


class PickPipeline(Pipeline[Frame, PickSettings]):
    kind = "pick"
    default_model = "cylinders"
    sample_type = Frame
    Settings = PickSettings
    Result = PickResult
    heavy = True

    def __init__(self, model: Model, settings: PickSettings) -> None:
        super().__init__(model, settings)
        self.scorer = Scorer(model)
        self.site: Site | None = None
        self.contacts: list[Contact] = []
        self.clear_frame: Frame | None = None  # the newest frame, if it shows the calibrated bin and nothing in the way
        self.heat: HeatMap | None = None  # of the newest frame
        self.configure(Setup())

    def process(self, sample: Frame) -> Fields:
        self.clear_frame = None
        view = self._view(sample)
        site = self.site if view in ("clear", "blocked") else None
        fields = {"status": "ok", "view": view, "margin_px": site.margin_px if site else None}
        if view == "blocked":
            return fields | {"candidates": [], "heat": None}
        self.heat = heat = self.scorer.heat_map(sample.image, site.box if site else None)
        self.clear_frame = sample if site else None
        allowed = self.reachable(site, heat) if site else np.ones(heat.logits.shape, bool)
        pixels, logits = heat.peaks(allowed, self.settings.candidates)
        pixels = pixels.clip(0, np.subtract(sample.image.shape[1::-1], 1))  # the outer cells can overhang the picture
        places = self.aims_mm(site.bin, pixels)[0].round(2).tolist() if site else [(None, None)] * len(pixels)
        candidates = [
            {"pixel": pixel, "score": score, "x_mm": x_mm, "y_mm": y_mm}
            for pixel, score, (x_mm, y_mm) in zip(
                pixels.round(1).tolist(), probability(logits).round(4).tolist(), places, strict=True
            )
            if score >= MIN_SHOWN_SCORE
        ]
        return fields | {"candidates": candidates, "heat": _heat_picture(heat)}

    def reachable(self, site: Site, heat: HeatMap) -> NDArray[np.bool_]:
        """The cells within the margin, at the heap's height."""
        bin = site.bin
        z_mm = heap_z_mm(self.contacts, bin.centre_mm[None], self._usual_z_mm(bin))[0]
        outline_px = bin.mapping.to_pixels(bin.within_margin(bin.along_walls_mm(24)), z_mm)
        reachable = np.zeros(heat.logits.shape, np.uint8)
        cv2.fillPoly(reachable, [(heat.cells(outline_px) * 16).astype(np.int32)], 1, shift=4)
        return reachable > 0

    def aims_mm(self, bin: Bin, pixels: Points) -> tuple[Points, Points]:
        """Where to send the robot for each pixel, and the pixel on which the cup should then land."""
        usual_z_mm = self._usual_z_mm(bin)
        z_mm = heap_z_mm(self.contacts, bin.mapping.to_mm(pixels, usual_z_mm), usual_z_mm)
        aims_mm = bin.within_margin(bin.within_margin(bin.mapping.to_mm(pixels, z_mm)) + bin.correction_mm)
        return aims_mm, bin.mapping.to_pixels(np.c_[aims_mm - bin.correction_mm, z_mm])

    @command("internal")
    def configure(self, request: Setup) -> Done:
        """Take another calibration, part or head."""
        self.clear_frame = None
        if request.bin is None:
            self.site = None
        elif self.site is None or self.site.bin.model_dump() != request.bin.model_dump():
            self.site = Site.of(request.bin)
        part_px = self.settings.part_px
        if request.bin and request.part_length_mm:
            part_px = request.part_length_mm * request.bin.px_per_mm
        self.scorer.use(min(max(tile_px_for(part_px), MIN_TILE_PX), MAX_TILE_PX) if part_px else None, request.head)
        self.setup = request
        return Done()

    @command("internal")
    def touch(self, request: Contacts) -> Done:
        """Take note of where the cup last touched the heap."""
        self.contacts = request.contacts
        return Done()

    def snapshot(self) -> Fields:
        return {"setup": self.setup.model_dump(mode="json"), "contacts": self.contacts}

    def restore(self, snapshot: Fields) -> None:
        self.configure(Setup.model_validate(snapshot["setup"]))
        self.contacts = snapshot["contacts"]

    @classmethod
    def read(cls, path: Path) -> Iterator[Frame]:
        return read_frames(path)

    @classmethod
    def min_interval_s(cls, settings: PickSettings) -> float:
        return 1 / settings.rate_hz

    def _view(self, frame: Frame) -> View:
        if self.site is None:
            return "uncalibrated"
        if frame.image.shape[1::-1] != self.site.bin.size_px:
            return "resized"
        view = self.site.watch.view(frame.image)
        return "blocked" if view == "clear" and self.site.motion.moves(frame.image, frame.t_s) else view

    def _usual_z_mm(self, bin: Bin) -> float:
        return bin.floor_z_mm + self.setup.part_height_mm


def _heat_picture(heat: HeatMap) -> Fields:
    png = cv2.imencode(".png", (probability(heat.logits) * 255).astype(np.uint8))[1]
    box_px = np.r_[heat.origin_px - heat.step_px / 2 + 0.5, heat.step_px * heat.logits.shape[::-1]]
    return {"png": b64encode(png.tobytes()).decode(), "box_px": box_px.round(1).tolist()}
