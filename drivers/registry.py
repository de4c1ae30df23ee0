"""The installed drivers. Each is imported only when it is named."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

from cellsense.core import plugins
from cellsense.core.errors import InputError
from cellsense.drivers.base import Driver
from cellsense.drivers.samples import Sample


def driver_class(name: str) -> type[Driver[Any]]:
    return cast(type[Driver[Any]], plugins.load("drivers", name))


def installed_drivers() -> Iterator[tuple[str, type[Driver[Any]]]]:
    """A broken plug-in is left out, and gives its error to whoever names it."""
    for name in plugins.installed("drivers"):
        with suppress(InputError):
            yield name, driver_class(name)


def sample_types() -> Iterator[type[Sample]]:
    """Of the installed drivers. One that plays a recording has none of its own."""
    return (cls.sample_type for _, cls in installed_drivers() if hasattr(cls, "sample_type"))
