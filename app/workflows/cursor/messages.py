"""The requests and replies of the cursor's workflow."""

from typing import Literal

from pydantic import Field

from cellsense.core.commands import Message
from cellsense.inference.calibration.spot import Spot
from cellsense.inference.cursor.files import MIN_TRACE_S
from cellsense.inference.cursor.messages import Millimetres, Seconds


class Trace(Message):
    sent_s: Seconds
    """When this was sent, on the sender's own clock."""
    points: list[tuple[Seconds, Millimetres, Millimetres]] = Field(min_length=1, max_length=1000)
    """Time on that clock, x rightward and y away from the user. Training finds their heading and scale."""


class Spots(Message):
    spots: list[Spot] = Field(min_length=4, max_length=100)
    """Where the camera saw the tracked point while it lay at known places, spread over the working area."""


class CameraFit(Message):
    status: Literal["ok"] = "ok"
    worst_mm: float
    """The largest distance of a spot from the fit. Four spots always fit, so give five or more to check."""


class CameraRevision(Message):
    revision: int | None = None
    """The calibration that is meant, as `camera_revision` in the status. By default, whichever is in use."""


class Traced(Message):
    """How much of the running or the latest recording has a tablet's trace."""

    recording: str | None = None
    seconds: float = 0.0
    moving_seconds: float = 0.0
    """The part of that in which the IMU moved."""
    min_seconds: float = MIN_TRACE_S
    """How much training needs."""
