"""Where the device is, in millimetres: by the tracker alone, or by the tracker and the fixes."""

from math import sqrt

from cellsense.inference.cursor.fixes import Fixes
from cellsense.inference.cursor.messages import FixReply
from cellsense.inference.cursor.tracker import Tracker
from cellsense.inference.pipeline import Fields

MM_PER_M = 1000.0
PLACES = ("tracked_m", "unaided_mm", "followed_mm", "stroke_mm")


class Position:
    def __init__(self, tracker: Tracker, fixes: Fixes) -> None:
        self._tracker, self._fixes = tracker, fixes
        self.moving = False
        self.tracked_m = 0j  # the tracker's position at the last sample
        self.unaided_mm = 0j
        self.followed_mm = 0j  # the position that the pointer has caught up with
        self.stroke_mm = 0j  # the displacement since the last rest ended

    def locate(self) -> tuple[complex, float]:
        """Catch up with the tracker, and give the position and its uncertainty."""
        tracked_m, anchor = self._tracker.position_m(), self._fixes.anchor
        moved_mm, self.tracked_m = (tracked_m - self.tracked_m) * MM_PER_M, tracked_m
        if not anchor:
            self.unaided_mm += moved_mm
            return self.unaided_mm, round(sqrt(self._tracker.estimate.variance_m2) * MM_PER_M, 1)
        self.unaided_mm += moved_mm * anchor.turn
        position_m, variance_m2 = self._fixes.locate(anchor, tracked_m)
        return position_m * MM_PER_M, round(sqrt(variance_m2) * MM_PER_M, 1)

    def follow(self, position_mm: complex) -> complex:
        """How far the pointer is to move. So that it never twitches, what fixes correct at rest waits for a stroke."""
        was_moving, self.moving = self.moving, self._tracker.estimate.moving
        if not self.moving:
            return 0j
        moved_mm, self.followed_mm = position_mm - self.followed_mm, position_mm
        self.stroke_mm = self.stroke_mm + moved_mm if was_moving else moved_mm
        return moved_mm

    def fix(self, true_mm: complex, t_s: float, noise_mm: float) -> FixReply:
        first = not self._fixes.anchor
        verdict, miss_m = self._fixes.fix(true_mm / MM_PER_M, t_s, noise_mm / MM_PER_M)
        position_mm, uncertainty_mm = self.locate()
        if first and self._fixes.anchor:  # a new origin is no movement
            self.unaided_mm = self.followed_mm = position_mm
        return FixReply(verdict=verdict, miss_mm=miss_m and round(miss_m * MM_PER_M, 2), uncertainty_mm=uncertainty_mm)

    def recenter(self) -> None:
        if not self._fixes.anchor:
            self.unaided_mm, self._tracker.estimate.variance_m2 = 0j, 0.0
        self.unaided_mm = self.followed_mm = self.locate()[0]

    def restart_from(self, position_mm: complex, unaided_mm: complex) -> None:
        self._fixes.restart(from_m=position_mm / MM_PER_M)
        self.tracked_m = self._tracker.position_m()
        self.followed_mm, self.unaided_mm = position_mm, unaided_mm

    def snapshot(self) -> Fields:
        return {"moving": self.moving} | {name: repr(getattr(self, name)) for name in PLACES}

    def restore(self, snapshot: Fields) -> None:
        self.moving = snapshot["moving"]
        for name in PLACES:
            setattr(self, name, complex(snapshot[name]))
