"""Results, replies and errors as HTTP responses."""

import asyncio
import shutil
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from cellsense.app.dispatch import describe, error_body
from cellsense.app.links.flat import flat_error, flat_reply
from cellsense.app.transfers import Download
from cellsense.core.encoding import to_json
from cellsense.kinds.layout import Call

JSON = "application/json"
NO_STORE = {"cache-control": "no-store"}


def wants_text(scope: Scope) -> bool:
    return b"format=text" in scope["query_string"].split(b"&") or wants_long_text(scope)


def wants_long_text(scope: Scope) -> bool:
    return b"format=long_text" in scope["query_string"].split(b"&")


def wants_page(scope: Scope) -> bool:
    """Whether a person has opened this address in a browser."""
    return b"text/html" in dict(scope["headers"]).get(b"accept", b"") and not scope["path"].startswith("/api/")


def json_reply(value: object, code: int = 200) -> Response:
    return Response(to_json(value), code, NO_STORE, JSON)


def error_reply(scope: Scope, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code, message = error.status_code, error.detail
    else:
        code, message = describe(error, scope["state_folder"])
    if wants_text(scope):
        reply: Response = PlainTextResponse(flat_error(code, message), code)
    else:
        reply = json_reply(error_body(error, message), code)
    if code == 401:
        reply.headers["www-authenticate"] = "Bearer"
    if isinstance(error, HTTPException):
        reply.headers.update(error.headers or {})
    return reply


def command_reply(scope: Scope, reply: BaseModel | Download, call: Call | None) -> Response:
    if isinstance(reply, Download):
        return DownloadReply(reply)
    if wants_text(scope):
        return PlainTextResponse(flat_reply(reply, call, wants_long_text(scope)), headers=NO_STORE)
    return Response(reply.model_dump_json(), headers=NO_STORE, media_type=JSON)


class DownloadReply(Response):
    """Sends a file, and removes its scratch folder however the sending ends."""

    def __init__(self, file: Download) -> None:
        super().__init__()
        self._file = file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        file, headers = self._file, {"x-content-type-options": "nosniff", "cache-control": "no-cache"}
        if file.name:
            headers["content-disposition"] = f"attachment; filename*=utf-8''{quote(file.name, safe='')}"
        try:
            if isinstance(file.content, Path):
                await FileResponse(file.content, 200, headers, file.media_type)(scope, receive, send)
            else:
                await Response(file.content, 200, headers, file.media_type)(scope, receive, send)
        finally:
            if file.scratch:
                await asyncio.to_thread(shutil.rmtree, file.scratch)
