"""From millimetres on the desk to pixels on a screen."""

from cmath import rect
from dataclasses import dataclass
from math import radians
from typing import ClassVar


@dataclass(slots=True)
class Pointer:
    """Moves by displacements, as a mouse does, so motion past an edge or under the clutch is discarded."""

    STATE: ClassVar = ("gain", "heading_deg", "clutched", "x_px", "y_px")

    width_px: int
    height_px: int
    px_per_mm: float
    gain: float = 1.0
    heading_deg: float = 0.0  # the direction, anticlockwise from the position's x axis, that is rightward on the screen
    clutched: bool = False
    x_px: float = 0.0
    y_px: float = 0.0

    def recenter(self) -> None:
        self.x_px, self.y_px = self.width_px / 2, self.height_px / 2

    def move(self, by_mm: complex) -> None:
        if not self.clutched:
            by_px = by_mm * rect(self.px_per_mm * self.gain, -radians(self.heading_deg))
            self.x_px = min(max(self.x_px + by_px.real, 0.0), self.width_px - 1.0)
            self.y_px = min(max(self.y_px - by_px.imag, 0.0), self.height_px - 1.0)  # a screen's y runs down
