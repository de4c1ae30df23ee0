"""What to do about a BNO055's calibration levels."""

from collections.abc import Sequence
from typing import Any

FULL = 3
# In the order in which they are best done, with each one's place among the levels of a sample.
SENSORS = {
    "gyroscope": (1, "Lay it down and leave it alone for a few seconds."),
    "accelerometer": (2, "Hold it still for a few seconds on each of its six sides, turning it slowly in between."),
    "magnetometer": (3, "Draw figures of eight in the air, away from motors and steel."),
}


def calibration_steps(levels: Sequence[int], uses_magnetometer: bool) -> list[dict[str, Any]]:
    """Each sensor that matters, with its level out of three, and advice until that is full."""
    return [
        {"sensor": sensor, "level": levels[at], "advice": advice if levels[at] < FULL else None}
        for sensor, (at, advice) in SENSORS.items()
        if uses_magnetometer or sensor != "magnetometer"
    ]
