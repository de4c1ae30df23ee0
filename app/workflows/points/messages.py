"""The labelling commands' requests and replies."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from cellsense.core.commands import Done, Message
from cellsense.inference.calibration.spot import Pixels
from cellsense.inference.points.coco import MAX_POINTS, Name, Names

MAX_FRAMES = 2000
MAX_NAME_BYTES = 255


def _stays_inside(folder: str) -> str:
    parts = folder.split("/")
    if (
        folder.startswith("/")
        or ".." in parts
        or "\0" in folder
        or any(len(p.encode()) > MAX_NAME_BYTES for p in parts)
    ):
        raise ValueError("expected a relative path, such as set/images/train")
    return folder


Folder = Annotated[str, Field(max_length=500), AfterValidator(_stays_inside)]
FrameNumber = Annotated[int, Field(ge=0, le=2**53)]
Token = Annotated[str, Field(max_length=64)]
NameList = Annotated[list[Name], Field(max_length=MAX_POINTS)]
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


class Labeller(Message):
    labeller: Token = ""
    """Tells apart those who label with one token at one address, such as two tabs of a browser."""


class FrameToOpen(FrameId, Labeller):
    pass


class FrameAsSeen(FrameId):
    revision: Token | None = None
    """The revision that the user saw. If the frame's labels have changed since, the reply is a conflict."""


class FrameLabels(FrameAsSeen):
    points: dict[Name, Mark] = Field(max_length=MAX_POINTS)


class DraftLabels(FrameLabels):
    guessed: NameList = []
    """The points that still lie where a model put them."""


class Saved(Done):
    revision: str

    long_only = ("revision",)


class PointNames(Message):
    names: Names
    renamed: dict[Name, Name] = Field({}, max_length=MAX_POINTS)
    """From old name to new, for points that keep their labels."""
    replaces: NameList | None = None
    """The names as the user saw them. If they have changed since, the reply is a conflict."""


class CurrentNames(Message):
    names: list[str]


class NewFrames(Message):
    uploads: list[Token] = Field(min_length=1, max_length=MAX_FRAMES)
    """Pictures, videos or zipped folders. Label files among them label their pictures."""
    folders: list[Folder] = Field([], max_length=MAX_FRAMES)
    """For each upload, the folder in which it lay, such as `set/images/train`. Without these, all lie side by side."""
    per_video: int = Field(50, ge=1, le=200)
    replaces: NameList | None = None
    """The points' names that the user agrees to give up for those of the label files."""

    @model_validator(mode="after")
    def _has_a_folder_each(self) -> Self:
        if self.folders and len(self.folders) != len(self.uploads):
            raise ValueError("expected as many folders as uploads")
        return self


class OtherNames(CurrentNames):
    names_in_file: list[str]


class Added(Message):
    ids: list[int]
    """The frames' ids, including those of frames that were stored already."""
    new: int
    labels_left_out: int
    """Frames that came with other labels than a person had already given them here. Those here stay."""
    unused_files: list[str] = []
    """The names of files that are neither pictures, videos nor labels."""

    long_only = ("unused_files",)


class Skipped(Labeller):
    skip: list[FrameNumber] = Field([], max_length=MAX_FRAMES)


class Offer(Message):
    id: int | None
    """Null when no frame waits."""


class FrameSummary(Message):
    id: int
    source: str
    state: FrameState
    revision: str
    """Changes whenever the frame's labels or state do."""
    doubt: float | None
    """How unsure the live model is of this frame, from 0 to 1. Null until the model has seen it."""

    long_only: ClassVar[tuple[str, ...]] = ("revision",)


class FrameDetail(FrameSummary):
    width: int
    height: int
    points: Marks
    guessed: list[str]
    """Those of `points` that a model placed, and that nobody has moved or confirmed."""
    suggested: Marks
    """The live model's answer, for the points that it sees."""

    long_only = ("revision", "guessed")


class Collection(Message):
    names: list[str]
    frames: list[FrameSummary]
