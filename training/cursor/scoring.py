"""How far a path strays from the truth."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cellsense.core.errors import InputError
from cellsense.drivers.samples import ImuSample
from cellsense.inference.cursor.messages import CursorSettings
from cellsense.inference.cursor.pipeline import CursorPipeline
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields
from cellsense.training.cursor.data import Trial
from cellsense.training.cursor.world import Floats, Positions

WARM_UP_S = 2.0
FIX_EVERY_S = 0.5
FIX_NOISE_MM = 1.0


def results(model: Model, samples: Iterable[ImuSample]) -> Iterator[Fields]:
    """The live pipeline's results. Samples that it finds at fault cannot be scored."""
    pipeline = CursorPipeline(model, CursorSettings())
    for sample in samples:
        if (result := pipeline.process(sample))["status"] == "fault":
            raise InputError(f"at t_s = {sample.t_s:g}, {result['detail']}")
        yield result


def track(model: Model, samples: Iterable[ImuSample]) -> Positions:
    return np.array([complex(*result.get("position_mm", (0, 0))) for result in results(model, samples)])


def with_fixes(trial: Trial) -> list[ImuSample]:
    """The samples, with a noisy true position twice a second."""
    fixes = np.stack([trial.truth.real, trial.truth.imag], 1)
    fixes += np.random.default_rng(0).normal(0, FIX_NOISE_MM, fixes.shape)
    samples = list(trial.samples)
    for row in range(0, len(samples), trial.rows(FIX_EVERY_S)):
        if np.isfinite(trial.truth[row]):
            samples[row] = replace(samples[row], fix_mm=fixes[row].tolist())
    return samples


def spans(trial: Trial, seconds: float) -> tuple[NDArray[np.int_], NDArray[np.int_]]:
    """The first and last rows of spans of this length, one every tenth of a second."""
    rows = trial.rows(seconds)
    starts = np.arange(trial.rows(WARM_UP_S), len(trial.times) - rows, trial.rows(0.1))
    return starts, starts + rows


def span_errors(trial: Trial, found: Positions, seconds: float, resting: bool = False) -> Floats:
    """The error of the displacement over each span of this length.

    Where a trial tells motion from rest, those spans count that are mostly motion, or with `resting` wholly rest.
    Otherwise every span counts as motion.
    """
    starts, ends = spans(trial, seconds)
    error = found - trial.truth
    errors = abs(error[ends] - error[starts])
    moved = np.cumsum(np.r_[0, _moving(trial)])
    share = (moved[ends] - moved[starts]) / (ends - starts)
    return np.asarray(errors[np.isfinite(errors) & (share == 0 if resting else share >= 0.5)])


def errors(trial: Trial, found: Positions, aided: Positions | None = None) -> dict[str, Floats]:
    """Every error in mm that each figure is the mean of."""
    measured = {
        "1s_mm": span_errors(trial, found, 1),
        "10s_mm": span_errors(trial, found, 10),
        "rest_10s_mm": span_errors(trial, found, 10, resting=True),
    }
    if aided is not None:
        missed = abs(aided - trial.truth)[_moving(trial) & (trial.times >= trial.times[0] + WARM_UP_S)]
        measured["with_fixes_mm"] = missed[np.isfinite(missed)]
    return measured


def figures(measured: list[dict[str, Floats]]) -> dict[str, float]:
    """The means over several trials."""
    pooled = {name: np.concatenate([errors[name] for errors in measured]) for name in measured[0]}
    return {name: round(float(values.mean()), 2) for name, values in pooled.items() if len(values)}


def _moving(trial: Trial) -> NDArray[np.bool_]:
    return np.ones(len(trial.times), bool) if trial.moving is None else trial.moving
