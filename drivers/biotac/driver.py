"""A BioTac behind the serial bridge."""

import time

from pydantic import Field

from cellsense.core.errors import DeviceError
from cellsense.drivers.arrival import ArrivalClock
from cellsense.drivers.base import Driver
from cellsense.drivers.biotac.protocol import Parser, frame_from_sweep
from cellsense.drivers.port import PortSettings, open_port
from cellsense.drivers.samples import TactileFrame

BAUD = 230400
PERIOD_S = 0.01
BOOT_S = 2.0  # opening the port resets an Arduino, whose bootloader then waits this long


class BioTacSettings(PortSettings):
    baud: int = Field(BAUD, ge=115200, le=4_000_000)
    """The bridge's baud rate."""


class BioTacDriver(Driver[BioTacSettings]):
    Settings = BioTacSettings
    sample_type = TactileFrame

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
            await port.wait_for_silence(lambda: parser.sweeps, boot_s=BOOT_S)
        raise DeviceError(f"no BioTac frames from {port.path}: {parser.problem or 'it is silent'}")
