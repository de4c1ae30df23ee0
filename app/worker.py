"""Calls functions in another process."""

import asyncio
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from cellsense.core.commands import Refused
from cellsense.core.errors import InputError
from cellsense.core.memory import release_free_memory
from cellsense.core.process import Child

T = TypeVar("T")

MAX_OFFLOADS = 3
PING_TIMEOUT_S = 2.0
IDLE_FOR_S = 20.0  # long enough to serve a run of requests from one process, short enough to give its memory back


class WorkerLost(Refused):
    """The process died or hung."""


class Worker:
    """A process that holds one object, and calls functions with it as their first argument."""

    def __init__(self, child: Child) -> None:
        self.child = child

    @classmethod
    async def start(cls, subject: object) -> "Worker":
        return cls(await Child.start(_serve, subject))

    async def ask(self, function: Callable[..., T], *args: Any, timeout_s: float | None = None) -> T:
        """One question at a time. One that is not answered ends the process, lest its answer go to the next."""
        self.child.send((function, args))
        try:
            async with asyncio.timeout(timeout_s):
                answer: T
                answer, error = await self.child.receive()
        except BaseException as cause:
            await self.child.kill()
            if isinstance(cause, TimeoutError):
                raise WorkerLost(f"the worker gave no answer within {timeout_s:g} s") from None
            if isinstance(cause, EOFError):
                raise WorkerLost("the worker's process ended") from None
            raise
        if error:
            raise error
        return answer


class Offload:
    """`await offload(function, *args)` does heavy work at a low priority. Cancelling it stops the work."""

    def __init__(self) -> None:
        self._idle: dict[Worker, asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(MAX_OFFLOADS)

    async def __call__(self, function: Callable[..., T], *args: Any) -> T:
        async with self._slots:
            worker = await self._take()
            try:
                answer: T = await worker.ask(_without_subject, function, *args)
                return answer
            finally:
                self._idle[worker] = asyncio.create_task(self._retire(worker))

    async def close(self) -> None:
        for worker, retirement in list(self._idle.items()):
            retirement.cancel()
            await worker.child.kill()

    async def _take(self) -> Worker:
        while self._idle:
            worker, retirement = self._idle.popitem()
            retirement.cancel()
            with suppress(WorkerLost):  # it may have died or hung while it waited
                await worker.ask(bool, timeout_s=PING_TIMEOUT_S)
                return worker
        return await Worker.start(None)

    async def _retire(self, worker: Worker) -> None:
        await asyncio.sleep(IDLE_FOR_S)
        del self._idle[worker]
        await worker.child.kill()


def _without_subject(_: None, function: Callable[..., T], *args: Any) -> T:
    try:
        return function(*args)
    finally:
        release_free_memory()  # a fit takes 100 MB, and the process then waits for other work


def _serve(connection: Connection, subject: object) -> None:
    while True:
        function, args = connection.recv()
        try:
            connection.send((function(subject, *args), None))
        except (InputError, Refused, OSError) as error:
            connection.send((None, error))
        except Exception as error:  # not every error survives pickling
            failure = RuntimeError(f"{type(error).__name__}: {error}")
            failure.add_note(traceback.format_exc())
            connection.send((None, failure))
