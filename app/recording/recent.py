"""The black box's memory: the last seconds of the cell, in segments that each begin where a replay can."""

import pickle
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import zstandard

from cellsense.app.journal import Item
from cellsense.app.recording.writer import Plan, Recording

SEGMENTS = 6  # the memory reaches back between one and 1 + 1/6 times as far as it was asked to
COMPRESSION_LEVEL = 1


@dataclass(slots=True)
class Segment:
    """Items are kept in packed batches: as objects they would take many times the memory."""

    start_s: float
    states: dict[str, bytes] = field(default_factory=dict)  # by pipeline: its model and state at the start
    batches: list[bytes] = field(default_factory=list)

    @property
    def size_bytes(self) -> int:
        return sum(map(len, [*self.states.values(), *self.batches]))


class Recent:
    def __init__(self, seconds: float, limit_bytes: float) -> None:
        self._seconds, self._limit_bytes = seconds, limit_bytes
        self._segments: deque[Segment] = deque()

    @property
    def size_bytes(self) -> int:
        return sum(segment.size_bytes for segment in self._segments)

    def reach_s(self, now_s: float) -> float:
        return now_s - self._segments[0].start_s if self._segments else 0.0

    def begin_segment_if_due(self, now_s: float) -> Segment | None:
        if self._segments:
            last = self._segments[-1]
            if now_s - last.start_s < self._seconds / SEGMENTS and last.size_bytes < self._limit_bytes / SEGMENTS:
                return None
        self._segments.append(Segment(now_s))
        return self._segments[-1]

    def add(self, items: list[Item], now_s: float) -> None:
        segments = self._segments
        segments[-1].batches.append(pack_batch(items))
        while len(segments) > 1 and (
            now_s - segments[1].start_s >= self._seconds or self.size_bytes > self._limit_bytes
        ):
            segments.popleft()

    def batches(self) -> Iterator[bytes]:
        """Oldest first. Each pipeline starts from its earliest state, and needs none after that."""
        started: set[str] = set()
        for segment in self._segments:
            yield from (state for pipeline, state in segment.states.items() if pipeline not in started)
            started |= segment.states.keys()
            yield from segment.batches


def pack_batch(items: list[Item]) -> bytes:
    packed = zstandard.compress(pickle.dumps(items), COMPRESSION_LEVEL)
    return bytes(memoryview(packed))  # a copy, without the compressor's spare room


def unpack_batch(batch: bytes) -> list[Item]:
    items: list[Item] = pickle.loads(zstandard.decompress(batch))
    return items


def spool(batches: list[bytes], path: Path) -> None:
    """They reach the writer's process through a file, since sending them would stall the event loop."""
    with path.open("wb") as file:
        for batch in batches:
            pickle.dump(batch, file)


def write_spooled(path: Path, plan: Plan, epoch_ns: int) -> None:
    recording = Recording(plan)
    try:
        with path.open("rb") as file:
            while file.peek(1):
                for topic, time_ns, content in unpack_batch(pickle.load(file)):
                    if not isinstance(content, Path) or content.exists():  # a model may have been removed since
                        recording.write(topic, epoch_ns + time_ns, content)
        recording.flush()
    finally:
        recording.part.close()
