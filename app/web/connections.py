"""Limits on HTTP connections. uvicorn has none on their number, on a request's headers, or on the time to send them."""

import asyncio
import logging
import socket
import ssl
import time
from contextlib import suppress
from typing import Any, Literal

import httptools
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cellsense.app.crowding import RareWarnings, least_needed
from cellsense.app.dispatch import Overloaded
from cellsense.core.encoding import to_json

MAX_PER_POOL = 256  # three pools, the links and the devices fit the usual limit of 1,024 open files
MAX_HEADER_BYTES = 32 << 10
MAX_PIPELINED = 256
MAX_UNSENT_BYTES = 8 << 20
HEADERS_WITHIN_S = 10.0
BODY_SILENCE_S = 30.0
WEBSOCKET_SILENCE_S = 40.0
CHECK_EVERY_S = 1.0
KERNEL_BUFFER_BYTES = 64 << 10  # by default the kernel would keep minutes of old results for a stalled WebSocket

Pool = Literal["anonymous", "http", "websocket"]

warnings = RareWarnings(logging.getLogger(__name__))


class Connections:
    """A connection is anonymous until one of its requests is let in, so strangers can displace only each other."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self.tls = tls
        self._pools: dict[Pool, set[Connection]] = {"anonymous": set(), "http": set(), "websocket": set()}
        self._by_ends: dict[object, Connection] = {}

    def protocol(self, **uvicorn_arguments: Any) -> "Connection":
        """The factory for uvicorn's `http` option."""
        return Connection(self, HttpToolsProtocol(**uvicorn_arguments))

    def around(self, app: ASGIApp) -> ASGIApp:
        """Puts each request's `Connection` in its scope as `connection`."""

        async def with_connection(scope: Scope, receive: Receive, send: Send) -> None:
            if connection := self._by_ends.get((scope["client"], scope["server"])):  # or else it has gone already
                scope["connection"] = connection
                try:
                    await app(scope, receive, send)
                finally:
                    connection.unanswered -= 1

        return with_connection

    def place(self, connection: "Connection", name: Pool) -> None:
        pool = self._pools[name]
        if connection in pool:
            return
        if len(pool) >= MAX_PER_POOL:
            warnings.warn(f"the limit of {MAX_PER_POOL} {name} connections is reached", f"from {connection.address}")
            if name == "websocket":
                raise Overloaded(f"the cell serves at most {MAX_PER_POOL} WebSockets at once")
            least_needed(pool).abort()
        self.remove(connection)
        pool.add(connection)
        self._by_ends[connection.ends] = connection

    def remove(self, connection: "Connection") -> None:
        for pool in self._pools.values():
            pool.discard(connection)
        if self._by_ends.get(connection.ends) is connection:
            del self._by_ends[connection.ends]


