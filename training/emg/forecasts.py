"""How good completions are, beside three ways of continuing a prompt that need no training."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from inference.emg.files import Hold
from inference.emg.generator import Generator, Sampling
from inference.emg.signal import CHANNELS, LEVELS, NEW_ROWS, PROMPT_ROWS, ROWS_PER_S, WINDOW_ROWS, Intent, Rows

COMPLETIONS = 16
Forecast = Callable[[Rows, Intent, int], NDArray[np.number]]  # prompt, intent, seed -> completion, new row, channel


def generated(generator: Generator, completions: int = COMPLETIONS) -> Forecast:
    def forecast(prompt: Rows, intent: Intent, seed: int) -> Rows:
        return np.stack(list(generator.complete(prompt, intent, completions, Sampling(seed=seed))))[:, PROMPT_ROWS:]

    return forecast


def replayed(prompt: Rows, intent: Intent, seed: int) -> Rows:
    starts = np.random.default_rng(seed).integers(PROMPT_ROWS - NEW_ROWS + 1, size=COMPLETIONS)
    return np.stack([prompt[start : start + NEW_ROWS] for start in starts])


def smoothed_noise(prompt: Rows, intent: Intent, seed: int) -> NDArray[np.float64]:
    """Noise as large and as rough as the prompt, which starts at its last row and is pulled toward its mean."""
    random = np.random.default_rng(seed)
    spread = prompt.std(axis=0) + 1e-6
    # Noise smoothed over w rows moves by 1 / (w sqrt(pi)) of its spread in the average step.
    widths = (spread / (np.abs(np.diff(prompt, axis=0)).mean(axis=0) + 1e-6) / np.sqrt(np.pi)).clip(1, 20)
    noise = np.empty((COMPLETIONS, NEW_ROWS + 1, CHANNELS))
    for channel, width in enumerate(widths):
        smooth = gaussian_filter1d(random.normal(size=(COMPLETIONS, WINDOW_ROWS)), width, mode="wrap")
        noise[..., channel] = smooth[:, : NEW_ROWS + 1] / smooth.std()
    free = prompt.mean(axis=0) + spread * noise
    fading = np.exp(-np.arange(1, NEW_ROWS + 1)[:, None] / (3 * widths))
    completions: NDArray[np.float64] = (free[:, 1:] + fading * (prompt[-1] - free[:, :1])).clip(0, LEVELS - 1)
    return completions


def real_windows(holds: Sequence[Hold], at_most: int) -> list[tuple[Rows, Intent]]:
    """One from each hold that is long enough, a second after its cue if there is room."""
    long = [(rows, hold.intent) for hold in holds if len(rows := hold.signal.rows()) >= WINDOW_ROWS]
    chosen = np.sort(np.random.default_rng(0).permutation(len(long))[:at_most])
    return [(long[index][0][: ROWS_PER_S + WINDOW_ROWS][-WINDOW_ROWS:], long[index][1]) for index in chosen]


def score_forecast(forecast: Forecast, windows: Sequence[tuple[Rows, Intent]]) -> dict[str, float]:
    """CRPS as a ratio to repeating the prompt's last row, and the mean step as a ratio to the real one."""
    totals = np.zeros(4)
    for seed, (window, intent) in enumerate(windows):
        new, real = forecast(window[:PROMPT_ROWS], intent, seed).astype(float), window[PROMPT_ROWS:]
        spread = np.abs(new[:, None] - new).sum(axis=(0, 1)).mean() / (len(new) * (len(new) - 1))
        crps, held = np.abs(new - real).mean() - spread / 2, np.abs(window[PROMPT_ROWS - 1] - real).mean()
        totals += crps, held, np.abs(np.diff(new, axis=1)).mean(), np.abs(np.diff(real, axis=0)).mean()
    return {"crps_ratio": float(totals[0] / totals[1]), "roughness_ratio": float(totals[2] / totals[3])}
