"""What one wearer's intents look like, measured from a few seconds of cued holds with numpy alone."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, Field, model_validator

from cellsense.inference.emg.bands import Band
from cellsense.inference.emg.features import EVERY_ROWS, FEATURES, Features
from cellsense.inference.emg.intents import USUAL_INTENTS, Intent, profile_intents
from cellsense.inference.emg.signal import CHANNELS, ROWS_PER_S, Values

SMOOTHED_STEPS = 6  # 0.3 s, about as long as a decision takes
# Short holds show how the signal trembles, but not how the next hold will differ. Other wearers show that.
PRIOR_WORTH_S, LEAST_PRIOR_SHARE = 20.0, 0.3

Examples = Mapping[str, Sequence[Features]]  # by intent, unbroken runs of features


def circulant(variation: Sequence[float] | Values) -> Values:
    """The covariance in which two channels covary by `variation[how far apart they are]`.

    With several kinds of feature, `variation` is by kind, kind and distance.
    """
    apart = (np.arange(CHANNELS) - np.arange(CHANNELS)[:, None]) % CHANNELS
    blocks = np.array(variation, ndmin=3)[:, :, apart]
    return np.asarray(blocks.swapaxes(1, 2).reshape(len(blocks) * CHANNELS, -1), dtype=np.float64)


def require_positive_definite(matrix: Values) -> None:
    if np.linalg.eigvalsh(matrix).min() <= 0:
        raise ValueError("expected a positive definite covariance")


def smoothed(features: Features) -> Values:
    sums = np.cumsum(np.pad(features, ((1, 0), (0, 0))), axis=0, dtype=float)
    means: Values = (sums[SMOOTHED_STEPS:] - sums[:-SMOOTHED_STEPS]) / SMOOTHED_STEPS
    return means


def _levels_or_all(features: list[float]) -> list[float]:
    if len(features) not in (CHANNELS, FEATURES):
        raise ValueError(f"expected {CHANNELS} or {FEATURES} features")
    return features


FeatureList = Annotated[list[float], AfterValidator(_levels_or_all)]


class Grip(BaseModel, allow_inf_nan=False):
    """The mean features of one cued hold, made after the band was put back on."""

    intent: Intent
    features: FeatureList


class Profile(BaseModel, allow_inf_nan=False):
    wearer: str
    intents: list[Intent] = Field(default_factory=lambda: list(USUAL_INTENTS))
    centres: list[FeatureList]
    covariance: list[FeatureList]
    band: Band | None = None  # unless it is a Myo
    grip: Grip | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.intents != profile_intents(self.intents) or len(self.centres) != len(self.intents):
            raise ValueError("expected distinct intents in the order of their codes, and a centre for each")
        if {len(row) for row in self.centres + self.covariance} != {len(self.covariance)}:
            raise ValueError("expected a square covariance as wide as the centres")
        if self.grip and self.grip.intent not in self.intents:
            raise ValueError("expected a grip of one of the intents")
        require_positive_definite(np.array(self.covariance))
        return self

    @classmethod
    def fit(cls, wearer: str, examples: Examples, prior: Values, band: Band | None = None) -> "Profile":
        intents = profile_intents(examples)
        by_intent = [examples[intent] for intent in intents]
        # Levels alone have a small covariance, which a few seconds measure well.
        prior_weight = min(run.shape[1] for runs in by_intent for run in runs) / FEATURES
        centres, covariance = centres_and_covariance(by_intent, prior, prior_weight)
        rounded = {"centres": centres.round(4).tolist(), "covariance": covariance.round(7).tolist()}
        return cls(wearer=wearer, intents=intents, band=band, **rounded)


def centres_and_covariance(
    by_intent: Sequence[Sequence[Features]], prior: Values, prior_weight: float = 1.0
) -> tuple[Values, Values]:
    """Of as many features as every run has. `prior` is the covariance that wearers usually have."""
    width = min(run.shape[1] for runs in by_intent for run in runs)
    steady = [np.concatenate([smoothed(run[:, :width]) for run in runs]) for runs in by_intent]
    seconds = sum(map(len, steady)) * EVERY_ROWS / ROWS_PER_S
    share = prior_weight * max(PRIOR_WORTH_S / (PRIOR_WORTH_S + seconds), LEAST_PRIOR_SHARE)
    own = np.mean([np.cov(each.T) for each in steady], axis=0)
    return np.array([each.mean(axis=0) for each in steady]), share * prior[:width, :width] + (1 - share) * own
