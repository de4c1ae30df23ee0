"""What every driver shares: settings and health."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from cellsense.core.rate import RateMeter
from cellsense.core.reconnect import Reconnecting
from cellsense.drivers.samples import Sample


class DeviceSettings(BaseModel):
    """A `[devices.NAME]` table of cell.toml."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    driver: str


@dataclass(frozen=True, slots=True)
class Recognised:
    """What a driver's `probe` has found on a serial port."""

    seems: str
    details: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # for its table in cell.toml, beside the port


SettingsT = TypeVar("SettingsT", bound=DeviceSettings)


class Driver(Reconnecting, Generic[SettingsT]):
    """Its `stream` passes one device's samples to `emit`."""

    Settings: ClassVar[type[DeviceSettings]]
    sample_type: type[Sample]
    usual_name: ClassVar[str] = ""  # with one, `cellsense init` writes a table for such a device
    usb_id: ClassVar[str | None] = None  # a port with this id is probed by this driver alone
    probe_order: ClassVar[int] = 100  # lower comes first. A probe that only listens should come before those that send
    waits_for_sender: ClassVar[bool] = False  # its samples come through the daemon's own port, so `check` sees none

    def __init__(self, name: str, settings: SettingsT, deliver: Callable[[Sample], None]) -> None:
        super().__init__()
        self.name = name
        self.settings = settings
        self.errors: Counter[str] = Counter()
        self.details: dict[str, Any] = {}  # what the device says of itself: firmware, mode, format
        self.age_s = 0.0  # of the newest sample when it came, where its source has a clock
        self._deliver = deliver
        self._rate = RateMeter()

    @classmethod
    async def probe(cls, path: str) -> Recognised | None:
        """Whether this driver's device is on a serial port, for `cellsense devices` and `init`."""
        return None

    def emit(self, sample: Sample, age_s: float = 0.0) -> None:
        self.age_s = age_s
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
