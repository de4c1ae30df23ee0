"""Where the device points, as an air mouse uses it.

The aim comes from the quaternion, whose error does not grow with time as that of a position does. Only the direction
of the pointing axis counts, so the device may be rolled about that axis at will. Aims are complex numbers in radians:
rightward, and upward.
"""

from cmath import phase
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import atan2, cos, degrees, dist, hypot, pi, radians, remainder, tan, tau

import numpy as np

from cellsense.core.commands import Refused
from cellsense.core.quaternions import inverse, rotate, turn_between
from cellsense.drivers.samples import ImuSample

# A hand trembles at 8 to 12 Hz. A notch takes that out, and delays all slower motion by width / (2π frequency): 14 ms.
TREMOR_HZ, NOTCH_WIDTH = 10.0, 0.9
MAX_WARP_RAD = 1.2  # keeps the notch below half of a slow sample rate

# The pointer stands below the first speed, which is above a sensor's drift, and follows fully from the second.
STILL_RAD_S, FOLLOWED_RAD_S = radians(0.25), radians(0.5)
SPEED_MEMORY_S = 0.1
SETTLING_S = 0.15  # it follows for this long, and then fades for this long, so a change of direction loses nothing

JUMP_RAD = radians(0.5)  # more than this beyond what the gyro felt is the chip correcting its heading
JITTER_S = 0.02  # time stamps may be closer together than their samples were
STEEP_COSINE = 0.5  # above 60°, left and right lose their meaning and fade out

SWING_RAD_S, SHORTEST_SWING_RAD = radians(5), radians(10)

Vector = tuple[float, float, float]


@dataclass(slots=True)
class Notch:
    """A state-variable filter, which stays stable and ends on its input however the time steps vary."""

    band: complex = 0j
    low: complex = 0j  # measured from the input
    behind: complex = 0j  # how far the output is behind the input

    def step(self, change: complex, step_s: float) -> complex:
        """From the input's change to the output's."""
        warp = tan(min(pi * TREMOR_HZ * step_s, MAX_WARP_RAD))
        low = self.low - change
        band = (self.band - warp * low) / (1 + warp * (warp + NOTCH_WIDTH))
        self.band, self.low = 2 * band - self.band, low + 2 * warp * band
        was_behind, self.behind = self.behind, NOTCH_WIDTH * band
        return change + was_behind - self.behind


@dataclass(slots=True)
class Aim:
    t_s: float | None = None
    direction_rad: complex = 0j
    spin_rad_s: float = 0.0
    notch: Notch = field(default_factory=Notch)
    # Running means, in which tremor and noise cancel out.
    velocity_rad_s: complex = 0j
    gyro_rad_s: list[float] = field(default_factory=lambda: [0.0] * 3)
    followed: float = 0.0  # up to 1, the share of the turn that the pointer gets
    # For `forward_axis`: the quaternion before the present swing, and those at both ends of the last wide one.
    swung_from: list[float] = field(default_factory=list)
    swing: list[list[float]] = field(default_factory=list)

    def turn_rad(self, sample: ImuSample, forward: Vector, gyro_bias_rad_s: Sequence[float]) -> complex:
        """How far the pointer is to follow since the last sample."""
        direction, spin = _direction_rad(sample.quaternion, forward), hypot(*sample.gyro_rad_s)
        if self.t_s is None:
            self.t_s, self.direction_rad, self.swung_from = sample.t_s, direction, list(sample.quaternion)
        if (step_s := sample.t_s - self.t_s) <= 0:  # coarse or jittery time stamps repeat and step back
            return 0j
        change, level = direction - self.direction_rad, cos(direction.imag)
        sideways = remainder(change.real, tau)
        if hypot(sideways * level, change.imag) > JUMP_RAD + 2 * max(spin, self.spin_rad_s) * (step_s + JITTER_S):
            change = 0j
        else:
            change = complex(sideways * min(level / STEEP_COSINE, 1) ** 2, change.imag)
        self.t_s, self.direction_rad, self.spin_rad_s = sample.t_s, direction, spin
        change = self.notch.step(change, step_s)

        share = step_s / (SPEED_MEMORY_S + step_s)
        self.velocity_rad_s += share * (change / step_s - self.velocity_rad_s)
        self.gyro_rad_s = [m + share * (rate - m) for m, rate in zip(self.gyro_rad_s, sample.gyro_rad_s, strict=True)]
        felt_rad_s = dist(self.gyro_rad_s, gyro_bias_rad_s)
        # A quaternion may drift while the gyro rests, and a gyro may be biased while the quaternion rests.
        speed_rad_s = min(abs(self.velocity_rad_s), felt_rad_s)
        wanted = (speed_rad_s - STILL_RAD_S) / (FOLLOWED_RAD_S - STILL_RAD_S)
        self.followed = min(max(wanted, self.followed - step_s / SETTLING_S, 0.0), 2.0)
        self._note_swing(list(sample.quaternion), felt_rad_s)
        return change * min(self.followed, 1.0)

    def forward_axis(self) -> Vector:
        """The pointing axis in the sensor's frame, if the last swing began level and went upward."""
        advice = f"first point straight ahead, then tilt up by {degrees(SHORTEST_SWING_RAD):g}° or more and stay there"
        if not self.swing:
            raise Refused(advice)
        start, end = self.swing
        x, y, z = rotate(start, turn_between(start, end))  # about the world's axes
        if abs(z) > hypot(x, y):
            raise Refused(f"the last turn was sideways; {advice}")
        x, y, z = np.round(rotate(inverse(start), [-y, x, 0]) / hypot(x, y), 3).tolist()
        return x, y, z

    def _note_swing(self, quaternion: list[float], felt_rad_s: float) -> None:
        if felt_rad_s < SWING_RAD_S:
            self.swung_from = quaternion
            return
        product = sum(now * then for now, then in zip(quaternion, self.swung_from, strict=True))
        if abs(product) < cos(SHORTEST_SWING_RAD / 2) * hypot(*quaternion) * hypot(*self.swung_from):
            self.swing = [self.swung_from, quaternion]


def _direction_rad(quaternion: Sequence[float], forward: Vector) -> complex:
    """The heading (clockwise) and the elevation of the pointing axis. Neither argument needs a length of 1."""
    (w, x, y, z), (a, b, c) = quaternion, forward
    along, own = 2 * (x * a + y * b + z * c), w * w - x * x - y * y - z * z
    east = own * a + along * x + 2 * w * (y * c - z * b)
    north = own * b + along * y + 2 * w * (z * a - x * c)
    up = own * c + along * z + 2 * w * (x * b - y * a)
    return complex(-phase(complex(east, north)), atan2(up, hypot(east, north)))
