import asyncio
import os
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import islice

import pytest

from cellsense.drivers.registry import driver_class
from cellsense.drivers.syntouch.protocol import TextParser
from cellsense.simulator.force.signal import touches
from cellsense.simulator.force.tracker import HAND_TOPIC, hand_message
from cellsense.simulator.ros import MockRosbridge
from tests.force.rig import FRAMES, syntouch_text, until
from tests.harness import free_port


@asynccontextmanager
async def running(name, **settings):
    cls, frames = driver_class(name), []
    driver = cls("finger", cls.Settings(driver=name, **settings), frames.append)
    task = asyncio.create_task(driver.run())
    try:
        yield driver, frames
    finally:
        task.cancel()
        await asyncio.wait([task])


async def test_a_biotac_hand_streams_the_chosen_finger_and_comes_back_after_rosbridge_does():
    port, sent = free_port(), replace(FRAMES[300], serial="BT-7")
    message = hand_message([FRAMES[0], sent], 12.25)
    async with running("biotac_ros", url=f"ws://127.0.0.1:{port}", finger=2) as (driver, frames):
        for _ in range(2):
            await until(lambda: driver.state == "fault")
            assert f"rosbridge at ws://127.0.0.1:{port}" in driver.last_error
            async with MockRosbridge.serve(port) as ros:
                await until(lambda: driver.state == "streaming", lambda: ros.publish(HAND_TOPIC, message))
    found = frames[-1]
    assert (found.pdc, found.electrodes, found.pac) == (sent.pdc, sent.electrodes, sent.pac)
    assert (found.stamp_s, found.serial) == (12.25, "BT-7")


async def test_a_shadow_hands_sp_keeps_all_24_electrodes_in_order():
    finger = {"pac0": 1, "pac1": 2, "pdc": 3, "tac": 4, "tdc": 5, "electrodes": list(range(101, 125))}
    message = {"header": {"stamp": {"sec": 0, "nanosec": 0}}, "tactiles": [finger]}
    async with MockRosbridge.serve() as ros, running("biotac_ros", url=ros.url, topic="/rh/tactile") as (_, frames):
        await until(lambda: frames, lambda: ros.publish("/rh/tactile", message))
    found = frames[0]
    assert (found.pac, found.pdc, found.tac, found.tdc, found.stamp_s) == ([1, 2], 3, 4, 5, None)
    assert found.electrodes == finger["electrodes"]


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (hand_message([replace(FRAMES[0], electrodes=[1] * 10)] * 2, 1), "10 electrodes are neither"),
        (hand_message(FRAMES[:1], 1), "has no finger 2; found [1]"),
        ({"data": "hello"}, "expected biotac_sensors/BioTacHand"),
        (None, "sent nothing on /biotac_pub"),
    ],
    ids=["layout", "finger", "type", "silence"],
)
async def test_a_wrong_topic_is_a_fault_that_says_what_was_found(message, words):
    async with MockRosbridge.serve() as ros, running("biotac_ros", url=ros.url, finger=2) as (driver, frames):
        await until(lambda: words in (driver.last_error or ""), lambda: message and ros.publish(HAND_TOPIC, message))
    assert not frames


async def test_a_pipe_streams_through_banners_and_silence_without_breaking_its_writer(tmp_path):
    pipe, sent = tmp_path / "biotac", list(islice(touches(1, electrodes=24), 6))
    async with running("biotac_text", pipe=pipe) as (driver, frames):
        await until(lambda: "make one with mkfifo" in (driver.last_error or ""))
        os.mkfifo(pipe)
        with await asyncio.to_thread(pipe.open, "wb", 0) as writer:
            writer.write(b"0.0 1 1 17" + b" 1 0" * 5000 + b"\n")
            writer.write(b"Number of BioTacs: 1\n" + syntouch_text(sent[:3]).encode())
            await until(lambda: frames and driver.state == "fault")
            assert "no good frame of finger 1" in driver.last_error
            writer.write(syntouch_text(sent[3:]).encode())
            await until(lambda: len(frames) == 4)
    assert [frame.electrodes for frame in frames] == [sent[at].electrodes for at in (0, 1, 3, 4)]
    assert driver.errors["bad_lines"] == 2


def test_syntouch_text_without_times_is_timed_by_its_lines():
    parser, lines = TextParser(), syntouch_text(FRAMES[:4]).splitlines()
    frames = [frame for line in lines for frame in parser.feed("0.000000 " + line.split(maxsplit=1)[1]).values()]
    assert [frame.t_s for frame in frames] == pytest.approx([0, 0.01, 0.02])
