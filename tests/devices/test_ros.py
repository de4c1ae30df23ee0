import base64
import struct
from contextlib import asynccontextmanager
from itertools import pairwise

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cellsense.core.errors import DeviceError, InputError
from cellsense.drivers.camera.memory import read_frame
from cellsense.drivers.ros.camera import Inbox, _pictures
from cellsense.simulator.ros import MockRosbridge
from tests.devices.rig import Rig, until
from tests.devices.topics import ROS_1, TILT, TOPIC, publishing, resting_imu, unstamped_imu


def compressed(data, picture_format="png"):
    return {"format": picture_format, "data": base64.b64encode(data).decode()}


def png(shade):
    return cv2.imencode(".png", np.full((48, 64, 3), (shade, 0, 255), np.uint8))[1].tobytes()


def decoded(*messages):
    inbox = Inbox()
    for message in messages:
        inbox.put(message)
    return next(_pictures(inbox, TOPIC)).image


async def test_a_camera_topic_streams_its_roi_and_heals_after_freezing_and_after_the_bridge_restarts():
    def padded(number):  # past the size of message that the event loop's own clients take
        return compressed(png(number % 256) + bytes(1 << 20))

    async with MockRosbridge.serve() as ros:
        port = ros.port
    async with Rig("camera_ros", url=ros.url, topic=TOPIC, roi=[0, 0, 32, 16]) as rig:
        await rig.fault("rosbridge at")
        async with MockRosbridge.serve(port) as ros:
            async with publishing(ros, padded, 0.1):
                image = read_frame(*await rig.more()).image
                assert image.shape == (16, 32, 3) and list(image[0, 0, 1:]) == [0, 255]
            async with publishing(ros, lambda number: compressed(png(7)), 0.05):
                await rig.fault(TOPIC, "is frozen")
        async with MockRosbridge.serve(port) as ros:
            async with publishing(ros, padded, 0.1):
                await rig.more()
            await rig.fault(TOPIC)


def test_only_the_newest_waiting_picture_is_decoded_and_it_may_be_a_list_of_bytes():
    assert decoded(compressed(b"old"), {"format": "png", "data": list(png(9))})[0, 0, 0] == 9


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (compressed(b"BM" + struct.pack("<IIIIiiHH24x", 54, 0, 54, 40, 20_000, 20_000, 1, 24)), "70 megapixels"),
        (compressed(bytes(12) + png(1), "16UC1; compressedDepth"), "compressedDepth.* not a readable picture"),
        ({"format": "jpeg", "data": [300]}, "neither base64 nor"),
        ({"encoding": "bgr8", "data": ""}, "expected sensor_msgs/CompressedImage"),
    ],
)
def test_a_picture_that_cannot_be_used_says_why(message, words):
    with pytest.raises((DeviceError, InputError), match=words):
        decoded(message)


@asynccontextmanager
async def imu_topic(message, messages=100):
    async with MockRosbridge.serve() as ros, Rig("imu_ros", url=ros.url, topic=TOPIC, timeout_s=30) as rig:
        await ros.subscribed(TOPIC)
        for number in range(messages):
            ros.publish(TOPIC, message(number))
        yield rig


@pytest.mark.parametrize(
    ("changes", "orientation"),
    [
        ({"stamp": ROS_1}, "the topic's"),
        ({"orientation": {"x": 1, "y": 0, "z": 0, "w": 0}, "orientation_covariance": [-1] + [0] * 8}, "fused here"),
        ({"orientation": dict.fromkeys("xyzw")}, "fused here"),
        ({"orientation": dict.fromkeys("xyzw", 0)}, "fused here"),
        ({"orientation": {"x": 0, "y": 0, "z": 0, "w": 1}}, "fused here"),
    ],
)
async def test_an_imu_topic_loses_its_gravity_with_or_without_an_orientation(changes, orientation):
    async with imu_topic(lambda number: resting_imu(number, **changes)) as rig:
        await until(lambda: len(rig.samples) == 100)
    last = rig.samples[-1]
    assert rig.driver.details["orientation"] == orientation
    assert np.linalg.norm(last.linear_m_s2) < 0.05
    assert (Rotation.from_quat(last.quaternion, scalar_first=True) * TILT.inv()).magnitude() < 0.01
    assert last.t_s - rig.samples[0].t_s == pytest.approx(0.99, abs=0.02), "a burst keeps the sensor's own times"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"angular_velocity_covariance": [-1] + [0] * 8}, "not measured"),
        ({"angular_velocity": {"x": None, "y": 0, "z": 0}}, "angular_velocity.x: expected a number"),
        ({"angular_velocity": {"x": 250, "y": 0, "z": 0}}, "gx is 250; expected rad/s"),
        ({"linear_acceleration": dict.fromkeys("xyz", 0), "orientation_covariance": [-1]}, "gravity left in"),
        ({"header": {"stamp": {"sec": 5, "nanosec": 0}}}, "stamps do not rise"),
        ({"data": "A" * 20_000}, "too big"),
    ],
)
async def test_an_imu_topic_that_cannot_be_used_says_why(changes, words):
    async with imu_topic(lambda number: resting_imu(number, **changes)) as rig:
        await rig.fault(words)


async def test_an_imu_topic_without_stamps_streams_and_heals_after_a_silence():
    async with MockRosbridge.serve() as ros, Rig("imu_ros", url=ros.url, topic=TOPIC) as rig:
        async with publishing(ros, unstamped_imu, 0.01):
            await rig.more(5)
        await rig.fault("sent nothing on /sensor")
        async with publishing(ros, unstamped_imu, 0.01):
            await rig.more(5)
    assert all(earlier.t_s < later.t_s for earlier, later in pairwise(rig.samples))
