"""Collects what goes into the recording in progress and into the black box, until each takes it."""

import time
from collections.abc import Collection
from typing import Any

from cellsense.app.hub import Topic
from cellsense.core.encoding import to_json
from cellsense.drivers.recording.format import INPUT, JOURNAL, MODEL, EncodedFrame
from cellsense.inference.model import Model

Item = tuple[str, int, Any]  # topic, time, and: JSON, a frame, a model's folder, or None for a new part


def monotonic_epoch_ns() -> int:
    """What to add to the monotonic clock for the time of day."""
    return time.time_ns() - time.monotonic_ns()


class Tape:
    """Items in order. Their times go by the monotonic clock, so that a step of the wall clock cannot reorder them."""

    def __init__(self, name: str, pipelines: Collection[str], epoch_ns: int = 0) -> None:
        self.name, self.pipelines = name, frozenset(pipelines)
        self._epoch_ns = epoch_ns
        self._items: list[Item] = []

    def add(self, topic: str, content: Any) -> None:
        self._items.append((topic, self._epoch_ns + time.monotonic_ns(), content))

    def add_latest(self, topic: Topic, message: object) -> None:
        self.add(topic.name, topic.json())

    def take(self) -> list[Item]:
        items, self._items = self._items, []
        return items


class Journal:
    """What happens to a pipeline, beside its samples and results."""

    def __init__(self) -> None:
        self.recording: Tape | None = None
        self.black_box: Tape | None = None

    def recording_of(self, pipeline: str) -> str | None:
        """The name of the recording that this pipeline is in now."""
        return self.recording.name if self.recording and pipeline in self.recording.pipelines else None

    def event(self, pipeline: str, event: str, **facts: Any) -> None:
        if tapes := self._tapes_of(pipeline):
            text = to_json({"event": event, **facts})
            for tape in tapes:
                tape.add(pipeline + JOURNAL, text)

    def health(self, status: dict[str, Any]) -> None:
        """A replay has no use for it, but the panels show it when the recording is watched."""
        for pipeline, health in status["pipelines"].items():
            self.event(pipeline, "health", health=health)

    def model(self, pipeline: str, model: Model) -> None:
        for tape in self._tapes_of(pipeline):
            tape.add(pipeline + MODEL, model.folder)

    def input(self, pipeline: str, content: bytes | EncodedFrame) -> None:
        for tape in self._tapes_of(pipeline):
            if tape is self.recording or isinstance(content, bytes):  # the black box takes fewer pictures, itself
                tape.add(pipeline + INPUT, content)

    def _tapes_of(self, pipeline: str) -> list[Tape]:
        return [tape for tape in (self.recording, self.black_box) if tape and pipeline in tape.pipelines]
