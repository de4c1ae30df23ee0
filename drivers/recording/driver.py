"""A recording as a device."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

from pydantic import Field

from cellsense.core.errors import DeviceError, InputError
from cellsense.drivers.base import DeviceSettings, Driver
from cellsense.drivers.recording.format import INPUT, Entry
from cellsense.drivers.recording.reader import read_entries, recorded_pipelines, recorded_topics, schema_name, to_sample
from cellsense.drivers.registry import sample_types
from cellsense.drivers.samples import Frame, FrameNotice, Sample

ENTRIES_A_READ = 64

Follower = Callable[[Entry], Awaitable[None]]


class RecordingSettings(DeviceSettings):
    path: Path
    """A recording's folder, or one of its parts."""
    device: str | None = None
    """Which recorded device to play; by default the one with this table's name."""
    speed: float = Field(1.0, gt=0)
    """Times real time. Playing slows down rather than skip anything."""
    repeat: bool = False


class RecordingDriver(Driver[RecordingSettings]):
    """A recording, played as a device."""

    Settings = RecordingSettings

    def __init__(self, name: str, settings: RecordingSettings, deliver: Callable[[Sample], None]) -> None:
        super().__init__(name, settings, deliver)
        self.device = settings.device or name
        everything = recorded_pipelines(settings.path)
        self.pipelines = {key: facts for key, facts in everything.items() if facts["device"] == self.device}
        self.followers: list[Follower] = []  # replayed pipelines, which get every entry in order
        topics = recorded_topics(settings.path)
        candidates = [self.device, *(pipeline + INPUT for pipeline in self.pipelines)]
        types = {schema_name(cls): cls for cls in (*sample_types(), Frame)}
        playable = [topic for topic in candidates if topics.get(topic) in types]
        if not playable:
            raise InputError(f"{settings.path} holds no device {self.device!r}; found {', '.join(topics)}")
        self._topic = playable[0]
        self._recorded_type = types[topics[self._topic]]
        self.sample_type = FrameNotice if self._recorded_type is Frame else self._recorded_type
        self._ended = False

    async def stream(self) -> None:
        while not self._ended:
            await self._play()
            self._ended = not self.settings.repeat
        raise DeviceError("the recording has ended")

    async def _play(self) -> None:
        entries, origin_s = read_entries(self.settings.path), None
        with ExitStack() as stack:
            ring = None
            if self._recorded_type is Frame:
                from cellsense.drivers.camera.memory import FrameRing

                ring = stack.enter_context(closing(FrameRing()))
            while batch := await asyncio.to_thread(list, islice(entries, ENTRIES_A_READ)):
                for entry in batch:
                    due_s = entry.time_ns / 1e9 / self.settings.speed
                    origin_s = origin_s or time.monotonic() - due_s
                    await asyncio.sleep(origin_s + due_s - time.monotonic())
                    if entry.topic == self._topic and ring:
                        frame = await asyncio.to_thread(to_sample, entry, Frame)
                        self.emit(ring.put(frame.image, time.monotonic(), frame.depth, frame.intrinsics))
                    elif entry.topic == self._topic:
                        self.emit(to_sample(entry, self._recorded_type))
                    for follow in self.followers:
                        await follow(entry)
