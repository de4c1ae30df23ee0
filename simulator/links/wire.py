"""A controller's end of a TCP connection. It knows the links only as the manual describes them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

PATIENCE_S = 60.0
REDIAL_S = 0.05
OK, STALE, BUSY = 1, 3, 9
STATUSES = {1: "ok", 3: "stale", 4: "stopped", 5: "fault", 6: "uncalibrated", 7: "blocked", 8: "empty", 10: "unmatched"}
PICK_RESULTS = {"success": 1, "fail": 2, "aborted": 3}
PLACE = ("x_mm", "y_mm", "z_start_mm", "z_limit_mm")


class LinkError(Exception):
    """The cell answered, and not as the manual says it should."""


class Wire:
    """Sends a request again, over a new connection, until a whole answer arrives."""

    def __init__(self, port: int, answer_within_s: float = PATIENCE_S) -> None:
        self.port = port
        self._answer_within_s = answer_within_s
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def exchange(self, request: bytes, read: Callable[[asyncio.StreamReader], Awaitable[bytes]]) -> bytes:
        async with asyncio.timeout(PATIENCE_S):
            while True:
                try:
                    if not self._streams:
                        self._streams = await asyncio.open_connection("127.0.0.1", self.port)
                    reader, writer = self._streams
                    writer.write(request)
                    async with asyncio.timeout(self._answer_within_s):
                        return await read(reader)
                except (OSError, asyncio.IncompleteReadError):
                    self.close()
                await asyncio.sleep(REDIAL_S)

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
        self._streams = None


def next_reply(numbers: Sequence[float], request_id: int, mm_per_unit: float = 1) -> dict[str, Any]:
    status, echoed_id, pick_id, *place, score = numbers
    if status not in STATUSES or (status == OK and echoed_id != request_id):
        raise LinkError(f"expected an answer to request {request_id}; found {numbers}")
    lengths = {key: length * mm_per_unit for key, length in zip(PLACE, place, strict=True)}
    return {
        "status": STATUSES[int(status)],
        "request_id": request_id,
        "pick_id": int(pick_id),
        "score": score,
    } | lengths


def check_outcome(numbers: Sequence[float], pick_id: int) -> None:
    if list(numbers[:2]) != [OK, pick_id]:
        raise LinkError(f"expected pick {pick_id} to be acknowledged; found {numbers}")
