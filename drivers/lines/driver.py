"""A board on a serial port that prints its sensor's readings."""

import time
from collections.abc import Callable

from pydantic import Field

from cellsense.core.errors import DeviceError, InputError
from cellsense.drivers.arrival import ArrivalClock
from cellsense.drivers.lines.protocol import LineParser
from cellsense.drivers.port import PortSettings, open_port
from cellsense.drivers.rows import RowsDriver, RowsSettings
from cellsense.drivers.samples import Sample
from cellsense.drivers.source_clock import SourceClock

BOOT_S = 5.0  # opening the port resets an Arduino; its bootloader and the sensor's start take about three seconds
USUAL_RATE_HZ = 100


class LinesSettings(RowsSettings, PortSettings):
    baud: int = Field(115200, ge=1200, le=4_000_000)
    """As in the sketch's Serial.begin."""


class LinesDriver(RowsDriver[LinesSettings]):
    """An Arduino or other board that prints a tactile sensor's, an IMU's or an EMG band's numbers as lines."""

    Settings = LinesSettings

    def __init__(self, name: str, settings: LinesSettings, deliver: Callable[[Sample], None]) -> None:
        super().__init__(name, settings, deliver)
        self._parser = LineParser(self.kind, self.description, self.errors)

    async def stream(self) -> None:
        parser = self._parser
        source_clock, arrival_clock = SourceClock(), ArrivalClock(1 / (self.settings.rate or USUAL_RATE_HZ))
        parser.restart()
        self.start_over()

        def receive(data: bytes) -> None:
            now_s = time.monotonic()
            if not (lines := list(parser.feed(data, now_s))):
                return
            readers, stamps_s, _ = zip(*lines, strict=True)
            if readers[-1].timed:
                times = source_clock.times(now_s, stamps_s)
            else:
                times = [(t_s, 0.0) for t_s in arrival_clock.times(now_s, len(lines))]
            for (reader, stamp_s, row), (t_s, age_s) in zip(lines, times, strict=True):
                try:
                    self.emit_row(reader, row, stamp_s, t_s, age_s)
                except InputError as error:
                    self._note_fault(DeviceError(str(error)))

        async with open_port(self.settings.port, self.settings.baud) as port:
            port.receive = receive
            await port.wait_for_silence(lambda: parser.good_lines, first_s=BOOT_S)
        raise DeviceError(f"no usable lines from {port.path}: {parser.problem}")
