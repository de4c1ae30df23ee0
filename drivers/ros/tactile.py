"""One finger of a BioTac hand that is published on a ROS topic."""

from pydantic import Field

from cellsense.core.errors import DeviceError
from cellsense.drivers.ros.bridge import RosMessage, RosTopic
from cellsense.drivers.ros.messages import HAND_TYPES, Hand, parse
from cellsense.drivers.ros.topic import TopicDriver, TopicSettings
from cellsense.drivers.samples import TactileFrame


class RosTactileSettings(TopicSettings):
    topic: RosTopic = "/biotac_pub"
    """A biotac_sensors/BioTacHand topic, or a Shadow Hand's, such as /rh/tactile."""
    finger: int = Field(1, ge=1, le=16)
    """The finger's position in the message, from 1."""


class RosTactileDriver(TopicDriver[RosTactileSettings]):
    """A BioTac on a ROS 1 or ROS 2 topic, through rosbridge."""

    Settings = RosTactileSettings
    sample_type = TactileFrame
    message_types = HAND_TYPES
    max_message_bytes = 1 << 20

    def take(self, message: RosMessage, arrived_s: float) -> None:
        topic, position = self.settings.topic, self.settings.finger
        hand = parse(Hand, message, topic)
        fingers = hand.fingers
        if position not in fingers:
            raise DeviceError(f"{topic} has no finger {position}; found {sorted(fingers) or 'none'}")
        frame = fingers[position].frame(arrived_s, hand.header.stamp_s)
        self.details = {"electrodes": len(frame.electrodes), "serial": frame.serial}
        self.emit(frame)
