"""The physics under the tracker: samples are turned into the world frame and integrated into steps of 50 ms.

Horizontal vectors are complex numbers, x + iy. Summing over real time steps here is what lets one network serve
any sample rate, dropped samples and any mounting angle.

The quaternion algebra is written out in plain floats because it runs for every sample, where arrays take several times
as long.
"""

from dataclasses import dataclass, field
from math import acos, dist, hypot
from operator import mul

from cellsense.drivers.imu import MAX_GAP_S
from cellsense.drivers.samples import GRAVITY_M_S2, ImuSample

STEP_S = 0.045  # a step ends with the first sample past this: the fifth at 100 Hz
UNFELT_TURN_RAD = 0.1

CALM_M_S2 = 0.07  # the most that a resting sensor's acceleration changes from step to step
CALM_RAD_S = 0.03  # the fastest that a resting sensor seems to turn
CALM_S = 0.3  # how long both must hold before the bias is learned
BIAS_MEMORY_S = 10.0
LEAD_MEMORY = 50.0  # in (rad/s)² of change in the rate of turn: some seconds of brisk motion
MAX_LEAD_S = 0.03

STEP_SIZE = 20  # numbers in `Step.row`
LENGTHS = 15  # how many of them, from the start, scale with the size of the motion
SPIN, DURATION = 15, 17  # the indices of the spin and the duration


@dataclass(slots=True)
class Step:
    duration_s: float
    velocity_m_s: complex  # the acceleration integrated once
    travel_m: complex  # the acceleration integrated twice
    tilt_m_s2: complex  # gravity that leaks into the horizontal when the quaternion tilts and the gyro does not
    turn_m_s2: complex  # how far the sensor's own bias has swung round with it
    spin_rad_s: float
    roughness_m_s2: float  # the mean change from one sample to the next
    gap_s: float  # the longest time between two of its samples
    row: list[float]  # the network's input


@dataclass(slots=True)
class Moment:
    """The integration just after a sample."""

    t_s: float | None  # None until the stream begins, or begins anew
    axes: tuple[complex, complex, complex]  # the sensor's, seen from above
    acceleration_m_s2: complex
    bias: list[float]
    # Since the last step ended.
    elapsed_s: float
    velocity_m_s: complex
    travel_m: complex
    step: Step | None  # the one that this sample ends
    first: bool  # the stream begins anew with this sample


def is_oriented(sample: ImuSample) -> bool:
    """A BNO055 gives a quaternion of zeros until its fusion has started."""
    return 0.9 < hypot(*sample.quaternion) < 1.1


