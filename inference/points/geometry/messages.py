"""What a user says about the points' geometry, and the commands that change it."""

import hashlib
from typing import Annotated

from pydantic import AfterValidator, Field

from cellsense.core.commands import Done, Message
from cellsense.core.validation import text_like
from cellsense.inference.calibration.lens import Lens
from cellsense.inference.calibration.spot import MAX_PX, Millimetres, Spot
from cellsense.inference.points.coco import MAX_POINTS, Name

MAX_MEASURES = 32
MIN_BODY_POINTS = 4  # three fit up to four poses exactly

Side = Annotated[int, Field(ge=1, le=MAX_PX)]
Ends = Annotated[list[Name], Field(min_length=2, max_length=2)]


def _spans_lines(points: list[str]) -> list[str]:
    lines = {frozenset(points[:2]), frozenset(points[-2:])}
    if any(len(line) < 2 for line in lines):
        raise ValueError("a line needs two different points")
    if len(points) > 2 and len(lines) < 2:
        raise ValueError("an angle needs two different lines")
    return points


class Angle(Message):
    points: Annotated[list[Name], Field(min_length=2, max_length=4), AfterValidator(_spans_lines)]
    """A, B: the direction from A to B. A, B, C: the angle at B. A, B, C, D: the turn from the line AB to CD."""
    zero_deg: float = Field(0.0, ge=-360, le=360)
    """Taken off the angle, so that it reads 0 where the joint is at its zero."""


class Distance(Message):
    points: Annotated[Ends, AfterValidator(_spans_lines)]


class Plane(Message):
    spots: list[Spot] = Field(min_length=4, max_length=100)
    """Places on the plane in which the points move."""
    size_px: tuple[Side, Side]
    """Of the picture in which the spots were found."""


class Body(Message):
    points_mm: dict[Name, tuple[Millimetres, Millimetres, Millimetres]] = Field(
        min_length=MIN_BODY_POINTS, max_length=MAX_POINTS
    )
    """Where the points lie on the body, in right-handed axes of its own."""
    point_error_px: float = Field(1.0, ge=0.05, le=100)
    """How far a tracked point is usually off. It decides when a pose is too uncertain to give."""


# A browser sorts keys that are numbers, which would change the order that controllers rely on.
MeasureName = Annotated[Name, text_like(r"(?s).*\D.*", "more than digits, such as joint 1")]
Angles = Annotated[dict[MeasureName, Angle], Field(max_length=MAX_MEASURES)]
Distances = Annotated[dict[MeasureName, Distance], Field(max_length=MAX_MEASURES)]


class Geometry(Message):
    angles: Angles = {}
    distances: Distances = {}
    plane: Plane | None = None
    lens: Lens | None = None
    body: Body | None = None

    def named_points(self) -> set[str]:
        measures: list[Angle | Distance] = [*self.angles.values(), *self.distances.values()]
        return {name for measure in measures for name in measure.points} | set(self.body.points_mm if self.body else ())

    def fingerprint(self) -> str:
        return hashlib.blake2b(self.model_dump_json().encode(), digest_size=8).hexdigest()


class CurrentGeometry(Geometry):
    """Saved as a file, this is what `infer --geometry` reads."""

    revision: str = ""
    points: list[str] = []
    """The names of the live model's points."""
    plane_error_mm: float | None = None
    """How far the worst of the plane's spots lies from its place. Four spots always fit exactly."""


class Change(Message):
    revision: str | None = Field(None, max_length=64)
    """The revision that the user saw. If the geometry has changed since, the reply is a conflict."""


class Measures(Change):
    angles: Angles | None = None
    distances: Distances | None = None
    """Each replaces the whole list of its kind, unless it is left out."""


class NewPlane(Change):
    plane: Plane | None
    """Null removes it."""


class NewLens(Change):
    lens: Lens | None
    """The content of the file that `cellsense calibrate` writes. Null removes it."""


class NewBody(Change):
    body: Body | None
    """Null removes it."""


class Changed(Done):
    revision: str
