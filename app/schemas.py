"""JSON schemas of what topics carry, for recordings and the API's description."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import TupleSchema

from cellsense.inference.stage import PipelineClass

COMMON: dict[str, Any] = {"topic": (str, ...), "seq": (int, ...), "t_s": (float, ...)}


class PlainArrays(GenerateJsonSchema):
    """A tuple of like items becomes an array of fixed length, which far more tools understand."""

    def tuple_schema(self, schema: TupleSchema) -> JsonSchemaValue:
        array = super().tuple_schema(schema)
        if (items := array.get("prefixItems")) and items.count(items[0]) == len(items):
            array["items"] = array.pop("prefixItems")[0]
        return array


@cache
def result_model(cls: PipelineClass) -> Any:
    """A pipeline's own fields are null unless `status` is `ok`."""
    own = {name: (field.annotation | None, None) for name, field in cls.Result.model_fields.items()}  # type: ignore[operator]
    fields: dict[str, Any] = COMMON | {"status": (str, ...), "model": (str, ...), "detail": (str | None, None)} | own
    return create_model(cls.__name__.removesuffix("Pipeline") + "Message", **fields)


@cache
def flat_schema(cls: type) -> JsonSchemaValue:
    """The part of JSON Schema that Foxglove and Lichtblick read. They skip a whole channel for anything beyond it.

    So there are no references or unions, every object has `properties`, and an array of arrays goes undeclared.
    """
    schema = TypeAdapter(cls).json_schema(schema_generator=PlainArrays)
    definitions = schema.pop("$defs", {})

    def flat(node: JsonSchemaValue) -> JsonSchemaValue:
        if "$ref" in node:
            return flat(definitions[node["$ref"].rpartition("/")[2]])
        if "anyOf" in node:
            return flat(node["anyOf"][0])
        if node.get("type") == "array":
            return node | {"items": flat(node.get("items", {}))}
        if node.get("type") == "object":
            fields = {name: flat(field) for name, field in node.get("properties", {}).items()}
            declared = {name: field for name, field in fields.items() if _is_readable(field)}
            return node | {"properties": declared, "additionalProperties": True}
        return node

    return flat(schema)


def _is_readable(field: JsonSchemaValue) -> bool:
    item = field["items"] if field.get("type") == "array" else field
    return item.get("type") in ("boolean", "integer", "number", "string", "object")
