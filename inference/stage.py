"""Runs a pipeline: checks its input's signal, swaps its model, passes on commands and adds the common result fields."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from pydantic import BaseModel, TypeAdapter

from cellsense.core.commands import Refused
from cellsense.drivers.samples import Frame, Sample
from cellsense.inference.liveness import Liveness
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields, Pipeline, PipelineSettings

PipelineClass = type[Pipeline[Any, Any]]

LIVENESS = TypeAdapter(Liveness)


def no_answer(cls: PipelineClass, topic: str, model: str, t_s: float, status: str, detail: str | None) -> Fields:
    common = {"topic": topic, "seq": 0, "t_s": t_s, "model": model, "status": status, "detail": detail}
    return common | dict.fromkeys(cls.Result.model_fields)


class Stage:
    def __init__(self, topic: str, cls: PipelineClass, settings: PipelineSettings) -> None:
        self.topic = topic
        self.cls = cls
        self.settings = settings
        self._pipeline: Pipeline[Any, Any] | None = None
        self._liveness = Liveness()

    @property
    def pipeline(self) -> Pipeline[Any, Any]:
        if self._pipeline is None:
            raise Refused(f"{self.topic} has no working model")
        return self._pipeline

    def load(self, model: Model, state: Fields | None = None) -> Fields:
        """Change the model and carry on, from `state` if given. If anything fails, the old model stays.

        Returns the snapshot that it carries on from.
        """
        return self.install(self.cls(model, self.settings), state)

    def install(self, pipeline: Pipeline[Any, Any], state: Fields | None = None) -> Fields:
        if state:
            pipeline.restore(pipeline.snapshot() | state)
            self._liveness = LIVENESS.validate_python(state.get("liveness", {}))
        elif self._pipeline:
            pipeline.restore(self._pipeline.snapshot())
        self._pipeline = pipeline
        return self.snapshot()

    def process(self, sample: Sample) -> Fields:
        """`seq` is left for whoever publishes the result."""
        pipeline, earlier = self.pipeline, self._liveness.problem
        problem = self._check_signal(sample)
        fields = self._fault(problem, begins=not earlier) if problem else pipeline.process(sample)
        return self._result(pipeline.model.name, sample, fields)

    def process_block(self, samples: Sequence[Sample]) -> list[Fields]:
        """The same for several samples. The pipeline gets each unbroken run of sound ones at once."""
        pipeline, earlier, answers = self.pipeline, self._liveness.problem, list[Fields]()
        for problem, run in groupby(samples, self._check_signal):
            if problem:
                fault = self._fault(problem, begins=not earlier)
                answers += [fault for _ in run]
            else:
                answers += pipeline.process_block(list(run))
            earlier = problem
        model = pipeline.model.name
        return [self._result(model, sample, fields) for sample, fields in zip(samples, answers, strict=True)]

    def _check_signal(self, sample: Sample) -> str | None:
        """Takes a sample, and says what is wrong while the signal is frozen or saturated."""
        if not self.cls.heavy:  # such a pipeline gets only some of its device's samples
            self._liveness.add(sample)
        return self._liveness.problem

    def _fault(self, problem: str, begins: bool) -> Fields:
        """What stands in place of the pipeline's answer."""
        if begins:
            self.pipeline.discard_since(self._liveness.sound_until_s)
        self.pipeline.repeating = False
        return {"status": "fault", "detail": problem}

    def _result(self, model: str, sample: Sample, fields: Fields) -> Fields:
        if fields["status"] == "ok":
            result = {"topic": self.topic, "seq": 0, "t_s": sample.t_s, "model": model, **fields}
        else:
            result = no_answer(self.cls, self.topic, model, sample.t_s, "", None) | fields
        if type(sample) is Frame:
            result |= {"file": sample.file} if sample.file else {"frame": sample.index}
        return result

    def call(self, command: str, request: BaseModel) -> Any:
        return getattr(self.pipeline, command)(request)

    def observe(self, result: Fields) -> None:
        self.pipeline.observe(result)

    def snapshot(self) -> Fields:
        return self.pipeline.snapshot() | {"liveness": LIVENESS.dump_python(self._liveness)}
