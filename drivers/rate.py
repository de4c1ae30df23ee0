"""How often something happens."""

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
        recent = [t for t in self._times if now_s - t < WINDOW_S]
        if len(recent) < 2:
            return 0.0
        return round((len(recent) - 1) / max(now_s - recent[0], 1e-3), 1)
