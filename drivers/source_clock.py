"""Puts a source's own time stamps on our clock, and tells how late its samples come."""

import time
from collections.abc import Sequence
from math import inf

LATE_S = 1.0  # older samples are a backlog
MAX_DRIFT = 0.01  # an Arduino's ceramic resonator is off by up to 0.5%
MAX_STEP_BACK_S = 0.2  # real logs, stamped by the host, do step back a little
MAX_STEP_AHEAD_S = 60.0  # of our own clock; a longer one means that the source's has been set
SAME_WALL_CLOCK_S = 86_400  # stamps this near to our wall clock are taken to come from one like it
STEADY_S, STEADY_TOLERANCE_S = 0.5, 0.15


class SourceClock:
    """Steps between samples stay as the source measured them. The quickest delivery so far counts as no delay.

    A backlog catches up or falls further behind. So a source that is late, but keeps our pace for half a second, has
    only had its clock paused or set, and is believed again. One whose stamps have agreed with our wall clock is not.
    """

    def __init__(self) -> None:
        self._last_stamp_s = inf
        self._last_s = -inf
        self._offset_s = 0.0  # from its clock to ours
        self._quickest_s = 0.0  # the least that an arrival has been after its stamp
        self._arrived_s = 0.0
        self._shares_wall_clock = False
        self._steady_since_s = self._steady_delay_s = inf

    def times(self, now_s: float, stamps_s: Sequence[float]) -> list[tuple[float, float]]:
        """For rising stamps that have just arrived: each one's time on our clock, and its age."""
        delay_s = now_s - stamps_s[-1]
        if not 0 <= stamps_s[0] - self._last_stamp_s <= now_s - self._arrived_s + MAX_STEP_AHEAD_S:
            wall_age_s = time.time() - stamps_s[-1]
            self._quickest_s = delay_s - (wall_age_s if 0 < wall_age_s < SAME_WALL_CLOCK_S else 0)
            self._shares_wall_clock = abs(wall_age_s) < LATE_S
            self._start(stamps_s[0])
        else:
            drift_s = MAX_DRIFT * (now_s - self._arrived_s)
            self._quickest_s = min(self._quickest_s + drift_s, delay_s)
            first_step_s = max(stamps_s[0] - self._last_stamp_s, 0)  # which takes the whole correction
            slew_s = min(2 * MAX_DRIFT * len(stamps_s), 0.5) * first_step_s
            self._offset_s += min(max(self._quickest_s - self._offset_s, -slew_s), slew_s)
        if abs(delay_s - self._steady_delay_s) > STEADY_TOLERANCE_S:
            self._steady_since_s, self._steady_delay_s = now_s, delay_s
        elif now_s - self._steady_since_s >= STEADY_S and not self._shares_wall_clock:
            was_late, self._quickest_s = delay_s - self._quickest_s > LATE_S, delay_s
            self._steady_since_s, self._steady_delay_s = now_s, delay_s
            if was_late:
                self._start(stamps_s[0])
        self._arrived_s, self._last_stamp_s, self._last_s = now_s, stamps_s[-1], stamps_s[-1] + self._offset_s
        return [(stamp_s + self._offset_s, now_s - stamp_s - self._quickest_s) for stamp_s in stamps_s]

    def _start(self, stamp_s: float) -> None:
        """Our times never go back, even after a source has sent faster than it could have measured."""
        self._offset_s = max(self._quickest_s, self._last_s + 1e-3 - stamp_s)
