"""COCO keypoint files: one subject in each picture, and any number of named points."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, Field, StringConstraints, ValidationError

from cellsense.core.errors import InputError
from cellsense.core.validation import explain
from cellsense.drivers.samples import Image
from cellsense.inference.calibration.spot import Pixels
from cellsense.inference.model import DataCredit
from cellsense.inference.pictures import size_of
from cellsense.inference.points.maps import Flags, Floats
from cellsense.inference.table_text import MAX_BYTES, read_text

ANNOTATIONS = "annotations.json"
MAX_POINTS = 64
UNLABELLED, HIDDEN, VISIBLE = 0, 1, 2


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError(f"the point {Counter(names).most_common(1)[0][0]!r} is named twice")
    return names


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=64)]
Names = Annotated[list[Name], Field(min_length=1, max_length=MAX_POINTS), AfterValidator(_distinct)]


@dataclass(frozen=True, slots=True)
class Label:
    file: str
    width: int
    height: int
    keypoints: Floats | None  # x, y and COCO's flag for each point; None for a picture that waits for its labels
    by_model: bool = False
    in_fractions: bool = False  # of the picture's size, until it is `sized`

    def sized(self, image: Image) -> "Label":
        """With the size of its picture, which a label file may leave out but must not contradict."""
        if self.width and self.height and (self.height, self.width) != image.shape[:2]:
            raise InputError(f"{self.file} is {size_of(image)}, but was labelled at {self.width} x {self.height}")
        (height, width), keypoints = image.shape[:2], self.keypoints
        if self.in_fractions and keypoints is not None:
            keypoints = (keypoints * (width, height, 1)).round(2)
        return replace(self, width=width, height=height, keypoints=keypoints, in_fractions=False)


@dataclass(frozen=True, slots=True)
class Labels:
    names: list[str]
    frames: list[Label]
    credit: DataCredit | None = None


def as_keypoints(points: Floats, visible: Flags) -> Floats:
    placed = np.isfinite(points[:, 0])
    return np.column_stack([np.nan_to_num(points).round(2), placed * np.where(visible, VISIBLE, HIDDEN)])


def from_keypoints(keypoints: Floats) -> tuple[Floats, Flags]:
    """Positions, NaN where there is none, and which points are visible."""
    return np.where(keypoints[..., 2:] == UNLABELLED, np.nan, keypoints[..., :2]), keypoints[..., 2] == VISIBLE


class _Category(BaseModel, coerce_numbers_to_str=True):
    id: int | str
    keypoints: Names | Annotated[list[str], Field(max_length=0)] = []


class _Picture(BaseModel):
    id: int | str
    file_name: str = Field(min_length=1, max_length=1024, pattern=r"^[^\x00]+$")
    width: int = 0
    height: int = 0


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str | None = None
    keypoints: list[Pixels] = []
    bbox: list[float] | None = None
    labelled_by: Literal["model"] | None = None

    @property
    def is_only_a_box(self) -> bool:
        """The subject is there and nobody has placed its points, which is not to say that they are hidden."""
        return not self.keypoints or (not any(self.keypoints) and any(self.bbox or ()))


class _Info(BaseModel):
    credit: DataCredit | None = None


class _Document(BaseModel):
    info: _Info | None = None
    categories: list[_Category]
    images: list[_Picture]
    annotations: list[_Annotation] = []


def is_coco(path: Path) -> bool:
    """Whether a file is meant as COCO keypoints, even a broken one. Folders hold other JSON too, such as a camera's."""
    if path.suffix.lower() != ".json":
        return False
    with path.open("rb") as file:
        text = file.read(MAX_BYTES).replace(b"\0", b"")  # so that one in UTF-16 is refused by name, and not passed over
    return b'"keypoints"' in text and any(key in text for key in (b'"images"', b'"annotations"', b'"categories"'))


def read_coco(path: Path) -> Labels:
    try:
        document = _Document.model_validate_json(read_text(path))
    except ValidationError as error:
        raise InputError(f"{path.name} is not a COCO keypoint file: {explain(error)}") from None
    subjects = [category for category in document.categories if category.keypoints]
    if len(subjects) > 1:  # labelling tools list all of a project's categories, used or not
        used = {annotation.category_id for annotation in document.annotations}
        subjects = [category for category in subjects if category.id in used] or subjects
    if len(subjects) != 1:
        raise InputError(f"{path.name} has {len(subjects)} categories with keypoints; expected one")
    names, pictures = subjects[0].keypoints, {picture.id: picture for picture in document.images}
    if len(pictures) < len(document.images):
        raise InputError(f"{path.name}: two images have the same id")
    frames = {key: Label(p.file_name, p.width, p.height, None) for key, p in pictures.items()}
    for row, annotation in enumerate(document.annotations):
        if annotation.category_id not in (None, subjects[0].id) or annotation.is_only_a_box:
            continue
        where, frame = f"{path.name}, annotations.{row}", frames.get(annotation.image_id)
        if frame is None:
            raise InputError(f"{where}: there is no image {annotation.image_id!r}")
        if frame.keypoints is not None:
            raise InputError(f"{where}: {frame.file} has a second subject; expected one in each picture")
        keypoints = checked_keypoints(annotation.keypoints, len(names), where)
        frames[annotation.image_id] = replace(frame, keypoints=keypoints, by_model=annotation.labelled_by == "model")
    settle_flags([frame.keypoints for frame in frames.values() if frame.keypoints is not None])
    return Labels(names, list(frames.values()), document.info.credit if document.info else None)


def settle_flags(labelled: list[Floats]) -> None:
    """Some tools write 1 for visible and 0 for not, which shows in that no flag is 2."""
    if not any(VISIBLE in keypoints[:, 2] for keypoints in labelled):
        for keypoints in labelled:
            keypoints[:, 2] *= VISIBLE


def checked_keypoints(numbers: Sequence[float], count: int, where: str) -> Floats:
    if len(numbers) != 3 * count:
        raise InputError(f"{where}: {len(numbers)} numbers; expected x, y and a flag for each of {count} points")
    if strange := set(numbers[2::3]) - {UNLABELLED, HIDDEN, VISIBLE}:
        raise InputError(f"{where}: a visibility flag is {min(strange):g}; expected 0, 1 or 2")
    return np.reshape(numbers, (count, 3))


def coco_document(labels: Labels) -> dict[str, Any]:
    numbered = list(enumerate(labels.frames, 1))
    return {
        "info": {"credit": labels.credit.model_dump()} if labels.credit else {},
        "categories": [{"id": 1, "name": "subject", "keypoints": labels.names, "skeleton": []}],
        "images": [{"id": n, "file_name": f.file, "width": f.width, "height": f.height} for n, f in numbered],
        "annotations": [_annotation(n, f.keypoints, f.by_model) for n, f in numbered if f.keypoints is not None],
    }


def _annotation(number: int, keypoints: Floats, by_model: bool) -> dict[str, Any]:
    placed = keypoints[keypoints[:, 2] != UNLABELLED, :2]
    low, size = (placed.min(axis=0), np.ptp(placed, axis=0)) if len(placed) else np.zeros((2, 2))
    return {
        "id": number,
        "image_id": number,
        "category_id": 1,
        "keypoints": [value for x, y, flag in keypoints.tolist() for value in (x, y, int(flag))],
        "num_keypoints": len(placed),
        "bbox": np.round([*low, *size], 2).tolist(),
        "area": round(float(size.prod()), 2),
        "iscrowd": 0,
    } | ({"labelled_by": "model"} if by_model else {})
