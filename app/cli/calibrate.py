"""`cellsense calibrate`, and `cellsense board`."""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from cellsense.app.files import write_atomically
from cellsense.core.console import emit
from cellsense.core.errors import InputError
from cellsense.core.validation import explain
from cellsense.inference.calibration.files import printable, read_lens, require_size
from cellsense.inference.calibration.hand_eye import Evidence, fit_hand_eye
from cellsense.inference.calibration.lens import View, coverage, fit_lens
from cellsense.inference.calibration.pose_table import PoseTable, read_poses
from cellsense.inference.calibration.poses import NOTATIONS, Pose
from cellsense.inference.calibration.targets import Target
from cellsense.inference.pictures import image_files, read_image, size_of

MAX_PHOTOS = 200

Chessboard = Annotated[str | None, typer.Option(metavar="8x6", help="A chessboard's inner corners, across and down.")]
Charuco = Annotated[str | None, typer.Option(metavar="7x5", help="A ChArUco board's squares, across and down.")]
Marker = Annotated[int | None, typer.Option(metavar="ID", help="The number of a single marker.")]
SquareMm = Annotated[float | None, typer.Option(help="The side of a board's square.")]
MarkerMm = Annotated[float | None, typer.Option(help="The side of a marker's black square.")]
Dictionary = Annotated[str, typer.Option(help="The markers' family, such as 5x5_100 or apriltag_36h11.")]


@dataclass(slots=True)
class Photos:
    views: dict[Path, View] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    size_px: tuple[int, int] = (0, 0)

    def leave_out(self, file: Path, cause: object) -> None:
        print(f"Left out: {cause}", file=sys.stderr)
        self.skipped.append(file.name)


def calibrate(
    images: Annotated[list[Path], typer.Argument(exists=True, help="Photos of the target, or folders of them.")],
    out: Annotated[Path | None, typer.Option(dir_okay=False, help="Write the lens to this JSON file.")] = None,
    board: Chessboard = None,
    charuco: Charuco = None,
    marker: Marker = None,
    square_mm: SquareMm = None,
    marker_mm: MarkerMm = None,
    dictionary: Dictionary = "4x4_50",
    poses: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A table: file, x_mm, y_mm, z_mm, rx, ry, rz.")
    ] = None,
    on_tool: Annotated[bool, typer.Option("--on-tool", help="The robot holds the camera, and not the target.")] = False,
    rotation: Annotated[str | None, typer.Option(help=f"What rx, ry and rz are: {', '.join(NOTATIONS)}.")] = None,
    lens: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="Keep this lens.json.")] = None,
) -> None:
    """Find a lens's focal length and distortion; with the robot's poses, also where the camera is.

    The target is a chessboard of 8x6 inner corners, unless another is named. Photos that do not show it are left out.
    """
    target = _target(board, charuco, marker, square_mm, marker_mm, dictionary, or_else="chessboard")
    if not poses and (on_tool or rotation or lens or marker is not None):
        raise InputError("--on-tool, --rotation, --lens and --marker need the robot's --poses")
    if poses and target.kind != "marker" and square_mm is None:
        raise InputError("--poses needs the size of the board's squares; give --square-mm")
    if rotation is not None and rotation not in NOTATIONS:
        raise InputError(f"--rotation is {rotation[:40]!r}; expected one of {', '.join(NOTATIONS)}")
    files = [file for path in images for file in (image_files(path) if path.is_dir() else [path])]
    if len(files) > MAX_PHOTOS:
        raise InputError(f"there are {len(files)} photos; expected at most {MAX_PHOTOS}")

    if poses:
        table, given = read_poses(poses, rotation), read_lens(lens) if lens else None
        pose_of = _pair(table, files, poses)
        photos = _look(list(pose_of), target)
        for file in sorted(set(files) - set(pose_of)):
            photos.leave_out(file, f"{poses.name} has no pose for {file.name}")
        if given and photos.views:
            require_size(given, photos.size_px)
        seen, views = [pose_of[file] for file in photos.views], list(photos.views.values())
        hand_eye, findings = fit_hand_eye(Evidence(target, photos.size_px, views, seen, table.notation, on_tool, given))
        if not hand_eye:
            raise InputError(_with_options(findings.problem or ""))
        names, fitted = [file.name for file in photos.views], hand_eye.lens
        placed = findings.model_dump(exclude={"problem"}) | {
            "camera_rotation": [round(angle, 6) for angle in hand_eye.camera[3:]],
            "residuals_mm": dict(zip(names, findings.residuals_mm, strict=True)),
            "outliers": [names[index] for index in findings.outliers],
        }
    else:
        photos = _look(files, target)
        views = list(photos.views.values())
        fitted, placed = fit_lens(views, photos.size_px)[0], {}
    if out:
        _write(out, fitted.model_dump_json(indent=2).encode() + b"\n")
    covered = round(coverage(views, photos.size_px), 2)
    emit(fitted.model_dump() | {"views": len(views), "coverage": covered, "skipped": photos.skipped} | placed)


