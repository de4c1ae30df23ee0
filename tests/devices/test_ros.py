import asyncio
import base64
import struct
from contextlib import asynccontextmanager
from itertools import count

import cv2
import numpy as np
import pytest

from cellsense.core.errors import DeviceError, InputError
from cellsense.drivers.camera.memory import read_frame
from cellsense.drivers.ros.camera import Inbox, _pictures
from cellsense.simulator.ros import MockRosbridge
from tests.devices.rig import Rig

TOPIC = "/sensor"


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
