"""The cobot socket, as a URScript program uses it."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any

from cellsense.simulator.links.wire import BUSY, PICK_RESULTS, LinkError, Wire, check_outcome, next_reply

ROBOT_WAITS_S = 2.0
PLAIN_DECIMALS = re.compile(rb"\(-?\d+(\.\d+)?(,-?\d+(\.\d+)?){0,29}\)\n")


def read_list(line: bytes) -> list[float]:
    """Only what `socket_read_ascii_float` is known to read."""
    if not PLAIN_DECIMALS.fullmatch(line):
        raise LinkError(f"expected at most 30 plain decimals in brackets; found {line!r}")
    return [float(number) for number in line[1:-2].split(b",")]


class SocketLink(Wire):
    def __init__(self, port: int) -> None:
        super().__init__(port, ROBOT_WAITS_S)

    async def ask(self, line: str) -> list[float]:
        while True:
            numbers = read_list(await self.exchange(f"{line}\n".encode(), asyncio.StreamReader.readuntil))
            if numbers[0] != BUSY:
                return numbers

    async def next(self, request_id: int) -> Mapping[str, Any]:
        return next_reply(await self.ask(f"next {request_id}"), request_id, mm_per_unit=1000)

    async def outcome(self, pick_id: int, result: str, contact_z_mm: float | None) -> None:
        contact = "" if contact_z_mm is None else f" {contact_z_mm / 1000:.5f}"
        check_outcome(await self.ask(f"outcome {pick_id} {PICK_RESULTS[result]}{contact}"), pick_id)
