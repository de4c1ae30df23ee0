"""The BNO055's UART protocol and registers. There is no checksum, and a reply does not name its request."""

import math
import struct
from dataclasses import dataclass
from enum import IntEnum

from cellsense.drivers.samples import ImuSample

BAUD = 115200
CHIP_ID = 0xA0
START, DATA, STATUS = 0xAA, 0xBB, 0xEE
MODES = {"config": 0x00, "imu": 0x08, "ndof": 0x0C}
UNITS = 0x00  # m/s², degrees, °C
UNIT_BITS = 0x97  # the others are reserved, and may read as anything
FUSION_RUNNING, SYSTEM_ERROR = 5, 1

COUNTS_PER_M_S2 = 100
COUNTS_PER_RAD_S = 16 * 180 / math.pi
COUNTS_PER_UNIT_QUATERNION = 16384
NORM_TOLERANCE = 0.02
MAX_LINEAR_M_S2 = 60.0  # in the fusion modes the chip measures up to 4 g, and taking gravity out can add 1 g

# From register 08: gyroscope, quaternion, linear acceleration, calibration. The Euler angles are skipped, since some
# firmware distorts them when tilted.
MOTION = struct.Struct("<12x3h6x4h3h7xB")
CONDITION = struct.Struct("<3xBBBxB")  # from register 36: status, error, units, mode
BLOCK_BYTES = MOTION.size + CONDITION.size
OFFSETS = struct.Struct("<11h")
MAX_RADII = {"accelerometer": 1000, "magnetometer": 1280}  # older datasheets say 960, but real chips exceed that


class Register(IntEnum):
    CHIP_ID = 0x00
    FIRMWARE = 0x04
    PAGE = 0x07
    BLOCK = 0x08
    SELF_TEST = 0x36
    SYSTEM_STATUS = 0x39
    UNITS = 0x3B
    MODE = 0x3D
    POWER = 0x3E
    TRIGGER = 0x3F
    OFFSETS = 0x55


class Status(IntEnum):
    ACCEPTED = 0x01
    READ_FAILED = 0x02
    WRITE_FAILED = 0x03
    BAD_ADDRESS = 0x04
    NOT_WRITABLE = 0x05
    BAD_START = 0x06
    OVERRUN = 0x07
    TOO_LONG = 0x08
    TOO_SHORT = 0x09
    BYTE_TIMEOUT = 0x0A


PERMANENT_ERRORS = {Status.BAD_ADDRESS, Status.NOT_WRITABLE, Status.TOO_LONG, Status.TOO_SHORT}


@dataclass(frozen=True, slots=True)
class Failure:
    """Anything but the reply that was asked for."""

    kind: str  # what it is counted as
    description: str
    final: bool = False


OVERRUN = Failure("overrun", "the answer is EE 07 (overrun)")
TIMEOUT = Failure("timeout", "no complete answer came")


def read_request(register: int, count: int) -> bytes:
    return bytes([START, 1, register, count])


def write_request(register: int, data: bytes) -> bytes:
    return bytes([START, 0, register, len(data)]) + data


def parse_reply(request: bytes, received: bytes) -> bytes | Failure | None:
    """What all the bytes since `request` amount to: its data (empty for a write), a failure, or None if more are due.

    The stream is never searched for a header, since both header bytes occur in data.
    """
    count = request[3] if request[1] else 0
    if count and received[:2] == bytes([DATA, count])[: len(received)] and len(received) <= 2 + count:
        return received[2:] if len(received) == 2 + count else None
    if received in (b"", bytes([STATUS])):
        return None
    if received[0] != STATUS or len(received) > 2 or not Status.ACCEPTED <= received[1] <= Status.BYTE_TIMEOUT:
        return Failure("garbled", f"the answer starts {received[:2].hex(' ').upper()} and has {len(received)} bytes")
    status = Status(received[1])
    if status == Status.ACCEPTED and not count:
        return b""
    if status == Status.OVERRUN:
        return OVERRUN
    meaning = status.name.lower().replace("_", " ")
    return Failure("refused", f"the answer is EE {status:02X} ({meaning})", status in PERMANENT_ERRORS)


def decode_motion(t_s: float, block: bytes) -> ImuSample | None:
    """None unless the quaternion has unit length. It is zero while fusion starts."""
    gx, gy, gz, w, x, y, z, ax, ay, az, levels = MOTION.unpack_from(block)
    norm = math.hypot(w, x, y, z)
    if abs(norm / COUNTS_PER_UNIT_QUATERNION - 1) > NORM_TOLERANCE:
        return None
    return ImuSample(
        t_s,
        (ax / COUNTS_PER_M_S2, ay / COUNTS_PER_M_S2, az / COUNTS_PER_M_S2),
        (gx / COUNTS_PER_RAD_S, gy / COUNTS_PER_RAD_S, gz / COUNTS_PER_RAD_S),
        (w / norm, x / norm, y / norm, z / norm),
        (levels >> 6, levels >> 4 & 3, levels >> 2 & 3, levels & 3),
    )


def encode_motion(sample: ImuSample) -> bytes:
    """The reverse, rounded and clipped as the chip does."""
    scaled = [
        *(value * COUNTS_PER_RAD_S for value in sample.gyro_rad_s),
        *(value * COUNTS_PER_UNIT_QUATERNION for value in sample.quaternion),
        *(value * COUNTS_PER_M_S2 for value in sample.linear_m_s2),
    ]
    system, gyroscope, accelerometer, magnetometer = sample.calibration or (3, 3, 3, 3)
    levels = system << 6 | gyroscope << 4 | accelerometer << 2 | magnetometer
    return MOTION.pack(*(max(-32768, min(round(value), 32767)) for value in scaled), levels)


def chip_fault(block: bytes, mode: int) -> str | None:
    """Why the chip must be set up again, if it must. A dip in its supply voltage resets it silently."""
    status, error, units, found_mode = CONDITION.unpack_from(block, MOTION.size)
    if found_mode & 0x0F != mode:
        return f"is in mode {found_mode & 0x0F:X} instead of {mode:X}; it has probably been reset"
    if units & UNIT_BITS != UNITS:
        return f"has units {units:02X} instead of {UNITS:02X}"
    return f"reports system error {error:X}" if status == SYSTEM_ERROR else None


def restorable(offsets: bytes) -> bytes:
    """The part of a saved calibration to write back. Raises `ValueError` for one that the chip would not take."""
    radii = dict(zip(MAX_RADII, OFFSETS.unpack(offsets)[-2:], strict=True))
    for sensor, radius in radii.items():
        if abs(radius) > MAX_RADII[sensor]:
            raise ValueError(f"the {sensor}'s radius is {radius}; expected at most {MAX_RADII[sensor]} either way")
    return offsets if radii["magnetometer"] else offsets[:-2]  # a radius of 0 can stop the chip with an error
