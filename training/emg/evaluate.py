"""`cellsense evaluate emg`"""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from cellsense.core.console import emit
from cellsense.inference.emg.files import REACTION_S, Hold, Signal
from cellsense.inference.emg.generator import Generator
from cellsense.inference.emg.pipeline import EmgPipeline
from cellsense.inference.emg.scoring import answers
from cellsense.inference.emg.settings import EmgSettings
from cellsense.inference.emg.signal import PLACEMENTS
from cellsense.inference.model import Model
from cellsense.training.emg.comparison import adapted_accuracies, compare
from cellsense.training.emg.forecasts import generated, real_windows, replayed, score_forecast, smoothed_noise
from cellsense.training.emg.plots import plot_comparison, plot_completions
from cellsense.training.emg.wearers import Wearers, all_holds, load_wearers, shuffled
from cellsense.training.options import Data, ModelFolder, Plots
from cellsense.training.report import Steps


def evaluate(
    data: Data,
    model: ModelFolder = None,
    plots: Plots = Path("evaluation"),
    intent: Annotated[bool, typer.Option(help="Score the live pipeline: as worn, turned, and with a profile.")] = True,
    windows: Annotated[int, typer.Option(min=0, help="How many holds to score completions on.")] = 24,
    adaptation: Annotated[bool, typer.Option(help="Compare ways of fitting a new wearer.")] = True,
) -> None:
    """Score intent and completions beside the baselines, and say whether generated signal helps to fit a wearer."""
    scored, wearers = Model.find(model or EmgPipeline.default_model, "emg"), load_wearers(data)
    plots.mkdir(parents=True, exist_ok=True)
    if intent:
        for turned in (False, True):
            band = "turned" if turned else "as worn"
            _report({"figure": "intent", "band": band, **_score_streams(scored, wearers, turned)})
        if adapted := adapted_accuracies(wearers, scored):
            _report({"figure": "intent with a profile", "accuracy": float(np.mean(adapted)), "worst": min(adapted)})
    if real := real_windows(all_holds(wearers), windows):
        ours = generated(Generator(scored))
        for method, forecast in {"ours": ours, "smoothed noise": smoothed_noise, "replayed prompt": replayed}.items():
            _report({"figure": "completion", "method": method, "windows": len(real), **score_forecast(forecast, real)})
        plot_completions(real, ours, plots / "emg_completions.png")
    if adaptation:
        rows = compare(wearers, scored, iter(Steps("fitting wearers", len(wearers))))
        for row in rows:
            _report({"figure": "adaptation", **row})
        plot_comparison(rows, plots / "emg_adaptation.png")


def _report(record: dict[str, Any]) -> None:
    emit({key: round(value, 4) if isinstance(value, float) else value for key, value in record.items()})


def _score_streams(model: Model, wearers: Wearers, turned: bool) -> dict[str, float]:
    """Each wearer's holds are played in a random order, to a pipeline that starts afresh."""
    random = np.random.default_rng(0)
    accuracies, delays_s, wrong_changes, rows = [], [], 0, 0
    for holds in wearers.values():
        order = random.choice(PLACEMENTS[1:]) if turned else PLACEMENTS[0]
        stream = [Hold(h.intent, Signal(h.signal.times, h.signal.counts[:, order], h.signal.envelope)) for h in holds]
        found = [
            (cued, since_s, result.get("intent"))
            for cued, since_s, result in answers(EmgPipeline(model, EmgSettings()), shuffled(stream))
        ]
        accuracies.append(np.mean([cued == answer for cued, since_s, answer in found if since_s >= REACTION_S]))
        changes = _changes(found)
        delays_s += [since_s for cued, since_s, answer in changes if answer == cued]
        wrong_changes += sum(answer != cued for cued, _, answer in changes)
        rows += len(found)
    return {
        "accuracy": float(np.mean(accuracies)),
        "worst": float(min(accuracies)),
        "median_delay_s": float(np.median(delays_s or [np.nan])),
        "wrong_changes_per_min": 6000 * wrong_changes / rows,
    }


def _changes(found: Sequence[tuple[str, float, str | None]]) -> list[tuple[str, float, str | None]]:
    """The rows at which the answer turns into another intent."""
    return [next(run) for _, run in groupby((row for row in found if row[2]), key=lambda row: row[2])][1:]