class Connection(asyncio.Protocol):
    """Stands between a socket and uvicorn's protocol, and passes on only what is within the limits."""

    def __init__(self, connections: Connections, inner: asyncio.Protocol) -> None:
        self.address = ""
        self.ends: object = None
        self.heard_s = time.monotonic()
        self.unanswered = 0
        self._connections = connections
        self._inner = inner
        self._handshake: asyncio.Task[None] | None = None
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)
        self._header_bytes = 0
        self._deadline_s: float | None = self.heard_s + HEADERS_WITHIN_S
        self._refused = False

    @property
    def in_use(self) -> bool:
        return self.unanswered > 0

    def admit(self, pool: Pool) -> None:
        """A request on this connection comes from a known caller."""
        self._connections.place(self, pool)

    def abort(self) -> None:
        self._forget()
        self._transport.abort()
        if self._handshake:
            with suppress(OSError):
                self._plain.shutdown(socket.SHUT_RDWR)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._transport = transport
        if not self._handshake:
            peer = transport.get_extra_info("peername") or ("", 0)
            self.address, self.ends = peer[0], (peer[:2], transport.get_extra_info("sockname")[:2])
            self._timer = asyncio.get_running_loop().call_later(CHECK_EVERY_S, self._check_deadline)
            self._connections.place(self, "anonymous")
            if self._connections.tls:
                return self._start_tls()
        return self._inner.connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._forget()
        self._inner.connection_lost(error)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    def data_received(self, data: bytes) -> None:
        self.heard_s = time.monotonic()
        while data and self._parser and not (self._refused or self._transport.is_closing()):
            room = MAX_HEADER_BYTES - self._header_bytes
            self._take_http(self._parser, data[:room])
            data = data[room:]
        if not self._parser:
            self._take_websocket(data)

    # The parser calls these four. It runs only to find where headers begin and end.

    def on_message_begin(self) -> None:
        self._deadline_s = self.heard_s + HEADERS_WITHIN_S

    def on_headers_complete(self) -> None:
        self.unanswered += 1
        self.on_body(b"")

    def on_body(self, body: bytes) -> None:
        self._header_bytes, self._deadline_s = 0, self.heard_s + BODY_SILENCE_S

    def on_message_complete(self) -> None:
        self._header_bytes, self._deadline_s = 0, None

    def _take_http(self, parser: httptools.HttpRequestParser, data: bytes) -> None:
        self._header_bytes += len(data)
        with suppress(httptools.HttpParserError, httptools.HttpParserUpgrade):  # uvicorn answers these
            parser.feed_data(data)
        if self._header_bytes >= MAX_HEADER_BYTES:
            return self._refuse_headers()
        if self.unanswered > MAX_PIPELINED:
            return self._cut_off(f"over {MAX_PIPELINED} requests were sent without waiting for replies")
        self._inner.data_received(data)
        if (upgraded := self._transport.get_protocol()) is not self:
            self._inner, self._parser = upgraded, None  # type: ignore[assignment]
            self._transport.set_protocol(self)
            self._transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_SNDBUF, KERNEL_BUFFER_BYTES
            )
        return None

    def _take_websocket(self, data: bytes) -> None:
        self._deadline_s = self.heard_s + WEBSOCKET_SILENCE_S
        if self._transport.get_write_buffer_size() > MAX_UNSENT_BYTES:  # answers to pings, which nothing else bounds
            self._cut_off("a WebSocket client sends, and reads nothing")
        elif data:
            self._inner.data_received(data)

    def _refuse_headers(self) -> None:
        """The connection stays for a moment, since closing it on unread data would destroy the reply."""
        cause = f"the request's address and headers are larger than the limit of {MAX_HEADER_BYTES >> 10} kB"
        warnings.warn(cause, f"from {self.address}")
        body = to_json({"error": cause})
        self._transport.write(
            b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\n"
            b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
        )
        self._refused, self._deadline_s = True, self.heard_s

    def _start_tls(self) -> None:
        """Done here because uvicorn would show us a connection only after its handshake, which may never come."""
        self._plain = plain = self._transport.get_extra_info("socket").dup()
        self._transport.set_protocol(asyncio.Protocol())
        self._transport.abort()

        async def shake_hands() -> None:
            try:
                await asyncio.get_running_loop().connect_accepted_socket(lambda: self, plain, ssl=self._connections.tls)
            except OSError:
                self._forget()

        self._handshake = asyncio.create_task(shake_hands())

    def _check_deadline(self) -> None:
        if self._deadline_s is None or time.monotonic() < self._deadline_s:
            self._timer = asyncio.get_running_loop().call_later(CHECK_EVERY_S, self._check_deadline)
        elif self._refused:
            self.abort()
        else:
            self._cut_off("no whole request came in time" if self._parser else "a WebSocket client answers no ping")

    def _cut_off(self, cause: str) -> None:
        warnings.warn(f"a connection was closed: {cause}", f"from {self.address}")
        self.abort()

    def _forget(self) -> None:
        self._timer.cancel()
        self._connections.remove(self)
