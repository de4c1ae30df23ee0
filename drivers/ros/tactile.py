"""One finger of a BioTac hand that is published on a ROS topic."""

import time

from pydantic import Field

from cellsense.core.errors import DeviceError
from cellsense.drivers.base import DeviceSettings, Driver
from cellsense.drivers.ros.bridge import BridgeUrl, Rosbridge, RosTopic
from cellsense.drivers.ros.messages import HAND_TYPES, Hand, parse
from cellsense.drivers.samples import TactileFrame

SILENCE_S = 0.8


class RosTactileSettings(DeviceSettings):
    url: BridgeUrl = "ws://127.0.0.1:9090"
    """Where rosbridge listens."""
    topic: RosTopic = "/biotac_pub"
    """A biotac_sensors/BioTacHand topic, or a Shadow Hand's, such as /rh/tactile."""
    finger: int = Field(1, ge=1, le=16)
    """The finger's position in the message, from 1."""


class RosTactileDriver(Driver[RosTactileSettings]):
    """A BioTac on a ROS 1 or ROS 2 topic, through rosbridge."""

    Settings = RosTactileSettings
    sample_type = TactileFrame

    async def stream(self) -> None:
        topic, position = self.settings.topic, self.settings.finger
        async with Rosbridge.connect(self.settings.url) as ros:
            for message_type in HAND_TYPES:  # rosbridge keeps the one that fits the topic
                await ros.subscribe(topic, message_type)
            async for _, message in ros.messages(SILENCE_S):
                arrived_s = time.monotonic()
                hand = parse(Hand, message, topic)
                fingers = hand.fingers
                if position not in fingers:
                    raise DeviceError(f"{topic} has no finger {position}; found {sorted(fingers) or 'none'}")
                frame = fingers[position].frame(arrived_s, hand.header.stamp_s)
                self.details = {"electrodes": len(frame.electrodes), "serial": frame.serial}
                self.emit(frame)
