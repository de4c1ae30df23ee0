"""`cellsense calibrate`, and the options of `cellsense infer pick`."""

import re
import sys
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from cellsense.app.files import write_atomically
from cellsense.core.console import emit
from cellsense.core.errors import InputError
from cellsense.core.validation import explain
from cellsense.inference.calibration.lens import Points, coverage, find_board, fit_lens, parse_board
from cellsense.inference.model import Model
from cellsense.inference.pick.pipeline import PickPipeline, PickSettings
from cellsense.inference.pick.scorer import Scorer, probability
from cellsense.inference.pick.tiles import tile_px_for
from cellsense.inference.pictures import image_files, read_frames, read_image, size_of

MAX_PHOTOS = 200
TILES_AT_ONCE = 32


def calibrate(
    images: Annotated[list[Path], typer.Argument(exists=True, help="Photos of a chessboard, or folders of them.")],
    out: Annotated[Path, typer.Option(dir_okay=False, help="The JSON file to write.")],
    board: Annotated[str, typer.Option(help="The board's inner corners, across and down.")] = "8x6",
) -> None:
    """Find a lens's focal length and distortion. Photos that show no whole board are named and left out."""
    corners = parse_board(board)
    files = [file for path in images for file in (image_files(path) if path.is_dir() else [path])]
    if len(files) > MAX_PHOTOS:
        raise InputError(f"there are {len(files)} photos; expected at most {MAX_PHOTOS}")
    views, skipped, size = list[Points](), [], (0, 0)
    for file in files:
        try:
            image = read_image(file, upright=False)
            if (view := find_board(image, corners)) is None:
                raise InputError(f"{file} shows no whole board of {board} inner corners")
        except InputError as error:
            print(f"Left out: {error}", file=sys.stderr)
            skipped.append(file.name)
            continue
        if views and image.shape[1::-1] != size:
            raise InputError(f"{file} is {size_of(image)}; expected {size[0]} x {size[1]} like the others")
        size = image.shape[1], image.shape[0]
        views.append(view)
    lens, _ = fit_lens(views, corners, size)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, lens.model_dump_json(indent=2).encode() + b"\n")
    emit(lens.model_dump() | {"views": len(views), "coverage": round(coverage(views, size), 2), "skipped": skipped})


def pick_settings(part_px: float | None, outline: str | None) -> PickSettings:
    corners = None
    if outline is not None:
        corners = [corner.split(",") for corner in re.sub(r"\s*,\s*", ",", outline).split()]
        if len(corners) < 3 or any(len(corner) != 2 for corner in corners):
            raise InputError(
                f"--outline is {outline[:60]!r}; expected three or more corners, as in '20,10 600,10 600,400'"
            )
    try:
        return PickSettings.model_validate({"part_px": part_px, "outline_px": corners})
    except ValidationError as error:
        raise InputError(explain(error).replace("part_px", "--part-px").replace("outline_px", "--outline")) from None


def infer_tiles(folder: Path, model: Path | None, settings: PickSettings) -> None:
    """Score the aim at each tile's centre, in the cell that the model's training tiles came from."""
    if settings.outline_px:
        raise InputError("--outline is for whole pictures, and --tiles scores only the centre")
    found = Model.find(model or PickPipeline.default_model, "pick")
    scorer, frames = Scorer(found, tile_px_for(settings.part_px) if settings.part_px else None), read_frames(folder)
    while batch := list(islice(frames, TILES_AT_ONCE)):
        logits = scorer.score_tiles([frame.image for frame in batch], scorer.parameters.landing_px)
        for frame, score in zip(batch, probability(logits).tolist(), strict=True):
            common = {"topic": "pick", "seq": frame.index + 1, "t_s": frame.t_s, "model": found.name, "status": "ok"}
            emit(common | {"file": frame.file, "score": score})
