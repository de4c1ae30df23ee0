"""How good completions are, beside two ways of continuing a prompt that need no training."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from cellsense.inference.emg.files import Hold
from cellsense.inference.emg.generator import Generator, Sampling
from cellsense.inference.emg.signal import (
    CHANNELS,
    LEVELS,
    NEW_ROWS,
    PROMPT_ROWS,
    ROWS_PER_S,
    WINDOW_ROWS,
    Rows,
)

COMPLETIONS = 16
REPLAYED_ROWS, PULL_ROWS = 35, 60  # the baselines at their best on the stroke recording
Forecast = Callable[[Rows, str, int], NDArray[np.number]]  # prompt, intent, seed -> completion, new row, channel


def generated(generator: Generator, completions: int = COMPLETIONS) -> Forecast:
    def forecast(prompt: Rows, intent: str, seed: int) -> Rows:
        return np.stack(list(generator.complete(prompt, intent, completions, Sampling(seed=seed))))[:, PROMPT_ROWS:]

    return forecast


def replayed(prompt: Rows, intent: str, seed: int) -> Rows:
    """The end of the prompt, played back and forth from a random row."""
    loop = np.concatenate([prompt[-REPLAYED_ROWS:], prompt[-REPLAYED_ROWS:][::-1]])
    starts = np.random.default_rng(seed).integers(len(loop), size=(COMPLETIONS, 1))
    return loop[(starts + np.arange(NEW_ROWS)) % len(loop)]


def smoothed_noise(
    prompt: Rows, intent: str, seed: int, pull_rows: float = PULL_ROWS, size: float = 1.0
) -> NDArray[np.float64]:
    """A walk from the prompt's last row, in smoothed steps as large as the prompt's, pulled toward its mean."""
    steps = gaussian_filter1d(np.random.default_rng(seed).normal(size=(COMPLETIONS, NEW_ROWS, CHANNELS)), 1, axis=1)
    steps *= size * np.abs(np.diff(prompt, axis=0)).mean(axis=0) / np.abs(steps).mean()
    keep, mean = np.exp(-1 / pull_rows), prompt.mean(axis=0)
    steps[:, 0] += keep * (prompt[-1] - mean)
    completions: NDArray[np.float64] = (mean + lfilter([1], [1, -keep], steps, axis=1)).clip(0, LEVELS - 1)
    return completions


def tuned_noise(windows: Sequence[tuple[Rows, str]]) -> Forecast:
    """Smoothed noise with the pull and the size of step that do best on these very windows."""
    tried = [
        partial(smoothed_noise, pull_rows=pull, size=size) for pull in (15, 25, 40, 60, 100) for size in (0.8, 1, 1.25)
    ]
    return min(tried, key=lambda forecast: score_forecast(forecast, windows)["crps_ratio"])


def real_windows(holds: Sequence[Hold], at_most: int, seed: int = 0) -> list[tuple[Rows, str]]:
    """One from each hold that is long enough, a second after its cue if there is room."""
    long = [(rows, hold.intent) for hold in holds if len(rows := hold.signal.rows()) >= WINDOW_ROWS]
    chosen = np.sort(np.random.default_rng(seed).permutation(len(long))[:at_most])
    return [(long[index][0][: ROWS_PER_S + WINDOW_ROWS][-WINDOW_ROWS:], long[index][1]) for index in chosen]


def score_forecast(forecast: Forecast, windows: Sequence[tuple[Rows, str]], first_seed: int = 0) -> dict[str, float]:
    """CRPS as a ratio to repeating the prompt's last row, and the mean step as a ratio to the real one."""
    totals = np.zeros(4)
    for seed, (window, intent) in enumerate(windows, first_seed):
        new, real = forecast(window[:PROMPT_ROWS], intent, seed).astype(float), window[PROMPT_ROWS:]
        spread = np.abs(new[:, None] - new).sum(axis=(0, 1)).mean() / (len(new) * (len(new) - 1))
        crps, held = np.abs(new - real).mean() - spread / 2, np.abs(window[PROMPT_ROWS - 1] - real).mean()
        totals += crps, held, np.abs(np.diff(new, axis=1)).mean(), np.abs(np.diff(real, axis=0)).mean()
    return {"crps_ratio": float(totals[0] / totals[1]), "roughness_ratio": float(totals[2] / totals[3])}
