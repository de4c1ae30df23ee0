"""`cellsense train cursor`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated
from zipfile import BadZipFile

import numpy as np
import torch
import typer

from cellsense.core.errors import InputError
from cellsense.inference.cursor.inertia import STEP_SIZE
from cellsense.inference.cursor.network import MOTION_SIZE, NETWORK_FILE
from cellsense.inference.cursor.pipeline import CursorPipeline
from cellsense.inference.model import Card, Model
from cellsense.training.cursor.data import Trial, read_trials
from cellsense.training.cursor.fitting import fit
from cellsense.training.cursor.network import STATE_SIZE, Tracker
from cellsense.training.cursor.scoring import errors, figures, track
from cellsense.training.cursor.streams import Lanes, augmented_steps
from cellsense.training.cursor.uncertainty import fit_variance_correction
from cellsense.training.export import export_onnx
from cellsense.training.options import Against, Data, Out
from cellsense.training.report import Steps, finish

WEIGHTS_FILE = "weights.npz"  # the same weights as the ONNX file's, by name, for training to go on from
LANES, LANE_STEPS = 144, 350
FRESH_RATE, TUNING_RATE = 0.005, 0.0005
VARIANTS_PER_GROUP = 96
EVERY_NTH_HELD_OUT = 12
HELD_OUT_PART = (0.5, 0.65)  # a trial's end would be mostly rest


def train(
    data: Data,
    out: Out,
    against: Against = None,
    steps: Annotated[int, typer.Option(min=2, help="Batches to train on.")] = 100,
    fresh: Annotated[bool, typer.Option(help="Start from random weights; needs 500 steps or more.")] = False,
    start: Annotated[Path, typer.Option(help="The model to go on from.")] = Path(CursorPipeline.default_model),
    compiled: Annotated[bool, typer.Option(help="Three times as fast on long runs; needs a C++ compiler.")] = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Train the tracker on IMU samples with true positions. Each DATA argument gets an equal share of the training.

    A twelfth of a large set's files is held out for the scores, and otherwise a stretch from the middle of each file.
    """
    torch.set_num_threads(1)  # the tensors are too small to share out
    torch.set_flush_denormal(True)
    torch.manual_seed(seed)
    rng, tracker = np.random.default_rng(seed), Tracker()
    current = Model.find(against, "cursor") if against else None
    credits = [] if fresh else _resume(tracker, Model.find(start, "cursor")).data
    groups, held_out = [], []
    for path in data:
        seen, unseen = _split(trials := read_trials(path))
        credits += [trial.credit for trial in trials]
        held_out += unseen
        count = max(len(seen), min(VARIANTS_PER_GROUP, steps // 10))
        groups.append([augmented_steps(seen[at % len(seen)], rng) for at in Steps(f"varying {path.name}", count)])

    fit(tracker, Lanes(groups, LANES, LANE_STEPS, rng), steps, FRESH_RATE if fresh else TUNING_RATE, compiled)
    example = {"step": groups[0][0][-1:, :STEP_SIZE], "state": torch.zeros(1, STATE_SIZE)}
    export_onnx(tracker, out / NETWORK_FILE, example, ["motion", "next_state"])
    np.savez(out / WEIGHTS_FILE, **tracker.state_dict())
    card = Card(
        pipeline="cursor",
        description="A GRU that steers a Kalman filter: position from an IMU in the hand or on a desk.",
        inputs={
            NETWORK_FILE: f"step [1, {STEP_SIZE}] and state [1, {STATE_SIZE}], zeros at first; "
            f"gives motion [1, {MOTION_SIZE}] and next_state"
        },
        preprocessing="Samples are turned into the world frame and integrated into steps of 50 ms.",
        data=list({credit.name: credit for credit in credits}.values()),
    )
    card.parameters = fit_variance_correction(Model(out, out.name, card), held_out).model_dump()
    card.scores = _scores(Model(out, out.name, card), held_out)
    finish(out, card, _scores(current, held_out) if current else None)


def _resume(tracker: Tracker, model: Model) -> Card:
    try:
        with np.load(model.folder / WEIGHTS_FILE) as weights:
            tracker.load_state_dict({name: torch.tensor(weights[name]) for name in weights})
    except (OSError, ValueError, RuntimeError, BadZipFile) as error:
        raise InputError(f"cannot go on from {model.name}: no usable {WEIGHTS_FILE} ({error}); use --fresh") from None
    return model.card.model_copy(deep=True)


def _split(trials: list[Trial]) -> tuple[list[Trial], list[Trial]]:
    """The trials to train on and those to score on. They never share a true position."""
    if len(trials) >= EVERY_NTH_HELD_OUT:
        return [trial for at, trial in enumerate(trials) if at % EVERY_NTH_HELD_OUT], trials[::EVERY_NTH_HELD_OUT]
    seen, unseen = [], []
    for trial in trials:
        known = np.cumsum(np.isfinite(trial.truth)) / np.isfinite(trial.truth).sum()
        held = (known > HELD_OUT_PART[0]) & (known <= HELD_OUT_PART[1])
        seen.append(replace(trial, truth=np.where(held, np.nan, trial.truth)))
        unseen.append(replace(trial, truth=np.where(held, trial.truth, np.nan)))
    return seen, unseen


def _scores(model: Model, trials: list[Trial]) -> dict[str, float]:
    scores = {"held_out_seconds": float(round(sum(np.isfinite(trial.truth).sum() / trial.rows(1) for trial in trials)))}
    for prefix, simulated in (("", False), ("simulated_", True)):
        if chosen := [trial for trial in trials if trial.credit.simulated == simulated]:
            found = figures([errors(trial, track(model, trial.samples)) for trial in chosen])
            frozen = figures([errors(trial, np.zeros_like(trial.truth)) for trial in chosen])
            scores |= {prefix + name: value for name, value in found.items()}
            scores |= {f"{prefix}frozen_{name}": value for name, value in frozen.items() if "rest" not in name}
    return scores
