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

from cellsense.inference.emg.adaptation import examples, with_profile
from cellsense.inference.emg.classifiers import OneWearer
from cellsense.inference.emg.extension import Extension
from cellsense.inference.emg.features import Features
from cellsense.inference.emg.files import Hold
from cellsense.inference.emg.intents import RELAX
from cellsense.inference.emg.parameters import Parameters
from cellsense.inference.emg.profile import Examples
from cellsense.inference.emg.signal import CHANNELS
from cellsense.inference.model import Model
from cellsense.training.emg.running_means import running_means
from cellsense.training.emg.wearers import Wearers, rounds_of, shortened, shuffled

AMOUNTS = {"1.5 s": (1, 1.5), "one hold": (1, 60.0), "three holds": (3, 60.0)}  # of each intent: holds, seconds
Predictor = Callable[[Features], NDArray[np.int64]]
BASELINES: dict[str, Callable[[], Any]] = {
    "LDA": LinearDiscriminantAnalysis,
    "random forest": partial(RandomForestClassifier, 30, random_state=0),
    "neural": lambda: make_pipeline(
        StandardScaler(), MLPClassifier((32,), learning_rate_init=0.02, tol=0.005, max_iter=500, random_state=0)
    ),
}


def compare(wearers: Wearers, model: Model, progress: Iterator[int]) -> list[dict[str, Any]]:
    """Fits on a wearer's first rounds and tests on their last ones, with no smoothing and no online adaptation."""
    accuracies: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for _, holds in zip(progress, wearers.values(), strict=True):
        rounds = rounds_of(_without_opening_rest(holds))
        amounts = {amount: cut for amount, cut in AMOUNTS.items() if cut[0] < len(rounds)}
        spent = max((count for count, _ in amounts.values()), default=0)
        if not amounts:
            continue
        later = shuffled([hold for round_ in rounds[spent:] for hold in round_])
        intents = [hold.intent for hold in rounds[0]]
        features, cued = _stacked([(intents.index(hold.intent), hold.steady_features()) for hold in later])
        for amount, (count, seconds) in amounts.items():
            real = [shortened(hold, seconds) for round_ in rounds[:count] for hold in round_]
            for extension in get_args(Extension):
                fitting = examples(real, extension, model)
                predictors = {"ours": _ours(fitting, model)} | {kind: _baseline(kind, fitting) for kind in BASELINES}
                for kind, predict in predictors.items():
                    accuracies[kind, amount, extension].append(float(np.mean(predict(features) == cued)))
    return [
        {"classifier": kind, "real": amount, "extension": extension, "accuracy": np.mean(found), "worst": min(found)}
        for (kind, amount, extension), found in accuracies.items()
    ]


def _without_opening_rest(holds: list[Hold]) -> list[Hold]:
    """A session may open with a long rest that is no part of the cued rounds."""
    return holds[1:] if [hold.intent for hold in holds[:2]] == [RELAX, RELAX] else holds


def _stacked(runs: Sequence[tuple[int, Features]]) -> tuple[Features, NDArray[np.int64]]:
    cues, parts = zip(*runs, strict=True)
    return np.concatenate(parts), np.repeat(cues, list(map(len, parts)))


def _baseline(kind: str, fitting: Examples) -> Predictor:
    """On levels, which are all that added signal has of its own."""
    features, cued = _stacked([(index, run) for index, runs in enumerate(fitting.values()) for run in runs])
    fitted = BASELINES[kind]().fit(features[:, :CHANNELS], cued)
    return lambda features: fitted.predict(features[:, :CHANNELS])


def _ours(fitting: Examples, model: Model) -> Predictor:
    profiled = with_profile(model, "", fitting)
    profile = Parameters.of(profiled).profile
    assert profile
    classifier = OneWearer(profiled, profile)
    return lambda features: classifier.match(running_means(features)).argmax(axis=1)
