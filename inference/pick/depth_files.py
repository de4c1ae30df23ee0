"""Depth from a user's files: `NAME.depth.png` beside each picture, and `intrinsics.json` in their folder."""

from collections.abc import Iterator
from dataclasses import replace
from json import loads
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from cellsense.core.errors import InputError
from cellsense.core.validation import explain
from cellsense.drivers.jpeg import from_depth_png
from cellsense.drivers.samples import Frame, Intrinsics
from cellsense.inference.pictures import DEPTH_ENDING, is_depth_file, read_frames, size_of

INTRINSICS_FILE = "intrinsics.json"
MAX_INTRINSICS_BYTES = 1 << 20
EXPECTED = "expected fx, fy, cx and cy, in pixels"


class StatedIntrinsics(BaseModel, allow_inf_nan=False):
    # A focal length in millimetres, or as a share of the width, is smaller than this.
    fx: float = Field(ge=50, le=1e6)
    fy: float = Field(ge=50, le=1e6)
    cx: float
    cy: float


def read_frames_with_depth(path: Path) -> Iterator[Frame]:
    """A picture that has no depth file has no depth."""
    if is_depth_file(path):
        raise InputError(f"{path.name} is a depth map; name the picture beside it, or their folder")
    folder, files = path if path.is_dir() else path.parent, None
    for frame in read_frames(path):
        if frame.file:
            files = files or {file.name.lower(): file for file in folder.iterdir()}
            if depth_file := files.get(Path(frame.file).stem.lower() + DEPTH_ENDING):
                frame = _with_depth(frame, depth_file, files.get(INTRINSICS_FILE))
        yield frame


def _with_depth(frame: Frame, depth_file: Path, intrinsics_file: Path | None) -> Frame:
    if not intrinsics_file:
        raise InputError(f"{depth_file.name} needs a file {INTRINSICS_FILE} in its folder; {EXPECTED}")
    try:
        with depth_file.open("rb") as file:
            depth = from_depth_png(file, depth_file.name)
        intrinsics = _read_intrinsics(intrinsics_file)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    (height, width), size = depth.shape, size_of(frame.image)
    if depth.shape != frame.image.shape[:2]:
        raise InputError(f"{depth_file.name} is {width} x {height}; expected it aligned with {frame.file}, of {size}")
    if not (0 <= intrinsics.cx <= width and 0 <= intrinsics.cy <= height):
        raise InputError(f"{INTRINSICS_FILE}: cx and cy lie outside {frame.file}, of {size}; is it for another size?")
    return replace(frame, depth=depth, intrinsics=intrinsics)


def _read_intrinsics(path: Path) -> Intrinsics:
    if path.stat().st_size > MAX_INTRINSICS_BYTES:
        raise InputError(f"{path.name} is larger than 1 MB; {EXPECTED}")
    try:
        return Intrinsics(**StatedIntrinsics.model_validate(loads(path.read_bytes())).model_dump())
    except ValidationError as error:
        raise InputError(f"{path.name}: {explain(error)}; {EXPECTED}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path.name} is not JSON ({error}); {EXPECTED}") from None
