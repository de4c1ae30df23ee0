"""labelme: a JSON file for each picture, whose shapes of the type `point` are named by their labels."""

import io
import unicodedata
from base64 import b64decode
from functools import cache
from itertools import combinations
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from cellsense.core.errors import InputError
from cellsense.core.validation import explain
from cellsense.drivers.pixels import decode_picture
from cellsense.drivers.samples import Image
from cellsense.inference.calibration.spot import Pixels
from cellsense.inference.pictures import IMAGE_SUFFIXES
from cellsense.inference.points.coco import HIDDEN, VISIBLE, Label, Labels
from cellsense.inference.points.formats.label_set import Keypoint, LabelSet, checked_names, keypoints_of
from cellsense.inference.points.formats.pictures import PictureFolder, parts_of
from cellsense.inference.table_text import MAX_BYTES, read_text

HIDING_FLAGS = ("occluded", "hidden", "invisible")


class _Shape(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    label: str
    points: list[tuple[Pixels, Pixels]]
    shape_type: str | None = None
    flags: dict[str, bool] | None = None

    @property
    def is_hidden(self) -> bool:
        flags = {name.lower(): value for name, value in (self.flags or {}).items()}
        return any(flags.get(name) for name in HIDING_FLAGS)


class _Document(BaseModel):
    shapes: list[_Shape]
    picture: str = Field(alias="imagePath")
    data: str | None = Field(None, alias="imageData")
    width: int | None = Field(None, alias="imageWidth")
    height: int | None = Field(None, alias="imageHeight")


def is_labelme(path: Path) -> bool:
    if path.suffix.lower() != ".json":
        return False
    with path.open("rb") as file:
        text = file.read(MAX_BYTES).replace(b"\0", b"")
    return b'"shapes"' in text and any(key in text for key in (b'"imagePath"', b'"shape_type"'))


def read_labelme(paths: list[Path]) -> list[LabelSet]:
    """One set. The files do not list the points, so those are all that occur, as the fullest picture orders them."""
    folders, read = cache(PictureFolder), []
    for path in paths:
        document = _read_document(path)
        root = path.parent.parent if parts_of(document.picture)[:1] == ("..",) else path.parent
        picture = _picture(document, path, folders(root))
        read.append((picture, document.width or 0, document.height or 0, _points(document, path.name)))
    fullest_first = sorted((points for *_, points in read), key=len, reverse=True)
    if not (names := list(dict.fromkeys(name for points in fullest_first for name in points))):
        return []  # boxes or polygons, for some other purpose
    source = paths[0].name + (" and the other labelme files" if len(paths) > 1 else "")
    names = checked_names(names, source)
    _refuse_misspellings(
        {name: {path for path, (*_, points) in zip(paths, read, strict=True) if name in points} for name in names}
    )
    frames = [
        Label(picture.name, width, height, keypoints_of(points, names)) for picture, width, height, points in read
    ]
    return [LabelSet(source, Labels(names, frames), [picture for picture, *_ in read], paths)]


def embedded_picture(path: Path) -> Image:
    try:
        return decode_picture(io.BytesIO(b64decode(_read_document(path).data or "")), f"the imageData of {path.name}")
    except ValueError as error:
        raise InputError(f"{path.name}: its imageData is damaged: {error}") from None


def _read_document(path: Path) -> _Document:
    try:
        return _Document.model_validate_json(read_text(path))
    except ValidationError as error:
        raise InputError(f"{path.name} is not a labelme file: {explain(error)}") from None


def _picture(document: _Document, path: Path, folder: PictureFolder) -> Path:
    """People rename a picture along with its file, which leaves the old name inside. The copy inside comes last."""
    twins = [path.with_suffix(ending) for suffix in sorted(IMAGE_SUFFIXES) for ending in (suffix, suffix.upper())]
    named = folder.candidates(document.picture, path.parent)
    for found in ([file for file in named if file.stem == path.stem], list(filter(Path.is_file, twins)), named):
        if len(found) == 1:
            return found[0]
    return path if document.data else folder.find(document.picture, path)


def _refuse_misspellings(files_of: dict[str, set[Path]]) -> None:
    """Names are typed anew for each picture. Two spellings of one would be two points, each hidden half the time."""
    letters = {name: [c for c in unicodedata.normalize("NFKD", name).casefold() if c.isalnum()] for name in files_of}
    for one, other in combinations(files_of, 2):
        if letters[one] == letters[other] and files_of[one].isdisjoint(files_of[other]):
            places = (f"{min(files_of[name]).name} has {name!r}" for name in (one, other))
            raise InputError(f"{', and '.join(places)}; spell the point alike in every file")


def _points(document: _Document, source: str) -> dict[str, Keypoint]:
    points: dict[str, Keypoint] = {}
    for shape in document.shapes:
        if shape.shape_type in ("point", None) and len(shape.points) == 1:
            if shape.label in points:
                raise InputError(
                    f"{source} has the point {shape.label[:80]!r} twice; expected one subject in each picture"
                )
            points[shape.label] = *shape.points[0], HIDDEN if shape.is_hidden else VISIBLE
    return points