@dataclass(slots=True)
class Integrator:
    # The last sample.
    t_s: float | None = None
    quaternion: tuple[float, float, float, float] = (1.0, 0.0, 0.0, 0.0)
    linear: tuple[float, float, float] = (0.0, 0.0, 0.0)
    axes: tuple[complex, complex, complex] = (1 + 0j, 1j, 0j)
    acceleration: complex = 0j
    rate: complex = 0j
    # Sums over the step so far.
    elapsed_s: float = 0.0
    gap_s: float = 0.0
    velocity: complex = 0j
    travel: complex = 0j
    unfelt_rad: complex = 0j
    roughness: float = 0.0
    readings: list[tuple[float, ...]] = field(default_factory=list)
    # The last step, and the bias learned at rest: three accelerations and three rates, in the sensor's frame.
    last_mean: list[float] = field(default_factory=list)
    last_axes: tuple[complex, complex, complex] = (1 + 0j, 1j, 0j)
    last_acceleration: complex = 0j
    last_rate: complex = 0j
    bias: list[float] = field(default_factory=lambda: [0.0] * 6)
    calm_s: float = 0.0
    rested_s: float = 0.0
    lead_s: float = 0.0  # how far the quaternion runs ahead of the gyro
    lead_weight: float = 0.05  # how much evidence there is for that

    def take(self, sample: ImuSample) -> Moment:
        """Take in any sample that has an orientation, beginning anew if it does not continue the stream."""
        if first := not self._follows(sample):
            self.restart()
        return self.moment(self._add(sample), first)

    def restart(self) -> None:
        """Begin anew with the next sample, keeping what is known of the sensor."""
        self.t_s, self.last_mean = None, []
        self._begin_step()

    def moment(self, step: Step | None = None, first: bool = False) -> Moment:
        return Moment(
            self.t_s, self.axes, self.acceleration, self.bias, self.elapsed_s, self.velocity, self.travel, step, first
        )

    def _follows(self, sample: ImuSample) -> bool:
        """Whether a sample continues the stream: after no long silence, and with the heading that it had."""
        if self.t_s is None or (gap_s := abs(sample.t_s - self.t_s)) > MAX_GAP_S:
            return False
        if gap_s < STEP_S:
            return True
        # A chip that has restarted, or changed its mode, counts its heading from zero again.
        cosine = abs(sum(map(mul, self.quaternion, sample.quaternion)))
        turned_rad = 2 * acos(min(cosine / hypot(*self.quaternion) / hypot(*sample.quaternion), 1))
        spin_rad_s = max(hypot(*sample.gyro_rad_s), hypot(*self.last_mean[3:]))
        return turned_rad < UNFELT_TURN_RAD + 3 * spin_rad_s * gap_s

    def _add(self, sample: ImuSample) -> Step | None:
        w, x, y, z = sample.quaternion
        ax, ay, az = linear = sample.linear_m_s2
        gx, gy, gz = sample.gyro_rad_s
        twice = 2.0 / (w * w + x * x + y * y + z * z)
        across = complex(1.0 - twice * (y * y + z * z), twice * (x * y + w * z))
        along = complex(twice * (x * y - w * z), 1.0 - twice * (x * x + z * z))
        up = complex(twice * (x * z + w * y), twice * (y * z - w * x))
        acceleration = across * ax + along * ay + up * az
        rate = across * gx + along * gy + up * gz

        if self.t_s is None:
            self.t_s = sample.t_s
            self.last_axes, self.last_acceleration, self.last_rate = (across, along, up), acceleration, rate
        elif (dt := sample.t_s - self.t_s) > 0:
            self.travel += (self.velocity + (self.acceleration * 2.0 + acceleration) * (dt / 6)) * dt
            self.velocity += (self.acceleration + acceleration) * (dt / 2)
            self.unfelt_rad += _horizontal_turn(self.quaternion, w, x, y, z) - (self.rate + rate) * (dt / 2)
            self.roughness += dist(linear, self.linear)
            self.readings.append((ax, ay, az, gx, gy, gz))
            self.elapsed_s += dt
            if dt > self.gap_s:
                self.gap_s = dt
            self.t_s = sample.t_s
        else:  # coarse or jittery time stamps repeat and step back
            return None
        self.quaternion, self.linear, self.axes = (w, x, y, z), (ax, ay, az), (across, along, up)
        self.acceleration, self.rate = acceleration, rate
        return self._end_step() if self.elapsed_s > STEP_S else None

    def _end_step(self) -> Step:
        duration, count = self.elapsed_s, len(self.readings)
        mean = [sum(column) / count for column in zip(*self.readings, strict=True)]
        last = self.last_mean or mean
        self._learn_bias(mean, last)
        bx, by, bz, rx, ry, rz = self.bias
        (across, along, up), (was_across, was_along, was_up) = self.axes, self.last_axes
        turn = bx * (across - was_across) + by * (along - was_along) + bz * (up - was_up)
        tilt = (
            -1j * GRAVITY_M_S2 * self._without_lead(self.unfelt_rad + (rx * across + ry * along + rz * up) * duration)
        )
        w, x, y, z = self.quaternion
        rise_x, rise_y, rise_z = 2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)
        vertical = rise_x * (mean[0] - bx) + rise_y * (mean[1] - by) + rise_z * (mean[2] - bz)
        # A quaternion that leads has turned the felt force too far. The accelerometer's own timing cannot be seen,
        # so it is taken to lie midway between the other two.
        yawing = rise_x * mean[3] + rise_y * mean[4] + rise_z * mean[5]
        rolling = across * mean[3] + along * mean[4] + up * mean[5]
        skew = 0.5j * self.lead_s * (yawing * self.velocity - rolling * (GRAVITY_M_S2 + vertical) * duration)
        self.velocity -= skew
        self.travel -= skew * (duration / 2)
        acceleration = self.velocity / duration
        jerk = acceleration - self.last_acceleration
        spin = dist(mean[3:], (rx, ry, rz))
        roughness = self.roughness / count
        row = [
            *(acceleration.real, acceleration.imag, self.travel.real, self.travel.imag),
            *(self.acceleration.real, self.acceleration.imag, jerk.real, jerk.imag),
            *(tilt.real, tilt.imag, turn.real, turn.imag),
            *(vertical, roughness, dist(mean[:3], (bx, by, bz))),
            *(spin, dist(mean[3:], last[3:]), duration, self.gap_s, self.rested_s),
        ]
        step = Step(duration, self.velocity, self.travel, tilt, turn, spin, roughness, self.gap_s, row)
        self.last_mean, self.last_axes, self.last_acceleration = mean, self.axes, acceleration
        self._begin_step()
        return step

    def _begin_step(self) -> None:
        self.elapsed_s = self.gap_s = self.roughness = 0.0
        self.velocity = self.travel = self.unfelt_rad = 0j
        self.readings = []

    def _without_lead(self, unfelt_rad: complex) -> complex:
        """A quaternion a few milliseconds ahead of the gyro seems to tilt whenever the rate changes."""
        change, self.last_rate = self.rate - self.last_rate, self.rate
        if self.gap_s < MAX_LEAD_S:
            self.lead_weight = min(self.lead_weight, LEAD_MEMORY) + abs(change) ** 2
            self.lead_s += ((unfelt_rad - self.lead_s * change) * change.conjugate()).real / self.lead_weight
            self.lead_s = min(max(self.lead_s, -MAX_LEAD_S), MAX_LEAD_S)
        return unfelt_rad - self.lead_s * change

    def _learn_bias(self, mean: list[float], last: list[float]) -> None:
        calm = dist(mean[:3], last[:3]) < CALM_M_S2 and hypot(*mean[3:]) < CALM_RAD_S
        self.calm_s = self.calm_s + self.elapsed_s if calm else 0.0
        if self.calm_s > CALM_S:  # learn from the step before, since this one may hold a stroke's first hint
            self.rested_s = min(self.rested_s + self.elapsed_s, BIAS_MEMORY_S)
            share = self.elapsed_s / self.rested_s
            self.bias = [bias + share * (value - bias) for bias, value in zip(self.bias, last, strict=True)]


def _horizontal_turn(before: tuple[float, float, float, float], w: float, x: float, y: float, z: float) -> complex:
    """The small rotation from one quaternion to the next, about the world's x and y. Their signs do not matter."""
    a, b, c, d = before
    cosine = w * a + x * b + y * c + z * d
    sine = complex(x * a - w * b - y * d + z * c, y * a - w * c - z * b + x * d)
    return sine * (6 if cosine > 0 else -6) / (2 + abs(cosine))  # 2 asin, to the fourth order
