"""Results, replies and errors as HTTP responses."""

import shutil
from pathlib import Path
from urllib.parse import parse_qs, quote

from pydantic import BaseModel
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.types import Scope

from cellsense.app.dispatch import describe, error_body
from cellsense.app.links.flat import flat_error, flat_reply
from cellsense.app.transfers import Download
from cellsense.core.encoding import to_json

JSON = "application/json"
FRESH = {"cache-control": "no-store"}


def wants_text(scope: Scope) -> bool:
    return bool(scope["query_string"]) and parse_qs(scope["query_string"].decode("latin-1")).get("format") == ["text"]


def wants_page(scope: Scope) -> bool:
    """Whether a person has opened this address in a browser."""
    return b"text/html" in dict(scope["headers"]).get(b"accept", b"") and not scope["path"].startswith("/api/")


def json_reply(value: object, code: int = 200) -> Response:
    return Response(to_json(value), code, FRESH, JSON)


def error_reply(scope: Scope, error: Exception) -> Response:
    code, message = (error.status_code, error.detail) if isinstance(error, HTTPException) else describe(error)
    if wants_text(scope):
        reply: Response = PlainTextResponse(flat_error(code, message), code)
    else:
        reply = json_reply(error_body(error, message), code)
    if code == 401:
        reply.headers["www-authenticate"] = "Bearer"
    if isinstance(error, HTTPException):
        reply.headers.update(error.headers or {})
    return reply


def command_reply(scope: Scope, reply: BaseModel | Download) -> Response:
    if isinstance(reply, Download):
        return _file_reply(reply)
    if wants_text(scope):
        return PlainTextResponse(flat_reply(reply), headers=FRESH)
    return Response(reply.model_dump_json(), headers=FRESH, media_type=JSON)


def _file_reply(file: Download) -> Response:
    headers = {"x-content-type-options": "nosniff", "cache-control": "no-cache"}
    if file.name:
        headers["content-disposition"] = f"attachment; filename*=utf-8''{quote(file.name, safe='')}"
    tidy = BackgroundTask(shutil.rmtree, file.scratch) if file.scratch else None
    if isinstance(file.content, Path):
        return FileResponse(file.content, 200, headers, file.media_type, tidy)
    return Response(file.content, 200, headers, file.media_type, tidy)
