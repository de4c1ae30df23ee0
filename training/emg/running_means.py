"""The pipeline's `RunningMeans`, for a whole stream of features at once."""

import numpy as np
from scipy.signal import lfilter

from cellsense.inference.emg.features import EVERY_ROWS, Features
from cellsense.inference.emg.running_means import BRIEF, EXTREMES_FADE, KEEP, SECOND
from cellsense.inference.emg.signal import CHANNELS


def running_means(features: Features, every: int = EVERY_ROWS) -> Features:
    """From features that are `every` rows apart to means by time, span and feature."""
    weighed = np.column_stack([features, np.ones(len(features))])
    sums = np.stack([lfilter([1], [1, -(keep**every)], weighed, axis=0) for keep in KEEP], axis=1)
    means: Features = np.divide(sums[..., :-1], sums[..., -1:], dtype=np.float32)
    return means


def history(means: Features, every: int = EVERY_ROWS) -> Features:
    brief, second = means[:, BRIEF, :CHANNELS], means[:, SECOND, :CHANNELS]
    faded = EXTREMES_FADE * every * np.arange(len(means))[:, None]
    quietest, loudest = np.minimum.accumulate(brief - faded) + faded, np.maximum.accumulate(second + faded) - faded
    return np.stack([brief, second, quietest, loudest], axis=1, dtype=np.float32)
