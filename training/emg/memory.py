"""The pipeline's `Memory`, for a whole stream at once."""

import numpy as np
from scipy.signal import lfilter

from cellsense.inference.emg.memory import KEEP, means
from cellsense.inference.emg.signal import Levels


def remembered(levels: Levels, every: int = 1) -> Levels:
    """From levels that are `every` rows apart to levels by time, span and channel."""
    weighed = np.column_stack([levels, np.ones(len(levels))])
    return means(np.stack([lfilter([1], [1, -(keep**every)], weighed, axis=0) for keep in KEEP.flat], axis=1))
