"""Libraries that the default install leaves out."""

from importlib import import_module
from typing import Any

from cellsense.core.errors import InputError


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        advice = f"run `pip install '.[{extra}]'` in CellSense's folder"
        raise InputError(f"this needs the `{extra}` extra: {advice} ({error})") from None
