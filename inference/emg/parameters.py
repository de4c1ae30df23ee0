"""What an emg model's card tells the pipeline."""

from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError, model_validator

from cellsense.core.errors import InputError
from cellsense.core.validation import explain
from cellsense.inference.emg.features import KINDS
from cellsense.inference.emg.intents import USUAL_INTENTS
from cellsense.inference.emg.profile import Profile, circulant, require_positive_definite
from cellsense.inference.emg.signal import CHANNELS, WINDOW_ROWS
from cellsense.inference.model import CARD_FILE, Model

ByDistance = Annotated[list[float], Field(min_length=CHANNELS, max_length=CHANNELS)]
ByKind = Annotated[list[ByDistance], Field(min_length=KINDS, max_length=KINDS)]
ByKinds = Annotated[list[ByKind], Field(min_length=KINDS, max_length=KINDS)]


class Size(BaseModel, frozen=True):
    """Of each of the two branches."""

    layers: int = Field(ge=1, le=24)
    heads: int = Field(ge=1, le=16)
    width: int = Field(ge=8, le=512)

    @model_validator(mode="after")
    def _divides(self) -> Self:
        if self.width % (8 * self.heads):
            raise ValueError("the width must be a multiple of 8 times the heads")
        return self

    @property
    def cache_shape(self) -> tuple[int, int, int]:
        return self.heads, WINDOW_ROWS, self.width // self.heads

    def cache_names(self, prefix: str) -> list[str]:
        return [f"{prefix}_{kind}_{layer}" for layer in range(2 * self.layers) for kind in ("keys", "values")]


class Parameters(BaseModel, allow_inf_nan=False):
    generator: Size
    variation: ByDistance  # how one wearer's log levels covary from hold to hold, by the distance between channels
    # The same of all features over 0.3 s, by kind, kind and distance. A matcher that takes texture comes with it.
    feature_variation: ByKinds | None = None
    profile: Profile | None = None

    @model_validator(mode="after")
    def _are_covariances(self) -> Self:
        for variation in filter(None, [self.variation, self.feature_variation]):
            require_positive_definite(circulant(np.array(variation)))
        return self

    @property
    def intents(self) -> list[str]:
        return self.profile.intents if self.profile else list(USUAL_INTENTS)

    @classmethod
    def of(cls, model: Model) -> "Parameters":
        try:
            return cls.model_validate(model.card.parameters)
        except ValidationError as error:
            raise InputError(f"{model.name}/{CARD_FILE}: {explain(error, 'parameters')}") from None
