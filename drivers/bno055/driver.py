"""A BNO055 on its UART, polled at its fusion rate of 100 Hz."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from cellsense.core.commands import Empty, Message, Refused, command
from cellsense.core.errors import DeviceError
from cellsense.drivers.base import Driver, Recognised
from cellsense.drivers.bno055 import protocol
from cellsense.drivers.bno055.bus import TICK_S, Bus
from cellsense.drivers.bno055.protocol import MODES, Register
from cellsense.drivers.port import SILENCE_S, PortSettings, open_port
from cellsense.drivers.samples import ImuSample, Sample

MODE_CHANGE_S = 0.025  # the datasheet asks for 19 ms
FUSION_START_S = 1.0  # the quaternion is zero until then
MAX_FAULTY_BLOCKS = 3  # one could be a garbled reply, and setting up again loses the heading
READ_BLOCK = protocol.read_request(Register.BLOCK, protocol.BLOCK_BYTES)
WIRING = "expected a BNO055 at 115200 baud, with pin PS1 high and PS0 low"


def _within_limits(offsets: str) -> str:
    protocol.restorable(bytes.fromhex(offsets))
    return offsets.lower()


OffsetsHex = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{44}$"), AfterValidator(_within_limits)]


class Bno055Settings(PortSettings):
    mode: Literal["imu", "ndof"] = "imu"
    """`ndof` takes its heading from the magnetometer, which motors and steel mislead."""
    offsets: OffsetsHex | None = None
    """A calibration from the `read_offsets` command, written at every connection."""


class Offsets(Message):
    offsets: OffsetsHex
    """The 22 calibration bytes in hex."""


class OffsetsRead(Message):
    status: Literal["ok"] = "ok"
    offsets: str
    """The 22 calibration bytes in hex."""


class OffsetsWritten(Message):
    status: Literal["ok"] = "ok"
    applied: bool
    """False while the chip is away: it gets them when it returns."""


async def identify(bus: Bus) -> str:
    """The firmware's version. It leaves the chip running as it was."""
    try:
        await bus.write(Register.PAGE, 0)
        found = await bus.read(Register.CHIP_ID, Register.FIRMWARE + 2)
    except DeviceError as error:
        bus.port.check()
        raise DeviceError(f"{bus.port.path}: {error}; {WIRING}") from None
    if found[0] != protocol.CHIP_ID:
        raise DeviceError(f"{bus.port.path}: the chip id is {found[0]:02X}, not {protocol.CHIP_ID:02X}; {WIRING}")
    return f"{found[-1]:X}.{found[-2]:02X}"


