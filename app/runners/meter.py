"""Measures a pipeline, for its status."""

import logging
from collections import deque
from typing import Any

from cellsense.core.commands import Refused
from cellsense.core.rate import RateMeter

log = logging.getLogger(__name__)


class Meter:
    def __init__(self, name: str) -> None:
        self.drops = self.restarts = 0
        self._name = name
        self._last_error: str | None = None
        self._rate = RateMeter()
        self._latencies_s: deque[float] = deque(maxlen=200)

    def result(self, sample_arrived_s: float, now_s: float) -> None:
        self._rate.tick(now_s)
        self._latencies_s.append(now_s - sample_arrived_s)

    def error(self, error: Exception) -> str:
        """Logs it unless it repeats the last one, and returns its message."""
        if str(error) != self._last_error:
            expected = isinstance(error, ValueError | Refused)
            log.warning("%s: %s", self._name, error, exc_info=None if expected else error)
        self._last_error = str(error)
        return self._last_error

    def health(self, now_s: float) -> dict[str, Any]:
        latencies = sorted(self._latencies_s) or [0.0]
        return {
            "rate_hz": self._rate.hz(now_s),
            "results": self._rate.count,
            "latency_ms": round(latencies[len(latencies) // 2] * 1000, 3),
            "latency_p99_ms": round(latencies[len(latencies) * 99 // 100] * 1000, 3),
            "drops": self.drops,
            "restarts": self.restarts,
            "last_error": self._last_error,
        }
