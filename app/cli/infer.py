"""`cellsense infer`."""

import gc
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from cellsense.core.console import emit_all
from cellsense.core.errors import InputError
from cellsense.drivers.recording.reader import is_recording
from cellsense.inference.infer import infer_file
from cellsense.inference.pipeline import PipelineSettings
from cellsense.kinds.registry import installed_kinds

# Blocks of results are many small objects without cycles. By default the collector would walk them after every 700.
OBJECTS_BETWEEN_COLLECTIONS = 50_000


def infer(
    pipeline: Annotated[str, typer.Argument(help=f"One of {', '.join(installed_kinds())}.")],
    source: Annotated[Path, typer.Argument(metavar="INPUT", exists=True, help="A file, folder, pipe or recording.")],
    model: Annotated[Path | None, typer.Option(help="A model folder or a shipped model's name.")] = None,
    tiles: Annotated[bool, typer.Option("--tiles", help="pick: score the centre of each picture.")] = False,
    part_px: Annotated[float | None, typer.Option(help="pick: a part's length in the pictures.")] = None,
    outline: Annotated[
        str | None, typer.Option(metavar="'X,Y X,Y ...'", help="pick: the bin's corners; candidates lie inside.")
    ] = None,
    finger: Annotated[int | None, typer.Option(min=1, help="force: only this finger of a hand.")] = None,
    mode: Annotated[
        Literal["position", "point"] | None,
        typer.Option(help="cursor: follow where the device is, or where it points."),
    ] = None,
    geometry: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="points: the file of angles, distances and pose.")
    ] = None,
    format: Annotated[Literal["json", "deeplabcut"], typer.Option(help="points: deeplabcut prints its CSV.")] = "json",
    name: Annotated[str | None, typer.Option(help="Which of a recording's pipelines to replay.")] = None,
) -> None:
    """Run a file through a pipeline as fast as it goes, and print one result for each row or picture.

    A recording is replayed with its own settings, commands and models; --model replaces the models.
    """
    settings: PipelineSettings | None = None
    if mode:
        if pipeline != "cursor":
            raise InputError("--mode is for the cursor pipeline")
        from cellsense.inference.cursor.messages import CursorSettings

        settings = CursorSettings(mode=mode)
    if tiles or part_px is not None or outline is not None:
        if pipeline != "pick":
            raise InputError("--tiles, --part-px and --outline are for the pick pipeline")
        from cellsense.app.cli.pick import infer_tiles, pick_settings

        settings = pick_settings(part_px, outline)
        if tiles:
            return infer_tiles(source, model, settings)
    results = infer_file(pipeline, source, model, name, finger, settings)
    if geometry or format != "json":
        if pipeline != "points":
            raise InputError("--geometry and --format are for the points pipeline")
        from cellsense.app.cli.points import measured, write_deeplabcut

        results = measured(results, geometry) if geometry else results
        if format == "deeplabcut":
            return write_deeplabcut(results, sys.stdout, recorded=is_recording(source))
    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    emit_all(results, live=source.is_fifo())
    return None
