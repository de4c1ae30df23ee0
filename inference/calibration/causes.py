"""Why a robot's poses and a camera's views do not belong together, and which poses are lacking."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cellsense.inference.calibration.first_guess import Guess, guess, links_of
from cellsense.inference.calibration.lens import Points
from cellsense.inference.calibration.poses import NOTATIONS, Notation, in_words, matrices, rotation_vectors

CLEARLY_BETTER = 0.4  # another reading is believed if it leaves under this share of the error,
SUSPECT_DEG = 0.3  # and the error is more than good robots and cameras make
MAX_ERROR_DEG = 3.0
MAX_SCALE_ERROR = 0.08  # a printer that shrinks to fit takes off up to 6%
OTHER_UNITS = {"metres": 1e-3, "centimetres": 0.1, "inches": 1 / 25.4, "micrometres": 1e3}
MIN_TURN_DEG, GOOD_TURN_DEG = 2.0, 7.0  # standard deviations
MIN_TRAVEL = 0.02  # as a share of the target's distance
MOUNTS = {False: "fixed", True: "on the tool"}


@dataclass(frozen=True)
class Reading:
    """One way to understand the numbers that a robot gave for each view."""

    seen: Points
    numbers: Points
    notation: Notation
    on_tool: bool
    symmetry: int

    @cached_property
    def tools(self) -> Points:
        return matrices(self.numbers, self.notation)

    @cached_property
    def guess(self) -> Guess:
        return guess(self.seen, links_of(self.tools, self.on_tool), self.symmetry)

    @property
    def distance_mm(self) -> float:
        return float(np.median(np.linalg.norm(self.seen[:, :3, 3], axis=1)))

    @property
    def misfit_deg(self) -> float:
        """Of the turns, and of the places as the camera sees them. Some misreadings spoil only the places."""
        return self.guess.error_deg + float(np.degrees(self.guess.error_mm / self.distance_mm))


def misreading(reading: Reading, mount_is_known: bool) -> str | None:
    """Euler angles near zero differ little from a rotation vector, so others are tried even if this fits fairly."""
    if reading.misfit_deg < SUSPECT_DEG:
        return None
    best, cause = min(_other_readings(reading), key=lambda other: other[0].misfit_deg)
    if best.misfit_deg < min(CLEARLY_BETTER * reading.misfit_deg, MAX_ERROR_DEG):
        if mount_is_known and best.on_tool != reading.on_tool:
            cause.append(f"the camera seems to be {MOUNTS[best.on_tool]}, and not {MOUNTS[reading.on_tool]}")
        return "; and ".join(cause) or None
    return None


def degenerate(tools: Points) -> bool:
    """Turns about one axis say nothing of where along that axis the target or the camera sits on the tool."""
    return bool(np.linalg.svd(_turns_deg(tools), compute_uv=False)[1] / len(tools) ** 0.5 < MIN_TURN_DEG)


def wrong_units(reading: Reading) -> str | None:
    """The first guess knows the scale only roughly, so a small error is left for the joint fit to find."""
    scale, slack = reading.guess.scale, 0.3
    if abs(scale - 1) <= slack:
        return None
    if abs(scale + 1) <= slack:
        return "the picture is mirrored, or the positions have the wrong sign"
    if unit := next((name for name, size in OTHER_UNITS.items() if abs(scale / size - 1) <= slack), None):
        return f"the positions seem to be in {unit}; expected millimetres"
    if _travel_mm(reading).max() < MIN_TRAVEL * reading.distance_mm:
        return f"the tool hardly moves. Add poses {wanted_moves(reading)[-1]}"
    return scale_in_words(scale) if reading.guess.error_mm < MIN_TRAVEL * reading.distance_mm else None


def scale_in_words(scale: float) -> str | None:
    if abs(scale - 1) <= MAX_SCALE_ERROR:
        return None
    return f"by the robot's moves the target is {scale:.3g} times as large as stated; measure it, and check the units"


def wanted_moves(reading: Reading) -> list[str]:
    turns_deg, travel_mm = _turns_deg(reading.tools).std(0), _travel_mm(reading)
    still = [axis for axis, turn_deg in zip("xyz", turns_deg, strict=True) if turn_deg < GOOD_TURN_DEG]
    wanted = [f"turned by about 20° both ways about the base's {_listed(still)}"] if still else []
    short = [axis for axis, mm in zip("xyz", travel_mm, strict=True) if mm < MIN_TRAVEL * reading.distance_mm]
    return wanted + ([f"further apart along the base's {_listed(short)}"] if short else [])


def _other_readings(reading: Reading) -> Iterator[tuple[Reading, list[str]]]:
    seen, numbers = reading.seen, reading.numbers
    for on_tool in (reading.on_tool, not reading.on_tool):
        mounted = replace(reading, on_tool=on_tool)
        yield mounted, []
        for notation in NOTATIONS:
            cause = f"the rotations seem to be {notation} ({in_words(notation)}), and not {reading.notation}"
            yield replace(mounted, notation=notation), [cause]
        late = "each picture seems to show the pose before its own, as from a camera that lags or rows out of step"
        yield replace(mounted, seen=seen[1:], numbers=numbers[:-1]), [late]
        early = "each picture seems to show the pose after its own; report a pose once the robot has reached it"
        yield replace(mounted, seen=seen[:-1], numbers=numbers[1:]), [early]


def _turns_deg(tools: Points) -> Points:
    """Away from the mean, about the base's axes."""
    rotations = tools[:, :3, :3]
    left, _, right = np.linalg.svd(rotations.sum(axis=0))
    mean = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right  # the rotation that is nearest to their sum
    return np.asarray(np.degrees(rotation_vectors(rotations @ mean.T)))


def _travel_mm(reading: Reading) -> Points:
    return np.asarray(reading.tools[:, :3, 3].std(0))


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
