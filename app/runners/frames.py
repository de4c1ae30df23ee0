"""Runs a vision pipeline in its worker, on the newest frame only."""

import asyncio
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from cellsense.app.devices import UNREADABLE, UNREADABLE_FRAMES
from cellsense.app.runners.freshness import STALE_AFTER_S, Freshness
from cellsense.app.runners.supervised import SupervisedRunner
from cellsense.app.worker import WorkerLost
from cellsense.drivers.recording.format import EncodedFrame
from cellsense.drivers.samples import Frame, FrameNotice
from cellsense.inference.pipeline import Fields
from cellsense.inference.stage import Stage

T = TypeVar("T")

VIEW_INTERVAL_S = 0.06  # every second frame at 30 a second


@dataclass(slots=True)
class Processed:
    result: Fields
    recorded: EncodedFrame | None
    preview: str | None


@dataclass(slots=True)
class Question:
    """For a frame, before its result is worked out."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    answer: asyncio.Future[Any] = field(default_factory=asyncio.Future)


class Taken(NamedTuple):
    frame: Frame
    encoded: EncodedFrame | None  # for the recording


class FrameRunner(SupervisedRunner):
    hung_after_s = 5.0

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._view = self._hub.topic(f"{self.name}.view")
        self._interval_s = self.cls.min_interval_s(self.settings)
        answer_within_s = max(STALE_AFTER_S, 1.5 * self._interval_s)
        self._freshness = Freshness(self._devices, self.settings.device, self._clock, answer_within_s)
        self._due_s = 0.0
        self._newest: FrameNotice | None = None
        self._taken: FrameNotice | None = None
        self._arrival = asyncio.Event()
        self._waiting_for_fresh = 0
        self._answering: asyncio.Task[None] | None = None

    def feed(self, notice: FrameNotice) -> None:
        fed_s = self._freshness.fed()
        if not notice.memory:
            self._arrival.clear()  # the last frame with pixels is no longer the newest
            return
        waiting = self._arrival.is_set() and self._ready.is_set()
        self._meter.drops += waiting and fed_s > self._due_s + self._interval_s  # skipping for the set rate is no drop
        self._newest = notice
        if self.running and not self._waiting_for_fresh:  # or a robot would wait for this frame to be processed twice
            self._arrival.set()

    async def fresh(self, function: Callable[..., T], *args: Any) -> T:
        """Call `function(pipeline, frame, *args)` with a frame that arrives from now on. The frame is processed next.

        Raises `TimeoutError` if no readable frame comes, and `Refused` if the pipeline is paused or broken.
        """
        for _ in range(UNREADABLE_FRAMES):
            self._waiting_for_fresh += 1
            try:
                await self._devices.next_frame(self.settings.device)
            finally:
                self._waiting_for_fresh -= 1
            question = Question(function, args)
            self._answering = answering = asyncio.create_task(self._answer(question))
            await asyncio.wait([answering, question.answer], return_when=asyncio.FIRST_COMPLETED)
            if question.answer.done():
                answer: T = question.answer.result()
                return answer
            answering.result()  # without an error, the frame was overwritten or damaged
        raise TimeoutError(UNREADABLE.format(self.settings.device))

    async def fresh_result(self) -> None:
        """Wait until the result for the frame of the last `fresh` is published."""
        if self._answering:
            await asyncio.wait([self._answering])

    async def _answer(self, question: Question) -> None:
        try:
            await self._process_newest(question)
        except Exception as error:
            if not question.answer.done():
                raise
            self._meter.error(error)

    async def _work(self) -> None:
        await super()._work()
        self._devices.want_frames(self.settings.device, self, from_s=self._due_s)
        while True:
            await asyncio.sleep(self._due_s - self._clock())
            await self._arrival.wait()
            self._arrival.clear()
            self._due_s = max(self._due_s + self._interval_s, self._clock())
            self._devices.want_frames(self.settings.device, self, from_s=self._due_s)
            try:
                if not self.fault:
                    await self._process_newest()
            except WorkerLost:
                return
            except Exception as error:
                failure = self._no_answer(self._clock(), "fault", self._meter.error(error))
                self._publish(failure, self._freshness.fed_s)

    async def _process_newest(self, question: Question | None = None) -> None:
        async with self._free_worker() as worker:
            if not question and (self._newest is self._taken or not self.running):
                return
            self._require_running()
            notice = self._taken = self._newest
            assert notice
            recorded = bool(self._journal.recording_of(self.name))
            if question:
                job = (notice, recorded, question.function, question.args)
                seen, answer = await worker.ask(_ask_about_frame, *job, timeout_s=self.hung_after_s)
                if seen:
                    question.answer.set_result(answer)
            shown = self._view.wanted and self._clock() - self._view.published_s > VIEW_INTERVAL_S
            processed = await worker.ask(_process_frame, notice, recorded, shown, timeout_s=self.hung_after_s)
        if processed is None:
            self._meter.drops += 1
            return
        if processed.recorded:
            self._journal.input(self.name, processed.recorded)
        result = processed.result
        if self._clock() - notice.t_s > STALE_AFTER_S:
            result = self._no_answer(notice.t_s, "stale", "the answer came too late")
        if self.running:
            self._publish(result, notice.t_s)
        if processed.preview:
            self._view.publish(result | {"width": notice.width, "height": notice.height, "jpeg": processed.preview})


# All that follows runs in the worker, so that the pixels stay there.

_asked_about: list[Taken] = []  # the frame between a question and its result


def _ask_about_frame(
    stage: Stage, notice: FrameNotice, recorded: bool, function: Callable[..., T], args: tuple[Any, ...]
) -> tuple[bool, T | None]:
    """Whether the frame could be read, and the answer."""
    if not (taken := _take(notice, recorded)):
        return False, None
    answer = function(stage.pipeline, taken.frame, *args)
    _asked_about[:] = [taken]
    return True, answer


def _process_frame(stage: Stage, notice: FrameNotice, recorded: bool, shown: bool) -> Processed | None:
    from cellsense.drivers.jpeg import to_jpeg

    if not (taken := _asked_about.pop() if _asked_about else _take(notice, recorded)):
        return None
    frame, encoded = taken
    result = stage.process(frame)
    preview = b64encode(encoded.jpeg if encoded else frame.jpeg or to_jpeg(frame.image)).decode() if shown else None
    return Processed(result, encoded, preview)


def _take(notice: FrameNotice, recorded: bool) -> Taken | None:
    from cellsense.drivers.camera.memory import read_frame
    from cellsense.drivers.jpeg import from_jpeg
    from cellsense.drivers.recording.frames import encode_for_recording

    if (frame := read_frame(notice)) is None:
        return None
    encoded = encode_for_recording(notice, frame) if recorded else None
    if encoded and not frame.jpeg:
        frame.image = from_jpeg(encoded.jpeg)  # the model must see exactly what a replay will
    return Taken(frame, encoded)
