"""Runs a pipeline that shares another's model, and works only when its workflow asks."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from cellsense.app.runners.freshness import OnRequest
from cellsense.app.runners.supervised import SupervisedRunner
from cellsense.app.tasks import shield
from cellsense.core.encoding import to_json
from cellsense.drivers.samples import Sample
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields
from cellsense.inference.stage import Stage

T = TypeVar("T")


class CompanionRunner(SupervisedRunner):
    """Its worker starts at the first request, since many cells never make one."""

    hung_after_s = 20.0  # a completion at ChatEMG's own size takes seconds

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._freshness = OnRequest(self._devices, self.settings.device, self._clock)
        self._needed = asyncio.Event()

    async def supervise(self) -> None:
        await self._needed.wait()
        await super().supervise()

    async def process(self, sample: Sample) -> Fields:
        """Run one sample through the pipeline, and publish the result."""
        return await shield(self._process(sample))

    async def _process(self, sample: Sample) -> Fields:
        self._require_running()
        started_s = self._clock()
        result = await self._ask(Stage.process, sample)
        self._journal.input(self.name, to_json(sample))
        self._publish(result, started_s)
        return result

    async def _ask(self, function: Callable[..., T], *args: Any) -> T:
        self._needed.set()
        return await super()._ask(function, *args)

    async def _take_snapshot(self) -> Fields:
        return await super()._take_snapshot() if self._needed.is_set() else self._snapshot

    async def _load(self, model: Model, snapshot: Fields | None = None) -> Fields:
        return await super()._load(model, snapshot) if self._needed.is_set() else self._snapshot
