"""Cued holds from any band, as a Myo would have given them."""

from collections.abc import Sequence

import numpy as np

from cellsense.core.errors import InputError
from cellsense.inference.emg.bands import LOUDEST_COUNTS, ONLY_RINGS, Band, as_counts, convert
from cellsense.inference.emg.files import Hold, Signal
from cellsense.inference.emg.signal import CHANNELS


def as_a_myo(holds: Sequence[Hold], band: Band | None = None) -> tuple[list[Hold], Band | None]:
    """Gives the holds, and their band unless it is a Myo. Without `band`, the loudest gesture sets the scale."""
    if not holds or not (rate_hz := holds[0].signal.rate_hz):
        return list(holds), None
    converted = [convert(hold.signal.counts, rate_hz) for hold in holds]
    if band is None:
        loudness = [values[len(values) // 4 :].std(axis=0).max() for values in converted]
        by_intent = [
            [each for each, h in zip(loudness, holds, strict=True) if h.intent == hold.intent] for hold in holds
        ]
        if not (loudest := max(map(np.median, by_intent))):
            raise InputError("the cues cannot be used: every channel is flat")
        band = Band(channels=holds[0].signal.counts.shape[1], counts_per_unit=LOUDEST_COUNTS / loudest)
    signals = (Signal.raw(as_counts(values, band.counts_per_unit)) for values in converted)
    return [Hold(hold.intent, signal) for hold, signal in zip(holds, signals, strict=True)], band


def as_a_ring(holds: Sequence[Hold], source: object) -> list[Hold]:
    """For the generator and for training, which know only channels that lie evenly round the arm."""
    holds, band = as_a_myo(holds)
    if band and band.channels != CHANNELS:
        raise InputError(f"{source} has {band.channels} channels, and the generator {ONLY_RINGS}")
    return holds
