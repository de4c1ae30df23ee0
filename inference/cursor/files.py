"""IMU samples from a CSV file, a pipe or a ROS bag."""

from collections.abc import Iterator, Sequence
from math import isnan
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cellsense.core.errors import InputError
from cellsense.drivers import imu
from cellsense.drivers.builders import (
    ACCELERATION_LIMIT,
    CALIBRATION,
    FIX,
    GYRO_LIMIT,
    POSITION_LIMIT,
    QUATERNION_LIMIT,
    ImuRows,
)
from cellsense.drivers.samples import ImuSample
from cellsense.drivers.source_clock import MAX_STEP_BACK_S
from cellsense.inference.bags import bag_messages, is_bag
from cellsense.inference.cursor.consistency import Consistency
from cellsense.inference.cursor.inertia import is_oriented
from cellsense.inference.pipes import piped_samples
from cellsense.inference.table_text import arriving_text
from cellsense.inference.tables import Table

TRUTH_TOPIC = ".truth"  # after the pipeline's name: true positions, for training
MIN_TRACE_S = 5.0  # of true positions, to train on
TRACE_GAP_S = 0.3  # the page reports a resting pen more often than this, so a longer silence means it was away
MAX_MM = POSITION_LIMIT[0]
MIN_RATE_HZ = 10
IMU_TYPE = "sensor_msgs/msg/Imu"
NO_ESTIMATE = -1  # how such a message begins the covariance of an orientation that it does not have


def read_imu_file(path: Path) -> Iterator[ImuSample]:
    if path.is_fifo():
        return piped_samples(path, arriving_text(path), ImuRows)
    return iter(_read_bag(path) if is_bag(path) else read_imu(Table.read(path)))


def read_imu(table: Table) -> list[ImuSample]:
    columns = ImuRows.required(table.header)
    table.require("t_s", *columns)
    times = table.times(max_step_back_s=MAX_STEP_BACK_S)  # real logs, stamped by the host, do step back a little
    table.require_rate(times, MIN_RATE_HZ)
    groups = (columns[:3], ACCELERATION_LIMIT), (columns[3:6], GYRO_LIMIT), (columns[6:], QUATERNION_LIMIT)
    values = [_within(table, names, *limit) for names, limit in groups if names]
    samples = _samples(table.path, np.column_stack([times, *values]))
    if table.has(*CALIBRATION):
        for sample, calibration in zip(samples, table.counts(CALIBRATION, 0, 3).tolist(), strict=True):
            sample.calibration = calibration
    if any(map(table.has, FIX)):
        for sample, fix in zip(samples, read_positions(table, FIX).tolist(), strict=True):
            sample.fix_mm = None if isnan(fix[0]) else fix
    return samples


def read_positions(table: Table, columns: Sequence[str]) -> NDArray[np.float64]:
    """Pairs of x and y in mm, NaN where both cells are empty."""
    positions = _within(table, columns, *POSITION_LIMIT, blanks=True)
    if (halves := np.isnan(positions).sum(1) == 1).any():
        raise table.error(
            int(halves.argmax()), f"only one of {' and '.join(columns)} is given; expected both or neither"
        )
    return positions


def _read_bag(path: Path) -> list[ImuSample]:
    """Of several IMU topics, one that has an orientation: drivers publish theirs both before and after fusion."""
    topics: dict[str, list[list[float]]] = {}
    for topic, arrived_s, message in bag_messages(path, [IMU_TYPE]):
        stamp, turn = message.header.stamp, message.orientation
        linear, gyro = message.linear_acceleration, message.angular_velocity
        quaternion = [turn.w, turn.x, turn.y, turn.z] if message.orientation_covariance[0] != NO_ESTIMATE else [0.0] * 4
        t_s = stamp.sec + stamp.nanosec * 1e-9 or arrived_s
        topics.setdefault(topic, []).append([t_s, linear.x, linear.y, linear.z, gyro.x, gyro.y, gyro.z, *quaternion])
    tables = {topic: np.array(rows) for topic, rows in topics.items()}
    oriented = {topic: rows for topic, rows in tables.items() if rows[:, imu.QUATERNION].any()}
    if len(candidates := oriented or tables) != 1:
        raise InputError(f"{path}: expected one topic of {IMU_TYPE}; found {', '.join(candidates) or 'none'}")
    (rows,) = candidates.values()
    if not np.isfinite(rows).all():
        raise InputError(f"{path}: message {np.isfinite(rows).all(axis=1).argmin() + 1} holds NaN or infinity")
    rows[:, imu.TIME] = np.round(rows[:, imu.TIME] - rows[0, imu.TIME], 6)
    return _samples(path, rows if oriented else rows[:, : imu.GYRO.stop])


def _samples(path: Path, rows: NDArray[np.float64]) -> list[ImuSample]:
    """From rows of time, acceleration, gyro and perhaps quaternion. All of them are judged at once."""
    builder, consistency = imu.ImuBuilder(), Consistency()
    builder.judge(rows)
    try:
        parts = (rows[:, part].tolist() for part in (imu.TIME, imu.ACCELERATION, imu.GYRO, imu.QUATERNION))
        samples = list(map(builder.convert, *parts))
    except InputError as error:
        raise _refusal(path, str(error)) from None
    if builder.gravity:
        rows = np.array([[each.t_s, *each.linear_m_s2, *each.gyro_rad_s, *each.quaternion] for each in samples])
    consistency.check(rows[list(map(is_oriented, samples))])
    if consistency.fault:
        raise _refusal(path, consistency.fault)
    return samples


def _refusal(path: Path, cause: str) -> InputError:
    if "in degrees" in cause and not is_bag(path):
        cause += ". For degrees, add --columns 'gx:deg/s,gy:deg/s,gz:deg/s'"
    return InputError(f"{path}: {cause}")


def _within(table: Table, columns: Sequence[str], limit: float, unit: str, blanks: bool = False) -> NDArray[np.float64]:
    values = table.numbers(columns, blanks=blanks)
    if (outside := abs(values) > limit).any():
        row, at = np.argwhere(outside)[0]
        raise table.error(row, f"{columns[at]} is {values[row, at]:g}; expected {unit}, within ±{limit:g}")
    return values
