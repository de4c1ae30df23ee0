"""IMU samples from a CSV file."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cellsense.drivers.samples import ImuSample
from cellsense.inference.tables import Table

LINEAR = ("lax", "lay", "laz")
GYRO = ("gx", "gy", "gz")
QUATERNION = ("qw", "qx", "qy", "qz")
CALIBRATION = ("cal_sys", "cal_gyr", "cal_acc", "cal_mag")
FIX = ("fix_x_mm", "fix_y_mm")
TRUTH_TOPIC = ".truth"  # after the pipeline's name: true positions, for training
MAX_MM = 1e6
MAX_STEP_BACK_S = 0.2  # real logs, stamped by the host, do step back a little


def read_imu(table: Table) -> list[ImuSample]:
    times = table.numbers(["t_s"])[:, 0]
    for row in np.flatnonzero(np.diff(times) < -MAX_STEP_BACK_S)[:1]:
        raise table.error(row + 1, f"t_s goes back from {times[row]:g} to {times[row + 1]:g}")
    if len(times) > 10 and (step_s := np.median(np.diff(times))) > 0.1:
        raise table.error(1, f"t_s rises by {step_s:g} a row; expected seconds, and at least 10 rows a second")
    linear = _within(table, LINEAR, 400, "m/s²").tolist()
    gyro = _within(table, GYRO, 100, "rad/s").tolist()
    quaternion = _within(table, QUATERNION, 1.1, "parts of a unit quaternion").tolist()
    absent = [None] * len(table)
    calibration = table.counts(CALIBRATION, 0, 3).tolist() if table.has(*CALIBRATION) else absent
    fixes = read_positions(table, FIX).tolist() if any(map(table.has, FIX)) else absent
    fixes = [None if fix is None or fix[0] != fix[0] else fix for fix in fixes]
    return list(map(ImuSample, times.tolist(), linear, gyro, quaternion, calibration, fixes))


def read_positions(table: Table, columns: Sequence[str]) -> NDArray[np.float64]:
    """Pairs of x and y in mm, NaN where both cells are empty."""
    positions = _within(table, columns, MAX_MM, "mm", blanks=True)
    for row in np.flatnonzero(np.isnan(positions).sum(1) == 1)[:1]:
        raise table.error(int(row), f"only one of {' and '.join(columns)} is given; expected both or neither")
    return positions


def _within(table: Table, columns: Sequence[str], limit: float, unit: str, blanks: bool = False) -> NDArray[np.float64]:
    values = table.numbers(columns, blanks=blanks)
    for row, at in np.argwhere(abs(values) > limit)[:1]:
        raise table.error(row, f"{columns[at]} is {values[row, at]:g}; expected {unit}, within ±{limit:g}")
    return values
