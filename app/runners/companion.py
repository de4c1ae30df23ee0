"""Runs a pipeline that shares another's model, and works only when its workflow asks."""

from typing import Any

from cellsense.app.runners.freshness import OnRequest
from cellsense.app.runners.supervised import SupervisedRunner
from cellsense.app.tasks import shield
from cellsense.core.encoding import to_json
from cellsense.drivers.samples import Sample
from cellsense.inference.pipeline import Fields
from cellsense.inference.stage import Stage


class CompanionRunner(SupervisedRunner):
    hung_after_s = 20.0  # a completion at ChatEMG's own size takes seconds

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._freshness = OnRequest(self._devices, self.settings.device, self._clock)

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
