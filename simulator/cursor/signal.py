"""What a BNO055 reports while a hand moves it. Noise, steps and bias are as measured on a real one at rest."""

from collections.abc import Iterator
from itertools import count
from typing import Literal

import numpy as np
from scipy.signal import butter, lfilter
from scipy.spatial.transform import Rotation

from cellsense.drivers.samples import ImuSample
from cellsense.simulator.cursor.air import Floats, flights, smooth_noise
from cellsense.simulator.cursor.hand import RATE_HZ, trails

GRAVITY_M_S2 = np.array([0, 0, 9.81])
CALIBRATED = (3, 3, 3, 3)

Style = Literal["strokes", "writing", "air"]
Rows = list[list[float]]


def strokes(seed: int, style: Style = "strokes", flaws: float = 1.0) -> Iterator[tuple[ImuSample, tuple[float, float]]]:
    """Endless samples at 100 Hz, each with the true position in mm along the world's axes.

    `flaws` scales the noise and the bias: 1 is a BNO055.
    """
    rng, ticks = np.random.default_rng(seed), count()
    sensor = Sensor(rng, style, flaws)
    for path, wrist in flights(rng) if style == "air" else _on_the_desk(style == "writing", rng):
        for (x, y, _), linear, gyro, quaternion in zip(path.tolist(), *sensor.measure(path, wrist), strict=True):
            yield ImuSample(next(ticks) / RATE_HZ, linear, gyro, quaternion, CALIBRATED), (x, y)


def _on_the_desk(writing: bool, rng: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
    for trail in trails(writing, rng):
        yield np.c_[trail.real, trail.imag, np.zeros(len(trail))], np.zeros((len(trail), 3))


class Sensor:
    """One chip in one grip, with its own mounting angle and errors."""

    def __init__(self, rng: np.random.Generator, style: Style, flaws: float) -> None:
        def mostly(low: float, high: float) -> float:
            return rng.uniform(low, high) * (rng.random() < 0.75)

        self.rng, self.aloft = rng, style == "air"
        self.mounting = Rotation.from_quat(rng.normal(size=4))
        self.noise_m_s2 = flaws * rng.uniform(0.01, 0.02, 3)
        self.bias_m_s2 = Rotation.from_quat(rng.normal(size=4)).apply([flaws * rng.uniform(0.06, 0.11), 0, 0])
        self.gain = np.eye(3) + rng.normal(0, 0.003 if self.aloft else 0.005, (3, 3))
        self.gyro_noise_rad_s = flaws * rng.uniform(0.001, 0.004, 3)
        self.gyro_bias_rad_s = rng.normal(0, 0.0003, 3)
        # The rest is assumed, since no recording pairs a BNO055 with true positions, and so it varies widely.
        rocking = {"strokes": mostly(0, 0.0001), "writing": rng.uniform(0.002, 0.01), "air": 0.0006}[style]
        pivoting = 0.001 if self.aloft else mostly(0, 0.003)
        self.turn_rad_mm = rng.normal(0, [rocking, rocking, pivoting], (3, 3))
        self.friction_m_s2 = mostly(0, 0.06)
        # A turning gyro has another bias than a resting one, and an error that grows with the rate.
        self.turning_bias_rad_s = rng.normal(0, 0.0007, 3) * self.aloft
        self.turning_error = rng.uniform(0.00005, 0.0005) * self.aloft
        # The fusion takes any lasting push for gravity, and so leans into it.
        corner_hz = rng.uniform(0.05, 0.1) if self.aloft else max(mostly(0.003, 0.05), 1e-5)
        self.levelling = butter(2 if self.aloft else 1, corner_hz, fs=RATE_HZ)
        self.levelled = np.zeros((len(self.levelling[0]) - 1, 3))
        self.drift_rad = np.zeros(3)
        self.quaternion_lead_s = self.accelerometer_lead_s = 0.0  # over the gyro
        if self.aloft:  # these stand in for other chips too, such as those of the real recordings
            self.noise_m_s2 *= rng.uniform(1, 2.5) / max(flaws, 0.1) ** rng.random()
            self.gyro_noise_rad_s *= rng.uniform(0.5, 1)
            self.quaternion_lead_s = rng.uniform(0, 0.008)
            self.accelerometer_lead_s = self.quaternion_lead_s * rng.random()

    def measure(self, path_mm: Floats, wrist_rad: Floats) -> tuple[Rows, Rows, Rows]:
        """Linear acceleration, rate of turn and quaternion along a path that starts and ends at rest."""
        rng, shape = self.rng, path_mm.shape
        padded, wrist_rad = (np.pad(part, ((1, 1), (0, 0)), mode="edge") for part in (path_mm, wrist_rad))
        poses = Rotation.from_rotvec(padded @ self.turn_rad_mm + wrist_rad) * self.mounting
        pose, rates = poses[1:-1], (poses[:-2].inv() * poses[2:]).as_rotvec() * RATE_HZ / 2
        spin = np.linalg.norm(rates, axis=1, keepdims=True)
        gyro = rates @ self.gain + np.tanh(spin / 0.05) * self.turning_bias_rad_s
        gyro += spin * self.turning_error * smooth_noise(len(rates), 1, rng)

        push = np.diff(padded, 2, axis=0) * RATE_HZ**2 / 1000
        sliding = np.tanh(np.linalg.norm(padded[2:] - padded[:-2], axis=1, keepdims=True) * RATE_HZ / 2 / 30)
        force = push + sliding * rng.normal(0, self.friction_m_s2, shape) + GRAVITY_M_S2
        believed = Rotation.from_rotvec(self._tilts(push, pose.apply(gyro - rates))) * pose
        believed *= Rotation.from_rotvec(rates * self.quaternion_lead_s)
        felt = pose.inv().apply(force)
        linear = felt - np.cross(rates, felt) * self.accelerometer_lead_s - believed.inv().apply(GRAVITY_M_S2)
        bias = self.bias_m_s2 + np.cumsum(rng.normal(0, 0.00005, shape), axis=0)
        self.bias_m_s2 = bias[-1].clip(-0.11, 0.11)
        linear = linear @ self.gain + bias + rng.normal(0, self.noise_m_s2, shape)
        gyro += rng.normal(self.gyro_bias_rad_s, self.gyro_noise_rad_s, shape)
        return _stepped(linear, 100), _stepped(gyro, 900), _stepped(believed.as_quat(scalar_first=True), 16384)

    def _tilts(self, push: Floats, rate_errors: Floats) -> Floats:
        """The quaternion's error, in rad: it drifts with the gyro, and is pulled toward the force that is felt."""
        drift = self.drift_rad + np.cumsum(rate_errors, axis=0) / RATE_HZ * [1, 1, 0]
        lean = np.cross(push + self.rng.normal(0, 0.02, push.shape), GRAVITY_M_S2) / 9.81**2
        pulled, self.levelled = lfilter(*self.levelling, lean - drift, axis=0, zi=self.levelled)
        self.drift_rad = drift[-1]
        return np.asarray(drift + pulled)


def _stepped(values: Floats, counts_per_unit: int) -> Rows:
    stepped: Rows = (np.round(values * counts_per_unit) / counts_per_unit).tolist()
    return stepped
