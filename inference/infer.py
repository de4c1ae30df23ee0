"""Runs a file, a folder or a recording through a pipeline, as fast as it goes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from cellsense.core.errors import InputError
from cellsense.drivers.recording.reader import is_recording
from cellsense.drivers.samples import Sample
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
    seqs = defaultdict[int | None, Iterator[int]](lambda: count(1))
    for result in results:
        result["seq"] = next(seqs[result.get("finger")])
        yield result
    if not seqs:
        raise InputError(f"{source} holds no samples for {name or kind}" + (f" from finger {finger}" if finger else ""))


def _results(
    cls: PipelineClass, source: Path, model: Model, settings: PipelineSettings, only_finger: int | None
) -> Iterator[Fields]:
    """Each finger of a hand has a zero of its own, and so a pipeline of its own."""
    samples = iter(cls.read(source))
    if only_finger:
        samples = (sample for sample in samples if (getattr(sample, "finger", None) or 1) == only_finger)
    stages = dict[int | None, Stage]()
    for block in _blocks(samples, 1 if source.is_fifo() else cls.block_samples):  # a pipe's rows must not wait
        fingers = [getattr(sample, "finger", None) for sample in block]
        results = {}
        for finger in set(fingers):
            if finger not in stages:
                stages[finger] = Stage(cls.kind, cls, settings)
                stages[finger].load(model)
            own = [sample for sample, its_finger in zip(block, fingers, strict=True) if its_finger == finger]
            results[finger] = iter(stages[finger].process_block(own))
        for finger in fingers:
            result = next(results[finger])
            yield result | {"finger": finger} if finger else result


def _blocks(samples: Iterator[Sample], size: int) -> Iterator[list[Sample]]:
    while block := list(islice(samples, size)):
        yield block
