"""Requests to a BNO055, one at a time."""

import asyncio
from collections import Counter
from collections.abc import Callable

from cellsense.core.errors import DeviceError
from cellsense.drivers.bno055.protocol import OVERRUN, TIMEOUT, Failure, parse_reply, read_request, write_request
from cellsense.drivers.port import Port

TICK_S = 0.01
REPLY_TICKS = 10  # USB adapters can hold a reply for 16 ms or more
PROMPT_RETRIES = 2  # then once a tick, so that a long run of overruns is no busy loop
ATTEMPTS = 5


class Bus:
    """Hands each reply on straight from the read callback. Deadlines are counted in calls of `tick`."""

    def __init__(self, port: Port, errors: Counter[str]) -> None:
        self.port = port
        self.failure: Failure | None = None  # of the newest request that ended
        self._errors = errors
        self._request: bytes | None = None
        self._on_reply: Callable[[bytes], None] = lambda reply: None
        self._received = b""
        self._ticks = self._retries = 0
        self._quiet = True
        port.receive = self._receive

    def tick(self) -> bool:
        """Let one period pass, and say whether the bus is free. After any stray byte it waits for a silent period."""
        self.port.check()
        if self._request:
            self._ticks += 1
            if self._ticks < REPLY_TICKS:
                return False
            self._fail(TIMEOUT)
        quiet, self._quiet = self._quiet, True
        return quiet

    def send(self, request: bytes, on_reply: Callable[[bytes], None]) -> None:
        self._request, self._on_reply, self._received = request, on_reply, b""
        self._ticks = self._retries = 0
        self.port.write(request)

    async def read(self, register: int, count: int = 1) -> bytes:
        return await self._exchange(read_request(register, count))

    async def write(self, register: int, *data: int) -> None:
        await self._exchange(write_request(register, bytes(data)))

    async def _exchange(self, request: bytes) -> bytes:
        replies: list[bytes] = []
        if self._request or not self._quiet:
            await self._settle()
        for _ in range(ATTEMPTS):
            self.send(request, replies.append)
            await self._settle()
            if replies:
                return replies[0]
            if self.failure and self.failure.final:
                break
        raise DeviceError(f"to {request[:4].hex(' ').upper()} {(self.failure or TIMEOUT).description}")

    async def _settle(self) -> None:
        for _ in range(2 * REPLY_TICKS):  # bounded, since another kind of device on this port may never stop sending
            await asyncio.sleep(TICK_S)
            if self.tick():
                return

    def _receive(self, data: bytes) -> None:
        if not self._request:
            self._errors["noise_bytes"] += len(data)
            self._quiet = False
            return
        self._received += data
        reply = parse_reply(self._request, self._received)
        if isinstance(reply, bytes):
            self._request = self.failure = None
            self._on_reply(reply)
        elif reply is OVERRUN and self._retries < PROMPT_RETRIES:
            self._errors[OVERRUN.kind] += 1
            self._retries += 1
            self._received = b""
            self.port.write(self._request)
        elif reply:
            self._fail(reply)

    def _fail(self, failure: Failure) -> None:
        self._errors[failure.kind] += 1
        self._request, self.failure, self._quiet = None, failure, failure is OVERRUN
