"""One wearer's classifier, fitted from a few seconds of cued holds with numpy alone."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from inference.emg.signal import CHANNELS, INTENTS, NOISE_FLOOR, ROTATIONS, Levels

Values = NDArray[np.float64]
PerChannel = Annotated[list[float], Field(min_length=CHANNELS, max_length=CHANNELS)]

PRIOR_SHARE = 0.7  # a short hold shows how the signal trembles, but not how the next hold will differ
EFFORTS = np.linspace(-2.5, 2.5, 11)  # in standard deviations of log strength
GESTURE_SPREAD, REST_SPREAD = 0.4, 0.3


class Profile(BaseModel, allow_inf_nan=False):
    wearer: str
    centres: Annotated[list[PerChannel], Field(min_length=len(INTENTS), max_length=len(INTENTS))]
    covariance: Annotated[list[PerChannel], Field(min_length=CHANNELS, max_length=CHANNELS)]

    @classmethod
    def fit(cls, wearer: str, levels: Sequence[Levels], variation: Sequence[float]) -> "Profile":
        """`levels` holds each intent's examples."""
        own = np.mean([np.cov(examples.T) for examples in levels], axis=0)
        covariance = PRIOR_SHARE * round_the_arm(variation) + (1 - PRIOR_SHARE) * own
        centres = [np.median(examples, axis=0).tolist() for examples in levels]
        return cls(wearer=wearer, centres=centres, covariance=covariance.tolist())


def round_the_arm(variation: Sequence[float]) -> Values:
    """The covariance in which two channels covary by `variation[how far apart they are]`."""
    covariance: Values = np.array(variation)[(ROTATIONS - 2 * ROTATIONS[:, :1]) % CHANNELS]
    return covariance


class Discriminant:
    """Linear discriminants for each intent at a range of strengths, since nobody grips twice alike."""

    def __init__(self, profile: Profile) -> None:
        power = np.exp(2 * np.array(profile.centres))
        # Effort scales only the power that it adds: a gesture's over rest, and rest's over the amplifier's noise.
        base = np.minimum(power, [[NOISE_FLOOR**2] * CHANNELS, power[0], power[0]])
        gains = np.exp(2 * np.outer([REST_SPREAD, GESTURE_SPREAD, GESTURE_SPREAD], EFFORTS))
        centres = np.log(base[:, None] + (power - base)[:, None] * gains[..., None]) / 2
        weights = centres @ np.linalg.inv(profile.covariance)
        self._weights = weights.reshape(-1, CHANNELS).T
        self._biases = (-(weights * centres).sum(axis=-1) / 2 - EFFORTS**2 / 2).ravel()

    def __call__(self, levels: Levels) -> Values:
        """Logits for each row of `levels`."""
        scores = (levels @ self._weights + self._biases).reshape(len(levels), len(INTENTS), -1)
        logits: Values = np.logaddexp.reduce(scores, axis=-1)
        return logits
