"""Commands to a BLED112 dongle, one at a time and each with a deadline."""

import asyncio
import struct
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress

from cellsense.core.errors import DeviceError
from cellsense.drivers.myo import protocol
from cellsense.drivers.myo.protocol import VALUE, Advert, Kind, Packet
from cellsense.drivers.port import POLL_S, Port

RESPONSE_S = 1.0
RADIO_S = 2.0  # for whatever needs an answer from the armband
DISCONNECT_S = 0.2  # a tenth of the time that the daemon has to stop
LINKS = 3
GENERAL_DISCOVERY = b"\x01"


class Dongle:
    """`on_values` gets each read's notifications as (handle, data), straight from the read callback."""

    def __init__(self, port: Port, errors: Counter[str]) -> None:
        self.on_values: Callable[[list[tuple[int, bytes]]], None] = lambda values: None
        self._port, self._errors = port, errors
        self._parser = protocol.Parser()
        self._inbox: deque[Packet] = deque(maxlen=32)  # since the newest command: events can come before its response
        self._packet_arrived = asyncio.Event()
        self._adverts: dict[str, Advert] = {}
        self._connection: int | None = None
        self._disconnect_reason: str | None = None
        port.receive = self._receive

    def check(self) -> None:
        self._port.check()
        if self._disconnect_reason:
            raise DeviceError(f"the link to the Myo was lost: {self._disconnect_reason}")

    async def hello(self, answered_before: bool = False) -> None:
        try:
            await self._command(Kind.HELLO)
        except DeviceError:
            self.check()
            if answered_before:
                raise DeviceError(f"the Myo is silent, and so is {self._port.path}; plug its dongle in again") from None
            expected = f"the Myo's own BLED112 dongle (USB {protocol.USB_ID}); other Bluetooth adapters do not work"
            raise DeviceError(f"{self._port.path} does not answer; expected {expected}") from None

    async def clear(self) -> None:
        """End whatever an earlier program left going."""
        await self._command(Kind.STOP)
        for connection in range(LINKS):
            await self._command(Kind.DISCONNECT, bytes([connection]))

    async def scan(self, min_s: float, max_s: float, address: str | None = None) -> list[Advert]:
        """The armbands in range, nearest first. Ends after `min_s` once one is heard (at `address`, if given)."""
        self._adverts.clear()
        self._check_result(
            f"the dongle on {self._port.path} could not scan", await self._command(Kind.SCAN, GENERAL_DISCOVERY)
        )
        await asyncio.sleep(min_s)
        with suppress(TimeoutError):
            async with asyncio.timeout(max_s - min_s):
                while not (address in self._adverts if address else self._adverts):
                    await self._next_packet()
        await self._command(Kind.STOP)
        return sorted(self._adverts.values(), key=lambda advert: -advert.rssi_dbm)

    async def connect(self, advert: Advert) -> None:
        address = protocol.encode_address(advert.address)
        response = await self._command(Kind.CONNECT, address + bytes([advert.address_type]) + protocol.LINK)
        self._check_result(f"could not connect to the Myo {advert.address}", response[:2])
        self._connection = response[2]
        await self._expect(
            lambda kind, event: kind == Kind.STATUS and event[2:8] == address and event[1] & protocol.CONNECTED_FLAG,
            RADIO_S,
            f"the Myo {advert.address} did not accept the connection",
        )

    async def disconnect(self) -> None:
        """Drop the link or the attempt at one, which lets the armband sleep. The dongle may be gone already."""
        if self._connection is not None:
            with suppress(DeviceError):
                await self._command(Kind.DISCONNECT, bytes([self._connection]), DISCONNECT_S)
                await self._command(Kind.STOP, timeout_s=DISCONNECT_S)

    async def read(self, handle: int) -> bytes:
        return (await self._attribute(Kind.READ, handle, b""))[VALUE.size :]

    async def write(self, handle: int, data: bytes) -> None:
        await self._attribute(Kind.WRITE, handle, bytes([len(data)]) + data)

    async def _attribute(self, operation: Kind, handle: int, data: bytes) -> bytes:
        target, action = struct.pack("<BH", self._connection, handle), f"{operation.name.lower()} handle {handle:02X}"
        self._check_result(f"the Myo could not {action}", (await self._command(operation, target + data))[1:])

        def ends_it(kind: int, event: bytes) -> bool:
            if kind == Kind.VALUE:
                return operation == Kind.READ and event.startswith(target)
            return kind == Kind.COMPLETED and event[:1] + event[3:] == target

        kind, event = await self._expect(ends_it, RADIO_S, f"the Myo did not {action} within {RADIO_S:g} s")
        if kind == Kind.COMPLETED:
            self._check_result(f"the Myo could not {action}", event[1:3])
        return event

    async def _command(self, kind: Kind, payload: bytes = b"", timeout_s: float = RESPONSE_S) -> bytes:
        self._inbox.clear()
        self._port.write(protocol.encode(kind, payload))
        message = f"the dongle on {self._port.path} did not answer {kind.name.lower()} within {timeout_s:g} s"
        return (await self._expect(lambda found, _: found == kind, timeout_s, message)).payload

    async def _expect(self, wanted: Callable[[int, bytes], object], timeout_s: float, message: str) -> Packet:
        try:
            async with asyncio.timeout(timeout_s):
                while not (found := [packet for packet in self._inbox if wanted(*packet)]):
                    await self._next_packet()
        except TimeoutError:
            raise DeviceError(message) from None
        return found[0]

    async def _next_packet(self) -> None:
        self.check()
        self._packet_arrived.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL_S):  # the port may go instead
                await self._packet_arrived.wait()

    def _check_result(self, message: str, result: bytes) -> None:
        if any(result):
            raise DeviceError(f"{message}: {protocol.explain(result)}")

    def _receive(self, data: bytes) -> None:
        values = []
        for packet in self._parser.feed(data):
            kind, payload = packet
            if kind == Kind.VALUE and payload[3] != protocol.READ_VALUE:
                if payload[0] == self._connection:
                    values.append((VALUE.unpack_from(payload)[1], payload[VALUE.size :]))
                continue
            if kind == Kind.ADVERT:
                if advert := protocol.decode_advert(payload):
                    self._adverts[advert.address] = advert
            elif kind == Kind.DISCONNECTED and payload[0] == self._connection:
                self._disconnect_reason, self._connection = protocol.explain(payload[1:]), None
            else:
                self._inbox.append(packet)
            self._packet_arrived.set()
        if self._parser.noise_bytes:
            self._errors["noise_bytes"] += self._parser.noise_bytes
            # Noise can fill up a cut packet, and would pass for a gesture.
            values = [(handle, value) for handle, value in values if not protocol.could_end_in_noise(value)]
        if values:
            self.on_values(values)
