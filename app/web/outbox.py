"""Sends to a WebSocket client without waking a task. A slow client loses its own oldest messages."""

import asyncio
import socket
from collections import deque

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.http11 import Request

MAX_WAITING_BYTES = 512 << 10
KERNEL_BUFFER_BYTES = 64 << 10  # by default the kernel would hoard minutes of old results for a stalled client


def _frame(text: bytes) -> bytes:
    """A whole text frame. On a core gone cold between samples, the library's serialiser is a tenth of the latency."""
    if len(text) < 126:
        return b"\x81%c%b" % (len(text), text)
    marker, width = (126, 2) if len(text) < 1 << 16 else (127, 8)
    return b"\x81%c%b%b" % (marker, len(text).to_bytes(width), text)


class Outbox(WebSocketsSansIOProtocol):
    """uvicorn's WebSocket protocol, which the application finds in its scope as `outbox`."""

    def handle_connect(self, event: Request) -> None:
        self.dropped = 0
        self._waiting: deque[bytes] = deque()
        self._waiting_bytes = 0
        super().handle_connect(event)
        if not self.close_sent:
            self.scope["state"]["outbox"] = self
            self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, KERNEL_BUFFER_BYTES)

    def post(self, text: bytes) -> None:
        if self.close_sent or self.transport.is_closing():
            return
        frame = _frame(text)
        if self.writable.is_set():
            self.transport.write(frame)
            return
        while self._waiting and self._waiting_bytes + len(frame) > MAX_WAITING_BYTES:
            self._waiting_bytes -= len(self._waiting.popleft())
            self.dropped += 1
        self._waiting.append(frame)
        self._waiting_bytes += len(frame)

    def resume_writing(self) -> None:
        super().resume_writing()
        while self._waiting and self.writable.is_set() and not (self.close_sent or self.transport.is_closing()):
            frame = self._waiting.popleft()
            self._waiting_bytes -= len(frame)
            self.transport.write(frame)


class Batches:
    """Posts messages as JSON arrays, one an interval. A browser pays by the message, whatever its size."""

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
