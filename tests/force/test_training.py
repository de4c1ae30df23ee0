import csv
import json
from itertools import islice

import pytest
import torch

from cellsense.core.errors import InputError
from cellsense.inference.force.pipeline import ForcePipeline, ForceSettings
from cellsense.inference.force.presses import Presses
from cellsense.inference.model import Model
from cellsense.simulator.force.dataset import simulate
from cellsense.simulator.force.signal import touches
from cellsense.training.force import baselines
from cellsense.training.force.evaluate import evaluate
from cellsense.training.force.features import Changes, features
from cellsense.training.force.network import Direction, Hyperparameters, fit
from cellsense.training.force.scores import held_out_folds, score_stream
from cellsense.training.force.train import train
from tests.force.rig import FRAMES, pipeline, run


def printed(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_a_search_on_an_sp_writes_its_table_and_a_model_that_works(tmp_path, capsys):
    simulate(tmp_path / "data", seconds=40, sp=True)
    out = tmp_path / "sp"
    train(
        [tmp_path / "data"],
        out,
        pipeline().model.folder,
        True,
        depth=[2],
        width=[2, 24],
        learning_rate=[0.015],
        steps=120,
    )
    table = list(csv.DictReader((out / "search.csv").read_text().splitlines()))
    assert [(row["width"], row["parameters"]) for row in table] == [("24", "1899"), ("2", "117")]
    assert {"mean_deg", "r2_x", "r2_y", "r2_z", "aic"} <= table[0].keys()
    assert printed(capsys)[-1]["current_scores"] is None
    model = Model.load(out, "force")
    assert score_stream(model, [list(islice(touches(9, electrodes=24), 1500))])["mean_deg"] < 8
    assert "has 19 electrodes" in run(FRAMES[:1], ForcePipeline(model, ForceSettings()))[0]["detail"]


@pytest.mark.parametrize("depth", [1, 3])
def test_the_joined_network_that_is_exported_gives_the_mean_of_its_members(depth):
    presses = Presses.of([FRAMES])
    members = fit(presses, [presses.press >= 0] * 3, Hyperparameters(depth, width=8, steps=20), "fitting")
    counts = torch.from_numpy(presses.counts)
    each = members(features(*Changes(19)(counts)).expand(3, -1, -1), torch.ones(3))
    torch.testing.assert_close(Direction(members, [1, 2])(counts), each[1:].mean(0))


def test_folds_hold_out_whole_presses_and_each_row_once():
    presses = Presses.of([FRAMES])
    folds = held_out_folds(presses)
    assert (sum(folds) == 1).all()
    assert all(set(presses.press[rows]).isdisjoint(presses.press[~rows]) for rows in folds)


@pytest.mark.parametrize(("frames", "words"), [(150, "no touch with a known direction"), (500, "at least 3")])
def test_too_little_data_is_refused(frames, words):
    with pytest.raises(InputError, match=words):
        held_out_folds(Presses.of([FRAMES[:frames]]))


def test_evaluate_sets_ours_beside_every_baseline_and_draws_plots(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(baselines, "MAX_ROWS", 100)
    monkeypatch.setattr(baselines, "RESTARTS", 1)
    for seed, name in enumerate(["fit", "test"]):
        simulate(tmp_path / name, seconds=30, seed=seed)
    evaluate([tmp_path / "test"], plots=tmp_path, train=[tmp_path / "fit"])
    errors = {line["method"]: line["mean_deg"] for line in printed(capsys)}
    assert list(errors) == ["CellSense, with touch detection", "CellSense", *baselines.BASELINES]
    assert max(errors["CellSense"], errors["SVR"], errors["Gaussian process"]) < 10
    assert all((tmp_path / f"force_{name}.png").read_bytes().startswith(b"\x89PNG") for name in ("errors", "traces"))
