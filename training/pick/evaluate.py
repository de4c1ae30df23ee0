"""`cellsense evaluate pick`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from cellsense.core.console import emit
from cellsense.inference.model import Model
from cellsense.inference.pick.learning import find_landing
from cellsense.inference.pick.pipeline import PickPipeline
from cellsense.inference.pick.scorer import Scorer
from cellsense.inference.pick.tiles import Attempts, cut_tile, middle
from cellsense.training.options import Data, ModelFolder, Plots
from cellsense.training.pick.metrics import ranking


def evaluate(
    data: Data,
    model: ModelFolder = None,
    plots: Plots = Path("evaluation"),
    original: Annotated[
        Path | None, typer.Option(exists=True, help="Attempts on which to train the original tile network, to compare.")
    ] = None,
    epochs: Annotated[int, typer.Option(min=1, max=1000, help="Of the original network.")] = 30,
) -> None:
    """Rank attempts by the model's score beside the baselines, and find how far from its aim the cup landed."""
    scorer = Scorer(Model.find(model or PickPipeline.default_model, "pick"))
    attempts, landing_px = Attempts.read(data, scorer.tile_px), scorer.parameters.landing_px
    windows = scorer.windows(attempts.tiles, landing_px, scorer.parameters.window)
    methods: dict[str, NDArray[np.float64]] = {
        "ours": scorer.score_tiles(attempts.tiles, landing_px),
        "ours, one view": scorer.logits(windows).ravel().astype(float),
        "brightness": np.array([cut_tile(tile, middle(tile), scorer.tile_px // 10).mean() for tile in attempts.tiles]),
    }
    ranking(methods["ours"], attempts.success)  # refuses a set with one outcome, before any long work
    landing = find_landing(scorer, attempts)
    methods["ours, at the landing found"] = scorer.score_tiles(attempts.tiles, landing.offset_px)
    if original:
        from cellsense.training.pick.fitting import original_scores  # torch takes seconds to import

        methods["original network"] = original_scores(Attempts.read([original]), attempts, epochs)
    emit({"method": "random", "auc": 0.5, "best_tenth": round(float(attempts.success.mean()), 4)})
    for name, scores in methods.items():
        emit({"method": name, **ranking(scores, attempts.success)})
    evidence = {"evidence_nats": round(landing.evidence_nats, 1), "convincing": landing.convincing}
    emit({"landing_px": np.round(landing.offset_px, 1), **evidence})
    plots.mkdir(parents=True, exist_ok=True)
    _plot(methods, attempts.success).savefig(plots / "pick.png")


def _plot(methods: dict[str, NDArray[np.float64]], success: NDArray[np.bool_]) -> Figure:
    figure = Figure((11, 4.6), layout="constrained")
    roc, best = figure.subplots(1, 2)
    taken = np.arange(1, len(success) + 1)
    for name, scores in methods.items():
        roc.plot(*roc_curve(success, scores)[:2], label=name)
        best.plot(100 * taken / len(taken), 100 * success[np.argsort(-scores)].cumsum() / taken)
    best.axhline(100 * success.mean(), color="grey", linestyle=":")
    roc.set(xlabel="Failures accepted", ylabel="Successes accepted", title="ROC")
    best.set(xlabel="Best-scored share of the attempts (%)", ylabel="Success (%)", title="Success among the best")
    roc.legend()
    return figure
