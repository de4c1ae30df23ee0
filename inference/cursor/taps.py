"""Finds a finger's taps on the device: shocks that come out of a calm and die away at once."""

from dataclasses import dataclass, field
from math import dist

from cellsense.drivers.samples import ImuSample

MOTION_MEMORY_S = 0.02  # a shock is what the acceleration has beyond its running mean over this long
BACKGROUND_MEMORY_S = 0.2
ABOVE_BACKGROUND = 6.0  # times the usual shock, which brisk motion and vibration raise
RINGING_S = 0.12
LEFT_SHARE = 0.4  # of the peak: the most that is left after that. The start of a push does not die away
ECHO_SHARE = 0.5
HOLD_S = 0.3  # from the shock, until the hand has taken up the tap


@dataclass(slots=True)
class Taps:
    t_s: float | None = None
    motion_m_s2: list[float] = field(default_factory=list)
    background_m_s2: float = 0.0
    # The shock that is being judged, if any.
    shock_s: float | None = None
    before_m_s2: list[float] = field(default_factory=list)
    peak_m_s2: float = 0.0
    withheld_rad: complex = 0j
    tapped_s: float | None = None

    def add(self, sample: ImuSample, least_m_s2: float) -> bool:
        """Whether a tap has just ended."""
        linear = sample.linear_m_s2
        if self.t_s is None:  # a stream may begin in the midst of motion
            self.t_s, self.motion_m_s2, self.background_m_s2 = sample.t_s, list(linear), least_m_s2
        if (step_s := sample.t_s - self.t_s) <= 0:
            return False
        self.t_s, before, shock_m_s2 = sample.t_s, self.motion_m_s2, dist(linear, self.motion_m_s2)
        share = step_s / (MOTION_MEMORY_S + step_s)
        (x, y, z), (now_x, now_y, now_z) = before, linear
        self.motion_m_s2 = [x + share * (now_x - x), y + share * (now_y - y), z + share * (now_z - z)]

        if self.shock_s is None:
            if shock_m_s2 > least_m_s2 and shock_m_s2 > ABOVE_BACKGROUND * self.background_m_s2:
                self.shock_s, self.before_m_s2, self.peak_m_s2 = sample.t_s, before, shock_m_s2
            else:
                self.background_m_s2 += (shock_m_s2 - self.background_m_s2) * step_s / (BACKGROUND_MEMORY_S + step_s)
            return False
        self.peak_m_s2 = max(self.peak_m_s2, shock_m_s2)
        if sample.t_s - self.shock_s < RINGING_S:
            return False
        tapped = max(shock_m_s2, dist(self.motion_m_s2, self.before_m_s2)) < LEFT_SHARE * self.peak_m_s2
        if tapped:  # an echo is no second tap
            self.tapped_s, self.background_m_s2 = self.shock_s, ECHO_SHARE * self.peak_m_s2 / ABOVE_BACKGROUND
        else:
            self.background_m_s2 = self.peak_m_s2 / 2
        self.shock_s = None
        return tapped

    def steady(self, turn_rad: complex) -> complex:
        """The turn without the jolt of a tap. It waits while a shock is judged, and follows if that was none."""
        self.withheld_rad += turn_rad
        if self.shock_s is not None:
            return 0j
        turn_rad, self.withheld_rad = self.withheld_rad, 0j
        return 0j if self.tapped_s is not None and (self.t_s or 0.0) - self.tapped_s < HOLD_S else turn_rad
