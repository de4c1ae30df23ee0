"""Does generated signal help to fit a new wearer? Each classifier is tried with and without it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cellsense.inference.emg.adaptation import DEFAULT_EXTENSION, EXAMPLE_EVERY_ROWS, examples, with_profile
from cellsense.inference.emg.classifiers import open_classifier
from cellsense.inference.emg.extension import Extension
from cellsense.inference.emg.files import Hold
from cellsense.inference.emg.pipeline import EmgPipeline
from cellsense.inference.emg.scoring import score_holds
from cellsense.inference.emg.settings import EmgSettings
from cellsense.inference.emg.signal import INTENTS, ROWS_PER_S, Levels, levels_of
from cellsense.inference.model import Model
from cellsense.training.emg.running_means import running_means
from cellsense.training.emg.wearers import Wearers, rounds_of, shuffled

AMOUNTS = {"1.5 s": (1, 1.5), "one hold": (1, 60.0), "three holds": (3, 60.0)}  # of each intent: holds, seconds
NO_ADAPTATION = "no adaptation"
Predictor = Callable[[Levels], NDArray[np.int64]]
BASELINES: dict[str, Callable[[], Any]] = {
    "LDA": LinearDiscriminantAnalysis,
    "random forest": partial(RandomForestClassifier, 30, random_state=0),
    "neural": lambda: make_pipeline(
        StandardScaler(), MLPClassifier((32,), learning_rate_init=0.02, tol=0.005, max_iter=500, random_state=0)
    ),
}


def compare(wearers: Wearers, model: Model, progress: Iterator[int]) -> list[dict[str, Any]]:
    """Fits on a wearer's first rounds and tests on their last ones, a window at a time with no smoothing."""
    accuracies: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for _, (name, holds) in zip(progress, wearers.items(), strict=True):
        rounds = rounds_of(holds)
        amounts = {amount: cut for amount, cut in AMOUNTS.items() if cut[0] < len(rounds)}
        spent = max((count for count, _ in amounts.values()), default=0)
        levels, cued = _stream([hold for round_ in rounds[spent:] for hold in round_])

        predictors = {("ours", "none", NO_ADAPTATION): _likeliest(model)}
        if others := [hold for other, theirs in wearers.items() if other != name for hold in theirs]:
            strangers = [
                np.concatenate([levels_of(h.steady_rows(), 5 * EXAMPLE_EVERY_ROWS) for h in others if h.intent == i])
                for i in INTENTS
            ]
            predictors |= {(kind, "none", NO_ADAPTATION): _fitted(kind, strangers) for kind in BASELINES}
        for amount, (count, seconds) in amounts.items():
            real = [_shortened(hold, seconds) for round_ in rounds[:count] for hold in round_]
            for extension in get_args(Extension):
                fitting = examples(real, extension, model)
                predictors["ours", amount, extension] = _likeliest(with_profile(model, name, fitting))
                predictors |= {(kind, amount, extension): _fitted(kind, fitting) for kind in BASELINES}
        for key, predict in predictors.items():
            accuracies[key].append(float(np.mean(predict(levels) == cued)))
    return [
        {"classifier": kind, "real": amount, "extension": extension, "accuracy": np.mean(found), "worst": min(found)}
        for (kind, amount, extension), found in accuracies.items()
    ]


def adapted_accuracies(wearers: Wearers, model: Model) -> list[float]:
    """Of the live pipeline on each wearer's later rounds, with a profile from 1.5 s of each intent in their first."""
    accuracies = []
    for name, holds in wearers.items():
        first, *later = rounds_of(holds)
        if later:
            cues = [_shortened(hold, 1.5) for hold in first]
            profiled = with_profile(model, name, examples(cues, DEFAULT_EXTENSION, model))
            stream = shuffled([hold for round_ in later for hold in round_])
            accuracies.append(score_holds(EmgPipeline(profiled, EmgSettings()), stream).accuracy)
    return accuracies


def _shortened(hold: Hold, seconds: float) -> Hold:
    """From half a second after the cue, where there is room."""
    per_s = ROWS_PER_S * (1 if hold.signal.envelope else 2)
    if len(hold.signal.times) <= (seconds + 0.5) * per_s:
        return hold
    return Hold(hold.intent, hold.signal[per_s // 2 : int((seconds + 0.5) * per_s)])


def _stream(holds: list[Hold]) -> tuple[Levels, NDArray[np.int64]]:
    """The levels of the holds in a random order, and the cue of each."""
    holds = shuffled(holds)
    parts = [levels_of(hold.steady_rows(), EXAMPLE_EVERY_ROWS) for hold in holds]
    return _stacked(parts, [INTENTS.index(hold.intent) for hold in holds])


def _stacked(parts: Sequence[Levels], cues: Sequence[int]) -> tuple[Levels, NDArray[np.int64]]:
    return np.concatenate(parts), np.repeat(cues, list(map(len, parts)))


def _fitted(kind: str, by_intent: Sequence[Levels]) -> Predictor:
    predict: Predictor = BASELINES[kind]().fit(*_stacked(by_intent, range(len(INTENTS)))).predict
    return predict


def _likeliest(model: Model) -> Predictor:
    classify = open_classifier(model)
    return lambda levels: np.logaddexp.reduce(classify(running_means(levels, EXAMPLE_EVERY_ROWS)), axis=1).argmax(
        axis=1
    )
