"""Keeps a heavy pipeline in a process of its own, and starts that again when it dies or hangs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, ClassVar, TypeVar

from cellsense.app.runners.base import Runner
from cellsense.app.tasks import shield
from cellsense.app.worker import Worker, WorkerLost
from cellsense.core.commands import Refused
from cellsense.core.memory import release_free_memory
from cellsense.core.reconnect import retry_delay_s
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields
from cellsense.inference.stage import Stage

T = TypeVar("T")

START_TIMEOUT_S = 20.0
LOAD_TIMEOUT_S = 60.0


class SupervisedRunner(Runner):
    hung_after_s: ClassVar[float]  # over anything but loading a model

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._worker: Worker
        self._ready = asyncio.Event()
        self._lock = asyncio.Lock()
        self._observing: asyncio.Task[None] | None = None

    def observe(self, result: Fields) -> None:
        async def tell() -> None:
            with suppress(Refused):
                await self._ask(Stage.observe, result)
                self._journal.event(self.name, "observe", result=result)

        if self._ready.is_set() and (self._observing is None or self._observing.done()):
            self._observing = asyncio.create_task(tell())

    # A question that is given up ends the worker, so these finish even if their caller does not wait.
    async def record_state(self) -> None:
        await shield(super().record_state())

    async def state(self) -> Fields:
        return await shield(super().state())

    async def supervise(self) -> None:
        failures = 0
        while True:
            self._worker = worker = await Worker.start(self._stage)
            try:
                await self._serve(worker)
            finally:
                self._ready.clear()
                await worker.child.kill()
            self._meter.restarts += 1
            failures = failures + 1 if self._clock() - self._freshness.answered_s > 2 * self.hung_after_s else 0
            await asyncio.sleep(retry_delay_s(failures))

    async def _serve(self, worker: Worker) -> None:
        """Returns when the worker has gone."""
        try:
            async with self._lock:
                await worker.ask(_load_model, self.model, self._snapshot, timeout_s=LOAD_TIMEOUT_S)
            self.fault = None
        except Exception as error:  # the worker stays, so that another model can be activated
            self.fault = self._meter.error(error)
        self._ready.set()
        working = asyncio.create_task(self._work())
        try:
            await worker.child.process.wait()
        finally:
            working.cancel()
        self.fault = self._meter.error(WorkerLost("the worker died or hung, and is being started again"))

    async def _work(self) -> None:
        """What each new worker does unasked."""
        with suppress(Refused):
            await self.record_state()

    @asynccontextmanager
    async def _free_worker(self) -> AsyncIterator[Worker]:
        try:
            async with asyncio.timeout(START_TIMEOUT_S):
                await self._ready.wait()
        except TimeoutError:
            raise WorkerLost(f"the worker of {self.name} has not started") from None
        async with self._lock:
            yield self._worker

    async def _ask(self, function: Callable[..., T], *args: Any) -> T:
        async with self._free_worker() as worker:
            return await worker.ask(function, *args, timeout_s=self.hung_after_s)

    async def _load(self, model: Model, snapshot: Fields | None = None) -> Fields:
        async with self._free_worker() as worker:
            return await worker.ask(_load_model, model, snapshot, timeout_s=LOAD_TIMEOUT_S)

    def _require_running(self) -> None:
        if not self.running:
            raise Refused(f"{self.name} is paused")


def _load_model(stage: Stage, model: Model, snapshot: Fields | None) -> Fields:
    """Runs in the worker."""
    snapshot = stage.load(model, snapshot)
    release_free_memory()
    return snapshot
