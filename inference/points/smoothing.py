"""Steady points at rest, with no lag in motion."""

import numpy as np

from cellsense.inference.points.maps import Flags, Floats

MAX_GAP_S = 0.5
RESTING_GAIN = 0.25
VELOCITY_SHARE = 0.5


class Smoother:
    """Predicts each point from its velocity, and trusts the new position the more, the further it is from that.

    So steady motion is followed exactly, and a point is never more than a third of `noise_px` from where it was seen.
    """

    def __init__(self, count: int) -> None:
        self.t_s: float | None = None
        self.position: Floats = np.zeros((count, 2))
        self.velocity: Floats = np.zeros((count, 2))
        self.tracked: Flags = np.zeros(count, bool)

    def update(self, t_s: float, points: Floats, visible: Flags, noise_px: float) -> Floats:
        step_s = t_s - self.t_s if self.t_s is not None else 0.0
        follow = (self.tracked & visible & (0 < step_s <= MAX_GAP_S))[:, None]
        predicted = self.position + self.velocity * step_s
        residual = points - predicted
        nearness = np.exp(-np.square(np.linalg.norm(residual, axis=1, keepdims=True) / noise_px))
        gain = 1 - (1 - RESTING_GAIN) * nearness
        acceleration = VELOCITY_SHARE * gain**2 * residual / max(step_s, 1e-3)
        self.position = np.where(follow, predicted + gain * residual, points)
        self.velocity = np.where(follow, self.velocity + acceleration, 0.0)
        self.t_s, self.tracked = t_s, visible
        return self.position
