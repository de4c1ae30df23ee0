"""JSON schemas of what topics carry, for recordings and the API's description."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter, create_model

from inference.stage import PipelineClass

COMMON: dict[str, Any] = {"topic": (str, ...), "seq": (int, ...), "t_s": (float, ...)}


@cache
def result_model(cls: PipelineClass) -> Any:
    """A pipeline's own fields are null unless `status` is `ok`."""
    own = {name: (field.annotation | None, None) for name, field in cls.Result.model_fields.items()}  # type: ignore[operator]
    fields: dict[str, Any] = COMMON | {"status": (str, ...), "model": (str, ...), "detail": (str | None, None)} | own
    return create_model(cls.__name__.removesuffix("Pipeline") + "Message", **fields)


@cache
def flat_schema(cls: type) -> dict[str, Any]:
    """With no references and no unions with null, which Foxglove does not follow."""
    schema = TypeAdapter(cls).json_schema()
    definitions = schema.pop("$defs", {})

    def flat(node: Any) -> Any:
        if isinstance(node, list):
            return [flat(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return flat(definitions[node["$ref"].rpartition("/")[2]])
        if "anyOf" in node:
            return flat(node["anyOf"][0])
        if "prefixItems" in node:
            return {"type": "array", "items": flat(node["prefixItems"][0])}
        return {key: flat(value) for key, value in node.items()}

    flattened: dict[str, Any] = flat(schema)
    return flattened
