"""The pictures of `cellsense evaluate emg`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cellsense.inference.emg.intents import in_order
from cellsense.inference.emg.signal import PROMPT_ROWS, ROWS_PER_S, WINDOW_ROWS, Rows
from cellsense.training.emg.forecasts import Forecast

LABELS = {"none": "real only", "noise": "real + noise", "generated": "real + generated"}


def plot_completions(windows: Sequence[tuple[Rows, str]], forecast: Forecast, path: Path) -> None:
    """The loudest and the quietest channel of one window of each of the first intents."""
    figure = Figure(figsize=(14, 6), layout="constrained")
    times, examples = np.arange(WINDOW_ROWS) / ROWS_PER_S, {intent: window for window, intent in windows}
    shown = in_order(examples)[:4]
    for column, intent in zip(figure.subplots(2, len(shown), sharex=True, squeeze=False).T, shown, strict=True):
        window = examples[intent]
        completions = forecast(window[:PROMPT_ROWS], intent, 0)
        for axes, channel in zip(column, window.mean(axis=0).argsort()[[-1, 0]], strict=True):
            lines = axes.plot(times[PROMPT_ROWS:], completions[..., channel].T, color="tab:orange", alpha=0.4, lw=0.8)
            real = axes.plot(times, window[:, channel], color="black")
            axes.set(title=f"{intent}, emg{channel}", xlabel="s")
    figure.legend([real[0], lines[0]], ["real", "generated"], loc="outside lower center", ncols=2)
    figure.savefig(path, dpi=100)


def plot_comparison(rows: Sequence[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(14, 4), layout="constrained")
    kinds = list(dict.fromkeys(row["classifier"] for row in rows))
    for axes, kind in zip(figure.subplots(1, len(kinds), sharey=True, squeeze=False)[0], kinds, strict=True):
        for extension, label in LABELS.items():
            found = [row for row in rows if (row["classifier"], row["extension"]) == (kind, extension)]
            percents = [100 * row["accuracy"] for row in found]
            axes.plot([row["real"] for row in found], percents, marker="o", label=label)
        axes.set(title=kind, xlabel="real signal of each intent", ylabel="accuracy, %")
        axes.label_outer()
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=100)
