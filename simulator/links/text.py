"""REST as a PLC's HTTP block uses it: no JSON, no token, and a Content-Length."""

import asyncio
from collections.abc import Mapping
from typing import Any

from cellsense.simulator.links.wire import Wire, check_outcome, next_reply


class TextLink(Wire):
    async def ask(self, method: str, path: str, query: str = "") -> list[float]:
        request = f"{method} /api/v1/{path}?format=text{query} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
        return [float(number) for number in (await self.exchange(request.encode(), _body)).split(b",")]

    async def next(self, request_id: int) -> Mapping[str, Any]:
        return next_reply(await self.ask("POST", "pipelines/pick/next", f"&request_id={request_id}"), request_id)

    async def outcome(self, pick_id: int, result: str, contact_z_mm: float | None) -> None:
        contact = "" if contact_z_mm is None else f"&contact_z_mm={contact_z_mm:.2f}"
        query = f"&pick_id={pick_id}&result={result}{contact}"
        check_outcome(await self.ask("POST", "pipelines/pick/outcome", query), pick_id)


async def _body(reader: asyncio.StreamReader) -> bytes:
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    return await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
