"""How often something happens."""

from bisect import bisect_right
from collections import deque

WINDOW_S = 2.0


class RateMeter:
    def __init__(self) -> None:
        self.count = 0
        self._times: deque[float] = deque(maxlen=1024)

    def tick(self, now_s: float) -> None:
        self.count += 1
        self._times.append(now_s)

    def hz(self, now_s: float) -> float:
        first = bisect_right(self._times, now_s - WINDOW_S)
        if (intervals := len(self._times) - first - 1) < 1:
            return 0.0
        return round(intervals / max(now_s - self._times[first], 1e-3), 1)
