"""A load cell that prints its grams on a serial port, one number a line, and a pipeline that counts parts on it."""

import time
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field

import cellsense


@dataclass(slots=True)
class Weight(cellsense.Sample):
    grams: float


class ScaleDriver(cellsense.Driver[cellsense.PortSettings]):
    Settings = cellsense.PortSettings
    sample_type = Weight
    usual_name = "scale"

    async def stream(self) -> None:
        unfinished, line_count = b"", 0

        def receive(data: bytes) -> None:
            nonlocal unfinished, line_count
            *lines, unfinished = (unfinished[-100:] + data).split(b"\n")
            for line in lines:
                line_count += 1
                if line_count > 1:  # the port may open in the middle of a line
                    self._take(line)

        async with cellsense.open_port(self.settings.port, 115200) as port:
            port.receive = receive
            await port.wait_for_silence(lambda: line_count, first_s=5)  # opening the port restarts an Arduino
        raise cellsense.DeviceError(f"the scale on {port.path} is silent")

    def _take(self, line: bytes) -> None:
        try:
            self.emit(Weight(time.monotonic(), float(line)))
        except ValueError:
            self.errors["unreadable"] += 1


class CountSettings(cellsense.PipelineSettings):
    part_g: float = Field(10, gt=0)
    """What one part weighs."""


class Count(BaseModel):
    parts: int
    mass_g: float
    fit: Literal["whole", "doubtful"]  # whether the mass is near a whole number of parts


class CountPipeline(cellsense.Pipeline[Weight, CountSettings]):
    kind = "count"
    sample_type = Weight
    Settings = CountSettings
    Result = Count
    persistent = ("zero_g",)

    zero_g = newest_g = 0.0

    def process(self, sample: Weight) -> dict[str, Any]:
        self.newest_g = sample.grams
        mass_g = sample.grams - self.zero_g
        parts = round(mass_g / self.settings.part_g)
        if parts < 0:
            return {"status": "fault", "detail": "the scale reads less than empty; put the tray back, or zero it"}
        whole = abs(mass_g / self.settings.part_g - parts) < 0.25
        return {"status": "ok", "parts": parts, "mass_g": mass_g, "fit": "whole" if whole else "doubtful"}

    @cellsense.command("controller")
    def zero(self, request: cellsense.Empty) -> cellsense.Done:
        """Take what lies on the scale now as empty."""
        self.zero_g = self.newest_g
        return cellsense.Done()

    def snapshot(self) -> dict[str, Any]:
        return {"zero_g": self.zero_g, "newest_g": self.newest_g}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.zero_g, self.newest_g = snapshot["zero_g"], snapshot["newest_g"]


KIND = cellsense.Kind("cellsense_scale:CountPipeline", title="Parts on the scale", calls={"zero": cellsense.Call()})
