"""The messages that wait for one WebSocket client. A slow client loses its own oldest ones."""

import asyncio
from collections import deque
from contextlib import suppress

from starlette.websockets import WebSocket, WebSocketDisconnect

MAX_WAITING_BYTES = 512 << 10


class Outbox:
    def __init__(self, socket: WebSocket) -> None:
        self.dropped = 0
        self._socket = socket
        self._waiting: deque[bytes] = deque()
        self._waiting_bytes = 0
        self._posted = asyncio.Event()
        self._sending = False  # `post` finds this set only while the client is not keeping up

    def post(self, text: bytes) -> None:
        while self._sending and self._waiting and self._waiting_bytes + len(text) > MAX_WAITING_BYTES:
            self._take_oldest()
            self.dropped += 1
        self._waiting.append(text)
        self._waiting_bytes += len(text)
        self._posted.set()

    async def send_all(self) -> None:
        """Runs until the client has gone."""
        with suppress(WebSocketDisconnect, RuntimeError):
            while await self._posted.wait():
                self._sending = True
                while self._waiting:
                    await self._socket.send_text(self._take_oldest().decode())
                self._sending = False
                self._posted.clear()

    def _take_oldest(self) -> bytes:
        self._waiting_bytes -= len(self._waiting[0])
        return self._waiting.popleft()


class Batches:
    """Posts messages as JSON arrays, one per interval. A browser's work grows with their number, not their size."""

    def __init__(self, outbox: Outbox, interval_s: float) -> None:
        self._outbox = outbox
        self._interval_s = interval_s
        self._texts: list[bytes] = []

    def post(self, text: bytes) -> None:
        if not self._texts:
            asyncio.get_running_loop().call_later(self._interval_s, self._flush)
        self._texts.append(text)

    def _flush(self) -> None:
        self._outbox.post(b"[%b]" % b",".join(self._texts))
        self._texts.clear()
