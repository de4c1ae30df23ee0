"""Judges whether a pipeline's newest result is too old."""

from math import inf

from cellsense.app.devices import Devices
from cellsense.core.clock import Clock
from cellsense.drivers.source_clock import LATE_S

STALE_AFTER_S = 0.75  # with the time between checks, still within a second
IDLE_AFTER_S = 3.0


class Freshness:
    """For a pipeline that a device feeds. With `answer_within_s`, its answers must keep up too."""

    def __init__(self, devices: Devices, device: str, clock: Clock, answer_within_s: float = inf) -> None:
        self.clock = clock
        self.fed_s = self.answered_s = self._answered_sample_s = -inf
        self._devices, self._device, self._answer_within_s = devices, device, answer_within_s

    def fed(self) -> float:
        self.fed_s = self.clock()
        return self.fed_s

    def answered(self, sample_arrived_s: float) -> None:
        self.answered_s, self._answered_sample_s = self.clock(), sample_arrived_s

    def backlog(self) -> str | None:
        """Says so if the newest sample was already old when it came."""
        age_s = self._devices[self._device].age_s
        return f"the samples from {self._device} come {age_s:.1f} s late" if age_s > LATE_S else None

    def staleness(self) -> str | None:
        """Why the newest result is too old, if it is."""
        if self.clock() - self.fed_s > STALE_AFTER_S:
            return f"no samples from {self._device}{self._devices.cause_of_silence(self._device)}"
        late = self.clock() - self._answered_sample_s > self._answer_within_s
        return "the worker is starting or overloaded" if late else None


class OnRequest(Freshness):
    """For a pipeline that works only when it is asked to."""

    def staleness(self) -> str | None:
        return "nothing was asked for lately" if self.clock() - self.answered_s > IDLE_AFTER_S else None
