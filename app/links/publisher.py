"""Sends the newest results to a server, and stays connected to it. An outage queues nothing and delays nothing."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from app.cell import Cell
from app.hub import Topic
from app.links.settings import PublisherSettings
from drivers.base import retry_delay_s
from drivers.errors import DeviceError, InputError

log = logging.getLogger(__name__)


class Publisher(ABC):
    name: ClassVar[str]

    def __init__(self, cell: Cell, settings: PublisherSettings, address: str) -> None:
        self.cell = cell
        self.address = address
        self.state = "connecting"
        self.sent = 0
        self.connections = 0
        self.last_error: str | None = None
        self._wanted = list(cell.runners) if settings.topics is None else settings.topics
        self._sent_seq: dict[Topic, int] = {}
        self._failures = 0

    @abstractmethod
    async def stream(self) -> None:
        """Connect, call `connected`, and publish until something fails; then raise `DeviceError`."""

    @abstractmethod
    def choices(self) -> list[str]:
        """The topics that this link can carry."""

    @property
    def topics(self) -> list[Topic]:
        return list(self._sent_seq)

    async def start(self) -> None:
        for name in self._wanted:
            if name not in self.choices():
                raise InputError(
                    f"links.{self.name}.topics: found {name!r}; expected one of {', '.join(self.choices())}"
                )
            self._sent_seq[self.cell.hub.topic(name)] = 0

    async def run(self) -> None:
        while True:
            try:
                await self.stream()
            except Exception as error:
                if self.state != "fault":  # warn once an outage, not once an attempt
                    log.warning("%s: %s", self.name, error, exc_info=None if isinstance(error, DeviceError) else error)
                self.state, self.last_error = "fault", str(error)
            await asyncio.sleep(retry_delay_s(self._failures))
            self._failures += 1

    def connected(self) -> None:
        log.info("%s is connected to %s", self.name, self.address)
        self.state, self._failures = "connected", 0
        self.connections += 1
        self._sent_seq = {topic: topic.seq for topic in self._sent_seq}  # what came meanwhile is old by now

    def news(self) -> Iterator[Topic]:
        """The topics with a message that has not been sent. Looking now and then keeps this off the results' path."""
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
