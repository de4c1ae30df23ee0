"""What every driver shares: settings, health, and staying connected."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from drivers.errors import DeviceError
from drivers.rate import RateMeter
from drivers.samples import Sample

log = logging.getLogger(__name__)

FIRST_RETRY_S = 0.1
LAST_RETRY_S = 1.0  # leaves a replugged device two of its three seconds to start up


def retry_delay_s(failures: int) -> float:
    return min(FIRST_RETRY_S * 2.0 ** min(failures, 10), LAST_RETRY_S)


class DeviceSettings(BaseModel):
    """A `[devices.NAME]` table of cell.toml."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    driver: str


SettingsT = TypeVar("SettingsT", bound=DeviceSettings)


class Driver(ABC, Generic[SettingsT]):
    """Streams one device's samples to `deliver`, and reconnects for as long as it runs."""

    Settings: ClassVar[type[DeviceSettings]]
    sample_type: type[Sample]

    def __init__(self, name: str, settings: SettingsT, deliver: Callable[[Sample], None]) -> None:
        self.name = name
        self.settings = settings
        self.state: Literal["connecting", "streaming", "fault"] = "connecting"
        self.errors: Counter[str] = Counter()
        self.last_error: str | None = None
        self.details: dict[str, Any] = {}  # what the device says of itself: firmware, mode, format
        self.connections = 0
        self._deliver = deliver
        self._rate = RateMeter()
        self._failures = 0

    @abstractmethod
    async def stream(self) -> None:
        """Connect and `emit` samples until something fails; then clean up and raise `DeviceError` or `OSError`."""

    def emit(self, sample: Sample) -> None:
        if self.state != "streaming":
            log.info("%s is streaming", self.name)
            self.state = "streaming"
            self.connections += 1
            self._failures = 0
        self._deliver(sample)
        self._rate.tick(time.monotonic())

    async def run(self) -> None:
        while True:
            try:
                await self.stream()
                raise DeviceError("the stream ended")
            except Exception as error:
                self._note_fault(error)
            await asyncio.sleep(retry_delay_s(self._failures))
            self._failures += 1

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
        self.last_error = str(error) or type(error).__name__
        if self.state != "fault":  # warn once an outage, not once an attempt
            expected = isinstance(error, DeviceError | OSError)
            log.warning("%s: %s", self.name, self.last_error, exc_info=None if expected else error)
            self.errors["faults"] += 1
        self.state = "fault"
