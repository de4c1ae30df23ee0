"""A stand-in for a rosbridge server, on loopback. Like the real one, it rejects a request without a word."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import orjson
from websockets.asyncio.server import ServerConnection, broadcast, serve
from websockets.exceptions import ConnectionClosed

from cellsense.drivers.ros.bridge import RosMessage


class MockRosbridge:
    """`async with MockRosbridge.serve() as ros` listens at `ros.url`."""

    def __init__(self) -> None:
        self.port = 0
        self.advertised: dict[str, str] = {}  # each topic's message type
        self.received: deque[tuple[str, RosMessage]] = deque(maxlen=10_000)
        self._subscribers: defaultdict[str, set[ServerConnection]] = defaultdict(set)
        self._published: set[str] = set()  # by other nodes, which `publish` stands for
        self._subscription = asyncio.Condition()

    @classmethod
    @asynccontextmanager
    async def serve(cls, port: int = 0) -> AsyncIterator["MockRosbridge"]:
        ros = cls()
        async with serve(ros._talk, "127.0.0.1", port, compression=None, close_timeout=0.2) as server:
            ros.port = next(iter(server.sockets)).getsockname()[1]
            yield ros

    @property
    def url(self) -> str:
        return f"ws://127.0.0.1:{self.port}"

    def publish(self, topic: str, message: RosMessage) -> None:
        self._published.add(topic)
        if subscribers := self._subscribers[topic]:
            broadcast(subscribers, orjson.dumps({"op": "publish", "topic": topic, "msg": message}).decode())

    async def subscribed(self, topic: str, clients: int = 1) -> None:
        async with self._subscription:
            await self._subscription.wait_for(lambda: len(self._subscribers[topic]) >= clients)

    async def _talk(self, client: ServerConnection) -> None:
        own_topics: set[str] = set()
        with suppress(ConnectionClosed):
            async for text in client:
                await self._handle(client, own_topics, orjson.loads(text))
        for subscribers in self._subscribers.values():
            subscribers.discard(client)

    async def _handle(self, client: ServerConnection, own_topics: set[str], packet: RosMessage) -> None:
        match packet:
            case {"op": "subscribe", "topic": topic} if self._accepts(topic, packet.get("type")):
                self._subscribers[topic].add(client)
                async with self._subscription:
                    self._subscription.notify_all()
            case {"op": "unsubscribe", "topic": topic}:
                self._subscribers[topic].discard(client)
            case {"op": "advertise", "topic": topic, "type": message_type} if self._accepts(topic, message_type):
                self.advertised[topic] = message_type
                own_topics.add(topic)
            case {"op": "publish", "topic": topic, "msg": message} if topic in own_topics:
                self.received.append((topic, message))
                self.publish(topic, message)

    def _accepts(self, topic: str, message_type: str | None) -> bool:
        """A type may be left out only for a topic that exists, and must match that of an advertised one."""
        if message_type is None:
            return topic in self.advertised or topic in self._published
        return self.advertised.get(topic, message_type) == message_type
