"""From millimetres on the desk, or from turns in the air, to pixels on a screen."""

from cmath import rect
from dataclasses import dataclass
from math import radians
from typing import ClassVar


@dataclass(slots=True)
class Pointer:
    """Moves by displacements, as a mouse does, so motion past an edge or under the clutch is discarded."""

    STATE: ClassVar = ("gain", "heading_deg", "clutched", "x_px", "y_px", "travel_x_px", "travel_y_px")

    width_px: int
    height_px: int
    px_per_mm: float
    px_per_rad: float
    gain: float = 1.0
    heading_deg: float = 0.0  # the direction, anticlockwise from the position's x axis, that is rightward on the screen
    clutched: bool = False
    x_px: float = 0.0
    y_px: float = 0.0
    travel_x_px: float = 0.0  # as on a screen without edges
    travel_y_px: float = 0.0

    def recenter(self) -> None:
        self.x_px, self.y_px = self.width_px / 2, self.height_px / 2

    def move(self, by_mm: complex) -> None:
        self._shift(by_mm * rect(self.px_per_mm, -radians(self.heading_deg)))

    def turn(self, by_rad: complex) -> None:
        self._shift(by_rad * self.px_per_rad)

    def _shift(self, by_px: complex) -> None:
        if not self.clutched:
            right, down = by_px.real * self.gain, -by_px.imag * self.gain
            self.x_px = _on_screen(self.x_px + right, self.width_px - 1.0)
            self.y_px = _on_screen(self.y_px + down, self.height_px - 1.0)
            self.travel_x_px += right
            self.travel_y_px += down


def _on_screen(px: float, last_px: float) -> float:
    if px < 0.0:
        return 0.0
    return last_px if px > last_px else px