class Bno055Driver(Driver[Bno055Settings]):
    Settings = Bno055Settings
    sample_type = ImuSample
    usual_name = "imu"
    probe_order = 30

    @classmethod
    async def probe(cls, path: str) -> Recognised | None:
        async with open_port(path, protocol.BAUD) as port:
            with suppress(DeviceError):
                return Recognised("a BNO055", {"firmware": await identify(Bus(port, Counter()))})
        return None

    def __init__(self, name: str, settings: Bno055Settings, deliver: Callable[[Sample], None]) -> None:
        super().__init__(name, settings, deliver)
        self._mode = MODES[settings.mode]
        self._offsets = settings.offsets
        self._bus: Bus | None = None
        self._lock = asyncio.Lock()  # a command has the bus to itself
        self._ticks_left = 0
        self._fusing = self._overdue = False
        self._chip_faults: list[str] = []

    async def stream(self) -> None:
        async with open_port(self.settings.port, protocol.BAUD) as port:
            bus = Bus(port, self.errors)
            self.details |= {"firmware": await identify(bus), "mode": self.settings.mode}
            async with self._configuring(bus):
                await bus.write(Register.POWER, 0)
                await bus.write(Register.UNITS, protocol.UNITS)
                await self._restore_offsets(bus)
            self._bus = bus
            try:
                await self._poll(bus)
            finally:
                self._bus = None

    @command()
    async def read_offsets(self, request: Empty) -> OffsetsRead:
        """Read the chip's calibration. Samples pause for about 0.1 s."""
        async with self._interrupting() as bus:
            offsets = await bus.read(Register.OFFSETS, protocol.OFFSETS.size)
        try:
            protocol.restorable(offsets)
        except ValueError as error:
            raise Refused(f"{self.name} holds offsets that cannot be restored: {error}; calibrate it again") from None
        return OffsetsRead(offsets=offsets.hex())

    @command()
    async def write_offsets(self, request: Offsets) -> OffsetsWritten:
        """Give the chip a saved calibration, now and whenever it reconnects."""
        self._offsets = request.offsets
        async with self._lock:  # a set-up in progress may already be past the offsets
            if not self._bus:
                return OffsetsWritten(applied=False)
        async with self._interrupting() as bus:
            await self._restore_offsets(bus)
        return OffsetsWritten(applied=True)

    @asynccontextmanager
    async def _interrupting(self) -> AsyncIterator[Bus]:
        if not (bus := self._bus):
            raise Refused(f"{self.name} is not connected")
        try:
            async with self._configuring(bus):
                yield bus
        except DeviceError as error:
            raise Refused(f"{self.name}: {error}") from None

    @asynccontextmanager
    async def _configuring(self, bus: Bus) -> AsyncIterator[None]:
        """Settings can be written only while fusion is stopped. If this fails, the next poll notices and reconnects."""
        async with self._lock:
            await bus.write(Register.MODE, MODES["config"])
            await asyncio.sleep(MODE_CHANGE_S)
            yield
            await bus.write(Register.MODE, self._mode)
            await asyncio.sleep(MODE_CHANGE_S)
            self._ticks_left = round((FUSION_START_S + SILENCE_S) / TICK_S)
            self._fusing = False
            self._chip_faults.clear()

    async def _restore_offsets(self, bus: Bus) -> None:
        if self._offsets:
            offsets = protocol.restorable(bytes.fromhex(self._offsets))
            await bus.write(Register.OFFSETS, *offsets)
            if await bus.read(Register.OFFSETS, len(offsets)) != offsets:
                raise DeviceError(f"the BNO055 on {bus.port.path} acknowledged the offsets but did not keep them")

    async def _poll(self, bus: Bus) -> None:
        due_s = time.monotonic()
        while self._ticks_left > 0 and len(self._chip_faults) < MAX_FAULTY_BLOCKS:
            if not self._lock.locked():
                self._ticks_left -= 1
                self._overdue = not bus.tick()
                if not self._overdue:
                    bus.send(READ_BLOCK, self._take_block)
            now_s = time.monotonic()
            due_s = max(due_s + TICK_S, now_s + TICK_S / 5)  # keep to the grid, but make up no missed ticks
            await asyncio.sleep(due_s - now_s)
        if self._chip_faults:
            raise DeviceError(f"the BNO055 on {bus.port.path} {self._chip_faults[-1]}")
        cause = (
            bus.failure.description
            if bus.failure
            else "its quaternion is not a rotation, or its acceleration is out of range"
        )
        raise DeviceError(f"no samples from the BNO055 on {bus.port.path}: {cause}")

    def _take_block(self, block: bytes) -> None:
        if chip_fault := protocol.chip_fault(block, self._mode):
            self._chip_faults.append(chip_fault)
        elif not (sample := protocol.decode_motion(time.monotonic(), block)):
            if self._fusing:
                self.errors["bad_quaternion"] += 1
        elif max(map(abs, sample.linear_m_s2)) > protocol.MAX_LINEAR_M_S2:
            self.errors["bad_acceleration"] += 1
        else:
            self.emit(sample)
            self.details["calibration"] = sample.calibration
            self._ticks_left = round(SILENCE_S / TICK_S)
            self._fusing = True
            self._chip_faults.clear()
        if self._overdue and self._bus and not self._lock.locked():  # waiting for the next tick would lose a sample
            self._overdue = False
            self._bus.send(READ_BLOCK, self._take_block)
