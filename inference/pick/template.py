"""What is kept of a taught part: a few kilobytes of JSON, and no picture."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from cellsense.core.commands import Message

MIN_LENGTH_PX, MAX_LENGTH_PX = 30, 4000
MAX_SYMMETRY = 12
MAX_POINTS = 400

Coordinate = Annotated[float, Field(ge=-MAX_LENGTH_PX, le=MAX_LENGTH_PX)]
Edge = tuple[Coordinate, Coordinate, Annotated[float, Field(ge=0, le=180)]]  # x, y, and its normal in degrees


class Template(Message, frozen=True):
    """A part in its own frame, in pixels of the picture from which it was taught.

    The origin is the outline's centroid. The x axis lies along the part, toward the end that pointed right in that
    picture, and y is a quarter turn on, as the picture's own y is from its x.
    """

    symmetry: int = Field(ge=0, le=MAX_SYMMETRY)
    """How often in a full turn the part counts as lying the same way: 1 for never again, 0 for a round part."""
    grip_px: tuple[Coordinate, Coordinate]
    """Where the cup grips."""
    outline_px: list[tuple[Coordinate, Coordinate]] = Field(min_length=3, max_length=MAX_POINTS)
    rim: list[Edge] = Field(min_length=24, max_length=MAX_POINTS)
    """Edges on the outline, in order."""
    marks: list[Edge] = Field(max_length=MAX_POINTS)
    """Edges within the outline: holes, steps and print."""
    texture: float = Field(ge=0)
    """The length, in part lengths, of the edges within the outline that `marks` leaves out."""

    @property
    def length_px(self) -> float:
        return float(np.ptp(self.outline_px, axis=0).max())

    @model_validator(mode="after")
    def _is_one_part(self) -> Self:
        if self.length_px < MIN_LENGTH_PX / 2:
            raise ValueError(f"the outline is only {self.length_px:.0f} px long")
        points = [self.grip_px, *self.outline_px, *(edge[:2] for edge in (*self.rim, *self.marks))]
        if np.hypot(*np.transpose(points)).max() > 1.5 * self.length_px:
            raise ValueError("the outline, its edges and the grip must lie around the origin")
        return self
