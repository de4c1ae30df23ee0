"""The network judges its own error too kindly. This measures by how much, on takes that it has not seen."""

import numpy as np
from scipy.optimize import minimize

from cellsense.inference.cursor.tracker import Widening
from cellsense.inference.model import Model
from cellsense.training.cursor.data import Take
from cellsense.training.cursor.scoring import results, spans
from cellsense.training.cursor.world import Floats

SPAN_S = 10.0
FLOOR_MM2 = 0.25  # the truth has an error too


def fit_widening(model: Model, takes: list[Take]) -> Widening:
    """The widening under which the errors are likeliest. It never narrows, since a few takes may just be lucky."""
    missed_mm2, stated_mm2, moving_s = np.hstack([_over_spans(model, take) for take in takes])
    if not len(missed_mm2):
        return Widening()

    def surprise(logs: Floats) -> float:
        variance_mm2 = np.exp(logs[0]) * stated_mm2 + np.exp(logs[1]) * moving_s + FLOOR_MM2
        return float(np.mean(np.log(variance_mm2) + missed_mm2 / variance_mm2))

    factor, mm2_s = np.exp(minimize(surprise, [0, 0], bounds=[(0, 5), (-10, 10)]).x).round(2)
    return Widening(variance_factor=factor, variance_mm2_s=mm2_s)


def _over_spans(model: Model, take: Take) -> Floats:
    """For each span: the squared error, the variance that was stated for it, and the seconds of motion."""
    found = list(results(model, take.samples))
    error = np.array([complex(*result["position_mm"]) for result in found]) - take.truth
    variance = np.array([result["uncertainty_mm"] for result in found]) ** 2
    moved_s = np.cumsum([result["moving"] for result in found] * np.gradient(take.times))
    starts, ends = spans(take, SPAN_S)
    rows = np.array(
        [abs(error[ends] - error[starts]) ** 2, *(each[ends] - each[starts] for each in (variance, moved_s))]
    )
    return rows[:, np.isfinite(rows[0])]
