"""Runs a file, a folder or a recording through a pipeline, as fast as it goes."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cellsense.core.errors import InputError
from cellsense.drivers.recording.reader import is_recording
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields, PipelineSettings
from cellsense.inference.registry import pipeline_class
from cellsense.inference.replay import replay
from cellsense.inference.stage import PipelineClass, Stage


def infer_file(
    kind: str,
    source: Path,
    model: str | Path | None,
    name: str | None,
    finger: int | None,
    settings: PipelineSettings | None = None,
) -> Iterator[Fields]:
    cls = pipeline_class(kind)
    if not source.exists():
        raise InputError(f"{source} does not exist")
    if is_recording(source):
        if settings:
            raise InputError(f"{source} is a recording, which is replayed with its own settings")
        results = replay(source, kind, name, Model.find(model, kind) if model else None)
    else:
        results = _results(
            cls, source, Model.find(model or cls.default_model, kind), settings or cls.Settings(), finger
        )
    counts = Counter[int | None]()
    for result in results:
        counts[result.get("finger")] += 1
        result["seq"] = counts[result.get("finger")]
        yield result
    if not counts:
        raise InputError(f"{source} holds no samples for {kind}" + (f" from finger {finger}" if finger else ""))


def _results(
    cls: PipelineClass, source: Path, model: Model, settings: PipelineSettings, only_finger: int | None
) -> Iterator[Fields]:
    """Each finger of a hand has a zero of its own, and so a pipeline of its own."""
    stages = dict[int | None, Stage]()
    for sample in cls.read(source):
        finger = getattr(sample, "finger", None)
        if only_finger in (None, finger or 1):
            if finger not in stages:
                stages[finger] = Stage(cls.kind, cls, settings)
                stages[finger].load(model)
            result = stages[finger].process(sample)
            yield result | {"finger": finger} if finger else result
