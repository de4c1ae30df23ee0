"""The installed kinds of pipeline."""

from contextlib import suppress
from functools import cache

from cellsense.core import plugins
from cellsense.core.errors import InputError
from cellsense.kinds.kind import Kind
from cellsense.kinds.layout import Call


@cache
def find_kind(name: str) -> Kind:
    kind = plugins.load("pipelines", name)
    if not isinstance(kind, Kind):
        raise InputError(f"the entry point of the pipeline {name!r} names {kind!r}; expected a cellsense.Kind")
    return kind


@cache
def installed_kinds() -> dict[str, Kind]:
    """In the order of their registers. A broken plug-in is left out, and gives its error to whoever names it."""
    kinds = {}
    for name in plugins.installed("pipelines"):
        with suppress(InputError):
            kinds[name] = find_kind(name)
    return dict(sorted(kinds.items(), key=lambda item: item[1].first_register))


@cache
def installed_calls() -> dict[str, Call]:
    """What controllers can send to any kind. Where two kinds use one verb, this has the first one's."""
    calls: dict[str, Call] = {}
    for kind in installed_kinds().values():
        calls |= {verb: call for verb, call in kind.calls.items() if verb not in calls}
    return calls
