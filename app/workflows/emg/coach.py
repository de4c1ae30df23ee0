"""Leads a wearer through timed cues, and keeps what the band and the pipeline made of them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from typing import Any

from cellsense.app.dispatch import describe
from cellsense.app.hub import Topic
from cellsense.app.workflows.emg.messages import Cues
from cellsense.core.commands import Refused
from cellsense.drivers.samples import EmgSample
from cellsense.inference.emg.cues import cued_holds
from cellsense.inference.emg.files import Hold
from cellsense.inference.emg.scoring import Confusion
from cellsense.inference.emg.signal import Intent
from cellsense.inference.pipeline import Fields

CHANGE_S = 1.2  # to read the cue and move the hand


class Coach:
    def __init__(self, band: Topic, results: Topic, cues: Topic) -> None:
        self._band, self._results, self._topic = band, results, cues
        self._task: asyncio.Task[None] | None = None
        self.now = Cues(t_s=time.monotonic())
        self._show()

    def begin(self, wearer: str | None, work: Callable[[], Awaitable[dict[str, Any]]]) -> None:
        """Run `work` in the background, and show the fields that it gives or the error that it raises."""
        if self._task and not self._task.done():
            raise Refused("cues are already being given; wait for them, or cancel them")
        self.now = Cues(t_s=time.monotonic(), phase="change", wearer=wearer)
        self._task = asyncio.create_task(self._carry_out(work))

    async def cancel(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._show(phase="idle", wearer=None)

    async def lead(self, intents: Sequence[Intent], hold_s: float) -> tuple[list[Hold], Confusion]:
        """The holds, and how the live model answered them."""
        samples: list[EmgSample] = []
        shown: list[dict[str, Any]] = []
        confusion = Confusion()

        def count(result: Fields) -> None:
            if self.now.phase == "hold" and self.now.intent:
                confusion.count(self.now.intent, result)

        with ExitStack() as listening:
            for topic, listener in (self._band, samples.append), (self._topic, shown.append), (self._results, count):
                listening.callback(topic.listen(listener))
            for step, (intent, following) in enumerate(zip(intents, [*intents[1:], None], strict=True), 1):
                for phase, seconds in ("change", CHANGE_S), ("hold", hold_s):
                    self._show(
                        phase=phase, intent=intent, next=following, step=step, steps=len(intents), seconds=seconds
                    )
                    await asyncio.sleep(seconds)
                if (result := self._results.latest)["status"] in ("stale", "stopped", "fault"):
                    raise Refused(f"the cues were stopped: {result['detail']}")
            self._show(phase="fitting")
        return cued_holds(samples, shown), confusion

    async def _carry_out(self, work: Callable[[], Awaitable[dict[str, Any]]]) -> None:
        try:
            self._show(phase="done", **await work())
        except Exception as error:
            self._show(phase="failed", error=describe(error)[1])

    def _show(self, **facts: Any) -> None:
        self.now = Cues(**{"t_s": time.monotonic(), "wearer": self.now.wearer, **facts})
        self._topic.publish(self.now.model_dump())
