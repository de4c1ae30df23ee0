"""The labelling commands' requests and replies."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cellsense.core.commands import Message
from cellsense.inference.points.coco import MAX_POINTS, Name, Names, Pixels

MAX_FRAMES = 2000

FrameNumber = Annotated[int, Field(ge=0, le=2**53)]
FrameState = Literal["waiting", "draft", "model-labelled", "done"]


class Mark(Message):
    """Where a point is. A hidden one needs no position."""

    x: Pixels | None = None
    y: Pixels | None = None
    visible: bool = True

    @model_validator(mode="after")
    def _is_placed_or_hidden(self) -> Self:
        if (self.x is None) != (self.y is None) or (self.visible and self.x is None):
            raise ValueError("expected x and y, or neither for a point that is not visible")
        return self


Marks = dict[str, Mark]


class FrameId(Message):
    id: FrameNumber


class FrameLabels(FrameId):
    points: dict[Name, Mark] = Field(max_length=MAX_POINTS)


class PointNames(Message):
    names: Names
    renamed: dict[Name, Name] = Field({}, max_length=MAX_POINTS)
    """From old name to new, for points that keep their labels."""


class NewFrames(Message):
    uploads: list[Annotated[str, Field(max_length=64)]] = Field(min_length=1, max_length=MAX_FRAMES)
    """Pictures, videos or zipped folders. A COCO keypoint file among them labels its pictures."""
    per_video: int = Field(50, ge=1, le=200)


class Added(Message):
    ids: list[int]
    """Of the frames taken, those that were there already included."""
    new: int
    labels_left_out: int
    """Frames that came with other labels than a person had already given them here. Those here stay."""


class Skipped(Message):
    skip: list[FrameNumber] = Field([], max_length=MAX_FRAMES)


class Offer(Message):
    id: int | None
    """Null when no frame waits."""


class FrameSummary(Message):
    id: int
    source: str
    state: FrameState
    doubt: float | None
    """The live model's, from 0 to 1; null until it has looked."""


class FrameDetail(FrameSummary):
    width: int
    height: int
    points: Marks
    suggested: Marks
    """The live model's answer, for the points that it sees."""


class Collection(Message):
    names: list[str]
    frames: list[FrameSummary]