def board(
    out: Annotated[Path, typer.Argument(dir_okay=False, help="The PDF file to write.")],
    board: Chessboard = None,
    charuco: Charuco = None,
    marker: Marker = None,
    square_mm: SquareMm = None,
    marker_mm: MarkerMm = None,
    dictionary: Dictionary = "4x4_50",
) -> None:
    """Write a target to print at its true size: a ChArUco board of 7x5 squares of 30 mm, unless another is named."""
    if out.suffix.lower() != ".pdf":
        raise InputError(f"{out.name} would be a PDF; expected a name that ends in .pdf")
    target = _target(board, charuco, marker, square_mm, marker_mm, dictionary, or_else="charuco")
    _write(out, printable(target))
    emit({"file": str(out), "target": str(target)})


def _target(
    board: str | None,
    charuco: str | None,
    marker: int | None,
    square_mm: float | None,
    marker_mm: float | None,
    dictionary: str,
    or_else: str,
) -> Target:
    named = [kind for kind, it in (("chessboard", board), ("charuco", charuco), ("marker", marker)) if it is not None]
    if len(named) > 1:
        raise InputError("name one target: --board, --charuco or --marker")
    kind = named[0] if named else or_else
    size = next((size for size in (board, charuco) if size is not None), "8x6" if kind == "chessboard" else None)
    facts = {"kind": kind, "size": size, "square_mm": square_mm, "marker_mm": marker_mm, "marker_id": marker}
    try:
        return Target.model_validate({k: v for k, v in facts.items() if v is not None} | {"dictionary": dictionary})
    except ValidationError as error:
        raise InputError(re.sub(r"\b(square|marker)_mm\b", r"--\1-mm", explain(error))) from None


def _look(files: list[Path], target: Target) -> Photos:
    photos = Photos()
    for file in files:
        try:
            image = read_image(file, upright=False)
            if (sighting := target.find(image)) is None:
                raise InputError(f"{file} shows no {target}")
        except InputError as error:
            photos.leave_out(file, error)
            continue
        if photos.views and image.shape[1::-1] != photos.size_px:
            raise InputError("{} is {}; expected {} x {} like the others".format(file, size_of(image), *photos.size_px))
        photos.size_px, photos.views[file] = (image.shape[1], image.shape[0]), target.view(sighting)
    return photos


def _pair(table: PoseTable, files: list[Path], path: Path) -> dict[Path, Pose]:
    """Each photo's pose, in the order in which the robot visited them."""
    if table.files is None:
        if len(table.poses) != len(files):
            counts = f"{len(table.poses)} poses for {len(files)} photos"
            raise InputError(f"{path} has {counts}; name each pose's photo in a column `file`")
        by_number = sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))
        return dict(zip(by_number, table.poses, strict=True))
    paired: dict[Path, Pose] = {}
    for name, pose in zip(table.files, table.poses, strict=True):
        named = [file for file in files if _plain(name) in (_plain(file.name), _plain(file.stem))]
        if len(named) > 1:
            raise InputError(f"{path} names {name}, which could be {named[0]} or {named[1]}")
        if named and paired.setdefault(named[0], pose) != pose:
            raise InputError(f"{path} gives two poses for {name}")
    if not paired:
        raise InputError(f"{path} names none of the photos; its first is {table.files[0][:80]!r}")
    return paired


def _plain(name: str) -> str:
    """A spreadsheet turns 007 into 7."""
    return name.lower().lstrip("0") if name.isdecimal() else name.lower()


def _with_options(problem: str) -> str:
    hints = {
        "the rotations seem": "Say so with --rotation",
        "to be on the tool": "Add --on-tool",
        "to be fixed": "Leave --on-tool out",
        "the positions seem": "Name the unit in the header, as in x_m",
    }
    return ". ".join([problem, *(hint for cause, hint in hints.items() if cause in problem)])


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
