"""An IMU that is published on a ROS topic."""

from collections.abc import Callable

from cellsense.core.errors import DeviceError, InputError
from cellsense.drivers.builders import GYRO, MEASURED, QUATERNION, ImuRows, Row
from cellsense.drivers.ros.bridge import RosMessage, RosTopic
from cellsense.drivers.ros.messages import IMU_TYPE, Imu, parse
from cellsense.drivers.ros.topic import TopicDriver, TopicSettings
from cellsense.drivers.samples import ImuSample, Sample
from cellsense.drivers.source_clock import MAX_STEP_BACK_S, SourceClock

MAX_REPEATED_STAMPS = 5


class RosImuSettings(TopicSettings):
    topic: RosTopic = "/imu/data"
    """A sensor_msgs/Imu topic."""


class RosImuDriver(TopicDriver[RosImuSettings]):
    """An IMU on a ROS 1 or ROS 2 topic, through rosbridge."""

    Settings = RosImuSettings
    sample_type = ImuSample
    message_types = (IMU_TYPE,)
    max_message_bytes = 1 << 14  # an Imu takes 1 kB

    def __init__(self, name: str, settings: RosImuSettings, deliver: Callable[[Sample], None]) -> None:
        super().__init__(name, settings, deliver)
        self._rows, self._clock = ImuRows(), SourceClock()
        self._has_turned = False
        self._last_stamp_s = 0.0
        self._repeats = 0

    def take(self, message: RosMessage, arrived_s: float) -> None:
        topic = self.settings.topic
        imu = parse(Imu, message, topic)
        stamp_s = imu.header.stamp_s or arrived_s
        if 0 <= self._last_stamp_s - stamp_s <= MAX_STEP_BACK_S:
            self.errors["out_of_order"] += 1
            self._repeats += 1
            if self._repeats > MAX_REPEATED_STAMPS:
                self._note_fault(DeviceError(f"{topic}: the stamps do not rise; expected rising ones, or zero"))
            return
        self._last_stamp_s, self._repeats = stamp_s, 0
        ((t_s, age_s),) = self._clock.times(arrived_s, [stamp_s])
        self._emit_row(self._row(imu), t_s, age_s)

    def _row(self, imu: Imu) -> Row:
        """ROS 2 fills in a level orientation where the publisher gives none, so it counts only once it changes."""
        self._has_turned |= imu.quaternion not in (None, (1, 0, 0, 0))
        unfilled = not self._has_turned and imu.feels_gravity
        quaternion = () if unfilled else imu.quaternion or ()
        self.details["orientation"] = "the topic's" if quaternion else "fused here"
        values = (*imu.linear_acceleration.xyz, *imu.angular_velocity.xyz, *quaternion)
        return dict(zip((*MEASURED, *GYRO, *QUATERNION), values, strict=False))

    def _emit_row(self, row: Row, t_s: float, age_s: float) -> None:
        """The link stays up after a row that cannot be used: later rows may show that the fault has gone."""
        try:
            self._rows.check(row)
            for sample in self._rows.add(t_s, row):
                self.emit(sample, age_s)
        except InputError as error:
            self._note_fault(DeviceError(f"{self.settings.topic}: {error}"))
