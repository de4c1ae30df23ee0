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

    @classmethod
    async def connect(cls, port, topics, take):
        """Calls `take(text, arrived_s)` with each message."""
        loop = asyncio.get_running_loop()
        return (await loop.create_connection(lambda: cls(port, ",".join(topics), take), "127.0.0.1", port))[0]

    def connection_made(self, transport):
        self._transport = transport
        self._protocol.send_request(self._protocol.connect())
        transport.writelines(self._protocol.data_to_send())

    def data_received(self, data):
        arrived_s = time.monotonic()
        self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            if isinstance(event, Frame) and event.opcode is Opcode.TEXT:
                self._take(bytes(event.data), arrived_s)
        self._transport.writelines(self._protocol.data_to_send())
