"""Runs a light pipeline on the event loop, straight from its device's read callback."""

import asyncio
import time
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
            await self._load(self.model, self._state)
        except Exception as error:
            self._note(error)
            self.fault = self.last_error

    def feed(self, sample: Sample) -> None:
        self._fed_s = time.monotonic()
        if self.running and not self.fault:
            try:
                result = self._stage.process(sample)
                if self._stage.pipeline.repeating:
                    return
            except Exception as error:
                result = self._failure(sample.t_s, error)
            self._publish(result, self._fed_s)

    def observe(self, result: Fields) -> None:
        self._journal("observe", result=result)
        self._stage.observe(result)

    async def _ask(self, function: Callable[..., T], *args: Any) -> T:
        return function(self._stage, *args)

    async def _load(self, model: Model, state: Fields | None = None) -> Fields:
        return self._stage.install(await asyncio.to_thread(self.cls, model, self.settings), state)
