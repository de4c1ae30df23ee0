"""Collects what goes into the recording in progress, until the recorder takes it."""

import time
from collections.abc import Collection
from typing import Any

from cellsense.core.encoding import to_json
from cellsense.drivers.recording.format import INPUT, JOURNAL, MODEL, EncodedFrame
from cellsense.inference.model import Model

Item = tuple[str, int, Any]  # topic, time, and: JSON, a frame, a model's folder, or None for a new part


class Journal:
    def __init__(self) -> None:
        self._recordings: dict[str, str] = {}  # by pipeline
        self._items: list[Item] = []
        self._epoch_ns = 0

    def begin(self, recording: str, pipelines: Collection[str]) -> None:
        self._recordings, self._items = dict.fromkeys(pipelines, recording), []
        self._epoch_ns = time.time_ns() - time.monotonic_ns()  # a step of the wall clock must not reorder messages

    def end(self) -> None:
        self._recordings = {}

    def recording_of(self, pipeline: str) -> str | None:
        """The name of the recording that this pipeline is in now."""
        return self._recordings.get(pipeline)

    def event(self, pipeline: str, event: str, **facts: Any) -> None:
        if pipeline in self._recordings:
            self.add(pipeline + JOURNAL, to_json({"event": event, **facts}))

    def model(self, pipeline: str, model: Model) -> None:
        if pipeline in self._recordings:
            self.add(pipeline + MODEL, model.folder)

    def input(self, pipeline: str, content: bytes | EncodedFrame) -> None:
        if pipeline in self._recordings:
            self.add(pipeline + INPUT, content)

    def add(self, topic: str, content: Any) -> None:
        self._items.append((topic, self._epoch_ns + time.monotonic_ns(), content))

    def take(self) -> list[Item]:
        items, self._items = self._items, []
        return items
