import asyncio
from dataclasses import replace
from unittest.mock import AsyncMock, MagicMock

import numpy as np
import pytest

from cellsense.app.workflows.cursor.workflow import Workflow
from cellsense.core.commands import Refused
from cellsense.inference.cursor.messages import CameraMapping, CursorSettings, Fix
from tests.cursor.rig import UNSEEN_SEEDS, cursor, later, moves, play, simulated

SEED = UNSEEN_SEEDS[-1]


def aided(pipeline, samples, truth, late=0, spoil=lambda at: 0):
    """Positions and replies, given a fix twice a second that comes `late` samples after it was true."""
    seen = truth + np.random.default_rng(0).normal(0, 1, (len(truth), 2)) @ [1, 1j]
    found, replies = [], []
    for at, sample in enumerate(samples):
        found.append(complex(*pipeline.process(sample)["position_mm"]))
        if at >= late and (at - late) % 50 == 0:
            fix = seen[at - late] + spoil(at)
            replies.append(pipeline.fix(Fix(x_mm=fix.real, y_mm=fix.imag, age_ms=late * 10)))
    return np.array(found), replies


@pytest.mark.parametrize(("heading_deg", "late"), [(0, 0), (180, 0), (-70, 30)])
def test_fixes_set_the_origin_and_the_heading_and_may_come_late(heading_deg, late):
    samples, truth = simulated(SEED, 40)
    truth = truth * np.exp(1j * np.radians(heading_deg)) + 500 - 300j
    found, replies = aided(cursor(), samples, truth, late)
    assert abs(found[100] - truth[100]) < 3
    assert abs(found - truth)[800:].mean() < 2.5
    assert {reply.verdict for reply in replies} == {"accepted"}
    assert 0.3 < replies[-1].uncertainty_mm < 4


def test_a_long_rest_before_the_first_stroke_does_not_settle_the_heading():
    samples, truth = moves(0, 50, 40j, -50, rest_s=15)
    found, replies = aided(cursor(), samples, truth * 1j)
    assert {reply.verdict for reply in replies} == {"accepted"}
    assert abs(found - truth * 1j)[2000:].max() < 5


def test_a_poor_sensor_that_never_rests_loses_neither_its_strokes_nor_its_fixes():
    samples, truth = moves(*[6, -5j, 5j, -4] * 6, -90, *[6, -5j, 5j, -4] * 2, 90j, rest_s=0.01)
    poor = [
        replace(
            sample,
            linear_m_s2=(sample.linear_m_s2 + 0.1 * np.sin(sample.t_s * np.array([0.6, 1.1, 0]))).tolist(),
            gyro_rad_s=(sample.gyro_rad_s + np.array([0.015, -0.01, 0])).tolist(),
        )
        for sample in samples[200:]
    ]
    found, replies = aided(cursor(), poor, truth[200:])
    assert {reply.verdict for reply in replies[10:]} == {"accepted"}
    assert abs(found - truth[200:])[1000:].mean() < 4


def test_outliers_are_rejected():
    samples, truth = simulated(SEED, 40)
    found, replies = aided(cursor(), samples, truth, spoil=lambda at: 80j * (at % 1000 == 950))
    assert [at for at, reply in enumerate(replies) if reply.verdict == "outlier"] == [19, 39, 59, 79]
    assert abs(found - truth)[800:].max() < 12


def test_a_camera_that_is_often_wrong_never_wears_the_gate_down():
    pipeline, (samples, _) = cursor(), moves(0, rest_s=8)
    for at, sample in enumerate(samples):
        pipeline.process(sample)
        if at % 3 == 0:
            wrong = at > 100 and at % 15 < 6
            assert pipeline.fix(Fix(x_mm=40 * wrong, y_mm=0)).verdict == ("outlier" if wrong else "accepted")


def test_fixes_that_keep_disagreeing_are_believed_in_the_end():
    samples, truth = simulated(SEED, 40)
    found, _ = aided(cursor(), samples, truth, spoil=lambda at: 300 * (at >= 2000))
    assert abs(found - truth - 300)[2600:].mean() < 3


