"""A client for rosbridge, which carries ROS 1 and ROS 2 topics as JSON over a WebSocket."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

import orjson
from pydantic import StringConstraints
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from cellsense.core.errors import DeviceError

DEADLINE_S = 2.0
MAX_MESSAGE_BYTES = 1 << 20

BridgeUrl = Annotated[str, StringConstraints(pattern=r"^wss?://[^\s@]+$")]
RosTopic = Annotated[str, StringConstraints(pattern=r"^[A-Za-z/~][A-Za-z0-9_/]*$")]
RosMessage = dict[str, Any]


class Rosbridge:
    """`async with Rosbridge.connect(url) as ros`. Whatever goes wrong with the link leaves it as a `DeviceError`."""

    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket

    @classmethod
    @asynccontextmanager
    async def connect(cls, url: str) -> AsyncIterator["Rosbridge"]:
        try:
            async with connect(
                url,
                proxy=None,
                compression=None,
                open_timeout=DEADLINE_S,
                close_timeout=0.2,
                max_size=MAX_MESSAGE_BYTES,
            ) as socket:
                yield cls(socket)
        except (OSError, WebSocketException) as error:
            raise DeviceError(f"rosbridge at {url}: {str(error) or 'no answer'}") from None

    async def subscribe(self, topic: str) -> None:
        await self._send({"op": "subscribe", "topic": topic})

    async def advertise(self, topic: str, message_type: str) -> None:
        await self._send({"op": "advertise", "topic": topic, "type": message_type})

    async def publish(self, topic: str, message: RosMessage) -> None:
        await self._send({"op": "publish", "topic": topic, "msg": message})

    async def receive(self) -> tuple[str, RosMessage]:
        """The next topic and message. A client that only publishes awaits this too, to hear of errors."""
        while True:
            text = await self._socket.recv(decode=False)
            try:
                packet = orjson.loads(text)
            except orjson.JSONDecodeError:
                raise DeviceError(f"expected rosbridge's JSON; found {text[:40]!r}") from None
            match packet:
                case {"op": "publish", "topic": str(topic), "msg": dict(message)}:
                    return topic, message
                case {"op": "status", "level": "error", "msg": cause}:
                    raise DeviceError(f"rosbridge reports: {str(cause)[:200]}")

    async def receive_within(self, timeout_s: float, expected: str) -> tuple[str, RosMessage]:
        try:
            async with asyncio.timeout(timeout_s):
                return await self.receive()
        except TimeoutError:
            raise DeviceError(f"rosbridge sent nothing on {expected} for {timeout_s:g} s; is it published?") from None

    async def _send(self, packet: RosMessage) -> None:
        async with asyncio.timeout(DEADLINE_S):
            await self._socket.send(orjson.dumps(packet, option=orjson.OPT_SERIALIZE_NUMPY), text=True)
