"""Gravity in or out, in g or m/s², with a quaternion or without: in files, in pipes and live."""

import os
from dataclasses import replace
from threading import Thread

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import cellsense
from cellsense.core.errors import InputError
from cellsense.drivers.imu import ImuBuilder
from cellsense.inference.liveness import Liveness
from tests import harness
from tests.cursor.rig import HEADER, as_csv, cursor, moves

RIGHT = moves(100, 50j, yaw_deg=30, turn_deg=25, tilt_deg=25, rest_s=0.5)[0]
TIMES, LINEAR, GYRO, QUATERNION = (
    np.array([getattr(each, name) for each in RIGHT]) for name in ("t_s", "linear_m_s2", "gyro_rad_s", "quaternion")
)
MEASURED = LINEAR + Rotation.from_quat(QUATERNION, scalar_first=True).inv().apply([0, 0, 9.81])
SIX_AXES = "t_s,ax,ay,az,gx,gy,gz"


def end(results):
    return complex(*list(results)[-1]["position_mm"])


@pytest.fixture(scope="module")
def right_end():
    return end(map(cursor().process, RIGHT))


def saved(folder, header, *columns):
    np.savetxt(folder / "imu.csv", np.column_stack([TIMES, *columns]), "%.6f", ",", header=header, comments="")
    return folder / "imu.csv"


def live(acceleration, gyro, quaternion):
    quaternions = [None] * len(TIMES) if quaternion is None else quaternion.tolist()
    return list(map(ImuBuilder().add, TIMES.tolist(), acceleration.tolist(), gyro.tolist(), quaternions))


@pytest.mark.parametrize("acceleration", [LINEAR, MEASURED, MEASURED / 9.81], ids=["none", "m/s²", "g"])
def test_gravity_is_found_and_taken_out(tmp_path, right_end, acceleration):
    from_file = cellsense.infer("cursor", saved(tmp_path, HEADER, acceleration, GYRO, QUATERNION))
    assert end(from_file) == pytest.approx(right_end, abs=0.5)
    assert end(map(cursor().process, live(acceleration, GYRO, QUATERNION))) == pytest.approx(right_end, abs=1)


@pytest.mark.parametrize("one_g", [9.81, 1])
def test_a_missing_orientation_is_fused(tmp_path, right_end, one_g):
    """Its heading starts from the sensor's own, so only the length of the way is the same."""
    acceleration = MEASURED / 9.81 * one_g
    from_file = cellsense.infer("cursor", saved(tmp_path, SIX_AXES, acceleration, GYRO))
    for results in from_file, map(cursor().process, live(acceleration, GYRO, None)):
        assert abs(end(results)) == pytest.approx(abs(right_end), rel=0.06)


def test_described_units_and_a_rate_serve_a_file_without_a_header(tmp_path, right_end):
    path = saved(tmp_path, "", LINEAR / 9.81, np.degrees(GYRO), QUATERNION)
    columns = "_,lax:g,lay:g,laz:g,gx:deg/s,gy:°/s,gz:dps,qw,qx,qy,qz"
    done = harness.cellsense("infer", "cursor", path, "--columns", columns, "--rate", 100)
    assert end(done.lines) == pytest.approx(right_end, abs=0.5)
    assert list(cellsense.infer("cursor", path, columns=columns, rate=100)) == done.lines


@pytest.mark.parametrize(
    ("header", "columns", "cause"),
    [
        (HEADER, (-MEASURED, GYRO, QUATERNION), "gravity is left in, and cannot be taken out"),
        (HEADER, (MEASURED, GYRO, np.roll(QUATERNION, -1, axis=1)), "order x, y, z, w"),
        (SIX_AXES, (LINEAR, GYRO), "only from an acceleration with gravity left in"),
        (SIX_AXES, (MEASURED, np.degrees(GYRO) / 2 + [0.3, 0, 0]), "in degrees per second"),
        ("T,AccX,AccY,AccZ,gx,gy,gz", (MEASURED, GYRO), "--columns 't_s=NAME,lax=AccX,lay=AccY,laz=AccZ'"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(tmp_path, header, columns, cause):
    with pytest.raises(InputError, match=cause):
        next(cellsense.infer("cursor", saved(tmp_path, header, *columns)))


def problem(samples):
    liveness = Liveness()
    return {liveness.add(sample) or liveness.problem for sample in samples} - {None}


def test_a_gyro_that_rounds_to_zero_at_rest_is_alive_but_a_frozen_imu_is_not():
    samples = live(MEASURED, GYRO.round(1), QUATERNION)[:200]
    assert not problem(samples)
    assert problem(replace(samples[50], t_s=sample.t_s) for sample in samples) == {
        "the IMU is frozen: it repeats one reading"
    }


def test_a_pipe_is_answered_row_by_row(tmp_path, right_end):
    os.mkfifo(pipe := tmp_path / "pipe")
    header, *rows = as_csv(RIGHT).splitlines(keepends=True)
    ours = open(pipe, "r+b", buffering=0)  # noqa: SIM115, PTH123
    ours.write(f"Bench test 4\n{header}".encode())
    results = cellsense.infer("cursor", pipe)
    for row, sample in zip(rows[:20], RIGHT, strict=False):
        ours.write(row.encode())
        assert next(results)["t_s"] == sample.t_s
    Thread(target=lambda: (ours.write("".join(rows[20:]).encode() + b"9.9,1"), ours.close())).start()
    assert end(results) == right_end


def test_a_ros_bag_with_gravity_reads_as_it_is(real_data):
    results = list(cellsense.infer("cursor", real_data / "cursor/husky_imu.bag"))
    assert (len(results), {result["status"] for result in results}) == (11_865, {"ok"})
