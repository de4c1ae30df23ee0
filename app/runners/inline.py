"""Runs a light pipeline on the event loop, straight from its device's read callback."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from cellsense.app.runners.base import Runner
from cellsense.drivers.samples import Sample
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields

T = TypeVar("T")


class InlineRunner(Runner):
    """For models that take microseconds, which is less than a hop to a thread."""

    async def prepare(self) -> None:
        await super().prepare()
        try:
            await self._load(self.model, self._snapshot)
        except Exception as error:
            self.fault = self._meter.error(error)

    def feed(self, sample: Sample) -> None:
        fed_s = self._freshness.fed()
        if self.running and not self.fault:
            try:
                result = self._stage.process(sample)
                if self._stage.pipeline.repeating:
                    return
                if backlog := self._freshness.backlog():
                    result = self._no_answer(sample.t_s, "stale", backlog)
            except Exception as error:
                result = self._no_answer(sample.t_s, "fault", self._meter.error(error))
            self._publish(result, fed_s)

    def observe(self, result: Fields) -> None:
        self._journal.event(self.name, "observe", result=result)
        self._stage.observe(result)

    async def _ask(self, function: Callable[..., T], *args: Any) -> T:
        return function(self._stage, *args)

    async def _load(self, model: Model, snapshot: Fields | None = None) -> Fields:
        return self._stage.install(await asyncio.to_thread(self.cls, model, self.settings), snapshot)
