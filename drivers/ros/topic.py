"""What the drivers share whose sensor is one ROS topic of small messages."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, TypeVar

from pydantic import Field

from cellsense.drivers.base import DeviceSettings, Driver
from cellsense.drivers.ros.bridge import BridgeUrl, Rosbridge, RosMessage, RosTopic


class TopicSettings(DeviceSettings):
    url: BridgeUrl = "ws://127.0.0.1:9090"
    """Where rosbridge listens."""
    topic: RosTopic
    timeout_s: float = Field(0.8, ge=0.1, le=60)
    """How long without a message is a fault."""


SettingsT = TypeVar("SettingsT", bound=TopicSettings)


class TopicDriver(Driver[SettingsT]):
    message_types: ClassVar[Sequence[str]]  # rosbridge keeps the one that fits the topic
    max_message_bytes: ClassVar[int]  # a wrong topic must not be parsed on the event loop

    @abstractmethod
    def take(self, message: RosMessage, arrived_s: float) -> None:
        """Emit the message's sample. A `DeviceError` ends the connection."""

    async def stream(self) -> None:
        async with Rosbridge.connect(self.settings.url, self.max_message_bytes) as ros:
            for message_type in self.message_types:
                await ros.subscribe(self.settings.topic, message_type)
            async for _, message in ros.messages(self.settings.timeout_s):
                self.take(message, time.monotonic())
