"""Ultralytics' YOLO pose: a YAML file for the set, and for each picture a text file of fractions of its size."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from cellsense.core.errors import InputError
from cellsense.core.validation import explain
from cellsense.inference.pictures import IMAGE_SUFFIXES
from cellsense.inference.points.coco import MAX_POINTS, VISIBLE, Label, Labels, checked_keypoints, settle_flags
from cellsense.inference.points.coordinates import LARGEST_FRACTION
from cellsense.inference.points.formats.label_set import HEAD_BYTES, LabelSet, checked_names, coordinate, head_of
from cellsense.inference.points.formats.pictures import PictureFolder, files_in, parts_of
from cellsense.inference.points.maps import Floats
from cellsense.inference.table_text import read_rows_text, read_text

MAX_DEPTH = 20  # of folders
BOX = 5  # a line starts with the class, and the centre and size of a box
Places = str | list[str] | None


class _Description(BaseModel, coerce_numbers_to_str=True):
    kpt_shape: tuple[Annotated[int, Field(ge=1, le=MAX_POINTS)], Literal[2, 3]]
    kpt_names: dict[str, list[str]] | list[str] = Field(
        [], validation_alias=AliasChoices("kpt_names", "keypoint_names", "node_names")
    )
    names: dict[str, str | None] | list[str] | None = None
    path: str | None = None
    train: Places = None
    val: Places = None
    test: Places = None

    def places(self, split: str) -> list[str]:
        places = getattr(self, split) or []
        return [places] if isinstance(places, str) else places

    def point_names(self, subject: int) -> list[str]:
        if isinstance(self.kpt_names, list):
            return self.kpt_names
        classes = (
            self.names if isinstance(self.names, dict) else {str(n): name for n, name in enumerate(self.names or [])}
        )
        return self.kpt_names.get(str(subject)) or self.kpt_names.get(classes.get(str(subject)) or "", [])


def is_yolo(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and b"kpt_shape" in head_of(path)


def read_yolo(path: Path, *, trusted: bool = False) -> list[LabelSet]:
    """A set for each split. Only a `trusted` file may say that its pictures lie outside its own folder."""
    description = _read_description(path)
    root = _root(description, path.parent, trusted)
    files = files_in(root)
    pictures = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    texts = _label_files(pictures, set(files), root)
    read = {picture: _read_subject(text, *description.kpt_shape) for picture, text in texts.items()}
    subjects = {picture: subject for picture, subject in read.items() if subject}
    if len(classes := sorted({number for number, _ in subjects.values()})) > 1:
        raise InputError(f"{path.name} has subjects of the classes {classes[0]} and {classes[1]}; expected one class")
    if not classes:
        raise InputError(f"{path.name}: no picture in its folder has labels; expected images/A.jpg and labels/A.txt")
    settle_flags([keypoints for _, keypoints in subjects.values()])

    count, given = description.kpt_shape[0], description.point_names(classes[0])
    if given and len(given) != count:
        raise InputError(f"{path.name} names {len(given)} points, but its kpt_shape says {count}")
    names = checked_names(given or (f"point_{number + 1}" for number in range(count)), path.name)
    sets = []
    for split, members in _splits(description, root, pictures, set(texts)).items():
        frames = [
            Label(
                file.relative_to(root).as_posix(),
                0,
                0,
                subjects[file][1] if file in subjects else None,
                in_fractions=True,
            )
            for file in members
        ]
        sets.append(LabelSet(path.name, Labels(names, frames), members, [path, *texts.values()], bool(given), split))
    return sets


def _read_description(path: Path) -> _Description:
    from ruamel.yaml import YAML  # large, and the daemon leaves imports of labels to another process
    from ruamel.yaml.error import YAMLError

    if path.stat().st_size > HEAD_BYTES:
        raise InputError(f"{path.name} is larger than the limit of {HEAD_BYTES >> 10} kB")
    try:
        return _Description.model_validate(YAML(typ="safe", pure=True).load(read_text(path)))
    except ValidationError as error:
        raise InputError(f"{path.name} does not describe a YOLO pose set: {explain(error)}") from None
    except (YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path.name} is not YAML: {' '.join(str(error).split())[:300]}") from None


def _root(description: _Description, folder: Path, trusted: bool) -> Path:
    """The file's own folder comes first, since its `path` is often that of another computer."""
    if not description.path or any(_existing(place, folder) for place in description.places("train")):
        return folder
    stated = Path(os.path.normpath(folder.joinpath(*parts_of(description.path))))
    root = stated if trusted and os.path.isdir(stated) else _existing(description.path, folder)  # noqa: PTH112
    return root if root and root.is_dir() else folder


