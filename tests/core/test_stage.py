from dataclasses import dataclass

from pydantic import BaseModel

from cellsense.drivers.samples import Sample
from cellsense.inference.model import NO_MODEL, Model
from cellsense.inference.pipeline import Pipeline, PipelineSettings
from cellsense.inference.stage import Stage


@dataclass(slots=True)
class Reading(Sample):
    value: float


class Counted(BaseModel):
    count: int


class Counter(Pipeline):
    kind, sample_type, Result = "counter", Reading, Counted
    count = 0

    def process(self, sample):
        self.count += 1
        return {"status": "ok", "count": self.count}

    def discard_since(self, t_s):
        self.count = round(self.count / 2 + t_s)


def new_stage():
    stage = Stage("counter", Counter, PipelineSettings())
    stage.load(Model.find(NO_MODEL, "counter"))
    return stage


def test_blocks_give_the_results_of_single_samples_wherever_a_frozen_signal_begins_and_ends():
    samples = [Reading(row / 100, 0 if row // 100 % 2 else row) for row in range(500)]
    single = list(map(new_stage().process, samples))
    assert {result["status"] for result in single} == {"ok", "fault"}
    for size in (1, 7, 150, 500):
        stage = new_stage()
        assert [
            result for at in range(0, 500, size) for result in stage.process_block(samples[at : at + size])
        ] == single
