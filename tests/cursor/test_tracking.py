import json
from dataclasses import replace

import numpy as np
import pytest

from drivers.samples import ImuSample
from tests.cursor.rig import UNSEEN_SEEDS, cursor, later, moves, play, simulated

SQUARE = (60, 40j, -60, -40j)


def test_the_shipped_model_follows_unseen_simulated_strokes():
    errors = np.array(
        [play(cursor(), samples) - truth for samples, truth in (simulated(seed, 40) for seed in UNSEEN_SEEDS)]
    )
    assert abs(errors[:, 300:] - errors[:, 200:-100]).mean() < 3
    assert abs(errors[:, 1200:] - errors[:, 200:-1000]).mean() < 10


@pytest.mark.parametrize("noise", [0, 0.015])
def test_a_biased_sensor_at_rest_does_not_move_at_all(noise):
    samples, _ = moves(0, rest_s=60, noise=noise)
    assert not play(cursor(), samples).any()


@pytest.mark.parametrize(
    "grip",
    [{}, {"noise": 0}, {"tilt_deg": 70, "yaw_deg": -100}, {"tilt_deg": 180}, {"yaw_deg": 150, "turn_deg": 20}],
    ids=["flat", "without noise", "steep", "upside down", "yaw wrapping round"],
)
def test_strokes_end_where_the_hand_did(grip):
    samples, truth = moves(*SQUARE, **grip)
    assert abs(play(cursor(), samples) - truth).max() < 5


@pytest.mark.parametrize(
    "keep",
    [lambda at: at % 2, lambda at: at % 7, lambda at: not 395 < at < 403],
    ids=["50 Hz", "every seventh lost", "a gap within a stroke"],
)
def test_lost_samples_are_bridged_by_their_time_stamps(keep):
    samples, truth = moves(*SQUARE)
    kept = [at for at in range(len(samples)) if keep(at)]
    assert abs(play(cursor(), [samples[at] for at in kept]) - truth[kept]).max() < 7


def test_a_long_silence_or_a_restarted_heading_moves_nothing():
    pipeline, (samples, _), (turned, _) = cursor(), moves(50), moves(0, yaw_deg=120)
    end = play(pipeline, samples)[-1]
    assert (play(pipeline, later(turned, samples[-1].t_s + 0.15)) == end).all()
    assert abs(play(pipeline, later(samples, 100))[-1] - end - 50) < 3
    assert pipeline.process(later(samples, 100.01)[-1])["uncertainty_mm"] > 50


def test_a_quaternion_of_zeros_gives_a_status_unless_it_is_brief():
    pipeline, (samples, _) = cursor(), moves(0)
    blank = [ImuSample(t_s, [0, 0, 0], [0, 0, 0], [0, 0, 0, 0]) for t_s in (0, samples[-1].t_s + 0.01, 9)]
    assert pipeline.process(blank[0])["status"] == "calibrating"
    play(pipeline, samples)
    assert [pipeline.process(sample)["status"] for sample in blank[1:]] == ["ok", "calibrating"]


def test_the_uncertainty_grows_with_strokes_and_is_about_the_size_of_the_error():
    stated, errors = [], []
    for samples, truth in (simulated(seed, 40) for seed in UNSEEN_SEEDS):
        results = list(map(cursor().process, samples))
        assert results[190]["uncertainty_mm"] < 1
        stated.append(results[-1]["uncertainty_mm"])
        errors.append(abs(complex(*results[-1]["position_mm"]) - truth[-1]))
    assert 1 / 3 < np.mean(errors) / np.mean(stated) < 3


def test_a_snapshot_taken_within_a_stroke_carries_on_exactly():
    samples, truth = moves(*SQUARE)
    for at in range(0, len(samples), 50):
        samples[at] = replace(samples[at], fix_mm=[truth[at].real, truth[at].imag])
    first, second = cursor(), cursor()
    play(first, samples[:403])
    second.restore(json.loads(json.dumps(first.snapshot())))
    assert list(map(second.process, samples[403:])) == list(map(first.process, samples[403:]))
