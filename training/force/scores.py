"""How far found directions lie from true ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cellsense.core.errors import InputError
from cellsense.inference.force.files import LabelledFrame
from cellsense.inference.force.pipeline import NO_DIRECTION, ForcePipeline, ForceSettings
from cellsense.inference.force.presses import MIN_PRESSES, Presses
from cellsense.inference.model import Model

FOLDS = 5

Vectors = NDArray[np.floating]
Scores = dict[str, float]


def angles_deg(found: Vectors, truth: Vectors) -> Vectors:
    """Zeros, which stand for a missed touch, count as 90 degrees."""
    return np.asarray(np.degrees(np.arccos(np.clip((found * truth).sum(1), -1, 1))))


def score(found: Vectors, truth: Vectors) -> Scores:
    angles = angles_deg(found, truth)
    r2 = 1 - ((found - truth) ** 2).mean(0) / np.maximum(truth.var(0), 1e-6)
    figures = {"mean_deg": angles.mean(), "median_deg": np.median(angles), "p95_deg": np.percentile(angles, 95)}
    figures |= {f"r2_{axis}": value for axis, value in zip("xyz", r2, strict=True)}
    return {name: round(float(value), 3) for name, value in figures.items()}


def held_out_folds(presses: Presses) -> list[NDArray[np.bool_]]:
    """Whole presses, since neighbouring rows are near copies of each other."""
    if presses.count < MIN_PRESSES:
        raise InputError(f"the data holds {presses.count} separate presses; at least {MIN_PRESSES} are needed")
    return [presses.press % FOLDS == fold for fold in range(min(FOLDS, presses.count))]


def predict(model: Model, presses: Presses) -> Vectors:
    pipeline = ForcePipeline(model, ForceSettings())
    if pipeline.known.electrodes != presses.electrodes:
        raise InputError(
            f"{model.name} takes {pipeline.known.electrodes} electrodes; the data has {presses.electrodes}"
        )
    return np.array([found or NO_DIRECTION for found in pipeline.network.directions(presses.counts.tolist())])


def score_stream(model: Model, trials: Sequence[Sequence[LabelledFrame]]) -> Scores:
    """The whole pipeline, zero and touch detection included, on the rows whose contact is known."""
    touched, truth, untouched = [], [], []
    for frames in trials:
        pipeline = ForcePipeline(model, ForceSettings())
        for frame in frames:
            direction = pipeline.process(frame).get("direction", NO_DIRECTION)
            if frame.contact and frame.direction:
                touched.append(direction)
                truth.append(frame.direction)
            elif frame.contact is False:
                untouched.append(any(direction))
    if not touched or not untouched:
        return {}
    missed = float(np.mean([not any(direction) for direction in touched]))
    detection = {"missed_touch": round(missed, 4), "false_touch": round(float(np.mean(untouched)), 4)}
    return score(np.array(touched), np.array(truth)) | detection
