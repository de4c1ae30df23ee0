"""The text that SynTouch's library writes: time, batch, frame, channel, then a value and a parity flag a sensor."""

import math
from collections import Counter

from cellsense.core.errors import DeviceError
from cellsense.drivers.samples import TactileFrame

PAC, PDC, TAC, TDC, FIRST_ELECTRODE = 0, 1, 2, 3, 17
LAYOUTS = {count: {PDC, TAC, TDC, *range(FIRST_ELECTRODE, FIRST_ELECTRODE + count)} for count in (19, 24)}
LINES_PER_S = 4400
MAX_LINES_PER_FRAME = 256
MAX_LINE_BYTES = 1024

Reading = tuple[int, int, bool]  # channel, value, parity failed


class TextParser:
    """Lines in, frames out, by sensor from 1. A frame that is incomplete or fails parity is dropped whole.

    By default the library writes 0 as every time. A frame without a time of its own is timed by counting lines.
    """

    def __init__(self) -> None:
        self.dropped: Counter[int] = Counter()
        self._number = 0
        self._t_s = 0.0
        self._line_count = 0
        self._lines: list[list[Reading]] = []

    def feed(self, line: str) -> dict[int, TactileFrame]:
        """The frames that this line ends, by starting the next."""
        if not line.strip():
            return {}
        t_s, number, readings = _split(line)
        frames = self.flush() if number != self._number or len(self._lines) >= MAX_LINES_PER_FRAME else {}
        if not self._lines:
            self._number, self._t_s = number, t_s or self._line_count / LINES_PER_S
        self._line_count += 1
        self._lines.append(readings)
        return frames

    def flush(self) -> dict[int, TactileFrame]:
        frames = {}
        for sensor, readings in enumerate(zip(*self._lines, strict=False), 1):
            if frame := _assemble(self._t_s, readings):
                frames[sensor] = frame
            else:
                self.dropped[sensor] += 1
        self._lines = []
        return frames


def _split(line: str) -> tuple[float, int, list[Reading]]:
    if len(line) > MAX_LINE_BYTES:
        raise DeviceError(f"a line is longer than the limit of {MAX_LINE_BYTES} bytes")
    try:
        time, *words = line.split()
        t_s, (_, number, channel, *pairs) = float(time), map(int, words)
        readings = [(channel, value, bool(flag)) for value, flag in zip(pairs[::2], pairs[1::2], strict=True)]
        if readings and math.isfinite(t_s):
            return t_s, number, readings
    except ValueError:
        pass
    raise DeviceError(f"expected time, batch, frame, channel and pairs of value and flag; found {line.strip()[:60]!r}")


def _assemble(t_s: float, readings: tuple[Reading, ...]) -> TactileFrame | None:
    if any(failed or not 0 <= value <= 4095 for _, value, failed in readings):
        return None
    values = {channel: value for channel, value, _ in readings if channel != PAC}
    for count, channels in LAYOUTS.items():
        if values.keys() == channels:
            electrodes = [values[FIRST_ELECTRODE + at] for at in range(count)]
            pac = [value for channel, value, _ in readings if channel == PAC]
            return TactileFrame(t_s, values[PDC], electrodes, pac, values[TAC], values[TDC])
    return None
