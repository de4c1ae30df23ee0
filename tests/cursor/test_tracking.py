import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cellsense.drivers.samples import ImuSample
from cellsense.inference.cursor.inertia import Integrator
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


@pytest.mark.parametrize("lead_s", [0, 0.005, -0.01])
def test_a_quaternion_that_leads_the_gyro_is_not_taken_for_tilt(lead_s):
    times, integrator = np.arange(300) / 100, Integrator()
    quaternions = Rotation.from_rotvec(np.outer(0.2 * np.sin(10 * (times + lead_s)), [1, 0, 0]))
    rates = np.outer(2 * np.cos(10 * times), [1, 0, 0]).tolist()
    samples = map(ImuSample, times.tolist(), [[0, 0, 0]] * 300, rates, quaternions.as_quat(scalar_first=True).tolist())
    steps = [moment.step for moment in map(integrator.take, samples) if moment.step]
    assert integrator.lead_s == pytest.approx(lead_s, abs=0.0002)
    assert max(abs(step.tilt_m_s2) for step in steps[20:]) < 0.005  # 0.05 for a lead of 5 ms that is left in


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
        stated.append([result["uncertainty_mm"] for result in results])
        errors.append(abs([complex(*result["position_mm"]) for result in results] - truth))
    assert 0.6 < np.linalg.norm(errors) / np.linalg.norm(stated) < 1.5


@pytest.mark.parametrize("mode", ["position", "point"])
def test_a_block_gives_what_its_samples_give_one_by_one_through_gaps_fixes_and_faults(mode):
    samples, truth = moves(60, 40j, turn_deg=20, rest_s=0.2)
    for at in range(0, len(samples), 50):
        samples[at] = replace(samples[at], fix_mm=[truth[at].real, truth[at].imag])
    blank = [replace(sample, quaternion=[0, 0, 0, 0]) for sample in samples[:80]]
    pushed = [replace(sample, linear_m_s2=[8, 0, 0]) for sample in samples[:120]]
    stream = samples + later(blank, 3.8) + later(samples, 5) + later(pushed, 8.8) + later(samples, 10)
    one_by_one, at_once = cursor(mode=mode), cursor(mode=mode)
    expected = list(map(one_by_one.process, stream))
    assert {result["status"] for result in expected} == {"ok", "calibrating", "fault"}
    assert at_once.process_block(stream[:333]) + at_once.process_block(stream[333:]) == expected
    assert at_once.snapshot() == one_by_one.snapshot()


def test_a_step_without_a_usable_answer_is_an_error_and_the_cursor_carries_on_less_sure():
    pipeline, (samples, _) = cursor(), moves(50)
    play(pipeline, samples[:100])
    pipeline.tracker.network.state = np.full_like(pipeline.tracker.network.state, np.nan)
    with pytest.raises(ValueError, match="no 9 finite numbers"):
        play(pipeline, samples[100:110])
    *_, last = map(pipeline.process, samples[110:])
    assert last["position_mm"] == pytest.approx([50, 0], abs=3)
    assert last["uncertainty_mm"] >= 50


def test_a_snapshot_taken_within_a_stroke_carries_on_exactly():
    samples, truth = moves(*SQUARE)
    for at in range(0, len(samples), 50):
        samples[at] = replace(samples[at], fix_mm=[truth[at].real, truth[at].imag])
    first, second = cursor(), cursor()
    play(first, samples[:403])
    second.restore(json.loads(json.dumps(first.snapshot())))
    assert list(map(second.process, samples[403:])) == list(map(first.process, samples[403:]))
