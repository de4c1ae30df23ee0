"""One wearer's classifier: a linear discriminant, fitted from a few seconds of cued holds with numpy alone."""

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from inference.emg.signal import CHANNELS, INTENTS, ROTATIONS, Levels

Values = NDArray[np.float64]
Classifier = Callable[[Levels], Values]  # a batch of levels -> logits for each, by placement and intent
PerChannel = Annotated[list[float], Field(min_length=CHANNELS, max_length=CHANNELS)]

PRIOR_SHARE = 0.4  # a short hold shows how the signal trembles, but not how the next hold will differ


class Profile(BaseModel, allow_inf_nan=False):
    wearer: str
    centres: Annotated[list[PerChannel], Field(min_length=len(INTENTS), max_length=len(INTENTS))]
    covariance: Annotated[list[PerChannel], Field(min_length=CHANNELS, max_length=CHANNELS)]

    @classmethod
    def fit(cls, wearer: str, levels: Sequence[Levels], variation: Sequence[float]) -> "Profile":
        """`levels` holds each intent's examples."""
        own = np.mean([np.cov(examples.T) for examples in levels], axis=0)
        covariance = PRIOR_SHARE * round_the_arm(variation) + (1 - PRIOR_SHARE) * own
        centres = np.array([np.median(examples, axis=0) for examples in levels], float)
        return cls(wearer=wearer, centres=centres.round(4).tolist(), covariance=covariance.round(5).tolist())

    def classifier(self) -> Classifier:
        weights, biases = discriminants(np.array(self.centres), np.linalg.inv(np.array(self.covariance, np.float64)))
        return lambda levels: (levels.dot(weights) + biases)[:, None]


def discriminants(centres: Values, precision: Values) -> tuple[Values, Values]:
    """The weights and biases that turn levels into the logits of normal distributions about `centres`."""
    weights = centres @ precision
    return weights.T, -(weights * centres).sum(axis=1) / 2


def round_the_arm(variation: Sequence[float]) -> Values:
    """The covariance in which two channels covary by `variation[how far apart they are]`."""
    covariance: Values = np.array(variation)[(ROTATIONS - 2 * ROTATIONS[:, :1]) % CHANNELS]
    return covariance
