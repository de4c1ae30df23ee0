"""The table of pipelines. A kind's workflow, training, simulated data and pages are found under the same name."""

from pkgutil import resolve_name
from typing import Any, cast

from cellsense.core.errors import InputError
from cellsense.inference.pipeline import Pipeline

PIPELINES = {
    "force": "cellsense.inference.force.pipeline:ForcePipeline",
    "cursor": "cellsense.inference.cursor.pipeline:CursorPipeline",
    "pick": "cellsense.inference.pick.pipeline:PickPipeline",
    "emg": "cellsense.inference.emg.pipeline:EmgPipeline",
    "points": "cellsense.inference.points.pipeline:PointsPipeline",
}


def pipeline_class(kind: str) -> type[Pipeline[Any, Any]]:
    if kind not in PIPELINES:
        raise InputError(f"there is no pipeline {kind!r}; expected one of {', '.join(PIPELINES)}")
    return cast(type[Pipeline[Any, Any]], resolve_name(PIPELINES[kind]))
