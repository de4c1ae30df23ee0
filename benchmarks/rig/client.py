"""A WebSocket client that notes when each message arrives, and does as little else as it can."""

import asyncio
import time

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri


class Client(asyncio.Protocol):
    def __init__(self, port, topics, take):
        self._protocol = ClientProtocol(parse_uri(f"ws://127.0.0.1:{port}/api/v1/stream?topics={topics}"))
        self._take = take
        self._pong = None

    @classmethod
    async def connect(cls, port, topics, take):
        """Calls `take(text, arrived_s)` with each message."""
        loop = asyncio.get_running_loop()
        return (await loop.create_connection(lambda: cls(port, ",".join(topics), take), "127.0.0.1", port))[1]

    async def ping_s(self):
        """How long the server takes to answer a ping, which its event loop does at its next turn."""
        self._pong = asyncio.get_running_loop().create_future()
        self._protocol.send_ping(b"")
        sent_s = time.monotonic()
        self.transport.writelines(self._protocol.data_to_send())
        return await self._pong - sent_s

    def connection_made(self, transport):
        self.transport = transport
        self._protocol.send_request(self._protocol.connect())
        transport.writelines(self._protocol.data_to_send())

    def data_received(self, data):
        arrived_s = time.monotonic()
        self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            if isinstance(event, Frame) and event.opcode is Opcode.TEXT:
                self._take(bytes(event.data), arrived_s)
            elif isinstance(event, Frame) and event.opcode is Opcode.PONG:
                self._pong.set_result(arrived_s)
        self.transport.writelines(self._protocol.data_to_send())
