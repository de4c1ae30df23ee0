"""A tablet's trace has its own heading, scale and delay. This brings it into the IMU's frame."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from cellsense.core.errors import InputError
from cellsense.drivers.samples import ImuSample
from cellsense.inference.cursor.files import TRACE_GAP_S
from cellsense.training.cursor.world import Floats, Positions, world_acceleration

LEAST_AGREEMENT = 0.6


def aligned(name: str, samples: list[ImuSample], seen_s: Floats, seen_mm: Positions) -> Positions:
    """The true position at each sample, by the heading, scale and delay under which the accelerations match best."""

    def traced(at_s: Floats) -> Positions:
        after = np.searchsorted(seen_s, at_s).clip(1, len(seen_s) - 1)
        away = (seen_s[after] - seen_s[after - 1] > TRACE_GAP_S) | (at_s < seen_s[0]) | (at_s > seen_s[-1])
        return np.where(away, np.nan, np.interp(at_s, seen_s, seen_mm))

    def band(values: Positions) -> Positions:
        return np.asarray(gaussian_filter1d(values, 4) - gaussian_filter1d(values, 15))

    def fit(delay_s: float) -> tuple[float, complex, float]:
        drawn = band(np.diff(traced(grid_s + delay_s), 2) * 10)  # mm per (10 ms)² in m/s²
        both = np.isfinite(drawn)
        product, power = np.vdot(drawn[both], felt[both]), np.vdot(drawn[both], drawn[both]).real + 1e-9
        return abs(product) / np.sqrt(power * np.vdot(felt[both], felt[both]).real + 1e-9), product / power, delay_s

    times = np.array([sample.t_s for sample in samples])
    grid_s = np.arange(times[0], times[-1], 0.01)
    felt = band(np.interp(grid_s[1:-1], times, world_acceleration(samples)))
    agreement, turn, delay_s = max(map(fit, np.arange(-0.2, 0.3, 0.005).tolist()), key=lambda found: found[0])
    if agreement < LEAST_AGREEMENT:
        raise InputError(
            f"{name}: the tablet's trace does not match what the IMU felt (correlation {agreement:.2f}; expected "
            f"{LEAST_AGREEMENT} or more). Fix the IMU to the pen, and lay the tablet flat"
        )
    return turn * traced(times + delay_s)
