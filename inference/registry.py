"""The table of pipelines. A kind's workflow, training, simulated data and pages are found under the same name."""

from pkgutil import resolve_name
from typing import Any, cast

from drivers.errors import InputError
from inference.pipeline import Pipeline

PIPELINES = {
    "force": "inference.force.pipeline:ForcePipeline",
    "cursor": "inference.cursor.pipeline:CursorPipeline",
    "pick": "inference.pick.pipeline:PickPipeline",
    "emg": "inference.emg.pipeline:EmgPipeline",
    "points": "inference.points.pipeline:PointsPipeline",
}


def pipeline_class(kind: str) -> type[Pipeline[Any, Any]]:
    if kind not in PIPELINES:
        raise InputError(f"there is no pipeline {kind!r}; expected one of {', '.join(PIPELINES)}")
    return cast(type[Pipeline[Any, Any]], resolve_name(PIPELINES[kind]))
