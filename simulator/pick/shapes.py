"""Parts, each as a map of half its thickness seen from above."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np
from numpy.typing import NDArray

Field = NDArray[np.floating]
CELLS_PER_MM = 3
REACH_MM = 30  # no part reaches further from its centre


class Shape(StrEnum):
    CYLINDER = "cylinder"
    BLOCK = "block"
    DISC = "disc"
    HEXAGON = "hexagon"
    PEBBLE = "pebble"
    SHAFT = "shaft"
    RIBBED = "ribbed"
    SLOTTED = "slotted"
    BRACKET = "bracket"
    RING = "ring"
    HORSESHOE = "horseshoe"
    DUMBBELL = "dumbbell"
    CROSS = "cross"


# In no training set, so that picking a new part can be measured.
UNSEEN = (Shape.BRACKET, Shape.RING, Shape.HORSESHOE, Shape.DUMBBELL, Shape.CROSS)


@dataclass(frozen=True, slots=True)
class Solid:
    """A part in one of the ways that it can lie."""

    half_mm: Field  # zero outside the part
    slopes: Field  # of the upper surface, along and across
    rolls: bool  # a round part never leans sideways

    @classmethod
    def of(cls, half_mm: Field, rolls: bool = False) -> "Solid":
        half_mm = half_mm.astype(np.float32)
        across, along = np.gradient(cv2.GaussianBlur(half_mm, (0, 0), 1), 1 / CELLS_PER_MM)
        return cls(half_mm, np.dstack([along, across]), rolls)


def solids(shape: Shape, size: float = 1.0, width: float = 1.0) -> list[Solid]:
    """The ways a part lies, each listed as often as it occurs. At `size` 1 it is about 42 mm long."""
    axis = np.arange(-REACH_MM * CELLS_PER_MM, REACH_MM * CELLS_PER_MM + 1, dtype=np.float32) / CELLS_PER_MM / size
    u, v = np.meshgrid(axis, axis)
    radius = np.hypot(u, v)

    def plate(inside_mm: Field, half_mm: float) -> Field:
        """Flat, with a chamfer."""
        return np.where(inside_mm > 0, half_mm - np.clip(1.3 - inside_mm, 0, None), 0)

    def box(along_mm: float, across_mm: float, u0: float = 0, v0: float = 0) -> Field:
        return np.minimum(along_mm - abs(u - u0), across_mm - abs(v - v0))

    def turned(profile_mm: Field) -> Field:
        return np.asarray(np.sqrt(np.clip(np.where(abs(u) < 21, profile_mm, 0) ** 2 - v**2, 0, None)))

    def hexagon() -> Field:
        return np.asarray(17 - np.max([abs(u * np.cos(a) + v * np.sin(a)) for a in np.radians([0, 60, 120])], axis=0))

    makers: dict[Shape, Callable[[], Field]] = {
        Shape.CYLINDER: lambda: turned(10 * width - np.clip(abs(u) - 19.5, 0, None)),
        Shape.BLOCK: lambda: plate(box(20, 10 * width), 5),
        Shape.DISC: lambda: plate(16 * width - radius, 4),
        Shape.HEXAGON: lambda: plate(np.minimum(hexagon(), radius - 3 * width), 4),
        Shape.PEBBLE: lambda: 9 * np.sqrt(np.clip(1 - (u / 21) ** 2 - (v / 13 / width) ** 2, 0, None)),
        Shape.SHAFT: lambda: turned(np.where(u > -4, 11 * width, 5)),
        Shape.RIBBED: lambda: plate(box(20, 11 * width), 4) * np.where((u > 2) & (np.sin(u * 1.2) > 0), 1.8, 1),
        Shape.SLOTTED: lambda: plate(np.minimum(box(21, 12 * width), -box(7, 3, u0=9)), 3),
        Shape.BRACKET: lambda: plate(np.maximum(box(19, 8, v0=-9), box(8, 17, u0=-11)), 3),
        Shape.RING: lambda: plate(np.minimum(21 - radius, radius - 7), 3),
        Shape.HORSESHOE: lambda: plate(np.minimum(21 - radius, -box(17, 6, u0=12)), 3),
        Shape.DUMBBELL: lambda: plate(np.maximum(9 - np.hypot(abs(u) - 12, v), box(12, 3)), 4),
        Shape.CROSS: lambda: plate(np.maximum(box(21, 7), box(7, 21)), 3),
    }
    lying = Solid.of(size * makers[shape](), rolls=shape in (Shape.CYLINDER, Shape.SHAFT, Shape.PEBBLE))
    if shape is Shape.CYLINDER:
        return [lying] * 11 + [Solid.of(size * plate(10 * width - radius, 21))]
    return [lying]
