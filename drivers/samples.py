"""What devices measure. Live, `t_s` is `time.monotonic()`, so a step of the wall clock changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]


@dataclass(slots=True)
class Sample:
    t_s: float


@dataclass(slots=True)
class TactileFrame(Sample):
    """One sweep of a BioTac in raw counts: 19 electrodes, or 24 on an SP."""

    pdc: int
    electrodes: Sequence[int]
    pac: Sequence[int] = ()
    tac: int | None = None
    tdc: int | None = None
    stamp_s: float | None = None  # the source's own clock, where it has one
    serial: str | None = None
    finger: int | None = None  # from 1, in files that hold several


@dataclass(slots=True)
class ImuSample(Sample):
    """Motion in the sensor's frame, without gravity. The quaternion (w, x, y, z) turns sensor into world."""

    linear_m_s2: Sequence[float]
    gyro_rad_s: Sequence[float]
    quaternion: Sequence[float]
    calibration: Sequence[int] | None = None  # system, gyroscope, accelerometer, magnetometer; 0 to 3 each
    fix_mm: Sequence[float] | None = None  # a true position at this instant, from a file's fix columns


@dataclass(slots=True)
class EmgSample(Sample):
    """Eight channels: signed raw counts at 200 Hz, or the band's own envelope held onto a 100 Hz grid."""

    channels: Sequence[int]
    envelope: bool = False


@dataclass(slots=True)
class Frame(Sample):
    """A picture in BGR, and when it arrived."""

    index: int
    image: Image
    file: str | None = None


@dataclass(slots=True)
class FrameNotice(Sample):
    """Says that a camera has put a new picture in shared memory, which keeps pixels off the event loop."""

    index: int
    width: int
    height: int
    memory: str
