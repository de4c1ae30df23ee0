"""The pipeline's `RunningMeans`, for a whole stream at once."""

import numpy as np
from scipy.signal import lfilter

from cellsense.inference.emg.running_means import KEEP, means
from cellsense.inference.emg.signal import Levels


def running_means(levels: Levels, every: int = 1) -> Levels:
    """From levels that are `every` rows apart to levels by time, span and channel."""
    weighed = np.column_stack([levels, np.ones(len(levels))])
    return means(np.stack([lfilter([1], [1, -(keep**every)], weighed, axis=0) for keep in KEEP.flat], axis=1))
