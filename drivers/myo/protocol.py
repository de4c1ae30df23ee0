"""BGAPI, which the BLED112 dongle speaks, and the Myo's attributes behind it. Everything is little-endian."""

import re
import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

BAUD = 115200
USB_ID = "2458:0001"
SERVICE = bytes.fromhex("d5060001a904deb947482c7f4a124842")[::-1]
HEADER_BYTES = 4
MAX_PAYLOAD = 60
NO_FIRST_BYTES = bytes(byte for byte in range(256) if byte not in (0x00, 0x80))  # no packet begins with these


class Kind(IntEnum):
    """A packet's type, class and id. A response has its command's."""

    HELLO = 0x00_00_01
    DISCONNECT = 0x00_03_00
    READ = 0x00_04_04
    WRITE = 0x00_04_05
    SCAN = 0x00_06_02
    CONNECT = 0x00_06_03
    STOP = 0x00_06_04
    STATUS = 0x80_03_00
    DISCONNECTED = 0x80_03_04
    COMPLETED = 0x80_04_01
    VALUE = 0x80_04_05
    ADVERT = 0x80_06_00


class Handle(IntEnum):
    """The handle after each takes its subscription."""

    BATTERY = 0x11
    FIRMWARE = 0x17
    COMMAND = 0x19
    ENVELOPE = 0x27


# The shortest and longest payload of each kind of packet.
FROM_DONGLE = {
    Kind.HELLO: (0, 0),
    Kind.DISCONNECT: (3, 3),
    Kind.READ: (3, 3),
    Kind.WRITE: (3, 3),
    Kind.SCAN: (2, 2),
    Kind.CONNECT: (3, 3),
    Kind.STOP: (2, 2),
    Kind.STATUS: (16, 16),
    Kind.DISCONNECTED: (3, 3),
    Kind.COMPLETED: (5, 5),
    Kind.VALUE: (5, MAX_PAYLOAD),
    Kind.ADVERT: (11, MAX_PAYLOAD),
}
EMG_HEADER = re.compile(rb"\x80[\x15\x16]\x04\x05")
VALUE = struct.Struct("<BHBB")  # connection, handle, type, length
READ_VALUE, NOTIFIED_VALUE = 0, 1
NOISE_LEVEL = 32  # eight random signed bytes average 64 in size, and under this once in 200 times
CONNECTED_FLAG = 1
LINK = struct.pack("<4H", 6, 6, 64, 0)  # a 7.5 ms interval, and lost after 640 ms
SUBSCRIBE = b"\x01\x00"
NEVER_SLEEP = b"\x09\x01\x01"
RESULTS = {
    0x0180: "bad parameter",
    0x0181: "wrong state",
    0x0186: "not connected",
    0x0208: "link timeout",
    0x0209: "too many links",
    0x0213: "closed by the armband",
    0x0216: "closed by us",
    0x023E: "connecting failed",
    0x0401: "bad handle",
    0x0403: "write refused",
}


@dataclass(frozen=True, slots=True)
class Mode:
    command: bytes  # with the IMU and the classifier off
    handles: tuple[int, ...]
    layout: struct.Struct
    rate_hz: int  # of the band's own measurements
    grid_hz: int  # of the samples that they become

    def rows(self, data: bytes) -> list[tuple[int, ...]]:
        """The eight-channel measurements in one notification, oldest first; none if its size is wrong."""
        values = self.layout.unpack(data) if len(data) == self.layout.size else ()
        return [values[at : at + 8] for at in range(0, len(values), 8)]


MODES = {
    "raw": Mode(b"\x01\x03\x02\x00\x00", (0x2B, 0x2E, 0x31, 0x34), struct.Struct("<16b"), 200, 200),
    "envelope": Mode(b"\x01\x03\x01\x00\x00", (Handle.ENVELOPE,), struct.Struct("<8Hx"), 50, 100),
}


class Packet(NamedTuple):
    kind: int
    payload: bytes


@dataclass(frozen=True, slots=True)
class Advert:
    address: str
    address_type: int
    rssi_dbm: int


def encode(kind: int, payload: bytes = b"") -> bytes:
    return bytes([kind >> 16, len(payload), kind >> 8 & 0xFF, kind & 0xFF]) + payload


def encode_address(address: str) -> bytes:
    return bytes.fromhex(address.replace(":", ""))[::-1]


def decode_address(data: bytes) -> str:
    return data[::-1].hex(":").upper()


def decode_advert(payload: bytes) -> Advert | None:
    """None unless it comes from a Myo."""
    rssi_dbm, address, address_type = struct.unpack_from("<bx6sB", payload)
    return Advert(decode_address(address), address_type, rssi_dbm) if SERVICE in payload[11:] else None


def could_end_in_noise(data: bytes) -> bool:
    """Whether a value's last measurement is as loud as random bytes, which only the strongest grips are."""
    return sum(map(abs, memoryview(data[-8:]).cast("b"))) > 8 * NOISE_LEVEL


def explain(result: bytes) -> str:
    code = int.from_bytes(result, "little")
    return f"{RESULTS.get(code, 'error')} ({code:04X})"


class Parser:
    """Finds packets in a byte stream, however it is split. With no checksum, only their shape tells them from noise."""

    def __init__(self, sizes: dict[Kind, tuple[int, int]] = FROM_DONGLE) -> None:
        self.noise_bytes = 0  # in the last data that it was fed
        self._sizes = {int(kind): size for kind, size in sizes.items()}
        self._pending = b""

    def feed(self, data: bytes) -> list[Packet]:
        data, at, packets = self._pending + data, 0, []
        self.noise_bytes = 0
        while len(data) - at >= HEADER_BYTES:
            kind, start = data[at] << 16 | data[at + 2] << 8 | data[at + 3], at + HEADER_BYTES
            shortest, longest = self._sizes.get(kind, (1, 0))
            if shortest <= data[at + 1] <= longest:
                end = start + data[at + 1]
                if end > len(data):
                    break
                packet = Packet(kind, data[start:end])
                if _is_whole(packet):
                    packets.append(packet)
                    at = end
                    continue
            self.noise_bytes += 1
            at += 1
        self._pending = data[at:].lstrip(NO_FIRST_BYTES)
        self.noise_bytes += len(data) - at - len(self._pending)
        return packets


def _is_whole(packet: Packet) -> bool:
    """A packet that was cut short has swallowed the start of the next one."""
    if packet.kind == Kind.VALUE and packet.payload[VALUE.size - 1] != len(packet.payload) - VALUE.size:
        return False
    return not EMG_HEADER.search(packet.payload)
