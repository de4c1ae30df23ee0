"""Runs a pipeline: checks its input's signal, swaps its model, passes on commands and adds the common result fields."""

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
        pipeline = self.pipeline
        fields = self._check_signal(sample) or pipeline.process(sample)
        if fields["status"] == "ok":
            result = {"topic": self.topic, "seq": 0, "t_s": sample.t_s, "model": pipeline.model.name, **fields}
        else:
            result = no_answer(self.cls, self.topic, pipeline.model.name, sample.t_s, "", None) | fields
        if type(sample) is Frame:
            result |= {"file": sample.file} if sample.file else {"frame": sample.index}
        return result

    def _check_signal(self, sample: Sample) -> Fields | None:
        """A fault in place of the pipeline's answer, while the signal is frozen or saturated."""
        if self.cls.heavy:  # it gets only some of its device's samples
            return None
        liveness = self._liveness
        was_sound = not liveness.problem
        liveness.add(sample)
        if not liveness.problem:
            return None
        if was_sound:
            self.pipeline.discard_since(liveness.sound_until_s)
        self.pipeline.repeating = False
        return {"status": "fault", "detail": liveness.problem}

    def call(self, command: str, request: BaseModel) -> Any:
        return getattr(self.pipeline, command)(request)

    def observe(self, result: Fields) -> None:
        self.pipeline.observe(result)

    def snapshot(self) -> Fields:
        return self.pipeline.snapshot() | {"liveness": LIVENESS.dump_python(self._liveness)}
