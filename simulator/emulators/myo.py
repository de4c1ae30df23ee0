"""A BLED112 dongle with Myo armbands in range."""

import math
import struct
import time
from collections import deque
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

from cellsense.drivers.myo import protocol
from cellsense.drivers.myo.protocol import MODES, VALUE, Handle, Kind, encode
from cellsense.drivers.samples import EmgSample
from cellsense.simulator.emulators.line import SerialEmulator, ticks

ADDRESS = "FA:3A:9A:16:C4:12"
PERIOD_S = 0.01
ADVERT_TICKS = 5
FULL_SCALE = 127
MAINS_HZ, HUM_COUNTS, NOISE_COUNTS = 50, 15, 2
ENVELOPE_SAMPLES = 16
TO_DONGLE = {
    Kind.HELLO: (0, 0),
    Kind.DISCONNECT: (1, 1),
    Kind.READ: (3, 3),
    Kind.WRITE: (4, 24),
    Kind.SCAN: (1, 1),
    Kind.CONNECT: (15, 15),
    Kind.STOP: (0, 0),
}
ADVERT_DATA = bytes.fromhex("09 08 4D 79 6F 00 00 00 00 00 02 01 06 11 06") + protocol.SERVICE
OK, WRONG_STATE, NOT_CONNECTED, LINK_TIMEOUT, CLOSED_BY_PEER, CLOSED_BY_US, BAD_HANDLE = (
    code.to_bytes(2, "little") for code in (0, 0x0181, 0x0186, 0x0208, 0x0213, 0x0216, 0x0401)
)
LINK = b"\x00"  # the one connection that it grants
SUBSCRIBABLE = {Handle.BATTERY, *(handle for mode in MODES.values() for handle in mode.handles)}


