"""Runs a heavy pipeline in a supervised process, on the newest frame only."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from app.runner import STALE_AFTER_S, Runner
from app.tasks import to_the_end
from app.worker import Worker, WorkerLost
from drivers.base import retry_delay_s
from drivers.commands import Refused
from drivers.encoding import to_json
from drivers.samples import FrameNotice, Sample
from inference.model import Model
from inference.pipeline import Fields
from inference.stage import Stage, no_answer

if TYPE_CHECKING:
    from app.cell import Cell

T = TypeVar("T")

FRAME_TIMEOUT_S = 5.0  # a worker that takes longer over a frame has hung
CALL_TIMEOUT_S = 60.0
START_TIMEOUT_S = 20.0
VIEW_INTERVAL_S = 0.06  # every second frame at 30 a second
COMPANION_STALE_AFTER_S = 3.0


@dataclass(slots=True)
class Processed:
    result: Fields
    jpeg: bytes | None
    preview: str | None
    answer: Any


class WorkerRunner(Runner):
    def __init__(self, cell: "Cell", stage: Stage, model: Model) -> None:
        super().__init__(cell, stage, model)
        self._takes_frames = self.cls.sample_type.__name__ == "Frame"
        self._view = cell.hub.topic(f"{self.name}.view") if self._takes_frames else None
        self._interval_s = self.cls.min_interval_s(self.settings)
        self._worker: Worker | None = None
        self._ready = asyncio.Event()
        self._turn = asyncio.Lock()
        self._newest: FrameNotice | None = None
        self._taken: FrameNotice | None = None
        self._arrival = asyncio.Event()
        self._observing: asyncio.Task[None] | None = None

    def feed(self, sample: Sample) -> None:
        assert isinstance(sample, FrameNotice)
        self._fed_s = time.monotonic()
        self.drops += self._arrival.is_set() and self._ready.is_set() and not self._interval_s
        self._newest = sample
        if self.running:
            self._arrival.set()

    def observe(self, result: Fields) -> None:
        async def tell() -> None:
            with suppress(Refused):
                await self._ask(Stage.observe, result)
                self._journal("observe", result=result)

        if self._ready.is_set() and (self._observing is None or self._observing.done()):
            self._observing = asyncio.create_task(tell())

    async def supervise(self) -> None:
        failures = 0
        while True:
            self._worker = worker = await Worker.start(self._stage)
            try:
                await self._serve(worker)
            finally:
                self._ready.clear()
                await worker.child.kill()
            self.restarts += 1
            failures = failures + 1 if time.monotonic() - self._answered_s > FRAME_TIMEOUT_S * 2 else 0
            await asyncio.sleep(retry_delay_s(failures))

    async def _serve(self, worker: Worker) -> None:
        """Returns when the worker has gone."""
        try:
            async with self._turn:
                await worker.ask(Stage.load, self.model, self._state, timeout_s=CALL_TIMEOUT_S)
            self.fault = None
        except Exception as error:  # the worker stays, so that another model can be activated
            self._note(error)
            self.fault = self.last_error
        self._ready.set()
        frames = asyncio.create_task(self._take_frames())
        try:
            await worker.child.process.wait()
        finally:
            frames.cancel()
        self.fault = self.last_error = "the worker died or hung, and is being started again"

    async def _take_frames(self) -> None:
        if not self.fault:
            await self.record_state()
        due_s = 0.0
        while True:
            await asyncio.sleep(due_s - time.monotonic())
            await self._arrival.wait()
            self._arrival.clear()
            due_s = max(due_s + self._interval_s, time.monotonic())
            try:
                if not self.fault:
                    await self._process_newest(None, ())
            except WorkerLost:
                return
            except Exception as error:
                self._publish(self._failure(time.monotonic(), error), self._fed_s)

    async def fresh(self, function: Callable[..., T], *args: Any) -> T:
        """Raises `TimeoutError` if the camera is silent, and `Refused` if the pipeline is paused or broken."""
        while True:
            await self.cell.next_frame(self.settings.device)
            if processed := await to_the_end(self._process_newest(function, args)):
                answer: T = processed.answer
                return answer

    async def _process_newest(self, function: Callable[..., Any] | None, args: tuple[Any, ...]) -> Processed | None:
        async with await self._worker_turn():
            if function is None and (self._newest is self._taken or not self.running):
                return None
            self._require_running()
            self._taken = self._newest
            notice, view, recorded = self._newest, self._view, self.name in self.cell.recorder.pipelines
            assert self._worker and view and notice
            shown = view.wanted and time.monotonic() - view.published_s > VIEW_INTERVAL_S
            job = (notice, recorded, shown, function, args)
            processed = await self._worker.ask(_process_frame, *job, timeout_s=FRAME_TIMEOUT_S)
        if processed is None:
            self.drops += 1
            return None
        if processed.jpeg:
            self.cell.recorder.input(self.name, (notice, processed.jpeg))
        result = processed.result
        if time.monotonic() - notice.t_s > STALE_AFTER_S:
            result = no_answer(self.cls, self.name, self.model.name, notice.t_s, "stale", "the answer came too late")
        if self.running:
            self._publish(result, notice.t_s)
        if processed.preview:
            view.publish(result | {"width": notice.width, "height": notice.height, "jpeg": processed.preview})
        return processed

    async def process(self, sample: Sample) -> Fields:
        return await to_the_end(self._process(sample))

    async def _process(self, sample: Sample) -> Fields:
        self._require_running()
        started_s = time.monotonic()
        result = await self._ask(Stage.process, sample)
        self.cell.recorder.input(self.name, to_json(sample))
        self._publish(result, started_s)
        return result

    def _require_running(self) -> None:
        if not self.running:
            raise Refused(f"{self.name} is paused")

    async def _worker_turn(self) -> asyncio.Lock:
        try:
            async with asyncio.timeout(START_TIMEOUT_S):
                await self._ready.wait()
        except TimeoutError:
            raise WorkerLost(f"the worker of {self.name} has not started") from None
        return self._turn

    async def _ask(self, function: Callable[..., T], *args: Any) -> T:
        async with await self._worker_turn():
            assert self._worker
            return await self._worker.ask(function, *args, timeout_s=CALL_TIMEOUT_S)

    async def _load(self, model: Model, state: Fields | None = None) -> Fields:
        return await self._ask(Stage.load, model, state)

    def _problem(self, now_s: float) -> tuple[str, str] | None:
        if not self._takes_frames and self.running and not self.fault:
            idle = now_s - self._answered_s > COMPANION_STALE_AFTER_S
            return ("stale", "nothing was asked for lately") if idle else None
        late = now_s - self._answered_sample_s > max(STALE_AFTER_S, 1.5 * self._interval_s)
        return super()._problem(now_s) or (("stale", "the worker is starting or overloaded") if late else None)


def _process_frame(
    stage: Stage, notice: FrameNotice, recorded: bool, shown: bool, function: Callable[..., Any] | None, args: Any
) -> Processed | None:
    """Runs in the worker, so that the pixels stay there."""
    from drivers.camera.memory import read_frame
    from drivers.jpeg import RECORDING_QUALITY, from_jpeg, to_jpeg

    if (frame := read_frame(notice)) is None:
        return None
    jpeg = to_jpeg(frame.image, RECORDING_QUALITY) if recorded else None
    if jpeg:
        frame.image = from_jpeg(jpeg)  # the model must see exactly what a replay will
    result = stage.process(frame)
    preview = b64encode(jpeg or to_jpeg(frame.image)).decode() if shown else None
    return Processed(result, jpeg, preview, function and function(stage.pipeline, frame, result, *args))
