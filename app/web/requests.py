"""Reads a command's arguments from a request, within limits that keep the event loop free."""

import time
from collections.abc import AsyncIterator
from typing import Any, get_origin

import orjson
from pydantic import BaseModel
from starlette.requests import Request

from cellsense.app.transfers import TooLarge
from cellsense.core.commands import Refused
from cellsense.core.errors import InputError

MAX_REQUEST_BYTES = 1 << 20
MAX_VALUES = 25_000
MAX_KEYS = 10_000
BYTE_ORDER_MARK = b"\xef\xbb\xbf"


async def read_arguments(request: Request, model: type[BaseModel]) -> dict[str, Any]:
    body = b"".join([chunk async for chunk in limited_body(request, MAX_REQUEST_BYTES)])
    return _from_query(request, model) | parse_object(body)


async def limited_body(request: Request, limit_bytes: int) -> AsyncIterator[bytes]:
    too_large = f"the request is larger than the limit of {limit_bytes / (1 << 20):g} MB"
    if int(request.headers.get("content-length", 0)) > limit_bytes:
        raise TooLarge(too_large)
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit_bytes:
            raise TooLarge(too_large)
        yield chunk


def parse_object(text: bytes) -> dict[str, Any]:
    """Keys and values are counted by their punctuation, which is far quicker than parsing and checking them."""
    if text.count(b":") > MAX_KEYS or text.count(b",") + text.count(b"[") > MAX_VALUES:
        raise TooLarge(f"the request is past the limit of {MAX_KEYS:,} keys or {MAX_VALUES:,} values")
    try:
        found = orjson.loads(text.removeprefix(BYTE_ORDER_MARK).strip() or b"{}")
    except orjson.JSONDecodeError as error:
        raise InputError(f"the request is not JSON: {error}") from None
    if not isinstance(found, dict):
        raise InputError("the request is not a JSON object; expected {...}")
    return found


def check_deadline(request: Request) -> None:
    """A command whose sender has given up must not take effect later, when the daemon or the network recovers."""
    try:
        deadline_s = float(request.headers.get("cellsense-deadline", "inf"))
    except ValueError:
        raise InputError("cellsense-deadline: expected seconds on the clock of the status's t_s") from None
    if time.monotonic() > deadline_s:
        raise Refused("this command reached the cell too late, and was not carried out")


def _from_query(request: Request, model: type[BaseModel]) -> dict[str, Any]:
    """A list is given by repeating its key."""
    fields = model.model_fields
    grouped: dict[str, list[str]] = {}
    for key, value in request.query_params.multi_items():
        if key != "format" or key in fields:
            grouped.setdefault(key, []).append(value)
    lists = {name for name, field in fields.items() if get_origin(field.annotation) is list}
    return {key: values if len(values) > 1 or key in lists else values[0] for key, values in grouped.items()}
