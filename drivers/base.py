"""What every driver shares: settings and health."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from cellsense.core.rate import RateMeter
from cellsense.core.reconnect import Reconnecting
from cellsense.drivers.samples import Sample


class DeviceSettings(BaseModel):
    """A `[devices.NAME]` table of cell.toml."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    driver: str


SettingsT = TypeVar("SettingsT", bound=DeviceSettings)


class Driver(Reconnecting, Generic[SettingsT]):
    """Its `stream` passes one device's samples to `emit`."""

    Settings: ClassVar[type[DeviceSettings]]
    sample_type: type[Sample]

    def __init__(self, name: str, settings: SettingsT, deliver: Callable[[Sample], None]) -> None:
        super().__init__()
        self.name = name
        self.settings = settings
        self.errors: Counter[str] = Counter()
        self.details: dict[str, Any] = {}  # what the device says of itself: firmware, mode, format
        self._deliver = deliver
        self._rate = RateMeter()

    def emit(self, sample: Sample) -> None:
        if self.state != "streaming":
            self._note_success("streaming")
        self._deliver(sample)
        self._rate.tick(time.monotonic())

    def health(self) -> dict[str, Any]:
        return {
            "driver": self.settings.driver,
            "state": self.state,
            "rate_hz": self._rate.hz(time.monotonic()),
            "samples": self._rate.count,
            "connections": self.connections,
            "errors": dict(self.errors),
            "last_error": self.last_error,
            "details": self.details,
        }

    def _note_fault(self, error: Exception) -> None:
        if self.state != "fault":
            self.errors["faults"] += 1
        super()._note_fault(error)
