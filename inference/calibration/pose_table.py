"""A table of a robot's poses, one for each photo, in the units and notations that robots write."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import cast

import numpy as np
from scipy.spatial.transform import Rotation

from cellsense.core.errors import InputError
from cellsense.drivers.columns import plain_unit
from cellsense.inference.calibration.lens import Points
from cellsense.inference.calibration.poses import Notation, Pose
from cellsense.inference.tables import Table

MAX_POSITION_MM = 100_000
MM_PER_UNIT = {"mm": 1, "cm": 10, "m": 1000, "in": 25.4}
QUATERNION = ("qx", "qy", "qz", "qw")
# The names that robots give their angles, and what they mean unless the user says otherwise.
ANGLES: dict[tuple[str, str, str], Notation] = {
    ("rx", "ry", "rz"): "vector",
    ("roll", "pitch", "yaw"): "rpy",
    ("w", "p", "r"): "rpy_deg",
    ("a", "b", "c"): "zyx_deg",
}


@dataclass(frozen=True, slots=True)
class PoseTable:
    files: list[str] | None  # without a column for them, the rows follow the photos' order
    poses: list[Pose]
    notation: Notation


def read_poses(path: Path, notation: Notation | None) -> PoseTable:
    table = Table.read(path)
    positions_mm = np.stack([_position_mm(table, axis) for axis in "xyz"], axis=1)
    if table.has(*QUATERNION):
        angles, notation = _from_quaternions(table), "vector"
    else:
        angles, notation = _angles(table, notation)
    numbers = np.c_[positions_mm, angles]
    if (far := abs(numbers).max(1) > MAX_POSITION_MM).any():
        raise table.error(int(far.argmax()), f"a number is over {MAX_POSITION_MM:,}; expected a pose in millimetres")
    column = next((name for name in ("file", "filename", "file_name", "image", "photo") if table.has(name)), None)
    files = [PureWindowsPath(name).name for name in table.texts(column)] if column else None
    return PoseTable(files, [tuple(row) for row in numbers.tolist()], notation)


def _position_mm(table: Table, axis: str) -> Points:
    """The unit stands in the name, as in `x_m`, or with it, as in `x (m)`. A bare `x` is in millimetres."""
    if table.has(f"{axis}_mm"):
        return table.numbers([f"{axis}_mm"])[:, 0]
    for unit, mm in MM_PER_UNIT.items():
        if table.has(f"{axis}_{unit}"):
            return np.asarray(table.numbers([f"{axis}_{unit}"])[:, 0] * mm)
    if not table.has(axis):
        table.require("x_mm", "y_mm", "z_mm")
    if (unit := plain_unit(table.head.places[axis].unit) or "mm") not in MM_PER_UNIT:
        raise InputError(f"{table.path}: {axis} is given in {unit[:40]!r}; expected {', '.join(MM_PER_UNIT)}")
    return np.asarray(table.numbers([axis])[:, 0] * MM_PER_UNIT[unit])


def _from_quaternions(table: Table) -> Points:
    quaternions = table.numbers(QUATERNION)
    if (wrong := abs(np.linalg.norm(quaternions, axis=1) - 1) > 0.01).any():
        raise table.error(int(wrong.argmax()), "the quaternion's length is not 1")
    return np.asarray(Rotation.from_quat(quaternions).as_rotvec())


def _angles(table: Table, notation: Notation | None) -> tuple[Points, Notation]:
    for names, usual in ANGLES.items():
        for ending in ("", "_deg", "_rad"):
            if table.has(*(columns := [name + ending for name in names])):
                unit = ending[1:] or plain_unit(table.head.places[columns[0]].unit)
                form = usual.partition("_")[0]
                stated = {"deg": f"{form}_deg", "rad": form}.get(unit, usual)
                return table.numbers(columns), notation or cast(Notation, stated)
    return table.numbers(["rx", "ry", "rz"]), "vector"
