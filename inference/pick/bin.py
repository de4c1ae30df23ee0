"""A calibrated bin: where it is for the camera and for the robot, and where in it the cup may go."""

from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field

from cellsense.core.commands import Message
from cellsense.core.errors import InputError
from cellsense.inference.calibration.lens import Points
from cellsense.inference.calibration.mapping import Mapping

Millimetres = Annotated[float, Field(ge=-100_000, le=100_000)]
Pixel = tuple[Annotated[float, Field(ge=0, le=8192)], Annotated[float, Field(ge=0, le=8192)]]
MAX_BELOW_FLOOR_MM = 10  # a bellows cup gives about this much
MIN_ROOM_MM = 2


class Outline(Message):
    rim_px: list[Pixel] = Field(min_length=4, max_length=16)
    """The corners of the rim's inner edge, in order round the bin."""
    tool_radius_mm: float = Field(gt=0, le=500)
    """Of the widest part of the tool that enters the bin."""
    clearance_mm: float = Field(5, ge=0, le=500)
    """Kept between tool and wall. For a bin that narrows toward the floor, add how much."""


class Descent(Message):
    z_start_mm: Millimetres
    """Where the descent begins; above the rim."""
    z_limit_mm: Millimetres
    """Where it gives up; about the floor."""


class Bin(BaseModel, frozen=True, allow_inf_nan=False):
    mapping: Mapping
    size_px: tuple[int, int]
    floor_z_mm: float
    rim_z_mm: float
    outline: Outline
    descent: Descent
    empty_jpeg: str  # the empty bin, in base 64
    empty_depth_png: str | None = None  # likewise, from a depth camera
    correction_mm: tuple[float, float] = (0, 0)  # added to every aim

    @cached_property
    def corners_mm(self) -> Points:
        return self.mapping.to_mm(self.outline.rim_px, self.rim_z_mm)

    @cached_property
    def normals(self) -> Points:
        """For each wall, the unit vector that points out of the bin."""
        along = np.roll(self.corners_mm, -1, axis=0) - self.corners_mm
        normals = along[:, ::-1] * [1, -1] / np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-9)
        return np.asarray(normals * np.sign((normals * (self.corners_mm - self.centre_mm)).sum()), float)

    @cached_property
    def centre_mm(self) -> Points:
        return np.asarray(self.corners_mm.mean(0), float)

    @cached_property
    def px_per_mm(self) -> float:
        """In the middle of the floor."""
        middle, beside = self.mapping.to_pixels([self.centre_mm, self.centre_mm + np.array([1, 0])], self.floor_z_mm)
        return float(np.linalg.norm(beside - middle))

    @property
    def margin_mm(self) -> float:
        return self.outline.tool_radius_mm + self.outline.clearance_mm

    def wall_distances_mm(self, points_mm: ArrayLike) -> Points:
        """From each point to each wall; negative outside."""
        return np.asarray((self.corners_mm * self.normals).sum(1) - np.asarray(points_mm) @ self.normals.T, float)

    def within_margin(self, points_mm: ArrayLike) -> Points:
        """The points, each drawn toward the middle of the bin as far as the margin demands."""
        outward = np.asarray(points_mm) - self.centre_mm
        room_mm = self.wall_distances_mm(self.centre_mm) - self.margin_mm - 0.01  # answers are rounded to 0.01 mm
        excess = np.maximum((outward @ self.normals.T / room_mm).max(-1, keepdims=True), 1)
        return np.asarray(self.centre_mm + outward / excess, float)

    def along_walls_mm(self, count: int) -> Points:
        """`count` points on each wall."""
        return np.linspace(self.corners_mm, np.roll(self.corners_mm, -1, axis=0), count, False, axis=1).reshape(-1, 2)

    def margin_px(self) -> Points:
        """The margin as the camera sees it on the floor."""
        return self.mapping.to_pixels(self.within_margin(self.along_walls_mm(24)), self.floor_z_mm)

    def check_outline(self) -> None:
        if (np.array(self.outline.rim_px) >= self.size_px).any():
            raise InputError(f"a corner of the bin lies outside the picture of {self.size_px[0]} x {self.size_px[1]}")
        sides_mm = np.linalg.norm(np.roll(self.corners_mm, -1, axis=0) - self.corners_mm, axis=1)
        if not (sides_mm.min() > 1 and self.wall_distances_mm(self.corners_mm).min() > -0.5):
            raise InputError("the bin's outline crosses itself or bends inward; give its corners in order, once each")
        if (room_mm := self.wall_distances_mm(self.centre_mm).min()) < self.margin_mm + MIN_ROOM_MM:
            raise InputError(
                f"a margin of {self.margin_mm:g} mm leaves no room: a wall is {room_mm:.0f} mm from the middle"
            )

    def check_descent(self) -> None:
        if self.descent.z_start_mm <= self.rim_z_mm:
            raise InputError(f"z_start_mm is {self.descent.z_start_mm:g}; expected above the rim, at {self.rim_z_mm:g}")
        if not (lowest := self.floor_z_mm - MAX_BELOW_FLOOR_MM) <= self.descent.z_limit_mm < self.rim_z_mm:
            raise InputError(f"z_limit_mm is {self.descent.z_limit_mm:g}; expected from {lowest:g} up to the rim")
