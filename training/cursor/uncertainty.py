"""The network underestimates its own error. This measures by how much, on trials that it has not seen."""

import numpy as np
from scipy.optimize import minimize

from cellsense.inference.cursor.tracker import VarianceCorrection
from cellsense.inference.model import Model
from cellsense.training.cursor.data import Trial
from cellsense.training.cursor.scoring import results, spans
from cellsense.training.cursor.world import Floats

SPAN_S = 10.0
FLOOR_MM2 = 0.25  # the truth has an error too


def fit_variance_correction(model: Model, trials: list[Trial]) -> VarianceCorrection:
    """The correction under which the errors are likeliest. It never narrows, since a few trials may just be lucky."""
    missed_mm2, stated_mm2, moving_s = np.hstack([_over_spans(model, trial) for trial in trials])
    if not len(missed_mm2):
        return VarianceCorrection()

    def negative_log_likelihood(logs: Floats) -> float:
        variance_mm2 = np.exp(logs[0]) * stated_mm2 + np.exp(logs[1]) * moving_s + FLOOR_MM2
        return float(np.mean(np.log(variance_mm2) + missed_mm2 / variance_mm2))

    factor, mm2_s = np.exp(minimize(negative_log_likelihood, [0, 0], bounds=[(0, 5), (-10, 10)]).x).round(2)
    return VarianceCorrection(variance_factor=factor, variance_mm2_s=mm2_s)


def _over_spans(model: Model, trial: Trial) -> Floats:
    """For each span: the squared error, the variance that was stated for it, and the seconds of motion."""
    found = list(results(model, trial.samples))
    error = np.array([complex(*result["position_mm"]) for result in found]) - trial.truth
    variance = np.array([result["uncertainty_mm"] for result in found]) ** 2
    moved_s = np.cumsum([result["moving"] for result in found] * np.gradient(trial.times))
    starts, ends = spans(trial, SPAN_S)
    rows = np.array(
        [abs(error[ends] - error[starts]) ** 2, *(each[ends] - each[starts] for each in (variance, moved_s))]
    )
    return rows[:, np.isfinite(rows[0])]
