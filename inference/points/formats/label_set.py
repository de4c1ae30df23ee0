"""What every format is read into."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from cellsense.core.errors import InputError
from cellsense.core.validation import explain
from cellsense.inference.calibration.spot import MAX_PX
from cellsense.inference.points.coco import UNLABELLED, Labels, Names
from cellsense.inference.points.maps import Floats

HEAD_BYTES = 1 << 16
NAMES = TypeAdapter(Names)

Keypoint = tuple[float, float, int]  # x, y and COCO's flag


@dataclass(frozen=True, slots=True)
class LabelSet:
    source: str  # for messages
    labels: Labels
    pictures: list[Path]  # one for each of the labels' frames
    files: list[Path]  # that the labels were read from
    named: bool = True  # False if the format only numbers its points
    split: str = ""  # "train", "val" or "test", if the set was divided

    def with_names(self, names: list[str]) -> "LabelSet":
        """Points that are only numbered take these names in order, if there are as many."""
        if self.named or len(names) != len(self.labels.names):
            return self
        return replace(self, labels=replace(self.labels, names=names), named=True)


def head_of(path: Path) -> bytes:
    """Enough to tell a file's format. Without zeros, so that one in UTF-16 is refused by name, and not passed over."""
    with path.open("rb") as file:
        return file.read(HEAD_BYTES).replace(b"\0", b"")


def checked_names(names: Iterable[str], source: str) -> list[str]:
    try:
        return NAMES.validate_python(list(names))
    except ValidationError as error:
        raise InputError(f"{source}: {explain(error, 'the names of its points')}") from None


def coordinate(text: str, where: str) -> float:
    try:
        if abs(number := float(text)) <= MAX_PX:
            return number
    except ValueError:
        pass
    raise InputError(f"{where}: found {text[:40]!r}; expected a coordinate")


def keypoints_of(points: Mapping[str, Keypoint], names: Iterable[str]) -> Floats | None:
    """A point that is left out is hidden. A picture with no point at all waits for its labels."""
    return np.array([points.get(name, (0, 0, UNLABELLED)) for name in names], float) if points else None
