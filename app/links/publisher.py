"""Sends the newest results to a server, and stays connected to it. An outage queues nothing and delays nothing."""

import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from typing import Any

from cellsense.app.hub import Hub, Topic
from cellsense.app.links.settings import PublisherSettings
from cellsense.app.runners.base import Runners
from cellsense.core.errors import InputError
from cellsense.core.reconnect import Reconnecting


class Publisher(Reconnecting):
    """Its `stream` connects and publishes the `updated_topics`."""

    def __init__(self, settings: PublisherSettings, address: str, hub: Hub, runners: Runners) -> None:
        super().__init__()
        self._hub, self._runners = hub, runners
        self.address = address
        self.sent = 0
        self._wanted = list(runners) if settings.topics is None else settings.topics
        self._sent_seq: dict[Topic, int] = {}

    @abstractmethod
    def choices(self) -> list[str]:
        """The topics that this link can carry."""

    @abstractmethod
    def connect(self) -> AbstractAsyncContextManager[object]:
        """A connection that leaves no trace on the server. Raises `DeviceError`."""

    async def probe(self) -> str:
        await self.start()
        async with self.connect():
            return f"{self.address} answers"

    @property
    def topics(self) -> list[Topic]:
        return list(self._sent_seq)

    async def start(self) -> None:
        for name in self._wanted:
            if name not in self.choices():
                raise InputError(
                    f"links.{self.name}.topics: found {name!r}; expected one of {', '.join(self.choices())}"
                )
            self._sent_seq[self._hub.topic(name)] = 0

    def connected(self) -> None:
        self._note_success("connected")
        self._sent_seq = {topic: topic.seq for topic in self._sent_seq}  # skip the results from before the connection

    def updated_topics(self) -> Iterator[Topic]:
        """The topics with a message that has not been sent. They are polled, so publishing a result costs no more."""
        for topic, seq in self._sent_seq.items():
            topic.polled_s = time.monotonic()  # some topics are made only while they are wanted
            if topic.seq != seq:
                self._sent_seq[topic] = topic.seq
                self.sent += 1
                yield topic

    def health(self) -> dict[str, Any]:
        return {
            "state": self.state,
            "address": self.address,
            "connections": self.connections,
            "sent": self.sent,
            "last_error": self.last_error,
        }
