"""`cellsense evaluate force`"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from matplotlib.figure import Figure

from cellsense.core.console import emit
from cellsense.core.errors import InputError
from cellsense.inference.force.pipeline import ForcePipeline
from cellsense.inference.force.presses import Presses, read_trials
from cellsense.inference.model import Model
from cellsense.training.force.baselines import BASELINES, Baseline, run_baseline
from cellsense.training.force.scores import Vectors, angles_deg, held_out_folds, predict, score, score_stream
from cellsense.training.options import Data, ModelFolder, Plots

OURS = "CellSense"


def evaluate(
    data: Data,
    model: ModelFolder = None,
    plots: Plots = Path("evaluation"),
    train: Annotated[
        list[Path] | None,
        typer.Option(exists=True, help="What to fit the baselines to. Without it they are cross-validated on DATA."),
    ] = None,
) -> None:
    """Score a model beside the original's networks, an SVR and a Gaussian process, on the same touched rows."""
    ours, trials = Model.find(model or ForcePipeline.default_model, "force"), read_trials(data)
    test, fitted_to = Presses.of(trials), Presses.of(read_trials(train)) if train else None
    if fitted_to and (fitted_to.electrodes != test.electrodes or fitted_to.count < 2):
        raise InputError(f"--train needs at least two presses on a finger of {test.electrodes} electrodes")
    found = {OURS: predict(ours, test)}
    seen = sorted({credit.name for credit in ours.card.data} & {path.name for path in data})
    about = {"model": ours.name} | ({"warning": f"it was trained on a file named {seen[0]}"} if seen else {})
    if stream := score_stream(ours, trials):
        emit({"method": f"{OURS}, with touch detection", **stream, **about})
    emit({"method": OURS, **score(found[OURS], test.directions), **about})
    for name, baseline in BASELINES.items():
        found[name] = run_baseline(baseline, fitted_to, test) if fitted_to else _cross_validate(baseline, test)
        how = "--train" if fitted_to else "the other presses of DATA"
        emit({"method": name, **score(found[name], test.directions), "fitted_to": how})
    plots.mkdir(parents=True, exist_ok=True)
    _plot_errors(found, test).savefig(plots / "force_errors.png")
    _plot_traces(found, test).savefig(plots / "force_traces.png")


def _cross_validate(baseline: Baseline, presses: Presses) -> Vectors:
    found = np.zeros_like(presses.directions)
    for rows in held_out_folds(presses):
        found[rows] = run_baseline(baseline, presses[~rows], presses[rows])
    return found


def _plot_errors(found: dict[str, Vectors], test: Presses) -> Figure:
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    shares, where = figure.subplots(1, 2)
    for name, directions in found.items():
        angles = angles_deg(directions, test.directions)
        shares.ecdf(angles, label=f"{name}: mean {angles.mean():.1f}°", linewidth=2.5 if name == OURS else 1.2)
    shares.set(xlim=(0, 30), xlabel="error (°)", ylabel="share of touched rows", title="Rows within an error")
    shares.legend(loc="lower right")
    x, y, _ = test.directions.T
    dots = where.scatter(y, -x, c=angles_deg(found[OURS], test.directions), s=6, vmin=0, vmax=10)
    where.set(xlabel="y", ylabel="−x (toward the tip)", title=f"Where {OURS} errs", aspect="equal")
    figure.colorbar(dots, label="error (°)", extend="max")
    return figure


def _plot_traces(found: dict[str, Vectors], test: Presses) -> Figure:
    figure = Figure(figsize=(12, 7), layout="constrained")
    rows = figure.subplots(3, sharex=True)
    for axis, axes in enumerate(rows):
        axes.plot(test.directions[:, axis], color="0.75", linewidth=5, label="tracker")
        for name in list(found)[:2]:
            axes.plot(found[name][:, axis], linewidth=1.2, label=name)
        axes.set_ylabel("xyz"[axis])
    rows[-1].set_xlabel("touched row")
    figure.legend(*rows[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
