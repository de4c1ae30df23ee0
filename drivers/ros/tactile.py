"""One finger of a BioTac hand that is published on a ROS topic."""

import time

from pydantic import Field

from cellsense.core.errors import DeviceError
from cellsense.drivers.base import DeviceSettings, Driver
from cellsense.drivers.ros.bridge import DEADLINE_S, BridgeUrl, Rosbridge, RosTopic
from cellsense.drivers.ros.messages import Hand, parse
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
    Settings = RosTactileSettings
    sample_type = TactileFrame

    async def stream(self) -> None:
        topic, position = self.settings.topic, self.settings.finger
        async with Rosbridge.connect(self.settings.url) as ros:
            await ros.subscribe(topic)
            patience_s = DEADLINE_S  # ROS takes a moment to link a new subscriber
            while True:
                _, message = await ros.receive_within(patience_s, topic)
                arrived_s, patience_s = time.monotonic(), SILENCE_S
                hand = parse(Hand, message, topic)
                fingers = hand.fingers
                if position not in fingers:
                    raise DeviceError(f"{topic} has no finger {position}; found {sorted(fingers) or 'none'}")
                frame = fingers[position].frame(arrived_s, hand.header.stamp_s)
                self.details = {"electrodes": len(frame.electrodes), "serial": frame.serial}
                self.emit(frame)
