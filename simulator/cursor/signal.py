"""What a BNO055 reports while a hand moves it. Noise, steps and bias are as measured on a real one at rest."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from drivers.samples import ImuSample
from simulator.cursor.hand import RATE_HZ, Style, Trail, trails

GRAVITY_M_S2 = 9.81
CALIBRATED = (3, 3, 3, 3)

Floats = NDArray[np.float64]


def strokes(seed: int, style: Style = "strokes", flaws: float = 1.0) -> Iterator[tuple[ImuSample, tuple[float, float]]]:
    """Endless samples at 100 Hz, each with the true position in mm along the world's axes.

    `flaws` scales the noise and the bias: 1 is a BNO055.
    """
    rng = np.random.default_rng(seed)
    sensor = Sensor(rng, style, flaws)
    count = 0
    for trail in trails(style, rng):
        for at, linear, gyro, quaternion in zip(trail.tolist(), *sensor.measure(trail), strict=True):
            yield ImuSample(count / RATE_HZ, linear, gyro, quaternion, CALIBRATED), (at.real, at.imag)
            count += 1


class Sensor:
    """One chip in one grip, with its own mounting angle and errors."""

    def __init__(self, rng: np.random.Generator, style: Style, flaws: float) -> None:
        def mostly(low: float, high: float) -> float:
            return rng.uniform(low, high) * (rng.random() < 0.75)

        self.rng = rng
        self.mounting = Rotation.from_quat(rng.normal(size=4))
        self.noise_m_s2 = flaws * rng.uniform(0.01, 0.02, 3)
        self.bias_m_s2 = Rotation.from_quat(rng.normal(size=4)).apply([flaws * rng.uniform(0.06, 0.11), 0, 0])
        self.gain = np.eye(3) + rng.normal(0, 0.005, (3, 3))
        self.gyro_noise_rad_s = flaws * rng.uniform(0.001, 0.004, 3)
        self.gyro_bias_rad_s = rng.normal(0, 0.0003, 3)
        # The rest is assumed, since no recording pairs a BNO055 with true positions, and so it varies widely.
        rocking = rng.uniform(0.002, 0.01) if style == "writing" else mostly(0, 0.0001)
        self.turn_rad_mm = rng.normal(0, [rocking, rocking, mostly(0, 0.003)], (2, 3))  # the wrist pivots
        self.friction_m_s2 = mostly(0, 0.06)
        self.levelling_hz = mostly(0.02, 0.3)  # how fast the fusion mistakes a push for gravity
        self.tilt_m_s2 = 0j

    def measure(self, trail: Trail) -> tuple[list[list[float]], list[list[float]], list[list[float]]]:
        """Linear acceleration, rate of turn and quaternion along a trail that starts and ends at rest."""
        rng, padded = self.rng, np.pad(trail, 1, mode="edge")
        push = np.diff(padded, 2) * RATE_HZ**2 / 1000
        sliding = np.tanh(abs(padded[2:] - padded[:-2]) * RATE_HZ / 2 / 30)[:, None]
        poses = Rotation.from_rotvec(_columns(padded)[:, :2] @ self.turn_rad_mm) * self.mounting
        pose, shape = poses[1:-1], (len(trail), 3)

        force = _columns(push) + sliding * rng.normal(0, self.friction_m_s2, shape) + [0, 0, GRAVITY_M_S2]
        believed = Rotation.from_rotvec(_columns(-1j * self._tilts(push)) / GRAVITY_M_S2) * pose
        linear = pose.inv().apply(force) - believed.inv().apply([0, 0, GRAVITY_M_S2])
        bias = self.bias_m_s2 + np.cumsum(rng.normal(0, 0.00005, shape), axis=0)
        self.bias_m_s2 = bias[-1].clip(-0.11, 0.11)
        linear = linear @ self.gain + bias + rng.normal(0, self.noise_m_s2, shape)

        gyro = (poses[:-2].inv() * poses[2:]).as_rotvec() * RATE_HZ / 2
        gyro = gyro @ self.gain + rng.normal(self.gyro_bias_rad_s, self.gyro_noise_rad_s, shape)
        return _stepped(linear, 100), _stepped(gyro, 900), _stepped(believed.as_quat(scalar_first=True), 16384)

    def _tilts(self, push: Trail) -> Trail:
        """The horizontal acceleration that the fusion takes for gravity: it wanders, and follows every push."""
        share = self.levelling_hz / RATE_HZ
        wander = self.rng.normal(0, 0.003 * np.sqrt(share), (len(push), 2)) @ [1, 1j]
        drive = (wander + share * push).tolist()
        tilts = list(accumulate(drive, lambda tilt, step: (1 - share) * tilt + step, initial=self.tilt_m_s2))
        self.tilt_m_s2 = tilts[-1]
        return np.array(tilts[1:])


def _columns(points: Trail) -> Floats:
    return np.stack([points.real, points.imag, np.zeros(len(points))], axis=1)


def _stepped(values: Floats, counts_per_unit: int) -> list[list[float]]:
    stepped: list[list[float]] = (np.round(values * counts_per_unit) / counts_per_unit).tolist()
    return stepped
