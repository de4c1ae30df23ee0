"""Pictures of a bin in, the best places for a suction cup out."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cellsense.core.commands import Done, Message, command
from cellsense.drivers.samples import Frame, Image
from cellsense.inference.calibration.lens import Points
from cellsense.inference.model import Model
from cellsense.inference.pick.angle import long_axes_deg
from cellsense.inference.pick.area import Area, Box
from cellsense.inference.pick.bin import Bin, Pixel
from cellsense.inference.pick.depth_files import read_frames_with_depth
from cellsense.inference.pick.following import Follower, Moved, Standing
from cellsense.inference.pick.heights import Contact, Contacts, heap_z_mm
from cellsense.inference.pick.matching import Match, Matcher
from cellsense.inference.pick.poses import Pose, base_angles_deg, grips_px, with_offsets
from cellsense.inference.pick.result import PickResult, View, heat_picture
from cellsense.inference.pick.scorer import MAX_TILE_PX, MIN_TILE_PX, Head, HeatMap, Scorer, probability
from cellsense.inference.pick.site import Site
from cellsense.inference.pick.surface import RAISED_MM, Surface, cell_pixels
from cellsense.inference.pick.template import Template
from cellsense.inference.pick.tiles import TILE_PER_PART, tile_px_for
from cellsense.inference.pick.watch import small_picture
from cellsense.inference.pipeline import Fields, Pipeline, PipelineSettings

MIN_SHOWN_SCORE = 0.1
MIN_MEASURED = 0.05  # of a depth map; with less, the camera is blinded and the picture alone counts
MATCHES = 16  # enough that those by the walls, or that have failed, do not crowd out the rest


class PickSettings(PipelineSettings):
    part_px: float | None = Field(None, ge=15, le=1000)
    """A part's length in the picture, until the bin is calibrated and the length is given in millimetres."""
    outline_px: list[Pixel] | None = Field(None, min_length=3, max_length=100)
    """The bin's corners in the picture, in order. Until the bin is calibrated, candidates lie inside them."""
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
    history_mb: float = Field(1000, ge=0, le=100_000)
    """The disk space for the pictures and records of picks and refusals. With 0, none are kept."""


class Setup(Message):
    """The bin and the part in it."""

    bin: Bin | None = None
    part_length_mm: float | None = None
    part_height_mm: float = 0
    head: Head | None = None
    template: Template | None = None
    template_scale: float = 1  # how much larger things look than when the part was taught


