"""Finds drivers and kinds through entry points. The built-in ones are found the same way."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from cellsense.core.errors import InputError


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    """By name. Nothing is imported yet. CellSense's own come first, and no plug-in takes one of their names."""
    found: dict[str, EntryPoint] = {}
    for entry in sorted(entry_points(group=f"cellsense.{group}"), key=lambda e: not e.module.startswith("cellsense.")):
        found.setdefault(entry.name, entry)
    return found


def load(group: str, name: str) -> Any:
    entries, noun = installed(group), group.removesuffix("s")
    if name not in entries:
        raise InputError(f"there is no {noun} {name!r}; expected one of {', '.join(entries)}")
    try:
        return entries[name].load()
    except Exception as error:  # someone else's module can fail in any way
        raise InputError(
            f"the {noun} {name!r} is installed, but {entries[name].value} does not load: {error}"
        ) from None
