"""Modbus TCP as a PLC uses it: each scan writes the outputs again, then reads the inputs. High word first."""

import asyncio
import struct
from collections.abc import Mapping
from typing import Any

from cellsense.simulator.links.wire import PICK_RESULTS, STALE, LinkError, Wire, check_outcome, next_reply

UNIT = 255
OUTCOME_INPUTS, NEXT_TRIGGER, OUTCOME_REPLY, NEXT_REPLY = 350, 358, 370, 376
OUTCOME_TRIGGER = 357


class ModbusLink(Wire):
    def __init__(self, port: int, scan_s: float = 0.02) -> None:
        super().__init__(port)
        self._scan_s = scan_s

    async def read(self, address: int, layout: str) -> tuple[Any, ...]:
        """`layout` is a `struct` format."""
        reply = await self._send(struct.pack(">BHH", 3, address, struct.calcsize(f">{layout}") // 2))
        return struct.unpack(f">{layout}", reply[2:])

    async def write(self, address: int, layout: str, *values: float) -> None:
        data = struct.pack(f">{layout}", *values)
        await self._send(struct.pack(">BHHB", 16, address, len(data) // 2, len(data)) + data)

    async def next(self, request_id: int) -> Mapping[str, Any]:
        """The trigger takes the place of `request_id`."""
        trigger = await self._new_trigger(NEXT_TRIGGER)
        return next_reply(await self._scan(NEXT_TRIGGER, "H", [trigger], NEXT_REPLY, "HHiifffff"), trigger)

    async def outcome(self, pick_id: int, result: str, contact_z_mm: float | None) -> None:
        inputs = [pick_id, PICK_RESULTS[result], contact_z_mm or 0, contact_z_mm is not None]
        while True:
            trigger = await self._new_trigger(OUTCOME_TRIGGER)
            reply = await self._scan(OUTCOME_INPUTS, "iHxxfHH", [*inputs, trigger], OUTCOME_REPLY, "HHiH")
            if reply[0] != STALE:  # as it is after a restart of the daemon
                return check_outcome(reply, pick_id)

    async def _new_trigger(self, address: int) -> int:
        return int((await self.read(address, "H"))[0]) % 32767 + 1

    async def _scan(self, address: int, layout: str, values: list[float], reply_at: int, reply: str) -> list[float]:
        while True:
            await self.write(address, layout, *values)
            ack, *numbers = await self.read(reply_at, reply)
            if ack == values[-1]:
                return numbers
            await asyncio.sleep(self._scan_s)

    async def _send(self, request: bytes) -> bytes:
        reply = await self.exchange(struct.pack(">HHHB", 1, 0, len(request) + 1, UNIT) + request, _frame)
        if reply[0] != request[0]:
            raise LinkError(f"function {request[0]} was answered with exception {reply[1]}")
        return reply


async def _frame(reader: asyncio.StreamReader) -> bytes:
    header = await reader.readexactly(7)
    return await reader.readexactly(int.from_bytes(header[4:6]) - 1)
