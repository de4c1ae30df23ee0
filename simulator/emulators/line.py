"""A device on a pseudo-terminal behind a stable symlink, and the faults that any serial line can have."""

import asyncio
import os
import random
import time
import tty
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Self, TypeVar

from cellsense.drivers.samples import Sample

SampleT = TypeVar("SampleT", bound=Sample)

MAX_LAG_S = 0.5  # further behind than this, a device skips ahead instead of sending a burst


async def ticks(period_s: float) -> AsyncIterator[float]:
    """Keeps its average rate however late each tick comes."""
    due_s = time.monotonic()
    while True:
        yield due_s
        due_s = max(due_s + period_s, time.monotonic() - MAX_LAG_S)
        await asyncio.sleep(due_s - time.monotonic())


class SerialEmulator(ABC):
    """Plugged in for the length of an `async with`. The public attributes may be changed at any time."""

    driver: ClassVar[str]  # its name in cell.toml

    def __init__(self, path: Path, seed: int = 0) -> None:
        self.path = path
        self.on_sample: Callable[[Sample, float], None] = lambda sample, written_s: None
        """Called after a sample's last byte is written, with `time.monotonic()` from just before the write."""
        self.silent = False
        self.repeating = False
        """The newest sample comes again and again, at the full rate."""
        self.saturated = False
        """The sensor is at the end of its range. Each emulator says on which channels."""
        self.drop_share = 0.0
        """Of the packets that carry samples: how many never arrive."""
        self.cut_share = 0.0
        """How many stop halfway."""
        self.noise_share = 0.0
        """How many have random bytes in front."""
        self._random = random.Random(seed)
        self._ends: tuple[int, int] | None = None  # ours, and the driver's, which we hold open between its visits

    async def __aenter__(self) -> Self:
        self.plug()
        self._task = asyncio.create_task(self.play())
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.unplug()
        self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task

    @abstractmethod
    async def play(self) -> None:
        """Measure for ever, plugged in or not."""

    @abstractmethod
    def receive(self, data: bytes) -> None:
        """Take bytes from the host."""

    @abstractmethod
    def reset(self) -> None:
        """Forget whatever a loss of power would."""

    def plug(self) -> None:
        self.unplug()
        self.reset()
        self._ends = ours, theirs = os.openpty()
        tty.setraw(theirs)
        os.set_blocking(ours, False)
        asyncio.get_running_loop().add_reader(ours, self._read, ours)
        # Through /proc, the link dies with this process. /dev/pts/N could become someone's terminal.
        self.path.symlink_to(f"/proc/{os.getpid()}/fd/{theirs}")

    def unplug(self) -> None:
        self.path.unlink(missing_ok=True)
        ends, self._ends = self._ends, None
        if ends:
            asyncio.get_running_loop().remove_reader(ends[0])
            for end in ends:
                os.close(end)

    def write(self, data: bytes) -> bool:
        """Put bytes on the line. As on a real one, they are lost if nobody reads them."""
        if self._ends and not self.silent:
            with suppress(BlockingIOError):
                return os.write(self._ends[0], data) == len(data)
        return False

    def send(self, packet: bytes, *samples: Sample) -> None:
        """Write a packet that carries samples, subject to the fault settings."""
        if self._random.random() < self.noise_share:
            self.write(self._random.randbytes(self._random.randint(1, 40)))
        if self._random.random() < self.cut_share:
            self.write(packet[: len(packet) // 2])
        elif self._random.random() >= self.drop_share:
            written_s = time.monotonic()
            if self.write(packet):
                for sample in samples:
                    self.on_sample(sample, written_s)

    def _with_faults(self, samples: Iterator[SampleT], distort: Callable[[SampleT], SampleT]) -> Iterator[SampleT]:
        """What the device reports, while the true samples go on."""
        reported = None
        for sample in samples:
            if reported is None or not self.repeating:
                reported = distort(sample)
            yield reported

    def _read(self, ours: int) -> None:
        with suppress(BlockingIOError):
            self.receive(os.read(ours, 4096))
