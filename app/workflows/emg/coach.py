"""Leads a wearer through timed cues, and keeps what the band recorded meanwhile."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from cellsense.app.dispatch import describe
from cellsense.app.hub import Topic
from cellsense.app.runners.base import Runner
from cellsense.app.workflows.emg.messages import Cues
from cellsense.core.commands import Refused
from cellsense.drivers.samples import EmgSample
from cellsense.inference.emg.cues import cued_holds
from cellsense.inference.emg.files import Hold
from cellsense.inference.emg.pipeline import Cueing

CHANGE_S = 1.2  # to read the cue and move the hand


class Coach:
    def __init__(self, band: Topic, runner: Runner, cues: Topic, state_folder: Path) -> None:
        self._state_folder = state_folder
        self._band, self._runner, self._topic = band, runner, cues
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

    async def lead(self, intents: Sequence[str], hold_s: float) -> list[Hold]:
        """Gives the holds. The pipeline gives no intent meanwhile, so that nothing is driven by a cued gesture."""
        samples: list[EmgSample] = []
        shown: list[dict[str, Any]] = []
        try:
            await self._runner.call("set_cueing", Cueing(cueing=True))
            with ExitStack() as listening:
                listening.callback(self._band.listen(samples.append))
                listening.callback(self._topic.listen(shown.append))
                await self._give_cues(intents, hold_s)
                self._show(phase="fitting")
        finally:
            await self._runner.call("set_cueing", Cueing(cueing=False))
        return cued_holds(samples, shown)

    async def _give_cues(self, intents: Sequence[str], hold_s: float) -> None:
        for step, (intent, following) in enumerate(zip(intents, [*intents[1:], None], strict=True), 1):
            for phase, seconds in ("change", CHANGE_S), ("hold", hold_s):
                self._show(phase=phase, intent=intent, next=following, step=step, steps=len(intents), seconds=seconds)
                await asyncio.sleep(seconds)
            if (result := self._runner.topic.latest)["status"] in ("stale", "stopped", "fault"):
                raise Refused(f"the cues were stopped: {result['detail']}")

    async def _carry_out(self, work: Callable[[], Awaitable[dict[str, Any]]]) -> None:
        try:
            self._show(phase="done", **await work())
        except Exception as error:
            self._show(phase="failed", error=describe(error, self._state_folder)[1])

    def _show(self, **facts: Any) -> None:
        self.now = Cues(**{"t_s": time.monotonic(), "wearer": self.now.wearer, **facts})
        self._topic.publish(self.now.model_dump())
