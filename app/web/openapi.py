"""The OpenAPI description, made from the cell's own commands and topics."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from cellsense.app.cell import Cell
from cellsense.app.schemas import PlainArrays, result_model
from cellsense.app.transfers import Download
from cellsense.core.commands import Command
from cellsense.drivers.samples import FrameNotice

Json = dict[str, Any]

INTRODUCTION = """Every command takes a JSON body or query parameters, and `?format=text` gives a flat reply.
Commands that only read also answer GET.

`WS /api/v1/stream?topics=force,cursor` sends one JSON result a message. Send it
`{"id": 1, "command": "pipelines/force/tare", "request": {}}` to carry out a command."""
BYTES = {"type": "string", "format": "binary"}


class Problem(BaseModel):
    error: str


def describe_api(cell: Cell) -> Json:
    commands = {path: served.command for path, served in cell.commands.table.items()}
    results = {runner.name: result_model(runner.cls) for runner in cell.all_runners()}
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(each.request, "validation") for each in commands.values()]
    replies = [Problem, *results.values(), *(each.reply for each in commands.values() if each.reply is not Download)]
    models += [(reply, "serialization") for reply in replies]
    references, definitions = models_json_schema(
        models, ref_template="#/components/schemas/{model}", schema_generator=PlainArrays
    )

    def operation(tag: str, summary: str, schema: Json, media_type: str = "application/json") -> Json:
        problem = {"application/json": {"schema": references[Problem, "serialization"]}}
        responses = {
            "200": {"description": "Done", "content": {media_type: {"schema": schema}}},
            "default": {"description": "Refused, with the cause", "content": problem},
        }
        return {"tags": [tag], "summary": summary, "responses": responses}

    def command_operation(path: str, command: Command) -> Json:
        tag, (summary, _, more) = path.rpartition("/")[0], command.doc.partition("\n\n")
        if command.reply is Download:
            described = operation(tag, summary, BYTES, "*/*")
        else:
            described = operation(tag, summary, references[command.reply, "serialization"])
        body = {"content": {"application/json": {"schema": references[command.request, "validation"]}}}
        return described | {"description": f"{more}\n\nAccess: {command.access}.".strip(), "requestBody": body}

    upload = operation("files", "Send a file for a later command to use.", {"type": "object"}) | {
        "parameters": [{"name": "name", "in": "query", "required": True, "schema": {"type": "string"}}],
        "requestBody": {"content": {"application/octet-stream": {"schema": BYTES}}},
    }
    paths = {
        "/healthz": {"get": operation("cell", "Liveness.", {"type": "object"})},
        "/metrics": {"get": operation("cell", "Prometheus metrics.", {"type": "string"}, "text/plain")},
        "/api/v1/status": {"get": operation("cell", "Every device and pipeline.", {"type": "object"})},
        "/api/v1/uploads": {"post": upload},
    }
    for name, model in results.items():
        summary = f"The newest {name} result, with its `age_ms`."
        paths[f"/api/v1/results/{name}"] = {"get": operation("results", summary, references[model, "serialization"])}
    for name, device in cell.devices.items():
        if device.sample_type is FrameNotice:
            picture = operation("cameras", "The newest picture.", BYTES, "image/jpeg")
            paths[f"/api/v1/cameras/{name}/frame.jpg"] = {"get": picture}
    paths |= {f"/api/v1/{path}": {"post": command_operation(path, each)} for path, each in sorted(commands.items())}
    return {
        "openapi": "3.1.0",
        "info": {"title": "CellSense", "version": cell.version, "description": INTRODUCTION},
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if cell.settings.http.needs_token else [],
    }
