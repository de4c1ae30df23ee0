"""IMU samples from a CSV file."""

from collections.abc import Sequence
from math import isnan

import numpy as np
from numpy.typing import NDArray

from cellsense.core.errors import InputError
from cellsense.drivers.samples import ImuSample
from cellsense.inference.cursor.consistency import Consistency
from cellsense.inference.cursor.inertia import is_oriented
from cellsense.inference.tables import Table

LINEAR = ("lax", "lay", "laz")
GYRO = ("gx", "gy", "gz")
QUATERNION = ("qw", "qx", "qy", "qz")
CALIBRATION = ("cal_sys", "cal_gyr", "cal_acc", "cal_mag")
FIX = ("fix_x_mm", "fix_y_mm")
TRUTH_TOPIC = ".truth"  # after the pipeline's name: true positions, for training
MIN_TRACE_S = 5.0  # of true positions, to train on
MAX_MM = 1e6
MIN_RATE_HZ = 10
MAX_STEP_BACK_S = 0.2  # real logs, stamped by the host, do step back a little


def read_imu(table: Table) -> list[ImuSample]:
    times = table.times(max_step_back_s=MAX_STEP_BACK_S)
    table.require_rate(times, MIN_RATE_HZ)
    linear = _within(table, LINEAR, 400, "m/s²")
    gyro = _within(table, GYRO, 100, "rad/s")
    quaternion = _within(table, QUATERNION, 1.1, "parts of a unit quaternion")
    absent = [None] * len(table)
    calibration = table.counts(CALIBRATION, 0, 3).tolist() if table.has(*CALIBRATION) else absent
    fixes = read_positions(table, FIX).tolist() if any(map(table.has, FIX)) else absent
    fixes = [None if fix is None or isnan(fix[0]) else fix for fix in fixes]
    samples = list(map(ImuSample, *(part.tolist() for part in (times, linear, gyro, quaternion)), calibration, fixes))

    consistency = Consistency()
    consistency.check(np.column_stack([times, linear, gyro, quaternion])[list(map(is_oriented, samples))])
    if consistency.fault:
        raise InputError(f"{table.path}: {consistency.fault}")
    return samples


def read_positions(table: Table, columns: Sequence[str]) -> NDArray[np.float64]:
    """Pairs of x and y in mm, NaN where both cells are empty."""
    positions = _within(table, columns, MAX_MM, "mm", blanks=True)
    if (halves := np.isnan(positions).sum(1) == 1).any():
        raise table.error(
            int(halves.argmax()), f"only one of {' and '.join(columns)} is given; expected both or neither"
        )
    return positions


def _within(table: Table, columns: Sequence[str], limit: float, unit: str, blanks: bool = False) -> NDArray[np.float64]:
    values = table.numbers(columns, blanks=blanks)
    if (outside := abs(values) > limit).any():
        row, at = np.argwhere(outside)[0]
        raise table.error(row, f"{columns[at]} is {values[row, at]:g}; expected {unit}, within ±{limit:g}")
    return values
