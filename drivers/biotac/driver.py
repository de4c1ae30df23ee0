"""A BioTac behind the serial bridge."""

import asyncio
import time
from collections import Counter
from itertools import cycle

from pydantic import Field

from cellsense.core.errors import DeviceError
from cellsense.drivers.arrival import ArrivalClock
from cellsense.drivers.base import Driver, Recognised
from cellsense.drivers.biotac.protocol import Parser, frame_from_sweep
from cellsense.drivers.port import POLL_S, Port, PortSettings, open_port
from cellsense.drivers.samples import TactileFrame

BAUD = 500000  # a 16 MHz AVR makes it exactly
SKETCH_BAUDS = (BAUD, 230400)  # what bridges have been flashed with
WRONG_BAUD_BYTES = 500  # at the right rate, these would hold several frames
PERIOD_S = 0.01
BOOT_S = 2.0  # opening the port resets an Arduino, whose bootloader then waits this long
BAUD_SEARCH_S = 0.5


class BioTacSettings(PortSettings):
    baud: int = Field(BAUD, ge=115200, le=4_000_000)
    """The baud rate to try first. The rates of the sketch, 500000 and 230400, are always tried too."""


async def find_baud(port: Port, parser: Parser, first_baud: int) -> None:
    """Wait for the bridge's first frame, and move on to another rate whenever only garbage arrives."""
    bauds, fed_before = cycle(dict.fromkeys((first_baud, *SKETCH_BAUDS))), 0
    next(bauds)
    for _ in range(round((BOOT_S + BAUD_SEARCH_S) / POLL_S)):
        await asyncio.sleep(POLL_S)
        port.check()
        if parser.frames:
            return
        if parser.bytes_fed - fed_before > WRONG_BAUD_BYTES:
            await port.set_baud(next(bauds))
            fed_before = parser.bytes_fed


class BioTacDriver(Driver[BioTacSettings]):
    Settings = BioTacSettings
    sample_type = TactileFrame
    usual_name = "finger"
    probe_order = 10

    @classmethod
    async def probe(cls, path: str) -> Recognised | None:
        parser = Parser(Counter())
        sweeps: list[tuple[int, ...]] = []
        async with open_port(path, BAUD) as port:
            port.receive = lambda data: sweeps.extend(parser.feed(data))
            await find_baud(port, parser, BAUD)
        if sweeps:
            return Recognised("a BioTac bridge", {"electrodes": len(frame_from_sweep(0, sweeps[0]).electrodes)})
        return Recognised(f"a BioTac bridge: {parser.problem}") if parser.frames else None

    async def stream(self) -> None:
        parser, clock = Parser(self.errors), ArrivalClock(PERIOD_S)

        def receive(data: bytes) -> None:
            now_s = time.monotonic()
            if sweeps := parser.feed(data):
                for t_s, sweep in zip(clock.times(now_s, len(sweeps)), sweeps, strict=True):
                    self.emit(frame := frame_from_sweep(t_s, sweep))
                self.details["electrodes"] = len(frame.electrodes)

        async with open_port(self.settings.port, self.settings.baud) as port:
            port.receive = receive
            await find_baud(port, parser, self.settings.baud)
            if parser.frames:
                await port.wait_for_silence(lambda: parser.sweeps)
        raise DeviceError(f"no BioTac frames from {port.path}: {parser.problem or 'it is silent'}")
