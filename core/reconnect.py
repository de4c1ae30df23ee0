"""Staying connected to a device or a server that comes and goes."""

import asyncio
import logging
from abc import ABC, abstractmethod

from cellsense.core.errors import DeviceError

log = logging.getLogger(__name__)

FIRST_RETRY_S = 0.1
LAST_RETRY_S = 1.0  # leaves a replugged device two of its three seconds to start up


def retry_delay_s(failures: int) -> float:
    return min(FIRST_RETRY_S * 2.0 ** min(failures, 10), LAST_RETRY_S)


class Reconnecting(ABC):
    name: str

    def __init__(self) -> None:
        self.state = "connecting"
        self.last_error: str | None = None
        self.connections = 0
        self._failures = 0

    @abstractmethod
    async def stream(self) -> None:
        """Connect and work until something fails; then clean up and raise `DeviceError` or `OSError`."""

    async def run(self) -> None:
        while True:
            try:
                await self.stream()
                raise DeviceError("the stream ended")
            except Exception as error:
                self._note_fault(error)
            await asyncio.sleep(retry_delay_s(self._failures))
            self._failures += 1

    def _note_success(self, state: str) -> None:
        log.info("%s is %s", self.name, state)
        self.state, self._failures = state, 0
        self.connections += 1

    def _note_fault(self, error: Exception) -> None:
        self.last_error = str(error) or type(error).__name__
        if self.state != "fault":  # warn once an outage, not once an attempt
            expected = isinstance(error, DeviceError | OSError)
            log.warning("%s: %s", self.name, self.last_error, exc_info=None if expected else error)
        self.state = "fault"
