import json
from dataclasses import replace

import numpy as np
import pytest

from cellsense.core.errors import InputError
from cellsense.inference.cursor.inertia import DURATION
from cellsense.inference.cursor.tracker import Tracker
from cellsense.inference.model import Model
from cellsense.simulator.cursor.dataset import simulate
from cellsense.training.cursor.data import read_trials
from cellsense.training.cursor.evaluate import evaluate
from cellsense.training.cursor.streams import Lanes, augmented_steps
from cellsense.training.cursor.tablet import aligned
from cellsense.training.cursor.uncertainty import fit_variance_correction
from tests.cursor.rig import UNSEEN_SEEDS, moves, simulated


def test_evaluate_sets_every_baseline_beside_the_tracker_and_plots_them(tmp_path, capsys):
    simulate(tmp_path / "strokes", count=1, seconds=20, seed=5)
    evaluate([tmp_path / "strokes"], plots=tmp_path, steps=2)
    lines = {line["method"]: line for line in map(json.loads, capsys.readouterr().out.splitlines())}
    ours = lines.pop("cellsense")
    assert list(lines) == [
        *("frozen", "double integration", "DC filter", "Kalman filter"),
        *("original, tanh gate", "original, lstm gate"),
    ]
    assert all(ours["1s_mm"] < line["1s_mm"] for line in lines.values())
    assert ours["simulated"]
    assert (tmp_path / "cursor_1_strokes.png").stat().st_size > 10_000


def test_simulated_strokes_stay_within_the_working_area(tmp_path):
    simulate(tmp_path, count=2, writing=1, seconds=20)
    truth = np.concatenate([trial.truth for trial in read_trials(tmp_path)])
    assert 30 < abs(truth.real).max() <= 64
    assert 15 < abs(truth.imag).max() <= 36


def test_varied_motion_still_obeys_the_physics(tmp_path):
    simulate(tmp_path, count=0, air=1, seconds=30)
    rng = np.random.default_rng(0)
    batch = Lanes([[augmented_steps(*read_trials(tmp_path), rng)]], 20, 300, rng).next()
    felt = batch.steps[1:, :, :2] * batch.steps[1:, :, DURATION, None]
    assert (batch.velocity_m_s.diff(dim=0) - felt).abs().nanmean() < 0.15 * felt.abs().mean()


def test_the_uncertainty_is_widened_to_the_errors_that_are_measured(tmp_path):
    simulate(tmp_path, count=1, seconds=30, seed=5)
    (trial,), model = read_trials(tmp_path), Model.find("handheld", "cursor")
    model.card.parameters = {}
    usual, missed = (fit_variance_correction(model, [replace(trial, truth=trial.truth * size)]) for size in (1, 2))
    assert sum(missed.model_dump().values()) > 5 * sum(usual.model_dump().values())
    model.card.parameters = {"variance_factor": -1}
    with pytest.raises(InputError, match=r"card\.json: variance_factor"):
        Tracker(model)


def test_a_tablets_heading_scale_and_delay_are_found():
    samples, truth = simulated(UNSEEN_SEEDS[0], 40)
    times = np.array([sample.t_s for sample in samples])
    found = aligned("trial", samples, times[::2] + 0.06, truth[::2] * (2 - 3j))
    assert np.nanmean(abs(found - truth)) < 1


def test_a_trace_of_other_motion_is_refused():
    _, truth = simulated(UNSEEN_SEEDS[0], 40)
    with pytest.raises(InputError, match="does not match what the IMU felt"):
        aligned("trial", moves(*[40, -40] * 10)[0], np.arange(len(truth)) / 100, truth)
