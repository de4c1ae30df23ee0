"""What ROS nodes publish, as rosbridge writes it."""

import asyncio
from contextlib import asynccontextmanager
from itertools import count

import numpy as np
from scipy.spatial.transform import Rotation

TOPIC = "/sensor"
TILT = Rotation.from_euler("x", 30, degrees=True)
ROS_1, ROS_2 = ("secs", "nsecs"), ("sec", "nanosec")


@asynccontextmanager
async def publishing(ros, message, period_s):
    async def publish():
        for number in count():
            ros.publish(TOPIC, message(number))
            await asyncio.sleep(period_s)

    task = asyncio.create_task(publish())
    try:
        yield
    finally:
        task.cancel()


def resting_imu(number, stamp=ROS_2, **changes):
    """Tilted, at 100 Hz."""
    noise = np.random.default_rng(number).normal(0, 0.003, (2, 3))
    vectors = {"linear_acceleration": TILT.inv().apply([0, 0, 9.81]) + noise[0], "angular_velocity": noise[1]}
    message = {name: dict(zip("xyz", vector.tolist(), strict=True)) for name, vector in vectors.items()}
    message["header"] = {"stamp": dict(zip(stamp, divmod(10**9 + number * 10**7, 10**9), strict=True))}
    message["orientation"] = dict(zip("xyzw", TILT.as_quat().tolist(), strict=True))
    return message | {"orientation_covariance": [0] * 9} | changes


def unstamped_imu(number):
    return resting_imu(number, header={"stamp": {"sec": 0, "nanosec": 0}})
