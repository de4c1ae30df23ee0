"""Wrong units and conventions are named, in files and live, and right ones raise no alarm."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from cellsense.core.errors import InputError
from cellsense.inference.cursor.consistency import Consistency
from cellsense.inference.cursor.inertia import is_oriented
from cellsense.inference.cursor.pipeline import CursorPipeline
from cellsense.simulator.cursor.signal import strokes
from cellsense.training.cursor.world import poses
from tests.cursor.rig import as_csv, cursor, later, moves

RIGHT = moves(100, 50j, -60, 40, yaw_deg=30, turn_deg=25, tilt_deg=25, rest_s=0.1)[0]
RIGHT += later(moves(0, yaw_deg=130, tilt_deg=25)[0], RIGHT[-1].t_s + 0.01)
LINEAR, GYRO, QUATERNION = (
    np.array([getattr(sample, name) for sample in RIGHT]) for name in ("linear_m_s2", "gyro_rad_s", "quaternion")
)
WITH_GRAVITY = LINEAR + poses(RIGHT).inv().apply([0, 0, 9.81])
XYZW = np.roll(QUATERNION, -1, axis=1)
MISTAKES = {
    "gravity is left in": {"linear_m_s2": WITH_GRAVITY},
    "in g and gravity": {"linear_m_s2": WITH_GRAVITY / 9.81},
    "unit is wrong": {"linear_m_s2": WITH_GRAVITY / 0.3048},
    "degrees per second": {"gyro_rad_s": np.degrees(GYRO)},
    "radians twice": {"gyro_rad_s": np.radians(GYRO)},
    "signs are reversed": {"gyro_rad_s": -GYRO},
    "order x, y, z, w": {"quaternion": XYZW},
    "is conjugated": {"quaternion": QUATERNION * [1, -1, -1, -1]},
    "x, y, z, w.* and the gyro is in degrees": {"quaternion": XYZW, "gyro_rad_s": np.degrees(GYRO)},
    "both use the sensor's axes": {"gyro_rad_s": GYRO[:, [2, 0, 1]]},
}


def with_mistake(cause):
    changed = {name: values.tolist() for name, values in MISTAKES[cause].items()}
    return [replace(sample, **{name: rows[at] for name, rows in changed.items()}) for at, sample in enumerate(RIGHT)]


def faults(samples):
    consistency = Consistency()
    return {consistency.add(sample) or consistency.fault for sample in filter(is_oriented, samples)} - {None}


@pytest.mark.parametrize("cause", list(MISTAKES)[2:])  # a file's gravity is taken out
def test_a_file_is_refused_with_the_cause(tmp_path, cause):
    (tmp_path / "imu.csv").write_text(as_csv(with_mistake(cause)))
    with pytest.raises(InputError, match=f"imu.csv: .*{cause}"):
        CursorPipeline.read(tmp_path / "imu.csv")


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_live_stream_is_at_fault_until_right_samples_come(cause):
    pipeline = cursor()
    results = list(map(pipeline.process, with_mistake(cause)))
    assert {result["status"] for result in results[410:]} == {"fault"}
    assert cause.split(".*")[0] in results[-1]["detail"]
    assert list(map(pipeline.process, later(RIGHT, 20)))[-1]["status"] == "ok"


def test_gravity_that_appears_within_a_stream_is_noticed_in_a_second_and_moves_nothing():
    pipeline, (rest, _) = cursor(), moves(tilt_deg=40)
    gravity = poses(rest)[0].inv().apply([0, 3, 9.3])
    wrong = [replace(sample, linear_m_s2=(sample.linear_m_s2 + gravity).tolist()) for sample in later(rest, 2.2)]
    results = list(map(pipeline.process, rest + later(rest, 2)[:20] + wrong + later(rest, 10)))
    assert {result["status"] for result in results[320:420]} == {"fault"}
    assert results[-1]["position_mm"] == pytest.approx([0, 0], abs=1)


@pytest.mark.parametrize("style", ["strokes", "writing", "air"])
def test_simulated_motion_raises_no_alarm(style):
    for seed in range(3):
        assert not faults(sample for sample, _ in islice(strokes(seed, style), 3000))


def test_a_heading_that_the_chip_corrects_at_rest_raises_no_alarm():
    assert not faults(replace(sample, gyro_rad_s=[0, 0, 0]) for sample in moves(0, turn_deg=40)[0])


def test_no_real_recording_raises_an_alarm(real_data):
    paths = list(real_data.glob("cursor/**/*.csv"))
    assert len(paths) > 10
    for path in paths:
        assert not faults(CursorPipeline.read(path)), path
