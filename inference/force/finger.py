"""What is known of a finger from its frames alone: whether it works, where it rests, and whether it is touched."""

from collections.abc import Iterable, Sequence
from copy import copy
from statistics import median
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

from cellsense.drivers.samples import TactileFrame
from cellsense.inference.force.rest import BLOCK_S, FULL_SCALE, ZERO_BLOCKS, Level, RestLevel, deformation

TOUCH_COUNTS = 18.0  # 0.66 kPa: ten times the noise, and above the creep that follows a press
DEAD_COUNTS, SATURATED_COUNTS = 10, FULL_SCALE - 10
GAP_S = 5.0  # after a longer silence or fault the zero may no longer hold
TARE_GAP_S = 0.25  # after a longer silence, the finger may no longer be as free as it was at the tare
TARED_COUNTS = 200  # a raw electrode reads a thousand or more
PRESSED_COUNTS = 80  # more than drift adds to the pressure
PRESSED_RESIDUAL = 0.3
SAME_FINGER_COUNTS = 25

Problem = tuple[str, str]  # a status and its detail
ZEROING = "finding the rest level; keep the finger free"
UNSTEADY = "the finger seems to be touched; release it"
PRESSED = "the finger seems to be pressed; release it, or send tare if it is free"
NOT_RAW = (
    "most electrodes read near zero, as if the rest level were subtracted or the values scaled; raw counts are needed"
)


class Fingerprint(BaseModel, allow_inf_nan=False):
    """What a model's card says of the finger that it was fitted to."""

    electrodes: Literal[19, 24] = 19
    serial: str | None = None
    rest: list[Annotated[float, Field(gt=0, lt=FULL_SCALE)]] = []
    touch_shapes: list[list[float]] = []  # an orthonormal basis of the ways in which touches move the electrodes

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if len(self.rest) not in (0, self.electrodes + 1) or {*map(len, self.touch_shapes)} - {self.electrodes}:
            raise ValueError(f"rest and touch_shapes do not fit {self.electrodes} electrodes")
        return self

    def explains_as_touch(self, level: Level, rest: Level) -> bool:
        """Whether `level` is `rest` under a press, and not just another finger's rest level."""
        comparable = self.touch_shapes and len(rest) == len(level) == self.electrodes + 1
        if not comparable or level[0] - rest[0] < PRESSED_COUNTS:
            return False
        change, shapes = deformation(level, rest), np.array(self.touch_shapes)
        change -= change.mean()
        return bool(np.linalg.norm(change - change @ shapes.T @ shapes) < PRESSED_RESIDUAL * np.linalg.norm(change))

    def matches(self, serial: str | None, rest: Level | None) -> bool | None:
        """By serial where both are known, or else by the pattern of the electrodes at rest. None if neither tells."""
        if serial and self.serial:
            return serial == self.serial
        if not rest or not self.rest:
            return None
        return len(rest) == len(self.rest) and bool(deformation(rest, self.rest).std() < SAME_FINGER_COUNTS)


class Finger:
    def __init__(self, threshold: float = TOUCH_COUNTS, known: Fingerprint | None = None) -> None:
        self.rest = RestLevel(threshold)
        self.last_rest: Level = []  # outlives the zero, so that a start under a grip is noticed
        self.serial: str | None = None
        self.counts: list[int] = []  # the newest frame: pressure, then the electrodes
        self._known = known or Fingerprint()
        self._t_s = 0.0  # of the newest usable frame
        self._block_start_s = 0.0
        self._block: list[Sequence[int]] = []
        self._waiting = ZEROING
        self._trusting = False  # the operator says that the finger is free

    def update(self, frame: TactileFrame) -> Problem | None:
        """Take a frame. Unless a problem comes back, `rest` holds its zero and its contact."""
        t_s, counts = frame.t_s, [frame.pdc, *frame.electrodes]
        same_finger = frame.serial == self.serial and len(counts) == len(self.counts)
        self.counts = counts
        silence_s = t_s - self._t_s
        if not -GAP_S < silence_s < GAP_S or not same_finger:
            self.serial = frame.serial
            self.restart()
        if min(counts) <= DEAD_COUNTS or max(counts) >= SATURATED_COUNTS:
            return "fault", NOT_RAW if looks_tared(counts) else _name_broken(counts)
        if silence_s > TARE_GAP_S:
            self._trusting = False
        self._t_s = t_s
        if not self._block:
            self._block_start_s = t_s
        elif not 0 <= t_s - self._block_start_s < BLOCK_S - 1e-6:
            self._end_block(t_s)
        self._block.append(counts)
        self.rest.update_contact(frame.pdc)
        return ("calibrating", self._waiting) if self.rest.level is None else None

    def tare(self) -> None:
        self.rest.forget()
        self._block, self._waiting, self._trusting = [], ZEROING, True

    def snapshot(self) -> dict[str, Any]:
        state = {name.lstrip("_"): copy(value) for name, value in vars(self).items() if name not in ("rest", "_known")}
        return state | {"rest": self.rest.snapshot()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        for name in vars(self).keys() - {"rest", "_known"}:
            setattr(self, name, copy(snapshot[name.lstrip("_")]))
        self.rest = RestLevel(self.rest.threshold, **snapshot["rest"])

    def restart(self) -> None:
        self.rest.forget()
        self._block, self._waiting, self._trusting = [], ZEROING, False

    def _end_block(self, t_s: float) -> None:
        frames = len(self._block)
        self.rest.add_block([sum(values) / frames for values in zip(*self._block, strict=True)])
        self._block, self._block_start_s = [], t_s
        if self.rest.level is None:
            self._try_zero()
        else:
            self.last_rest = self.rest.level

    def _try_zero(self) -> None:
        level = self.rest.steady()
        if level is None:
            if len(self.rest.recent) < ZERO_BLOCKS:
                self._waiting = ZEROING
            else:  # a tare applies to this moment, and not to a grip that steadies later
                self._waiting, self._trusting = UNSTEADY, False
        elif not self._trusting and any(
            self._known.explains_as_touch(level, rest) for rest in (self.last_rest, self._known.rest)
        ):
            self._waiting = PRESSED
        else:
            self.rest.accept(level)
            self.last_rest, self._waiting, self._trusting = level, ZEROING, False


def looks_tared(counts: Iterable[float]) -> bool:
    return median(counts) < TARED_COUNTS


def _name(channel: int) -> str:
    return f"electrode E{channel}" if channel else "the pressure sensor (PDC)"


def _name_broken(counts: Sequence[int]) -> str:
    return "; ".join(
        f"{_name(at)} is {'dead' if value <= DEAD_COUNTS else 'saturated'} (reads {value})"
        for at, value in enumerate(counts)
        if not DEAD_COUNTS < value < SATURATED_COUNTS
    )
