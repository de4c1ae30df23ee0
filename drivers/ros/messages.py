"""The ROS messages that we read. Those of a hand and a pose take rosbridge's JSON and a bag's objects alike."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Self, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from cellsense.core.errors import DeviceError
from cellsense.core.validation import explain
from cellsense.drivers.samples import GRAVITY_M_S2, TactileFrame

ELECTRODE_COUNTS = (19, 24)
HAND_TYPES = ("biotac_sensors/BioTacHand", "sr_robot_msgs/BiotacAll")
IMU_TYPE = "sensor_msgs/Imu"
PICTURE_TYPE = "sensor_msgs/CompressedImage"
POSE_TYPE = "geometry_msgs/PoseStamped"
NO_ESTIMATE = -1  # how an Imu begins the covariance of something that it does not measure
Word = Annotated[int, Field(ge=-(1 << 15), lt=1 << 16)]


class RosModel(BaseModel):
    model_config = ConfigDict(from_attributes=True, allow_inf_nan=False)


ModelT = TypeVar("ModelT", bound=RosModel)


def parse(model: type[ModelT], message: Any, topic: str) -> ModelT:
    try:
        return model.model_validate(message)
    except ValidationError as error:
        raise DeviceError(f"{topic}: {explain(error)}; expected {model.__doc__}") from None


def aliased(*names: str, **options: Any) -> Any:
    return Field(validation_alias=AliasChoices(*names), **options)


class Stamp(RosModel):
    seconds: int = aliased("secs", "sec", ge=0, lt=1 << 32)
    nanoseconds: int = aliased("nsecs", "nanosec", ge=0, lt=1 << 32)


class Header(RosModel):
    stamp: Stamp

    @property
    def stamp_s(self) -> float | None:
        """None where the publisher left the stamp at zero."""
        return self.stamp.seconds + self.stamp.nanoseconds * 1e-9 or None


class Finger(RosModel):
    pdc: Word = aliased("pdc_data", "pdc")
    electrodes: list[Word] = aliased("electrode_data", "electrodes")
    tac: Word | None = aliased("tac_data", "tac", default=None)
    tdc: Word | None = aliased("tdc_data", "tdc", default=None)
    pac: list[Word] = aliased("pac_data", "pac", default=[])
    pac0: Word | None = None
    pac1: Word | None = None
    bt_serial: str = Field("", max_length=64)
    bt_position: int | None = None

    @field_validator("electrodes")
    @classmethod
    def _known_layout(cls, electrodes: list[int]) -> list[int]:
        if electrodes and len(electrodes) not in ELECTRODE_COUNTS:  # an empty socket has none
            raise ValueError(f"{len(electrodes)} electrodes are neither a BioTac's 19 nor an SP's 24")
        return electrodes

    def frame(self, t_s: float, stamp_s: float | None) -> TactileFrame:
        pac = self.pac or [value for value in (self.pac0, self.pac1) if value is not None]
        serial = self.bt_serial.strip("\0 ") or None
        return TactileFrame(t_s, self.pdc, self.electrodes, pac, self.tac, self.tdc, stamp_s, serial)


class Hand(RosModel):
    """biotac_sensors/BioTacHand or sr_robot_msgs/BiotacAll"""

    header: Header
    sockets: list[Finger] = aliased("bt_data", "tactiles")

    @property
    def fingers(self) -> dict[int, Finger]:
        """By position, from 1."""
        return {finger.bt_position or at: finger for at, finger in enumerate(self.sockets, 1) if finger.electrodes}


class Quaternion(RosModel):
    w: float
    x: float
    y: float
    z: float

    @property
    def wxyz(self) -> tuple[float, ...]:
        return self.w, self.x, self.y, self.z


def is_rotation(quaternion: Sequence[float]) -> bool:
    return abs(math.hypot(*quaternion) - 1) < 0.05


class Pose(RosModel):
    orientation: Quaternion


class PoseStamped(RosModel):
    """geometry_msgs/PoseStamped"""

    header: Header
    pose: Pose


class Vector(RosModel):
    x: float
    y: float
    z: float

    @property
    def xyz(self) -> tuple[float, ...]:
        return self.x, self.y, self.z


class Imu(RosModel):
    """sensor_msgs/Imu"""

    header: Header
    linear_acceleration: Vector
    angular_velocity: Vector
    orientation: dict[str, float | None] = {}  # rosbridge writes NaN as null
    linear_acceleration_covariance: list[float | None] = []
    angular_velocity_covariance: list[float | None] = []
    orientation_covariance: list[float | None] = []

    @model_validator(mode="after")
    def _measures_motion(self) -> Self:
        if [NO_ESTIMATE] in (self.linear_acceleration_covariance[:1], self.angular_velocity_covariance[:1]):
            raise ValueError("a covariance of -1 says that the acceleration or the turn rate is not measured")
        return self

    @property
    def quaternion(self) -> tuple[float, ...] | None:
        """None where the publisher has no orientation: it says so in the covariance, or leaves zeros or NaN."""
        wxyz = tuple(self.orientation.get(axis) or 0.0 for axis in "wxyz")
        return wxyz if any(wxyz) and self.orientation_covariance[:1] != [NO_ESTIMATE] else None

    @property
    def feels_gravity(self) -> bool:
        return math.hypot(*self.linear_acceleration.xyz) > GRAVITY_M_S2 / 2


class CompressedImage(RosModel):
    """sensor_msgs/CompressedImage"""

    format: str
    data: str | list[int]  # rosbridge writes bytes in base64, and some of its relatives as numbers
