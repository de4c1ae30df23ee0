"""A BNO055 on its UART: the register file, its modes, and its quirks."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cellsense.drivers.bno055 import protocol
from cellsense.drivers.bno055.protocol import DATA, MODES, START, STATUS, Register, Status
from cellsense.drivers.samples import ImuSample
from cellsense.simulator.emulators.line import SerialEmulator, ticks

BYTE_S = 10 / protocol.BAUD
PERIOD_S = 0.01
SLACK = 3  # samples; within it each read gets the next one, so that jitter neither skips nor repeats any
FULL_SCALE_M_S2 = 39.24  # 4 g, the range in the fusion modes
MAX_COUNT = 128
REGISTERS = 0x6B
RESET_TRIGGER = 0x20
OUTPUTS = slice(Register.BLOCK, Register.BLOCK + protocol.MOTION.size)
SETTINGS = {Register.UNITS, Register.POWER, Register.TRIGGER, 0x41, 0x42, *range(Register.OFFSETS, REGISTERS)}
AT_POWER_ON = {
    Register.CHIP_ID: "A0 FB 32 0F 11 03 15",
    Register.SELF_TEST: "0F",
    Register.UNITS: "80",
    0x41: "24 00",
    Register.OFFSETS + 18: "E8 03 E0 01",
}


class Bno055Emulator(SerialEmulator):
    """Fills the outputs that an `ImuSample` has; raw acceleration, magnetic field and Euler angles stay zero.

    `saturated` holds the acceleration along x at 4 g.
    """

    driver = "bno055"

    def __init__(self, path: Path, samples: Iterator[ImuSample], seed: int = 0) -> None:
        super().__init__(path, seed)
        self.overrun_every = 0
        """Answer every nth request with `EE 07`."""
        self.zero_blocks = 6
        """How many reads come back empty while fusion starts."""
        self.delay_s = 0.0
        """Added to the time that a request and its reply take on the wire."""
        self.ignores_writes = False
        """Outside CONFIG, acknowledge a write to a setting and drop it, instead of refusing it."""
        self.registers = bytearray(REGISTERS)
        self._samples = self._with_faults(samples, self._distort)
        self._sample = next(self._samples)
        self._start_s = time.monotonic()
        self._played = self._requests = self._zeros_left = 0
        self._pending = b""

    async def play(self) -> None:
        async for _ in ticks(10 * PERIOD_S):
            self._catch_up()

    def reset(self) -> None:
        self.registers[:] = bytes(REGISTERS)
        for register, text in AT_POWER_ON.items():
            data = bytes.fromhex(text)
            self.registers[register : register + len(data)] = data
        self._pending = b""

    def receive(self, data: bytes) -> None:
        request, self._pending = self._pending + data, b""
        if request[0] == START and (len(request) < 4 or (not request[1] and len(request) < 4 + request[3])):
            self._pending = request
            return
        reply, sample = self._answer(request)
        wire_s = (len(request) + len(reply)) * BYTE_S + self.delay_s
        if sample:
            asyncio.get_running_loop().call_later(wire_s, self.send, reply, sample)
        elif reply:
            asyncio.get_running_loop().call_later(wire_s, self.write, reply)

    def _answer(self, request: bytes) -> tuple[bytes, ImuSample | None]:
        self._requests += 1
        if refusal := self._refusal(request):
            return bytes([STATUS, refusal]), None
        _, reading, register, count = request[:4]
        if not reading:
            return self._store(register, request[4 : 4 + count]), None
        sample = self._measure() if OUTPUTS.start < register + count and register < OUTPUTS.stop else None
        return bytes([DATA, count]) + self.registers[register : register + count], sample

    def _refusal(self, request: bytes) -> Status | None:
        if request[0] != START:
            return Status.BAD_START
        if self.overrun_every and self._requests % self.overrun_every == 0:
            return Status.OVERRUN
        if not 1 <= request[3] <= MAX_COUNT:
            return Status.TOO_LONG if request[3] else Status.TOO_SHORT
        return Status.BAD_ADDRESS if request[2] + request[3] > REGISTERS else None

    def _store(self, register: int, data: bytes) -> bytes:
        if register == Register.TRIGGER and data[0] & RESET_TRIGGER:
            self.reset()
            return b""
        running = self.registers[Register.MODE] != MODES["config"]
        if register in (Register.MODE, Register.PAGE) or (register in SETTINGS and not running):
            self.registers[register : register + len(data)] = data
        elif not self.ignores_writes:
            return bytes([STATUS, Status.NOT_WRITABLE])
        if register == Register.MODE:
            self.registers[Register.SYSTEM_STATUS] = protocol.FUSION_RUNNING if data[0] else 0
            self._zeros_left = self.zero_blocks
        return bytes([STATUS, Status.ACCEPTED])

    def _measure(self) -> ImuSample | None:
        self._zeros_left -= 1
        if self._zeros_left >= 0 or self.registers[Register.MODE] == MODES["config"]:
            self.registers[OUTPUTS] = bytes(protocol.MOTION.size)
            return None
        if self._catch_up() > -SLACK:
            self._advance()
        self.registers[OUTPUTS] = protocol.encode_motion(self._sample)
        return self._sample

    def _catch_up(self) -> float:
        """Pass over the samples that nobody read in time, and say how many are still due."""
        while (due := (time.monotonic() - self._start_s) / PERIOD_S - self._played) > SLACK:
            self._advance()
        return due

    def _distort(self, sample: ImuSample) -> ImuSample:
        return replace(sample, linear_m_s2=(FULL_SCALE_M_S2, *sample.linear_m_s2[1:])) if self.saturated else sample

    def _advance(self) -> None:
        self._sample = next(self._samples)
        self._played += 1
