"""`cellsense evaluate cursor`."""

from pathlib import Path
from typing import Annotated, get_args

import numpy as np
import torch
import typer
from matplotlib.figure import Figure

from cellsense.core.console import emit
from cellsense.inference.cursor.pipeline import CursorPipeline
from cellsense.inference.model import Model
from cellsense.training.cursor import filters
from cellsense.training.cursor.data import Trial, read_trials
from cellsense.training.cursor.original import Gate, Original
from cellsense.training.cursor.scoring import errors, figures, track, with_fixes
from cellsense.training.cursor.world import Positions
from cellsense.training.options import Data, ModelFolder, Plots

FILTERS = {
    "frozen": filters.frozen,
    "double integration": filters.double_integration,
    "DC filter": filters.dc_filter,
    "Kalman filter": filters.kalman_filter,
}
PLOTTED_S = 10.0


def evaluate(
    data: Data,
    model: ModelFolder = None,
    plots: Plots = Path("evaluation"),
    train: Annotated[
        list[Path] | None,
        typer.Option(
            exists=True, help="Data for the original's networks; else they learn from what they are scored on."
        ),
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="Batches for each of the original's networks.")] = 300,
) -> None:
    """Score the tracker and the baselines on each DATA argument, and plot their paths.

    The figures are the mean error of the displacement over 1 s and 10 s, and of the position given two fixes a
    second. The DC and Kalman filters get the best of their settings for each figure.
    """
    torch.set_num_threads(1)
    ours = Model.find(model or CursorPipeline.default_model, "cursor")
    sets = {path: read_trials(path) for path in data}
    examples = [trial for path in train or data for trial in sets.get(path) or read_trials(path)]
    originals = {f"original, {gate} gate": Original(gate, examples, steps) for gate in get_args(Gate)}
    for number, (path, trials) in enumerate(sets.items(), 1):
        found = {"cellsense": [track(ours, trial.samples)[:, None] for trial in trials]}
        found |= {name: [method(trial.samples) for trial in trials] for name, method in FILTERS.items()}
        found |= {name: [original.track(trial) for trial in trials] for name, original in originals.items()}
        aided = {
            "cellsense": [track(ours, with_fixes(trial))[:, None] for trial in trials],
            "Kalman filter": [filters.kalman_filter(with_fixes(trial)) for trial in trials],
        }
        plot, shown = plots / f"cursor_{number}_{path.resolve().stem}.png", {}
        common = {"data": str(path), "simulated": any(trial.credit.simulated for trial in trials), "plot": str(plot)}
        for name, paths in found.items():
            scores = _each_setting(trials, paths, aided.get(name))
            emit({"method": name, **{key: min(each[key] for each in scores) for key in scores[0]}, **common})
            shown[name] = paths[0][:, np.argmin([each.get("1s_mm", 0) for each in scores])]
        _plot(trials[0], shown | {"cellsense with fixes": aided["cellsense"][0][:, 0]}, plot)


def _each_setting(trials: list[Trial], paths: list[Positions], aided: list[Positions] | None) -> list[dict[str, float]]:
    return [
        figures(
            [
                errors(trial, paths[at][:, setting], aided[at][:, setting] if aided else None)
                for at, trial in enumerate(trials)
            ]
        )
        for setting in range(paths[0].shape[1])
    ]


def _plot(trial: Trial, paths: dict[str, Positions], file: Path) -> None:
    """Ten seconds from the middle of the motion, with each path moved to start on the true one."""
    seen = np.isfinite(trial.truth)
    way_mm = np.cumsum(np.nan_to_num(abs(np.diff(trial.truth[seen], prepend=np.nan))))
    start = np.flatnonzero(seen)[np.searchsorted(way_mm, way_mm[-1] / 2)]
    span = slice(start, start + trial.rows(PLOTTED_S))
    truth = trial.truth[span]
    figure = Figure(figsize=(15, 7.5), layout="constrained")
    figure.suptitle(
        f"{trial.name}: {PLOTTED_S:g} s from {trial.times[start] - trial.times[0]:.0f} s on, with mean errors",
        parse_math=False,
    )
    for axes, (name, found) in zip(figure.subplots(2, 4).flat, paths.items(), strict=True):
        path = found[span] - found[start] + truth[0]
        axes.plot(truth.real, truth.imag, color="0.7", linewidth=3, label="true")
        axes.plot(path.real, path.imag, color="tab:blue", marker="o", markevery=[-1], label="found")
        axes.set(title=f"{name}: {np.nanmean(abs(path - truth)):.1f} mm off", xlabel="x (mm)", ylabel="y (mm)")
        axes.title.set_fontsize(10)
        axes.locator_params(nbins=5)
        axes.set_aspect("equal", adjustable="datalim")
    figure.axes[0].legend()
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file, dpi=100)