class PickPipeline(Pipeline[Frame, PickSettings]):
    kind = "pick"
    default_model = "general"
    sample_type = Frame
    Settings = PickSettings
    Result = PickResult
    heavy = True
    persistent = ("standing",)

    def __init__(self, model: Model, settings: PickSettings) -> None:
        super().__init__(model, settings)
        self.scorer = Scorer(model)
        self._follower: Follower | None = None
        self.standing = Standing()
        self._area = Area(settings.outline_px)
        self.contacts: list[Contact] = []
        self.frame: Frame | None = None  # the newest one, whatever it shows
        self.view: View = "uncalibrated"  # what it shows
        self._moved: Moved | None = None
        self._unlisted: Frame | None = None  # it has been looked at for a robot, and its result is still to come
        self.chosen_from: tuple[Frame, Fields] | None = None  # the frame and result that `next` last looked at
        self.clear_frame: Frame | None = None  # the newest frame, if it shows the calibrated bin and nothing in the way
        self.small: Image | None = None  # the watch's copy of that
        self.heat: HeatMap | None = None  # of the newest frame
        self.surface: Surface | None = None  # likewise, if it has depth
        self.matches: list[Match] | None = None  # likewise, if the part is taught: those that may be picked
        self.configure(Setup())

    def process(self, sample: Frame) -> Fields:
        for_robot, self._unlisted = sample is self._unlisted, None
        if not for_robot:
            self._look(sample)
        site = self.site if self.view in ("clear", "blocked") else None
        fields: Fields = {"status": "ok", "view": self.view, "margin_px": site.margin_px if site else None}
        fields |= {"moved": self._moved, "bin_shift": self.standing.shift.model_dump() if site else None}
        fields |= {"can_follow": self._follower and self._follower.landmarks.enough, "candidates": [], "heat": None}
        if heat := self.heat:
            fields |= {"candidates": self._candidates(sample.image, heat, site), "heat": heat_picture(heat)}
        if for_robot:
            self.chosen_from = sample, fields
        return fields

    def look_for_robot(self, frame: Frame) -> None:
        """The part of `process` that a choice needs. The robot need not wait for the rest, which must follow."""
        self._look(frame)
        self._unlisted = frame

    @property
    def site(self) -> Site | None:
        """Where the bin stands now."""
        return self._follower.site if self._follower else None

    @property
    def part_px(self) -> float:
        return self.scorer.tile_px / TILE_PER_PART

    def reachable(self, site: Site, heat: HeatMap) -> NDArray[np.bool_]:
        """The cells within the margin, at their own height if that is known, and otherwise at the heap's."""
        bin = site.bin
        z_mm = heap_z_mm(self.contacts, bin.centre_mm[None], self._usual_z_mm(bin))[0]
        reachable = Area(bin.mapping.to_pixels(bin.within_margin(bin.along_walls_mm(24)), z_mm)).cells(heat)
        return self.surface.in_reach(cell_pixels(heat), reachable) if self.surface else reachable

    def aims_mm(self, bin: Bin, pixels: Points) -> tuple[Points, Points]:
        """Where to send the robot for each pixel, and the pixel on which the cup should then land."""
        z_mm = self._heights_mm(bin, pixels)
        aims_mm = bin.within_margin(bin.within_margin(bin.mapping.to_mm(pixels, z_mm)) + bin.correction_mm)
        return aims_mm, bin.mapping.to_pixels(np.c_[aims_mm - bin.correction_mm, z_mm])

    def poses(
        self, bin: Bin, pixels: Points, angles_deg: list[float | None], matches: list[Match] | None = None
    ) -> list[Pose]:
        """For spots whose parts lie at these angles in the picture, and perhaps match the taught one."""
        planes = self.surface.planes(pixels) if self.surface else [None] * len(pixels)
        angles_deg = base_angles_deg(bin, pixels, angles_deg, period_deg=180 if matches is None else 360)
        poses = [Pose(angle_deg, *plane or ()) for angle_deg, plane in zip(angles_deg, planes, strict=True)]
        return with_offsets(poses, bin, matches, self._heights_mm(bin, pixels)) if matches else poses

    @command("internal")
    def configure(self, request: Setup) -> Done:
        """Take another calibration, part or head."""
        self.clear_frame = self._unlisted = None
        if request.bin is None:
            self._follower = None
        elif self._follower is None or self._follower.bin.model_dump() != request.bin.model_dump():
            self._follower = Follower(request.bin, self.standing)
            self.standing = self._follower.standing
        part_px = self.settings.part_px
        if request.bin and request.part_length_mm:
            part_px = request.part_length_mm * request.bin.px_per_mm
        self.scorer.use(min(max(tile_px_for(part_px), MIN_TILE_PX), MAX_TILE_PX) if part_px else None, request.head)
        self._matcher = request.template and Matcher(request.template, request.template_scale)
        self.matches, self.setup = None, request
        return Done()

    @command("internal")
    def touch(self, request: Contacts) -> Done:
        """Take note of where the cup last touched the heap."""
        self.contacts = request.contacts
        return Done()

    def snapshot(self) -> Fields:
        setup, standing = self.setup.model_dump(mode="json"), self.standing.model_dump()
        return {"setup": setup, "contacts": self.contacts, "standing": standing}

    def restore(self, snapshot: Fields) -> None:
        self._follower, self.standing = None, Standing.model_validate(snapshot["standing"])
        self.configure(Setup.model_validate(snapshot["setup"]))
        self.contacts = snapshot["contacts"]

    @classmethod
    def read(cls, path: Path) -> Iterator[Frame]:
        return read_frames_with_depth(path)

    @classmethod
    def min_interval_s(cls, settings: PickSettings) -> float:
        return 1 / settings.rate_hz

    def _look(self, frame: Frame) -> None:
        self.frame, self.clear_frame, self.heat = frame, None, None
        self.view, self._moved = self._view(frame)
        if self.view == "blocked":
            return
        site = self.site if self.view == "clear" else None
        box = site.box if site else self._area.box(frame.image)
        heat = self.scorer.heat_map(frame.image, box)
        self.surface = surface = self._surface(frame, site)
        self.heat = surface.weigh(heat) if surface else heat
        self.clear_frame = frame if site else None
        if self._matcher:
            self.matches = self._matches_in_reach(self._matcher, frame.image, box, site)

    def _view(self, frame: Frame) -> tuple[View, Moved | None]:
        if not (follower := self._follower):
            return "uncalibrated", None
        if frame.image.shape[1::-1] != follower.bin.size_px:
            return "resized", None
        self.small = small_picture(frame.image)
        view, moved = follower.look(self.small, frame.t_s)
        if view == "clear" and follower.site.motion.moves(frame.image, frame.t_s):
            return "blocked", moved
        return view, moved

    def _candidates(self, image: Image, heat: HeatMap, site: Site | None) -> list[Fields]:
        if self.matches is not None:
            listed = self.matches[: self.settings.candidates]
            pixels, scores = grips_px(listed).round(1), [match.score for match in listed]
            angles_deg = [None if match.angle_deg is None else round(match.angle_deg, 1) % 360 for match in listed]
        else:
            pixels, scores = self._best_spots(image, heat, site)
            listed, angles_deg = None, long_axes_deg(image, pixels, self.part_px)
        places = self.aims_mm(site.bin, pixels)[0].round(2).tolist() if site else [(None, None)] * len(pixels)
        poses = self.poses(site.bin, pixels, angles_deg, listed) if site else [Pose()] * len(pixels)
        return [
            {"pixel": pixel.tolist(), "score": round(score, 4), "x_mm": x_mm, "y_mm": y_mm}
            | {"pixel_angle_deg": angle_deg, "depth_mm": self.surface and self.surface.depth_mm(pixel), **asdict(pose)}
            for pixel, score, (x_mm, y_mm), angle_deg, pose in zip(
                pixels, scores, places, angles_deg, poses, strict=True
            )
        ]

    def _surface(self, frame: Frame, site: Site | None) -> Surface | None:
        if frame.depth is None or not frame.intrinsics or (frame.depth[::8, ::8] > 0).mean() < MIN_MEASURED:
            return None
        surface = Surface(frame.depth, frame.intrinsics, self.part_px, site.floor if site else None)
        height_mm = self.setup.part_height_mm
        if height_mm >= RAISED_MM or (not height_mm and (not surface.floor or surface.raised().any())):
            surface.rule_out_floor()
        return surface

    def _best_spots(self, image: Image, heat: HeatMap, site: Site | None) -> tuple[Points, list[float]]:
        allowed = self.reachable(site, heat) if site else self._area.cells(heat)
        pixels, logits = heat.peaks(allowed, self.settings.candidates)
        pixels = self.surface.settle(pixels) if self.surface else pixels
        pixels = pixels.clip(0, np.subtract(image.shape[1::-1], 1)).round(1)  # the outer cells can overhang the picture
        shown = (probability(logits) >= MIN_SHOWN_SCORE) & (bool(site) | self._area.holds(pixels))
        return pixels[shown], probability(logits)[shown].tolist()

    def _matches_in_reach(self, matcher: Matcher, image: Image, box: Box | None, site: Site | None) -> list[Match]:
        """A taught grip is not moved to suit the margin."""
        matches = matcher.find(image, box, max(self.settings.candidates, MATCHES))
        pixels = grips_px(matches)
        if not site:
            return list(compress(matches, self._area.holds(pixels)))
        landed_px = self.aims_mm(site.bin, pixels)[1]
        unmoved = np.linalg.norm(landed_px - pixels, axis=1) < 0.1
        return list(compress(matches, unmoved & self.surface.in_reach(pixels, unmoved) if self.surface else unmoved))

    def _heights_mm(self, bin: Bin, pixels: Points) -> Points:
        """Measured where there is depth, and estimated elsewhere."""
        usual_z_mm = self._usual_z_mm(bin)
        z_mm = heap_z_mm(self.contacts, bin.mapping.to_mm(pixels, usual_z_mm), usual_z_mm)
        measured_mm = self.surface.z_mm(pixels) if self.surface else z_mm
        return np.where(np.isnan(measured_mm), z_mm, measured_mm)

    def _usual_z_mm(self, bin: Bin) -> float:
        return bin.floor_z_mm + self.setup.part_height_mm
