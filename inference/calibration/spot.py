"""A pixel whose place on a plane is known."""

from typing import Annotated

from pydantic import Field

from cellsense.core.commands import Message

MAX_PX = 100_000
MAX_MM = 1e6

Pixels = Annotated[float, Field(ge=-MAX_PX, le=MAX_PX)]
Millimetres = Annotated[float, Field(ge=-MAX_MM, le=MAX_MM)]


class Spot(Message):
    pixel: tuple[Pixels, Pixels]
    x_mm: Millimetres
    y_mm: Millimetres