def _existing(place: str, root: Path) -> Path | None:
    """The longest ending of a path that exists under `root`."""
    parts = [part for part in parts_of(place) if part.strip("/") not in ("", "..")][-MAX_DEPTH:]
    return next(filter(os.path.exists, (root.joinpath(*parts[start:]) for start in range(len(parts)))), None)


def _label_files(pictures: list[Path], files: set[Path], root: Path) -> dict[Path, Path]:
    """A picture's labels lie beside it, or at the same place under `labels` as it has under `images`."""
    owners: dict[Path, Path] = {}
    for picture in pictures:
        beside = picture.with_suffix(".txt")
        apart = root / re.sub(r"^(.*/)?images/", r"\1labels/", beside.relative_to(root).as_posix())
        text = apart if apart in files else beside
        if text in files and owners.setdefault(text, picture) != picture:
            raise InputError(f"{text.name} may label {owners[text].name} or {picture.name}; rename one of them")
    return {picture: text for text, picture in owners.items()}


def _read_subject(path: Path, count: int, columns: int) -> tuple[int, Floats] | None:
    """Its class and its points. None for an empty file, and for a box without points."""
    subjects: list[tuple[int, Floats]] = []
    for number, line in enumerate(read_rows_text(path).splitlines(), 1):
        where, words = f"{path.name}, line {number}", line.split()
        if len(words) not in (0, BOX, BOX + count * columns):
            raise InputError(f"{where}: {len(words)} values; by kpt_shape, expected {BOX + count * columns}")
        values = np.array([0 if word.lower() == "nan" else coordinate(word, where) for word in words], float)
        if not values[BOX:].any():
            continue
        points = values[BOX:].reshape(count, columns)
        if columns == 2:  # a point that is not there is written as zeros, or as negative
            points = np.column_stack([points, VISIBLE * ((points >= 0).all(axis=1) & points.any(axis=1))])
        keypoints = checked_keypoints(points.ravel().tolist(), count, where)
        if (keypoints[keypoints[:, 2] == VISIBLE, :2] > LARGEST_FRACTION).any():
            raise InputError(f"{where}: the points seem to be in pixels; expected fractions of the picture's size")
        if subjects:
            raise InputError(f"{where}: a second subject; expected one in each picture")
        subjects.append((int(values[0]), keypoints))
    return subjects[0] if subjects else None


def _splits(description: _Description, root: Path, pictures: list[Path], with_text: set[Path]) -> dict[str, list[Path]]:
    """A picture that several splits list belongs to the first. One that none lists counts only if it has labels."""
    split_of: dict[Path, str] = {}
    for split in ("train", "val", "test"):
        for place in description.places(split):
            split_of = dict.fromkeys(_listed(place, root, pictures), split) | split_of
    splits = defaultdict(list)
    for picture in pictures:
        if picture in split_of or picture in with_text:
            splits[split_of.get(picture, "")].append(picture)
    return splits


def _listed(place: str, root: Path, pictures: list[Path]) -> list[Path]:
    """The pictures of a folder, or of a text file that lists them."""
    if (found := _existing(place, root)) is None:
        return []
    if found.is_dir():
        return [picture for picture in pictures if picture.is_relative_to(found)]
    folder = PictureFolder(root)
    return [picture for line in read_rows_text(found).splitlines() for picture in folder.candidates(line, root)]
