"""A real driver, running, with the samples that it has delivered."""

import asyncio
from contextlib import asynccontextmanager, suppress
from itertools import pairwise
from pathlib import Path

import psutil

from cellsense.drivers.registry import driver_class
from cellsense.simulator.emulators.line import SerialEmulator

hexes = bytes.fromhex


async def until(condition, timeout_s=30):
    async with asyncio.timeout(timeout_s):
        while not condition():
            await asyncio.sleep(0.01)


def process_of(notice):
    return psutil.Process(int(Path(notice.memory).parts[2]))


class Rig:
    def __init__(self, kind, **settings):
        self.samples = []
        cls = driver_class(kind)
        self.driver = cls("device", cls.Settings(driver=kind, **settings), self.samples.append)
        self.errors = self.driver.errors

    async def more(self, count=1):
        """The next samples to arrive."""
        start = len(self.samples)
        await until(lambda: len(self.samples) >= start + count)
        return self.samples[start : start + count]

    async def fault(self, *words):
        await until(lambda: self.driver.state == "fault" and all(word in self.driver.last_error for word in words))

    async def __aenter__(self):
        self._task = asyncio.create_task(self.driver.run())
        return self

    async def __aexit__(self, *exception):
        self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task


@asynccontextmanager
async def connected(emulator, **settings):
    async with emulator, Rig(emulator.driver, port=str(emulator.path), **settings) as rig:
        yield rig


class Wire(SerialEmulator):
    """No device at all: the test reads and writes the bytes."""

    def __init__(self, path, driver, answer=lambda data: b""):
        super().__init__(path)
        self.driver, self.answer, self.heard = driver, answer, b""

    async def play(self):
        pass

    def reset(self):
        pass

    def receive(self, data):
        self.heard += data
        self.write(self.answer(data))


def split(data, cuts):
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:end] for start, end in pairwise(edges)]
