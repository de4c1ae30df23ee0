"""The pipeline class of each installed kind."""

from pkgutil import resolve_name

from cellsense.core.errors import InputError
from cellsense.inference.stage import PipelineClass
from cellsense.kinds.registry import find_kind


def pipeline_class(kind: str) -> PipelineClass:
    cls: PipelineClass = resolve_name(find_kind(kind).pipeline)
    if cls.kind != kind:
        raise InputError(f"the entry point {kind!r} leads to a pipeline whose `kind` is {cls.kind!r}; make them agree")
    return cls
