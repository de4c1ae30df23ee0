"""Checks the mount's offset with two guided presses: flat on the pad, then on the tip."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from cellsense.app.workflows.force.poses import Array, to_turns
from cellsense.core.commands import Message, Refused

STEADY_DEG = 6.0
ALLOWED_DEG = 20.0  # a hand lays a plate no better, and a wrong offset is usually off by 90
MIN_TIP_TILT_DEG = 15.0


Press = Literal["pad", "tip"]


class GuidedPress(Message):
    press: Press


class MountCheck(Message):
    press: Press
    off_deg: float
    """For the pad, from +z. For the tip, the turn about z from where the tip should lie."""
    good: bool
    mount_offset_deg: list[float] | None = None
    """After both presses: the setting that they suggest."""


class MountChecker:
    def __init__(self, offset: Array) -> None:
        self._offset = offset
        self._pad: Array | None = None
        self.results: list[MountCheck] = []

    def forget(self, press: Press) -> None:
        """A new attempt outdates the last one even if it fails. The tip is judged by the pad, so it goes too."""
        if press == "pad":
            self._pad, self.results = None, []
        elif self._pad is None:
            raise Refused("check the pad first")
        del self.results[1:]

    def check(self, press: Press, directions: Sequence[Sequence[float]]) -> MountCheck:
        self.forget(press)
        if not is_steady(directions):
            raise Refused("the plate moved; hold it still against the finger")
        normal = _unit(np.mean(directions, axis=0))
        self.results.append(self._check_pad(normal) if self._pad is None else self._check_tip(self._pad, normal))
        return self.results[-1]

    def _check_pad(self, normal: Array) -> MountCheck:
        self._pad = normal
        off_deg = _angle_deg(normal, np.eye(3)[2])
        return MountCheck(press="pad", off_deg=round(off_deg, 1), good=off_deg <= ALLOWED_DEG)

    def _check_tip(self, pad: Array, normal: Array) -> MountCheck:
        if not MIN_TIP_TILT_DEG <= _angle_deg(pad, normal) <= 180 - MIN_TIP_TILT_DEG:
            raise Refused("the plate lies as it did on the pad; tilt it about 40° over the tip")
        wrist = -_unit(normal - pad * (normal @ pad))
        off_deg = _angle_deg(wrist, np.eye(3)[0])
        suggested = to_turns(self._offset @ np.column_stack([wrist, np.cross(pad, wrist), pad]))
        good = max(off_deg, _angle_deg(pad, np.eye(3)[2])) <= ALLOWED_DEG
        return MountCheck(press="tip", off_deg=round(off_deg, 1), good=good, mount_offset_deg=suggested)


def is_steady(directions: Sequence[Sequence[float]]) -> bool:
    mean = _unit(np.mean(directions, axis=0))
    return all(_angle_deg(mean, np.array(direction)) <= STEADY_DEG for direction in directions)


def _unit(vector: Array) -> Array:
    return vector / max(float(np.linalg.norm(vector)), 1e-9)


def _angle_deg(one: Array, other: Array) -> float:
    return float(np.degrees(np.arccos(np.clip(one @ other, -1, 1))))
