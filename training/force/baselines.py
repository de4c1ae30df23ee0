"""The regressors of the original project, on its input: the electrodes less their rest levels.

They are given our rest levels and our touch detection, so that only the regressors differ.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVR

from cellsense.inference.force.presses import Presses
from cellsense.training.force.scores import Vectors

MAX_ROWS = 600  # neighbouring rows are near copies, and the kernel methods' cost grows with the cube
RESTARTS = 8  # deep narrow networks often start dead

Predict = Callable[[Vectors], Vectors]
Baseline = Callable[[Vectors, Presses], Predict]


def run_baseline(baseline: Baseline, train: Presses, test: Presses) -> Vectors:
    train = train[:: len(train) // MAX_ROWS + 1]
    scaler = StandardScaler()
    with warnings.catch_warnings(action="ignore"):  # of optimisers that reach their step limit
        predict = baseline(scaler.fit_transform(_changes(train)), train)
    return np.asarray(normalize(predict(scaler.transform(_changes(test)))))


def _changes(presses: Presses) -> Vectors:
    return np.subtract(presses.counts[:, 0, 1:], presses.counts[:, 1, 1:], dtype=float)


def _best_network(depth: int, width: int, inputs: Vectors, targets: Vectors) -> Any:
    tries = (
        MLPRegressor(hidden_layer_sizes=[width] * depth, solver="lbfgs", alpha=0.01, max_iter=400, random_state=seed)
        for seed in range(RESTARTS)
    )
    return min((network.fit(inputs, targets) for network in tries), key=lambda network: network.loss_)


def _network(depth: int, width: int, inputs: Vectors, train: Presses) -> Predict:
    predict: Predict = _best_network(depth, width, inputs, train.directions).predict
    return predict


def _two_axes(inputs: Vectors, train: Presses) -> Predict:
    """As the original shipped: y follows from the unit length, and its sign from x and z, by the best linear rule."""
    x_and_z, left = train.directions[:, ::2], train.directions[:, 1] > 0
    network = _best_network(7, 5, inputs, x_and_z)
    rule = LogisticRegression().fit(x_and_z, left) if 0 < left.mean() < 1 else None

    def predict(inputs: Vectors) -> Vectors:
        found: Vectors = network.predict(inputs)
        sign = np.where(rule.predict(found) if rule else left[0], 1, -1)
        return np.insert(found, 1, sign * np.sqrt(np.maximum(1 - (found**2).sum(1), 0)), axis=1)

    return predict


def _svr(inputs: Vectors, train: Presses) -> Predict:
    grid = {"estimator__C": [1, 10], "estimator__gamma": [0.003, 0.01, 0.03]}
    search = GridSearchCV(
        MultiOutputRegressor(SVR(epsilon=0.02)),
        grid,
        scoring="neg_mean_squared_error",
        cv=GroupKFold(min(3, train.count)),
    )
    predict: Predict = search.fit(inputs, train.directions, groups=train.press).predict
    return predict


def _gaussian_process(inputs: Vectors, train: Presses) -> Predict:
    # The likelihood takes near copies for independent rows, and would otherwise choose a scale that memorises them.
    kernel = 1.0 * RBF(10.0, (5.0, 100.0)) + WhiteKernel(0.03, (0.01, 1.0))
    predict: Predict = GaussianProcessRegressor(kernel, normalize_y=True).fit(inputs, train.directions).predict
    return predict


BASELINES: dict[str, Baseline] = {
    "original 7 x 5, x and z only": _two_axes,
    "original 7 x 5": partial(_network, 7, 5),
    "original 10 x 9": partial(_network, 10, 9),
    "SVR": _svr,
    "Gaussian process": _gaussian_process,
}
