"""What the intent networks see of the signal: each channel's level and, from raw counts, its texture.

Texture is how a channel correlates with its own past and with its neighbours. It tells apart gestures that are
equally loud on the same electrodes but use muscles at different depths. The band's own envelope has none.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cellsense.inference.emg.signal import (
    CHANNELS,
    FILLING_ROWS,
    LEVEL_ROWS,
    PLACEMENTS,
    Rows,
    Values,
    condition,
    levels_of,
)

Features = NDArray[np.float32]  # eight levels and then any texture, behind the axes of time and batch

FIRST_ROW = FILLING_ROWS + LEVEL_ROWS - 1  # the first that has features
EVERY_ROWS = 5  # between the features that are learned from
TEXTURE_SAMPLES = 2 * FIRST_ROW
QUANTISATION = 0.5  # a variance, in counts squared
# Each kind of texture correlates two channels that are this many electrodes and this many samples apart.
TEXTURES = ((0, 1), (0, 2), (1, 0), (2, 0), (1, 1))
MAX_LAG = 2
KINDS = 1 + len(TEXTURES)
FEATURES = KINDS * CHANNELS

_apart, _lag = np.array(TEXTURES).repeat(CHANNELS, axis=0).T
_first = np.tile(np.arange(CHANNELS), len(TEXTURES))
_second = (_first + _apart) % CHANNELS
_FORWARD, _BACKWARD = (_first, _second + CHANNELS * _lag), (_second, _first + CHANNELS * _lag)


def _placed(order: Rows) -> Rows:
    """A texture belongs to the first of its two channels, which is the other one once the band is mirrored."""
    mirrored = (order[1] - order[0]) % CHANNELS != 1
    kinds = [order, *((order - mirrored * apart) % CHANNELS for apart, _ in TEXTURES)]
    return np.concatenate([channels + kind * CHANNELS for kind, channels in enumerate(kinds)])


FEATURE_PLACEMENTS = np.array([_placed(order) for order in PLACEMENTS])


def texture_of(counts: Rows) -> Features:
    """Of raw counts by sample and channel, behind any batch axes."""
    samples = counts.shape[-2]
    varying = counts.astype(np.float32)
    varying -= varying.sum(axis=-2, keepdims=True) / samples
    varying /= np.sqrt((varying * varying).sum(axis=-2, keepdims=True) + QUANTISATION * samples)
    lagged = np.concatenate([varying[..., MAX_LAG - lag : samples - lag, :] for lag in range(MAX_LAG + 1)], axis=-1)
    products = varying[..., MAX_LAG:, :].swapaxes(-1, -2) @ lagged
    texture: Features = (products[..., *_FORWARD] + products[..., *_BACKWARD]) / 2
    return texture


def features_of(counts: Rows, envelope: bool) -> Features:
    """A whole recording's features, at every fifth row from the first that has any."""
    levels = levels_of(condition(counts, envelope)[FILLING_ROWS:], EVERY_ROWS)
    if envelope:
        return levels
    windows = sliding_window_view(counts[1:], TEXTURE_SAMPLES, axis=0)[:: 2 * EVERY_ROWS]
    return np.hstack([levels, texture_of(windows.swapaxes(1, 2))])


def turned(features: Values, electrodes: float) -> Values:
    """As the band would give them if it were turned by a fraction of the way to the next electrode."""
    by_kind = np.fft.rfft(features.reshape(len(features), -1, CHANNELS))
    phases = np.exp(-2j * np.pi * electrodes * np.fft.rfftfreq(CHANNELS))
    return np.fft.irfft(by_kind * phases).reshape(features.shape)
