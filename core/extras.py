"""Libraries that the default install leaves out."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from cellsense.core.errors import InputError


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"{_advice(extra, f'--build-arg EXTRAS={extra}')} ({error})") from None


def missing_training_extra() -> str | None:
    """How to get it, if it is missing."""
    if all(map(find_spec, ("torch", "onnx", "sklearn", "matplotlib"))):
        return None
    return _advice("train", "--target train")


def _advice(extra: str, build_option: str) -> str:
    return (
        f"this needs the `{extra}` extra: run `pip install '.[{extra}]'` in CellSense's folder, "
        f"or build the image with `docker build {build_option} .`"
    )
