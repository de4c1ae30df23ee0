"""Replays a recording's samples, commands and model changes into a pipeline, which reproduces its results."""

import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from cellsense.core.commands import Refused, commands_of
from cellsense.core.errors import InputError
from cellsense.drivers.recording.format import INPUT, JOURNAL, MODEL, Entry
from cellsense.drivers.recording.reader import read_entries, read_samples, recorded_pipelines, to_sample
from cellsense.inference.archives import unpack
from cellsense.inference.model import Model, Runtime
from cellsense.inference.pipeline import Fields, PipelineSettings
from cellsense.inference.registry import pipeline_class
from cellsense.inference.stage import PipelineClass, Stage


def replayed_topics(name: str, cls: PipelineClass, device: str) -> set[str]:
    """A heavy pipeline skips samples, so those that it used are recorded apart from the device's."""
    return {name + JOURNAL, name + MODEL, name + INPUT if cls.heavy else device}


class Replay(Stage):
    def __init__(self, topic: str, cls: PipelineClass, settings: PipelineSettings, model: Model | None = None) -> None:
        """With `model`, that one runs throughout in place of the recorded ones."""
        super().__init__(topic, cls, settings)
        self._fixed_model = model
        self._model = model
        self._folder: TemporaryDirectory[str] | None = None
        self._running = False

    def apply(self, entry: Entry) -> Fields | None:
        if entry.topic.endswith(MODEL):
            self._model = self._fixed_model or self._unpack(entry.data)
        elif entry.topic.endswith(JOURNAL):
            self._follow(orjson.loads(entry.data))
        elif self._running:
            result = self.process(to_sample(entry, self.cls.sample_type))
            return None if self.pipeline.repeating else result
        return None

    def _unpack(self, archive: bytes) -> Model:
        if self._folder:
            self._folder.cleanup()
        self._folder = TemporaryDirectory()
        runtime = self._pipeline.model.runtime if self._pipeline else Runtime()
        return Model.load(unpack(io.BytesIO(archive), Path(self._folder.name)), self.cls.kind, runtime)

    def _follow(self, event: Fields) -> None:
        match event["event"]:
            case "state" if self._model:
                self.settings = self.cls.Settings.model_validate(self.cls.Settings.before_recorded | event["settings"])
                self.load(self._model, event["snapshot"])
                self._running = event["running"]
            case "running":
                self._running = event["running"] and self._pipeline is not None
            case "observe" if self._pipeline:
                self.observe(event["result"])
            case "command" if self._pipeline:
                request = commands_of(self.cls)[event["command"]].request.model_validate(event["request"])
                with suppress(Refused, InputError):  # another model may refuse what the recorded one took
                    self.call(event["command"], request)


def replay(path: Path, kind: str, name: str | None, model: Model | None) -> Iterator[Fields]:
    """The results of the recorded pipeline `name`, or of the only one of its kind."""
    cls = pipeline_class(kind)
    found = {key: facts for key, facts in recorded_pipelines(path).items() if facts["kind"] == kind}
    main = [key for key, facts in found.items() if not facts["companion"]]
    if name is None and not main:
        stage = Stage(kind, cls, cls.Settings())
        stage.load(model or Model.find(cls.default_model, kind))
        yield from map(stage.process, read_samples(path, cls.sample_type))
        return
    name = name or (main[0] if len(main) == 1 else "")
    if name not in found:
        raise InputError(f"{path} holds the {kind} pipelines {', '.join(found) or '(none)'}; choose one with --name")
    cls = cls.companions.get(found[name]["companion"], cls)
    player, topics = Replay(name, cls, cls.Settings(), model), replayed_topics(name, cls, found[name]["device"])
    for entry in read_entries(path):
        if entry.topic in topics and (result := player.apply(entry)):
            yield result
