"""What one wearer's intents look like, measured from a few seconds of cued holds with numpy alone."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, Field

from cellsense.inference.emg.signal import CHANNELS, INTENTS, ROTATIONS, Levels

PRIOR_SHARE = 0.5  # a short hold shows how the signal trembles, but not how the next hold will differ

Values = NDArray[np.float64]
PerChannel = Annotated[list[float], Field(min_length=CHANNELS, max_length=CHANNELS)]


def circulant(variation: Sequence[float]) -> Values:
    """The covariance in which two channels covary by `variation[how far apart they are]`."""
    covariance: Values = np.array(variation)[(ROTATIONS - 2 * ROTATIONS[:, :1]) % CHANNELS]
    return covariance


def _is_covariance(values: list[float] | list[list[float]]) -> list[float] | list[list[float]]:
    matrix = np.array(values)
    if np.linalg.eigvalsh(matrix if matrix.ndim > 1 else circulant(matrix.tolist())).min() <= 0:
        raise ValueError("expected a positive definite covariance")
    return values


Variation = Annotated[PerChannel, AfterValidator(_is_covariance)]
Covariance = Annotated[
    list[PerChannel], Field(min_length=CHANNELS, max_length=CHANNELS), AfterValidator(_is_covariance)
]


class Profile(BaseModel, allow_inf_nan=False):
    wearer: str
    centres: Annotated[list[PerChannel], Field(min_length=len(INTENTS), max_length=len(INTENTS))]
    covariance: Covariance

    @classmethod
    def fit(cls, wearer: str, levels: Sequence[Levels], variation: Sequence[float]) -> "Profile":
        """`levels` holds each intent's examples."""
        own = np.mean([np.cov(examples.T) for examples in levels], axis=0)
        covariance = PRIOR_SHARE * circulant(variation) + (1 - PRIOR_SHARE) * own
        centres = np.array([examples.mean(axis=0) for examples in levels], float)
        return cls(wearer=wearer, centres=centres.round(4).tolist(), covariance=covariance.round(5).tolist())

    def precision(self) -> NDArray[np.float32]:
        return np.linalg.inv(np.array(self.covariance)).astype(np.float32)


def discriminants(centres: Values, precision: Values) -> tuple[Values, Values]:
    """The weights and biases that turn levels into the logits of normal distributions about `centres`."""
    weights = centres @ precision
    return weights.T, -(weights * centres).sum(axis=1) / 2
