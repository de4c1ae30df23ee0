"""Validation errors in the user's words."""

from collections.abc import Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

MAX_PROBLEMS = 5


def explain(error: ValidationError, prefix: str = "", model: type[BaseModel] | None = None) -> str:
    """Name each wrong key and what was expected of it. Given the `model`, an unknown key lists the known ones."""
    lines = []
    for problem in error.errors()[:MAX_PROBLEMS]:
        key, cause = (
            ".".join(filter(None, [prefix, *map(str, problem["loc"])])),
            problem["msg"].removeprefix("Value error, "),
        )
        if problem["type"] == "extra_forbidden" and (keys := _known_keys(model, problem["loc"][:-1])):
            cause = f"unknown key; expected one of {', '.join(keys)}"
        lines.append(f"{key[:200] or 'input'}: {cause}")
    return "; ".join(lines)


def nested_model(annotation: Any) -> type[BaseModel] | None:
    """The model in a field's type, which may be optional."""
    return next((each for each in (annotation, *get_args(annotation)) if hasattr(each, "model_fields")), None)


def _known_keys(model: type[BaseModel] | None, path: Sequence[int | str]) -> list[str]:
    if model is None:
        return []
    if not path:
        return list(model.model_fields)
    field = model.model_fields.get(str(path[0]))
    return _known_keys(nested_model(field.annotation) if field else None, path[1:])
