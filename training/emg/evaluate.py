"""`cellsense evaluate emg`"""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from cellsense.core.console import emit
from cellsense.inference.emg.generator import Generator
from cellsense.inference.emg.pipeline import EmgPipeline
from cellsense.inference.model import Model
from cellsense.training.emg.comparison import compare
from cellsense.training.emg.forecasts import generated, real_windows, replayed, score_forecast, tuned_noise
from cellsense.training.emg.plots import plot_comparison, plot_completions
from cellsense.training.emg.scores import adapted_accuracies, score_any_wearer, score_sessions
from cellsense.training.emg.wearers import all_holds, load_wearers
from cellsense.training.options import Data, ModelFolder, Plots
from cellsense.training.report import Steps


def evaluate(
    data: Data,
    model: ModelFolder = None,
    plots: Plots = Path("evaluation"),
    intent: Annotated[bool, typer.Option(help="Score the live pipeline: as worn, turned, and with a profile.")] = True,
    sessions: Annotated[bool, typer.Option(help="Score one grip in a next session, and unknown gestures.")] = True,
    windows: Annotated[int, typer.Option(min=0, help="How many holds to score completions on.")] = 24,
    seed: Annotated[int, typer.Option(min=0, max=10**4, help="Chooses those holds, and their completions.")] = 0,
    adaptation: Annotated[bool, typer.Option(help="Compare ways of fitting a new wearer.")] = True,
) -> None:
    """Score intent and completions beside the baselines, and say whether generated signal helps to fit a wearer."""
    scored, wearers = Model.find(model or EmgPipeline.default_model, "emg"), load_wearers(data)
    plots.mkdir(parents=True, exist_ok=True)
    if intent:
        for turned in (False, True):
            if scores := score_any_wearer(wearers, scored, turned):
                _report({"figure": "intent", "band": "turned" if turned else "as worn", **scores})
        if adapted := adapted_accuracies(wearers, scored):
            _report({"figure": "intent with a profile", "accuracy": float(np.mean(adapted)), "worst": min(adapted)})
    if sessions and (scores := score_sessions(wearers, scored)):
        _report({"figure": "sessions", **scores})
    if real := real_windows(all_holds(wearers), windows, seed):
        ours = generated(Generator(scored))
        for method, forecast in {
            "ours": ours,
            "smoothed noise": tuned_noise(real),
            "replayed prompt": replayed,
        }.items():
            scores = score_forecast(forecast, real, seed * len(real))
            _report({"figure": "completion", "method": method, "windows": len(real), **scores})
        plot_completions(real, ours, plots / "emg_completions.png")
    if adaptation and (rows := compare(wearers, scored, iter(Steps("fitting wearers", len(wearers))))):
        for row in rows:
            _report({"figure": "adaptation", **row})
        plot_comparison(rows, plots / "emg_adaptation.png")


def _report(record: dict[str, Any]) -> None:
    emit({key: round(value, 4) if isinstance(value, float) else value for key, value in record.items()})
