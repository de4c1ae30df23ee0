"""Named points on a subject, in each picture of a camera."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from cellsense.drivers.samples import Frame
from cellsense.inference.model import Model
from cellsense.inference.pictures import read_frames
from cellsense.inference.pipeline import Fields, Pipeline, PipelineSettings
from cellsense.inference.points.geometry.commands import GeometryCommands
from cellsense.inference.points.geometry.gauge import Gauge
from cellsense.inference.points.geometry.messages import Geometry
from cellsense.inference.points.geometry.pose import Pose
from cellsense.inference.points.locator import Locator
from cellsense.inference.points.tracking import Tracker


class PointsSettings(PipelineSettings):
    before_recorded = {"search_every_frame": True}

    smoothing_px: float = Field(2.0, ge=0, le=100)
    """Jitter below this is smoothed away; 0 turns smoothing off."""
    max_rate_hz: float = Field(30.0, gt=0, le=1000)
    """At most this many frames a second are tracked."""
    search_every_frame: bool = False
    """Search the whole of each frame, which takes twice the time of following the points between searches."""


class Point(BaseModel):
    name: str
    x: float
    y: float
    confidence: float
    visible: bool


class PointsResult(BaseModel):
    points: list[Point]
    plausible: bool
    size_px: tuple[int, int]
    angles_deg: dict[str, float | None]
    distances_px: dict[str, float | None]
    distances_mm: dict[str, float | None]
    on_plane: bool = Field(description="Whether angles are measured on a calibrated plane, and not in the picture")
    pose: Pose | None
    geometry_detail: str | None = Field(description="Why an angle, a distance or the pose is null")


class PointsPipeline(Pipeline[Frame, PointsSettings], GeometryCommands):
    kind = "points"
    default_model = "arm"
    sample_type = Frame
    Settings = PointsSettings
    Result = PointsResult
    heavy = True
    persistent = ("geometry",)

    def __init__(self, model: Model, settings: PointsSettings) -> None:
        super().__init__(model, settings)
        self.locator = Locator.open(model)
        self.locator.locate(np.zeros((480, 640, 3), np.uint8))
        self.names, self.gauge = self.locator.names, Gauge(Geometry())
        self._tracker = Tracker(self.locator, follows=not settings.search_every_frame)

    def process(self, sample: Frame) -> Fields:
        detection = self._tracker.track(sample, self.settings.smoothing_px)
        columns = detection.points.round(2).tolist(), detection.confidence.round(3).tolist(), detection.visible.tolist()
        points = [
            {"name": name, "x": x, "y": y, "confidence": confidence, "visible": visible}
            for name, (x, y), confidence, visible in zip(self.locator.names, *columns, strict=True)
        ]
        height, width = sample.image.shape[:2]
        result = {"status": "ok", "points": points, "plausible": detection.plausible, "size_px": [width, height]}
        return result | self.gauge.measure(result)

    def snapshot(self) -> Fields:
        return {"geometry": self.gauge.geometry.model_dump(mode="json"), **self._tracker.snapshot()}

    def restore(self, snapshot: Fields) -> None:
        self.gauge = Gauge(Geometry.model_validate(snapshot["geometry"]))
        self._tracker.restore(snapshot)

    @classmethod
    def read(cls, path: Path) -> Iterator[Frame]:
        return read_frames(path)

    @classmethod
    def min_interval_s(cls, settings: PointsSettings) -> float:
        return 0.9 / settings.max_rate_hz  # a camera at just that rate must not lose every frame that is a little early
