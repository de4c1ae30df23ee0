"""The layout and the ROS topics of a kind that declares none, from the fields of its `Result`, in their order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from cellsense.kinds.layout import Layout, Value, at, real, word
from cellsense.kinds.ros import Json, RosTopic, plain, table

DECIMALS = 4
ROS_TYPES = {"boolean": "Bool", "integer": "Int64", "number": "Float64", "string": "String"}


@dataclass(frozen=True, slots=True)
class Field:
    """One value, or a list of any length, somewhere in a result."""

    path: tuple[str | int, ...]
    schema: Json
    nullable: bool

    @property
    def name(self) -> str:
        """The links know a length by its ending, so `position_mm` gives `position_0_mm`."""
        words = "_".join(map(str, self.path)).split("_") if self.path else ["value"]
        return "_".join(sorted(words, key=lambda word: word == "mm"))


@cache
def derive_layout(result: Any) -> Layout:
    """Free text has no number, and is left out. So is every list after the first."""
    fields, items = _fields_of(result)
    values = tuple(value for field in fields for value in _values(field))
    if not items:
        return Layout(values)
    (key, item_fields), *_ = items.items()
    count = Value("count", "INT", f"How many {key} follow", lambda result: len(result[key] or ()))
    return Layout((*values, count), key, tuple(value for field in item_fields for value in _values(field)))


def derive_ros(result: Any) -> dict[str, RosTopic]:
    """A topic for each value, and a table for each list. A null number is NaN."""
    fields, items = _fields_of(result)
    topics = {_in_metres(field.name): _ros_topic(field) for field in fields if field.schema.get("type") in ROS_TYPES}
    return topics | {key: _ros_table(key, item_fields) for key, item_fields in items.items()}


def _fields_of(result: Any) -> tuple[list[Field], dict[str, list[Field]]]:
    """The single values, and the values of an item of each list at the top level."""
    schema = result.model_json_schema()

    def walk(node: Json, path: tuple[str | int, ...], nullable: bool) -> Iterator[Field]:
        if "$ref" in node or "anyOf" in node:
            inner = node["anyOf"][0] if "anyOf" in node else schema["$defs"][node["$ref"].rpartition("/")[2]]
            described = inner | {"description": node.get("description", "")}
            yield from walk(described, path, nullable or {"type": "null"} in node.get("anyOf", ()))
        elif "properties" in node or "prefixItems" in node:
            children = node["properties"].items() if "properties" in node else enumerate(node["prefixItems"])
            for key, child in children:
                yield from walk(child, (*path, key), nullable)
        else:
            yield Field(path, node, nullable)

    fields = list(walk(schema, (), False))
    lists = [field for field in fields if field.schema.get("type") == "array" and len(field.path) == 1]
    return fields, {str(field.path[0]): list(walk(field.schema["items"], (), False)) for field in lists}


def _values(field: Field) -> list[Value]:
    name, read, meaning = field.name, at(*field.path), field.schema.get("description", "")
    match field.schema:
        case {"type": "string", "enum": words}:
            return [word(name, {each: code for code, each in enumerate(words, 1)}, read)]  # null is 0
        case {"type": "boolean" | "integer" as type}:
            value = Value(name, "INT" if type == "boolean" else "DINT", meaning, read)
        case {"type": "number"}:
            value = real(name, meaning, DECIMALS, read)
        case _:
            return []
    known = Value(f"has_{name.removesuffix('_mm')}", "INT", f"0 if `{name}` is null", lambda it: read(it) is not None)
    return [value, known] if field.nullable else [value]


def _ros_topic(field: Field) -> RosTopic:
    type, read = field.schema["type"], at(*field.path)
    if type == "string":
        return plain("String", lambda result: read(result) or "")
    if type == "number" or field.nullable or field.name.endswith("_mm"):
        return plain("Float64", lambda result: _ros_number(field, result))
    return plain(ROS_TYPES[type], read)


def _ros_table(key: str, fields: list[Field]) -> RosTopic:
    numbers = [field for field in fields if field.schema.get("type") in ("boolean", "integer", "number")]
    return table(
        [_in_metres(field.name) for field in numbers],
        lambda result: [[_ros_number(field, item) for field in numbers] for item in result[key] or ()],
    )


def _ros_number(field: Field, fields: Any) -> float:
    number = at(*field.path)(fields)
    return float("nan") if number is None else number / (1000 if field.name.endswith("_mm") else 1)


def _in_metres(name: str) -> str:
    return name.removesuffix("m") if name.endswith("_mm") else name