def test_the_uncertainty_covers_a_rejected_fix_until_one_is_accepted():
    pipeline, (samples, truth) = cursor(), moves(50, rest_s=3)
    aided(pipeline, samples[:-100], truth[:-100])
    assert pipeline.fix(Fix(x_mm=90, y_mm=0)).verdict == "outlier"
    assert min(pipeline.process(sample)["uncertainty_mm"] for sample in samples[-100:]) > 20
    assert pipeline.fix(Fix(x_mm=50, y_mm=0)).uncertainty_mm < 2


def test_when_fixes_stop_the_tracker_carries_on_and_says_how_unsure_it_is():
    pipeline, (samples, truth) = cursor(), simulated(SEED, 40)
    _, replies = aided(pipeline, samples[:2000], truth[:2000] * 1j)
    *_, last = map(pipeline.process, samples[2000:])
    assert last["fix_age_s"] == pytest.approx(20.5, abs=0.02)
    assert last["uncertainty_mm"] > 2 * replies[-1].uncertainty_mm
    assert abs(complex(*last["position_mm"]) - truth[-1] * 1j) < 20


def test_a_fix_needs_samples_from_its_own_time():
    pipeline = cursor()
    with pytest.raises(Refused, match="no samples"):
        pipeline.fix(Fix(x_mm=1, y_mm=2))
    play(pipeline, moves(0)[0])
    assert pipeline.fix(Fix(x_mm=1, y_mm=2, age_ms=1500)).verdict == "too_old"
    assert pipeline.fix(Fix(x_mm=1, y_mm=2, t_s=60)).verdict == "too_new"


def test_after_a_restart_of_the_chip_its_new_heading_is_found():
    pipeline, (samples, truth) = cursor(), moves(60, 40j, -60, -40j)
    aided(pipeline, samples, truth)
    found, _ = aided(pipeline, later(samples, 20), -truth)
    assert abs(found + truth)[400:].mean() < 2


@pytest.mark.parametrize(
    ("change", "used"),
    [({}, True), ({"plausible": False}, False), ({"size_px": [1280, 960]}, False), ({"visible": False}, False)],
)
def test_a_tracked_point_gives_fixes_only_while_it_can_be_trusted(change, used):
    pipeline, (samples, _) = cursor(fix_topic="points", fix_point="pen"), moves(0)
    two_px_a_mm = {"projection": [[2, 0, 0, 0], [0, -2, 0, 480], [0, 0, 0, 1]]}
    pipeline.use_camera(CameraMapping(mapping=two_px_a_mm, size_px=(640, 480)))
    play(pipeline, samples[:-1])
    points = [
        {"name": "other", "x": 0, "y": 0, "visible": True},
        {"name": "pen", "x": 200, "y": 400, "visible": True} | change,
    ]
    seen = {"status": "ok", "t_s": samples[-9].t_s, "plausible": True, "size_px": [640, 480], "points": points}
    pipeline.observe(seen | change)
    assert play(pipeline, samples[-1:])[0] == pytest.approx(100 + 40j if used else 0, abs=0.1)


async def test_a_pipeline_that_starts_without_a_working_model_gets_the_stored_camera_once_it_has_one():
    camera, settings = (
        CameraMapping(mapping={}, size_px=(640, 480)),
        CursorSettings(fix_topic="points", fix_point="pen"),
    )
    runner, state, points = AsyncMock(settings=settings, fault="no usable model"), AsyncMock(), MagicMock()
    runner.name, state.get.return_value, points.cls.kind = "cursor", camera.model_dump(), "points"
    workflow = Workflow(runner, MagicMock(), state, MagicMock(), MagicMock(), {"points": points}, AsyncMock())
    await workflow.start()
    running = asyncio.create_task(workflow.run())
    await asyncio.sleep(0)
    runner.call.assert_not_called()
    runner.fault = None
    await running
    runner.call.assert_called_once_with("use_camera", camera)
