"""Play a signal as a ROS node or a Lab Streaming Layer outlet does, and note when each sample was written."""

import asyncio
import base64
import time
from contextlib import asynccontextmanager
from timeit import repeat

import cv2
import numpy as np

from cellsense.drivers.jpeg import to_jpeg
from cellsense.simulator.emulators.line import ticks
from cellsense.simulator.emulators.lsl import keep_on_loopback
from cellsense.simulator.ros import MockRosbridge
from tests.harness import free_port

TOPIC = "/sensor"


class Publisher:
    """`outlet` is an async context manager that gives a function to send with, and `encode` prepares what it sends."""

    def __init__(self, outlet, signal, rate_hz, encode):
        self._outlet, self._signal, self._period_s, self._encode = outlet, signal, 1 / rate_hz, encode
        self.on_sample = lambda sample, written_s: None

    async def __aenter__(self):
        self._task = asyncio.create_task(self._play(await self._outlet.__aenter__()))

    async def __aexit__(self, *exception):
        self._task.cancel()
        await self._outlet.__aexit__(*exception)

    async def _play(self, send):
        async for _ in ticks(self._period_s):
            message = self._encode(sample := next(self._signal))
            self.on_sample(sample, time.monotonic())
            send(message)


def ros_imu(bench, samples, signal, rate_hz):
    def encode(sample):
        return {
            "header": {"stamp": dict(zip(("sec", "nanosec"), divmod(time.time_ns(), 10**9), strict=True))},
            "linear_acceleration": dict(zip("xyz", map(float, sample.linear_m_s2), strict=True)),
            "angular_velocity": dict(zip("xyz", map(float, sample.gyro_rad_s), strict=True)),
            "orientation": dict(zip("wxyz", map(float, sample.quaternion), strict=True)),
        } | {f"{part}_covariance": [0.0] * 9 for part in ("linear_acceleration", "angular_velocity", "orientation")}

    return _on_ros("imu_ros", signal, rate_hz, encode)


def ros_camera(bench, samples, signal, rate_hz):
    random = np.random.default_rng(0)

    def encode(picture):
        picture = picture ^ random.integers(0, 2, picture.shape, np.uint8)  # a sensor's noise
        return {"format": "jpeg", "data": base64.b64encode(to_jpeg(picture)).decode()}

    return _on_ros("camera_ros", signal, rate_hz, encode)


def decoding_ms(picture):
    """What OpenCV alone takes for such a picture."""
    jpeg = np.frombuffer(to_jpeg(picture), np.uint8)
    return round(1e3 * float(np.median(repeat(lambda: cv2.imdecode(jpeg, cv2.IMREAD_COLOR), number=1, repeat=50))), 2)


def _on_ros(driver, signal, rate_hz, encode):
    port = free_port()

    @asynccontextmanager
    async def outlet():
        async with MockRosbridge.serve(port) as ros:
            yield lambda message: ros.publish(TOPIC, message)

    table = {"driver": driver, "url": f"ws://127.0.0.1:{port}", "topic": TOPIC}
    return Publisher(outlet(), signal, rate_hz, encode), table


def lsl(bench, samples, signal, rate_hz):
    @asynccontextmanager
    async def outlet():
        keep_on_loopback(bench.folder)
        import pylsl

        yield pylsl.StreamOutlet(pylsl.StreamInfo("Band", "EMG", 8, rate_hz, source_id="bench")).push_sample

    return Publisher(outlet(), signal, rate_hz, lambda sample: list(sample.channels)), {"driver": "lsl"}
