"""Keeps a resting point from passing to a look-alike while part of the subject is covered."""

import numpy as np

from cellsense.inference.points.locator import Detection
from cellsense.inference.points.maps import Flags, Floats
from cellsense.inference.points.placements import Placements
from cellsense.inference.points.smoothing import MAX_GAP_S

STILL_PX = 8.0  # at the working size; a point that is half covered seems to move by up to half of this
AWAY_PX = 2 * STILL_PX
RESTED_S = 1.0


class RestGuard:
    """With its neighbours hidden, a point fits in many places, and a look-alike in any of them would be plausible.

    So a resting point that turns up elsewhere meanwhile is believed only if it moves there, which a look-alike in the
    background does not, or if the visible points rule out its old place.
    """

    def __init__(self, count: int) -> None:
        self.t_s = 0.0
        self.places: Floats = np.zeros((count, 2))
        self.rested_s: Floats = np.zeros(count)
        self.doubted: Flags = np.zeros(count, bool)
        self.doubted_at: Floats = np.zeros((count, 2))

    def update(self, t_s: float, detection: Detection, placements: Placements, scale: float) -> Flags:
        """Remember the frame, and say which points are taken for look-alikes. `scale` gives working pixels."""
        points, visible = detection.points, detection.visible
        step_s, self.t_s = min(max(t_s - self.t_s, 0.0), MAX_GAP_S), t_s
        if not detection.plausible:
            return np.zeros_like(visible)
        off_px = scale * np.linalg.norm(points - self.places, axis=1)
        resting = self.rested_s >= RESTED_S
        strays: Flags = visible & resting & (off_px > AWAY_PX) & (resting & ~visible).any()
        if strays.any():
            strays &= ~self.doubted | (scale * np.linalg.norm(points - self.doubted_at, axis=1) <= STILL_PX)
            strays &= placements.allows(np.where(strays[:, None], self.places, points), visible)
            self.doubted_at = np.where((strays & ~self.doubted)[:, None], points, self.doubted_at)
        self.doubted = strays
        believed = visible & ~strays
        moved = believed & (off_px > STILL_PX)
        self.places = np.where(moved[:, None], points, self.places)
        self.rested_s = np.where(moved, 0.0, self.rested_s + believed * step_s)
        return strays
