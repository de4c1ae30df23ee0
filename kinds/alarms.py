"""What can need a person, and the number that stands for it in registers."""

from dataclasses import dataclass

# A number is also a bit of the `alarm_bits` register, so there are at most 31, and a released one never changes.
CODES = {
    "other": (1, "An alarm with a code of a plug-in's own"),
    "disk_full": (2, "The state folder's disk is full or failing"),
    "state_damaged": (3, "The state folder's database is damaged"),
    "device_down": (4, "A device sends no samples"),
    "pipeline_fault": (5, "A pipeline's sensor or model is broken"),
    "no_results": (6, "A pipeline gives no fresh results, although its device works"),
    "calibrating": (7, "A pipeline has been waiting to calibrate for a long time"),
    "paused": (8, "An operator has paused the pipeline. This explains a stop, but raises no alarm"),
    "recording_cut": (9, "A recording ended before it was stopped, or could not be saved"),
    "training_failed": (10, "A training job failed"),
    "link_down": (11, "The MQTT broker or rosbridge is out of reach"),
    "duplicate_name": (12, "Another cell uses this cell's name on the broker"),
    "uncalibrated": (13, "The bin has no calibration, or the part is not set up"),
    "hover_check": (14, "The calibration's hover check waits for an operator"),
    "resized": (15, "The camera's picture is not of the calibrated size"),
    "camera_moved": (16, "The camera has moved, or it is unclear whether the camera or the bin has"),
    "bin_moved": (17, "The bin is missing, or has moved too far to be followed"),
    "view_blocked": (18, "Something hides the bin"),
    "bin_empty": (19, "The bin is empty"),
    "unreachable": (20, "What is left in the bin cannot be reached"),
    "unmatched": (21, "No part in reach matches the taught one"),
    "no_suction": (22, "More picks have failed in a row than chance explains"),
    "aim_drift": (23, "The cup lands beside its aim"),
}


@dataclass(frozen=True, slots=True)
class Problem:
    """Something that needs a person now. Its source reports it for as long as it lasts, which makes an alarm."""

    code: str
    """A short word for programs. One that is not in `CODES` has the number of `other`."""
    cause: str
    remedy: str
    """Both are whole sentences, and may change while the problem lasts."""
    after_s: float = 0.0
    """How long it must last before it is an alarm."""
    dismissible: bool = False
    """For what is over and cannot be mended, such as a cut recording: its alarm ends when someone has read it."""


def alarm_number(code: str) -> int:
    return CODES.get(code, CODES["other"])[0]


def sentence(message: str) -> str:
    """An error's message as a cause or a remedy."""
    return message[:1].upper() + message[1:] + ("" if message.endswith((".", "?")) else ".")
