"""Validation errors in the user's words."""

import re
from collections.abc import Sequence
from typing import Any, get_args

from pydantic import AfterValidator, BaseModel, ValidationError
from pydantic_core import ErrorDetails

MAX_PROBLEMS = 5

# By pydantic's type of error. The fields come from the error's context.
CAUSES = {
    "missing": "this is required",
    "extra_forbidden": "unknown key",
    "greater_than": "expected more than {gt}",
    "greater_than_equal": "expected at least {ge}",
    "less_than": "expected less than {lt}",
    "less_than_equal": "expected at most {le}",
    "multiple_of": "expected a multiple of {multiple_of}",
    "finite_number": "expected a finite number",
    "string_too_short": "expected {min_length} or more characters",
    "string_too_long": "expected at most {max_length} characters",
    "string_pattern_mismatch": "expected text of the form {pattern}",
    "too_short": "expected {min_length} or more entries",
    "too_long": "expected at most {max_length} entries",
    "literal_error": "expected {expected}",
    "enum": "expected {expected}",
    "path_not_file": "there is no such file",
    "path_not_directory": "there is no such folder",
    "ip_any_address": "expected an IP address",
    "ip_any_network": "expected an IP address, or a network such as 192.168.0.0/24",
    "json_invalid": "this is not JSON: {error}",
    "value_error": "{error}",
    "assertion_error": "{error}",
}
# By the first word of types such as `int_parsing` and `int_type`.
EXPECTED_TYPES = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string": "text",
    "path": "a path",
    **dict.fromkeys(["list", "tuple", "set"], "a list"),
    **dict.fromkeys(["dict", "model", "dataclass"], "keys and values"),
}


def explain(error: ValidationError, prefix: str = "", model: type[BaseModel] | None = None) -> str:
    """Name each wrong key and what was expected of it. Given the `model`, an unknown key lists the known ones."""
    lines = []
    for problem in error.errors(include_url=False, include_input=False)[:MAX_PROBLEMS]:
        path = [str(part) for part in problem["loc"] if not _is_type_name(part)]
        key, cause = ".".join(filter(None, [prefix, *path]))[:200], _cause(problem)
        if problem["type"] == "extra_forbidden" and (keys := _known_keys(model, problem["loc"][:-1])):
            cause += f"; expected one of {', '.join(keys)}"
        lines.append(f"{key}: {cause}" if key else cause)
    return "; ".join(lines)


def _cause(problem: ErrorDetails) -> str:
    kind, context = problem["type"], problem.get("ctx", {})
    if kind == "string_too_short" and context["min_length"] == 1:
        return "this cannot be empty"
    if kind in CAUSES:
        plain = {name: f"{value:.15g}" if isinstance(value, float) else value for name, value in context.items()}
        return CAUSES[kind].format_map(plain)
    if expected := EXPECTED_TYPES.get(kind.partition("_")[0]):
        return f"expected {expected}"
    return problem["msg"]


def _is_type_name(part: int | str) -> bool:
    """pydantic puts `[key]` and the members of a union, such as `list[int]`, in an error's path."""
    return isinstance(part, str) and (part.endswith("]") or part.startswith("constrained-"))


def text_like(pattern: str, expected: str) -> AfterValidator:
    """A check for `Annotated[str, ...]` whose error says what is `expected` in words, and does not show the pattern."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(check)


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