class MyoEmulator(SerialEmulator):
    """Plays raw samples in either mode, and envelope samples in envelope mode. `saturated` applies to all channels."""

    driver = "myo"

    def __init__(self, path: Path, samples: Iterator[EmgSample], seed: int = 0) -> None:
        super().__init__(path, seed)
        self.addresses = [ADDRESS]
        """The armbands in range, in the order that they advertise."""
        self.firmware = (1, 5, 1970, 2)
        self.battery_percent = 87
        self.sleep_after_s = 30.0
        """When an armband that was not told to stay awake drops the link."""
        self.off_arm = False
        """The band lies on a table, where it picks up only mains hum and noise."""
        self.connected_to: str | None = None
        self.commands: list[bytes] = []
        """What has been written to the armband's command handle over this link."""
        self._samples = self._with_faults(samples, self._distort)
        self._hum_phase = 0.0
        self._parser = protocol.Parser(TO_DONGLE)
        self._scanning = False
        self._subscribed: set[int] = set()
        self._connected_s = 0.0

    async def play(self) -> None:
        recent: deque[EmgSample] = deque(maxlen=ENVELOPE_SAMPLES)
        raw_handles, tick = cycle(MODES["raw"].handles), 0
        async for _ in ticks(PERIOD_S):
            tick += 1
            recent.append(next(self._samples))
            if not recent[-1].envelope:
                recent.extend(islice(self._samples, 1))
                self._notify("raw", next(raw_handles), recent[-2], recent[-1])
            if tick % 2 == 0 and Handle.ENVELOPE in self._subscribed:
                self._notify("envelope", Handle.ENVELOPE, _envelope(recent))
            if self._scanning and tick % ADVERT_TICKS == 0:
                self._advertise()
            if protocol.NEVER_SLEEP not in self.commands and time.monotonic() - self._connected_s > self.sleep_after_s:
                self.drop_link(CLOSED_BY_PEER)

    def reset(self) -> None:
        self._scanning = False
        self._forget_link()

    def drop_link(self, reason: bytes = LINK_TIMEOUT) -> None:
        if self.connected_to:
            self._forget_link()
            self.write(encode(Kind.DISCONNECTED, LINK + reason))

    def receive(self, data: bytes) -> None:
        for kind, payload in self._parser.feed(data):
            if kind == Kind.HELLO:
                self.write(encode(kind))
            elif kind in (Kind.SCAN, Kind.STOP):
                self.write(encode(kind, WRONG_STATE if self._scanning == (kind == Kind.SCAN) else OK))
                self._scanning = kind == Kind.SCAN
            elif kind == Kind.CONNECT:
                self._connect(payload)
            elif not self.connected_to or payload[:1] != LINK:
                self.write(encode(kind, payload[:1] + NOT_CONNECTED))
            else:
                self.write(encode(kind, LINK + OK))
                self._use_link(kind, int.from_bytes(payload[1:3], "little"), payload[4:])

    def _distort(self, sample: EmgSample) -> EmgSample:
        if self.saturated:
            return EmgSample(sample.t_s, [FULL_SCALE] * len(sample.channels))
        if self.off_arm:
            self._hum_phase += math.tau * MAINS_HZ / MODES["raw"].rate_hz
            hum = HUM_COUNTS * math.sin(self._hum_phase)
            return EmgSample(sample.t_s, [round(self._random.gauss(hum, NOISE_COUNTS)) for _ in sample.channels])
        return sample

    def _connect(self, payload: bytes) -> None:
        busy = self._scanning or self.connected_to
        self.write(encode(Kind.CONNECT, (WRONG_STATE if busy else OK) + LINK))
        if not busy and (address := protocol.decode_address(payload[:6])) in self.addresses:
            self.connected_to, self._connected_s = address, time.monotonic()
            self.write(encode(Kind.STATUS, LINK + b"\x05" + payload[:7] + payload[9:] + b"\xff"))

    def _use_link(self, kind: int, handle: int, data: bytes) -> None:
        readable: dict[int, bytes] = {
            Handle.FIRMWARE: struct.pack("<4H", *self.firmware),
            Handle.BATTERY: bytes([self.battery_percent]),
        }
        if kind == Kind.DISCONNECT:
            self.drop_link(CLOSED_BY_US)
        elif kind == Kind.READ and handle in readable:
            self.write(_value(handle, protocol.READ_VALUE, readable[handle]))
        else:
            result = self._store(handle, data) if kind == Kind.WRITE else BAD_HANDLE
            self.write(encode(Kind.COMPLETED, LINK + result + handle.to_bytes(2, "little")))

    def _store(self, handle: int, data: bytes) -> bytes:
        if handle == Handle.COMMAND:
            self.commands.append(data)
        elif handle - 1 not in SUBSCRIBABLE:
            return BAD_HANDLE
        elif data == protocol.SUBSCRIBE:
            self._subscribed.add(handle - 1)
        else:
            self._subscribed.discard(handle - 1)
        return OK

    def _advertise(self) -> None:
        for rank, address in enumerate(self.addresses):
            sender = struct.pack("<bx6sxBB", -57 - rank, protocol.encode_address(address), 0xFF, len(ADVERT_DATA))
            self.write(encode(Kind.ADVERT, sender + ADVERT_DATA))

    def _notify(self, mode: str, handle: int, *samples: EmgSample) -> None:
        if handle in self._subscribed and MODES[mode].command in self.commands:
            data = MODES[mode].layout.pack(*(count for sample in samples for count in sample.channels))
            self.send(_value(handle, protocol.NOTIFIED_VALUE, data), *samples)

    def _forget_link(self) -> None:
        self.connected_to, self.commands, self._subscribed = None, [], set()


def _value(handle: int, value_type: int, data: bytes) -> bytes:
    return encode(Kind.VALUE, VALUE.pack(LINK[0], handle, value_type, len(data)) + data)


def _envelope(recent: deque[EmgSample]) -> EmgSample:
    """The band's own formula is unpublished. This one has its scale."""
    if recent[-1].envelope:
        return recent[-1]
    channels = zip(*(sample.channels for sample in recent), strict=True)
    return EmgSample(recent[-1].t_s, [sum(map(abs, counts)) for counts in channels], envelope=True)
