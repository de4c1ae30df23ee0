"""Spares most frames of a video the finder, which takes two thirds of the time, by refining where the points head."""

import numpy as np

from cellsense.drivers.samples import Frame
from cellsense.inference.points.locator import Detection, Locator, Sighting
from cellsense.inference.points.maps import Flags, Floats, working_scale

SEARCH_EVERY_S = 0.25  # or sooner, since only the finder tells a point from its look-alikes
MAX_MISS_PX = 4.0  # from the predicted place, at the working size; the refiner has learned up to 9
MIN_CERTAINTY = 0.8  # as a share of the refiner's at the last search
RETRY_AFTER_S = 0.12  # so that a subject which cannot be followed does not pay for the attempt in every frame


class Follower:
    """Answers only while the refiner sees what it saw at the last search. Any change is left to a new search."""

    def __init__(self, count: int) -> None:
        self.t_s = 0.0
        self.points: Floats = np.zeros((count, 2))
        self.velocity: Floats = np.zeros((count, 2))
        self.visible: Flags = np.zeros(count, bool)
        self.heights: Floats = np.zeros(count)
        self.certainty: Floats = np.zeros(count)
        self.until_s = 0.0  # when the next search is due
        self.followed = 0  # frames since the last search
        self.failed_s = -RETRY_AFTER_S  # when it last could not follow a search by even one frame

    def follow(self, locator: Locator, frame: Frame) -> Detection | None:
        if not (locator.parameters.refine and self.t_s < frame.t_s < self.until_s):
            return None
        if 0 < frame.t_s - self.failed_s < RETRY_AFTER_S:
            return None
        if detection := self._refined(locator, frame):
            self._move(frame.t_s, detection)
            self.followed += 1
        elif not self.followed:
            self.failed_s = frame.t_s
        return detection

    def restart(self, t_s: float, sighting: Sighting, detection: Detection, *, trusted: bool) -> None:
        """Carry on from a search."""
        self._move(t_s, detection)
        self.until_s, self.followed = t_s, 0
        if trusted and sighting.certainty is not None:
            self.heights, self.certainty, self.until_s = sighting.heights, sighting.certainty, t_s + SEARCH_EVERY_S

    def _refined(self, locator: Locator, frame: Frame) -> Detection | None:
        predicted = self.points + self.velocity * (frame.t_s - self.t_s)
        points, certainty = locator.refine(frame.image, predicted)
        miss_px = np.linalg.norm(points - predicted, axis=1) * working_scale(frame.image, locator.parameters.width)
        still_there = (miss_px <= MAX_MISS_PX) & (certainty >= MIN_CERTAINTY * self.certainty)
        still_hidden = certainty < locator.parameters.visible_from**2  # whatever the finder would say
        if not np.where(self.visible, still_there, still_hidden).all():
            return None
        detection = locator.judge(points, Sighting(points, self.heights, certainty).confidence)
        return detection if detection.plausible and (detection.visible == self.visible).all() else None

    def _move(self, t_s: float, detection: Detection) -> None:
        step_s = t_s - self.t_s
        steady = (detection.visible == self.visible) & (0 < step_s < SEARCH_EVERY_S)
        self.velocity = np.where(steady[:, None], (detection.points - self.points) / max(step_s, 1e-3), 0.0)
        self.t_s, self.points, self.visible = t_s, detection.points, detection.visible
