"""A pipeline at work: its model can change, it takes commands, and its results carry the common fields."""

from typing import Any

from pydantic import BaseModel

from cellsense.core.commands import Refused
from cellsense.drivers.samples import Frame, Sample
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields, Pipeline, PipelineSettings

PipelineClass = type[Pipeline[Any, Any]]


def no_answer(cls: PipelineClass, topic: str, model: str, t_s: float, status: str, detail: str | None) -> Fields:
    common = {"topic": topic, "seq": 0, "t_s": t_s, "model": model, "status": status, "detail": detail}
    return common | dict.fromkeys(cls.Result.model_fields)


class Stage:
    def __init__(self, topic: str, cls: PipelineClass, settings: PipelineSettings) -> None:
        self.topic = topic
        self.cls = cls
        self.settings = settings
        self._pipeline: Pipeline[Any, Any] | None = None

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
        elif self._pipeline:
            pipeline.restore(self._pipeline.snapshot())
        self._pipeline = pipeline
        return pipeline.snapshot()

    def process(self, sample: Sample) -> Fields:
        """`seq` is left for whoever publishes the result."""
        pipeline = self.pipeline
        fields = pipeline.process(sample)
        if fields["status"] == "ok":
            result = {"topic": self.topic, "seq": 0, "t_s": sample.t_s, "model": pipeline.model.name, **fields}
        else:
            result = no_answer(self.cls, self.topic, pipeline.model.name, sample.t_s, "", None) | fields
        if type(sample) is Frame:
            result |= {"file": sample.file} if sample.file else {"frame": sample.index}
        return result

    def call(self, command: str, request: BaseModel) -> Any:
        return getattr(self.pipeline, command)(request)

    def observe(self, result: Fields) -> None:
        self.pipeline.observe(result)

    def snapshot(self) -> Fields:
        return self.pipeline.snapshot()
