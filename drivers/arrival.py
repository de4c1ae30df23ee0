"""Times for samples that carry none, and that sometimes arrive several at once."""


class ArrivalClock:
    def __init__(self, period_s: float) -> None:
        self._period_s = period_s
        self._last_s = float("-inf")

    def times(self, now_s: float, count: int) -> list[float]:
        """Rising times that end now, a period apart, or closer where they would overlap the last batch."""
        last_s, self._last_s = self._last_s, now_s
        if count == 1:
            return [now_s]
        step_s = min(self._period_s, (now_s - last_s) / count)
        return [now_s - back * step_s for back in range(count - 1, -1, -1)]
