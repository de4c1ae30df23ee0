"""The installed drivers. Each is imported only when it is named."""

from typing import Any, cast

from cellsense.core import plugins
from cellsense.drivers.base import Driver


def driver_class(name: str) -> type[Driver[Any]]:
    return cast(type[Driver[Any]], plugins.load("drivers", name))
