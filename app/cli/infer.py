"""`cellsense infer`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from cellsense.core.console import emit
from cellsense.core.errors import InputError
from cellsense.drivers.recording.reader import is_recording
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields
from cellsense.inference.registry import PIPELINES, pipeline_class
from cellsense.inference.replay import replay
from cellsense.inference.stage import Stage


def infer(
    pipeline: Annotated[str, typer.Argument(help=f"One of {', '.join(PIPELINES)}.")],
    source: Annotated[Path, typer.Argument(metavar="INPUT", exists=True, help="A file, folder, pipe or recording.")],
    model: Annotated[Path | None, typer.Option(help="A model folder or a shipped model's name.")] = None,
    tiles: Annotated[bool, typer.Option("--tiles", help="pick: score the centre of each picture.")] = False,
    finger: Annotated[int | None, typer.Option(min=1, help="force: only this finger of a hand.")] = None,
    name: Annotated[str | None, typer.Option(help="Which of a recording's pipelines to replay.")] = None,
) -> None:
    """Run a file through a pipeline as fast as it goes, and print one result for each row or picture.

    A recording is replayed with its own settings, commands and models; --model replaces the models.
    """
    cls = pipeline_class(pipeline)
    if tiles:
        if pipeline != "pick":
            raise InputError("--tiles is for the pick pipeline")
        from cellsense.app.cli.pick import infer_tiles

        return infer_tiles(source, model)
    if is_recording(source):
        results = replay(source, pipeline, name, Model.find(model, pipeline) if model else None)
    else:
        results = _results(source, Model.find(model or cls.default_model, pipeline), finger)
    counts, live = Counter[int | None](), source.is_fifo()
    for result in results:
        counts[result.get("finger")] += 1
        result["seq"] = counts[result.get("finger")]
        emit(result, flush=live)
    if not counts:
        raise InputError(f"{source} holds no samples for {pipeline}" + (f" from finger {finger}" if finger else ""))
    return None


def _results(source: Path, model: Model, only_finger: int | None) -> Iterator[Fields]:
    """Each finger of a hand has a zero of its own, and so a pipeline of its own."""
    cls, stages = pipeline_class(model.card.pipeline), dict[int | None, Stage]()
    for sample in cls.read(source):
        finger = getattr(sample, "finger", None)
        if only_finger in (None, finger or 1):
            if finger not in stages:
                stages[finger] = Stage(cls.kind, cls, cls.Settings())
                stages[finger].load(model)
            result = stages[finger].process(sample)
            yield result | {"finger": finger} if finger else result
