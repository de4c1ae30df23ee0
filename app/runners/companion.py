"""Runs a pipeline that shares another's model, and works only when its workflow asks."""

import time

from cellsense.app.runners.supervised import SupervisedRunner
from cellsense.app.tasks import to_the_end
from cellsense.core.encoding import to_json
from cellsense.drivers.samples import Sample
from cellsense.inference.pipeline import Fields
from cellsense.inference.stage import Stage

IDLE_AFTER_S = 3.0


class CompanionRunner(SupervisedRunner):
    hung_after_s = 20.0  # a completion at ChatEMG's own size takes seconds

    async def process(self, sample: Sample) -> Fields:
        """Run one sample through the pipeline, and publish the result."""
        return await to_the_end(self._process(sample))

    async def _process(self, sample: Sample) -> Fields:
        self._require_running()
        started_s = time.monotonic()
        result = await self._ask(Stage.process, sample)
        self.cell.recorder.input(self.name, to_json(sample))
        self._publish(result, started_s)
        return result

    def _staleness(self, now_s: float) -> str | None:
        return "nothing was asked for lately" if now_s - self._answered_s > IDLE_AFTER_S else None
