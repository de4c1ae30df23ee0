"""A client for rosbridge, which carries ROS 1 and ROS 2 topics as JSON over a WebSocket.

rosbridge reports no errors to its clients. A subscription or a message that it rejects shows only as silence.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

import orjson
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from cellsense.core.errors import DeviceError
from cellsense.core.validation import text_like

DEADLINE_S = 2.0
MAX_MESSAGE_BYTES = 1 << 20

BridgeUrl = Annotated[str, text_like(r"wss?://[^\s@]+", "an address such as ws://127.0.0.1:9090")]
RosTopic = Annotated[str, text_like(r"[A-Za-z/~][A-Za-z0-9_/]*", "a ROS topic such as /hand/pose")]
RosMessage = dict[str, Any]


class Rosbridge:
    """`async with Rosbridge.connect(url) as ros`. Whatever goes wrong with the link leaves it as a `DeviceError`."""

    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket
        self._subscribed: set[str] = set()

    @classmethod
    @asynccontextmanager
    async def connect(cls, url: str, max_bytes: int = MAX_MESSAGE_BYTES) -> AsyncIterator["Rosbridge"]:
        try:
            async with connect(
                url,
                proxy=None,
                compression=None,
                open_timeout=DEADLINE_S,
                close_timeout=0.2,
                max_size=max_bytes,
            ) as socket:
                yield cls(socket)
        except (OSError, WebSocketException) as error:
            raise DeviceError(f"rosbridge at {url}: {str(error) or 'no answer'}") from None

    async def subscribe(self, topic: str, message_type: str | None, **options: int) -> None:
        """Without the type, rosbridge drops a subscription to a topic that nobody has advertised yet."""
        self._subscribed.add(topic)
        await self._send({"op": "subscribe", "topic": topic, "type": message_type, **options})

    async def unsubscribe(self, topic: str) -> None:
        self._subscribed.discard(topic)
        await self._send({"op": "unsubscribe", "topic": topic})

    async def advertise(self, topic: str, message_type: str) -> None:
        await self._send({"op": "advertise", "topic": topic, "type": message_type})

    async def publish(self, topic: str, message: RosMessage) -> None:
        await self._send({"op": "publish", "topic": topic, "msg": message})

    async def receive(self) -> tuple[str, RosMessage]:
        """The next topic and message."""
        while True:
            text = await self._socket.recv(decode=False)
            try:
                packet = orjson.loads(text)
            except orjson.JSONDecodeError:
                raise DeviceError(f"expected rosbridge's JSON; found {text[:40]!r}") from None
            match packet:
                case {"op": "publish", "topic": str(topic), "msg": dict(message)}:
                    return topic, message

    async def messages(self, silence_s: float = DEADLINE_S) -> AsyncIterator[tuple[str, RosMessage]]:
        """Begins once every subscribed topic has been heard. Raises `DeviceError` when any of them falls silent."""
        unheard = set(self._subscribed)
        first_s = max(DEADLINE_S, silence_s)  # ROS takes a moment to link a subscriber
        deadlines_s = dict.fromkeys(unheard, time.monotonic() + first_s)
        while True:
            quietest = min(deadlines_s, key=deadlines_s.__getitem__)
            try:
                async with asyncio.timeout(deadlines_s[quietest] - time.monotonic()):
                    topic, message = await self.receive()
            except TimeoutError:
                topic, waited_s = quietest, first_s if quietest in unheard else silence_s
                raise DeviceError(
                    f"rosbridge sent nothing on {quietest} for {waited_s:g} s; is it published?"
                ) from None
            deadlines_s[topic] = time.monotonic() + silence_s
            unheard.discard(topic)
            if not unheard:
                yield topic, message

    async def _send(self, packet: RosMessage) -> None:
        async with asyncio.timeout(DEADLINE_S):
            await self._socket.send(orjson.dumps(packet, option=orjson.OPT_SERIALIZE_NUMPY), text=True)
