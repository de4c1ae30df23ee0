"""The WebSocket: results out, commands in."""

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect

from cellsense.app.cell import Cell
from cellsense.app.dispatch import Unauthorised, describe, error_body
from cellsense.app.transfers import Download
from cellsense.app.web.outbox import Batches, Outbox
from cellsense.app.web.replies import error_reply
from cellsense.core.commands import NotFound
from cellsense.core.encoding import to_json
from cellsense.core.errors import InputError
from cellsense.core.validation import explain

MAX_COMMANDS_AT_ONCE = 8
MAX_BATCH_MS = 1000
RECHECK_TOKEN_S = 1.0
POLICY_VIOLATION = 1008


class Call(BaseModel, extra="forbid"):
    id: int | str | None = Field(None, union_mode="left_to_right")
    command: str
    request: dict[str, Any] = {}


class Streams:
    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._clients: set[Outbox] = set()
        self._dropped_by_past_clients = 0

    def health(self) -> dict[str, int]:
        dropped = self._dropped_by_past_clients + sum(client.dropped for client in self._clients)
        return {"connected": len(self._clients), "drops": dropped}

    async def serve(self, socket: WebSocket) -> None:
        asked = socket.query_params.get("topics", ",".join(self._cell.runners))
        try:
            topics = {self._cell.hub.find(name.strip()) for name in asked.split(",") if name.strip()}
            batch_ms = _batch_ms(socket.query_params.get("batch_ms", "0"))
        except (NotFound, InputError) as error:
            return await socket.send_denial_response(error_reply(socket.scope, error))
        await socket.accept()
        outbox: Outbox = socket.state.outbox
        caller = socket.scope["caller"] = replace(socket.scope["caller"], connection=outbox)
        async with AsyncExitStack() as endings:
            endings.push_async_callback(self._cell.commands.release_controls, caller)
            self._clients.add(outbox)
            endings.callback(self._forget, outbox)
            post = Batches(outbox, batch_ms / 1000).post if batch_ms else outbox.post
            for topic in topics:
                endings.callback(topic.subscribe(post))
                if topic.name == "status":  # it is slow to come round, and a page needs it first
                    outbox.post(topic.json())
            if self._cell.settings.http.needs_token:
                endings.callback(asyncio.create_task(self._close_when_revoked(socket)).cancel)
            return await self._take_commands(socket)

    def _forget(self, outbox: Outbox) -> None:
        self._clients.remove(outbox)
        self._dropped_by_past_clients += outbox.dropped

    async def _close_when_revoked(self, socket: WebSocket) -> None:
        with suppress(Unauthorised, InputError):
            while socket.scope["guard"].identify(socket.scope):
                await asyncio.sleep(RECHECK_TOKEN_S)
        await socket.close(POLICY_VIOLATION, "the token is no longer valid")

    async def _take_commands(self, socket: WebSocket) -> None:
        slots = asyncio.Semaphore(MAX_COMMANDS_AT_ONCE)
        async with asyncio.TaskGroup() as answers:
            while (message := await socket.receive())["type"] == "websocket.receive":
                await slots.acquire()
                answer = answers.create_task(self._answer(socket, message.get("text") or message.get("bytes") or ""))
                answer.add_done_callback(lambda _: slots.release())

    async def _answer(self, socket: WebSocket, text: str | bytes) -> None:
        answer: dict[str, Any] = {"id": None}
        try:
            call = _parse(text)
            answer["id"] = call.id
            reply = await self._cell.commands.execute(call.command, call.request, socket.scope["caller"])
            if isinstance(reply, Download):
                raise InputError(f"{call.command} answers with a file; ask for it over HTTP")
            answer["reply"] = reply.model_dump(mode="json")
        except Exception as error:
            code, message = describe(error)
            answer |= {"code": code, **error_body(error, message)}
        with suppress(WebSocketDisconnect, RuntimeError):  # the client has gone. Unlike results, replies never drop
            await socket.send_text(to_json(answer).decode())


def _batch_ms(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and int(text) <= MAX_BATCH_MS):
        raise InputError(f"batch_ms: expected a whole number up to {MAX_BATCH_MS}")
    return int(text)


def _parse(text: str | bytes) -> Call:
    try:
        call = Call.model_validate_json(text)
        to_json(call.id)
    except ValidationError as error:
        raise InputError(explain(error, model=Call)) from None
    except TypeError:
        raise InputError("id: expected a string, or a number that fits 64 bits") from None
    return call
