"""Devices behind a library whose calls block, and sometimes never return. They are read where they can be killed."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any, ClassVar, NamedTuple

from cellsense.core.errors import DeviceError, InputError
from cellsense.core.process import Child
from cellsense.drivers.base import Driver, SettingsT
from cellsense.drivers.samples import Sample

PROCESS_START_S = 10.0  # importing a large library on a busy edge PC

Reader = Callable[[], Generator[Any, None, None]]
"""Opens the device, yields its `details`, and then yields what it sends until it raises `DeviceError`."""


class Timeouts(NamedTuple):
    open_s: float
    first_message_s: float
    silence_s: float


class IsolatedDriver(Driver[SettingsT]):
    """Runs `reader()` in a process of its own, and passes what that yields to `take`."""

    niceness: ClassVar[int] = 0
    awaited: ClassVar[str] = "sample"  # as errors call it
    closing_s: ClassVar[float] = 0.0  # how long the reader gets to let go of its device when the daemon stops

    def __init__(self, name: str, settings: SettingsT, deliver: Callable[[Sample], None]) -> None:
        super().__init__(name, settings, deliver)
        self._child: Child | None = None
        self._open = False

    @abstractmethod
    def source(self) -> str:
        """What errors call the device."""

    @abstractmethod
    def timeouts(self) -> Timeouts: ...

    @abstractmethod
    def reader(self) -> Reader:
        """It is pickled, once for each process."""

    @abstractmethod
    def take(self, message: Any) -> None: ...

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            try:
                await self._ask_to_close()
            finally:
                await self._end_process()

    async def stream(self) -> None:
        """A silent process gets this one more try before it is killed: it may only be short of CPU."""
        timeouts = self.timeouts()
        message = await (self._receive(timeouts.silence_s) if self._open else self._first_message(timeouts))
        while True:
            self.take(message)
            message = await self._receive(timeouts.silence_s, last_try=False)

    async def _first_message(self, timeouts: Timeouts) -> Any:
        start_s = 0.0 if self._child else PROCESS_START_S
        if not self._child:  # it outlasts failed attempts, so that an absent device costs next to nothing
            self._child = await Child.start(serve, self.reader(), niceness=self.niceness)
        self._child.send(True)
        self.details |= await self._receive(start_s + timeouts.open_s)
        self._open = True
        return await self._receive(timeouts.first_message_s)

    async def _receive(self, timeout_s: float, last_try: bool = True) -> Any:
        assert self._child
        try:
            async with asyncio.timeout(timeout_s):
                message = await self._child.receive()
        except TimeoutError:
            if last_try:
                await self._end_process()
            raise DeviceError(f"{self.source()} gave no new {self.awaited} for {timeout_s:g} s") from None
        except EOFError:
            await self._end_process()
            raise DeviceError(f"the process that reads {self.source()} ended") from None
        if isinstance(message, DeviceError):
            self._open = False
            raise message
        return message

    async def _ask_to_close(self) -> None:
        if self._child and self._open and self.closing_s:
            self._child.send(False)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._child.process.wait(), self.closing_s)

    async def _end_process(self) -> None:
        child, self._child, self._open = self._child, None, False
        if child:
            await child.kill()


def serve(connection: Connection, reader: Reader) -> None:
    """For each request: send all that the reader yields, and at last a `DeviceError`."""
    while connection.recv():
        try:
            with closing(reader()) as messages:
                for message in messages:
                    connection.send(message)
                    if connection.poll():  # the daemon stops
                        return
            raise DeviceError("the stream ended")
        except (DeviceError, InputError) as error:
            connection.send(DeviceError(str(error)))
