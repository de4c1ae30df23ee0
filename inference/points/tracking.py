"""Follows the points from frame to frame of a video, and refuses a jump to a look-alike."""

from dataclasses import replace
from typing import Any

import numpy as np

from cellsense.drivers.samples import Frame
from cellsense.inference.points.following import Follower
from cellsense.inference.points.locator import Detection, Expectation, Locator
from cellsense.inference.points.maps import Flags, Floats, working_scale
from cellsense.inference.points.placements import MIN_POINTS
from cellsense.inference.points.resting import RestGuard
from cellsense.inference.points.smoothing import MAX_GAP_S, Smoother

REACH = 0.2  # of the subject's length: how far a point may move beyond what the others do, from frame to frame
REACH_PER_S = 6.0  # the same for each second between frames, where that is more
UNREST_GAIN = 0.05  # so that a point which stays at its new place is believed after four to eight frames
UNREST_REACH = 3.0


class JumpGuard:
    """A point has jumped if it moved much further than the other points did, and than it has lately.

    Every move adds to the point's `unrest`, which widens its reach. So a restless point, such as a paw, is left
    alone, and no point is refused for long.
    """

    def __init__(self, count: int) -> None:
        self.t_s: float | None = None
        self.anchors: Floats = np.zeros((count, 2))  # where each point was last seen, moved along with the others
        self.unseen_s: Floats = np.full(count, 2 * MAX_GAP_S)
        self.unrest_px: Floats = np.zeros(count)

    def expect(self, t_s: float) -> Expectation | None:
        if self.t_s is None or t_s <= self.t_s:
            return None
        step_s = t_s - self.t_s
        recent = self.unseen_s + step_s <= MAX_GAP_S
        if recent.sum() < MIN_POINTS:  # too few to outvote one that jumps
            return None
        length_px = np.linalg.norm(np.ptp(self.anchors[recent], axis=0))
        reach_px = length_px * max(REACH, REACH_PER_S * step_s) + UNREST_REACH * self.unrest_px
        return Expectation(np.where(recent[:, None], self.anchors, np.nan), reach_px)

    def update(self, t_s: float, detection: Detection) -> Flags:
        """Remember the frame, and say which of its points have jumped."""
        expected, jumped = self.expect(t_s), np.zeros_like(detection.visible)
        if expected and (compared := detection.visible & np.isfinite(expected.points[:, 0])).sum() >= MIN_POINTS:
            moves = detection.points - self.anchors
            common = np.median(moves[compared], axis=0)
            own_px = np.minimum(np.linalg.norm(moves - common, axis=1), np.linalg.norm(moves, axis=1))
            jumped = compared & (own_px > expected.reach_px)
            if 2 * jumped.sum() > compared.sum():  # a cut to another view
                jumped[:] = False
            self.anchors = self.anchors + common
            self.unrest_px = self.unrest_px + compared * UNREST_GAIN * (own_px - self.unrest_px)
        seen = detection.visible & ~jumped
        step_s = t_s - self.t_s if self.t_s is not None and t_s > self.t_s else 2 * MAX_GAP_S
        self.anchors = np.where(seen[:, None], detection.points, self.anchors)
        self.t_s, self.unseen_s = t_s, np.where(seen, 0.0, self.unseen_s + step_s)
        return jumped


class Tracker:
    def __init__(self, locator: Locator, follows: bool = True) -> None:
        self._locator, self._follows = locator, follows
        self._follower = Follower(len(locator.names))
        self._guard = JumpGuard(len(locator.names))
        self._rests = RestGuard(len(locator.names))
        self._smoother = Smoother(len(locator.names))

    def track(self, frame: Frame, smoothing_px: float) -> Detection:
        if frame.file is not None:  # still pictures have nothing to do with each other
            return self._locator.locate(frame.image)
        if self._follows and (detection := self._follower.follow(self._locator, frame)):
            detection = self._without_look_alikes(frame, detection)
        else:
            sighting = self._locator.search(frame.image, self._guard.expect(frame.t_s))
            found = self._locator.judge(sighting.points, sighting.confidence)
            detection = self._without_look_alikes(frame, found)
            self._follower.restart(frame.t_s, sighting, detection, trusted=found.plausible and detection is found)
        if not smoothing_px:
            return detection
        points = self._smoother.update(frame.t_s, detection.points, detection.visible, smoothing_px)
        return replace(detection, points=points)

    def _without_look_alikes(self, frame: Frame, detection: Detection) -> Detection:
        detection = self._without(self._guard.update(frame.t_s, detection), detection)
        scale = working_scale(frame.image, self._locator.parameters.width)
        return self._without(self._rests.update(frame.t_s, detection, self._locator.placements, scale), detection)

    def _without(self, refused: Flags, detection: Detection) -> Detection:
        if refused.any():
            return self._locator.judge(detection.points, np.where(refused, 0.0, detection.confidence))
        return detection

    def snapshot(self) -> dict[str, Any]:
        parts = {key: _as_lists(part) for key, part in self._parts().items()}
        return {"names": self._locator.names, **_as_lists(self._smoother), **parts}

    def restore(self, snapshot: dict[str, Any]) -> None:
        if snapshot["names"] == self._locator.names:
            _fill(self._smoother, snapshot)
            for key, part in self._parts().items():
                _fill(part, snapshot[key])

    def _parts(self) -> dict[str, object]:
        return {"jumps": self._guard, "rests": self._rests, "following": self._follower}


def _as_lists(part: object) -> dict[str, Any]:
    return {name: np.asarray(value).tolist() for name, value in vars(part).items()}


def _fill(part: object, stored: dict[str, Any]) -> None:
    for name in vars(part).keys() & stored.keys():
        setattr(part, name, np.array(stored[name]) if isinstance(stored[name], list) else stored[name])
