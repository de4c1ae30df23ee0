"""Signals and a ROS rig that the force tests share."""

import asyncio
import time
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import islice

import numpy as np

from cellsense.drivers.biotac.protocol import sweep_of
from cellsense.drivers.samples import TactileFrame
from cellsense.inference.force.pipeline import ForcePipeline, ForceSettings
from cellsense.inference.model import Model
from cellsense.simulator.force.signal import touches
from cellsense.simulator.force.tracker import FINGER_TOPIC, HAND_TOPIC, PLATE_TOPIC, hand_message, publish_poses
from cellsense.simulator.ros import MockRosbridge
from tests.harness import PATIENCE_S

FRAMES = list(islice(touches(0), 2000))
FIRM = max(FRAMES[:400], key=lambda frame: frame.pdc)
REST = np.mean([[frame.pdc, *frame.electrodes] for frame in FRAMES[:100]], axis=0)
TOUCH = ([FIRM.pdc, *FIRM.electrodes] - REST) / (FIRM.pdc - REST[0])  # for each count of pressure
WARMING = np.array([0.3, *(4095 - REST[1:]) / 700])  # about a count on each electrode


def pipeline(**settings):
    return ForcePipeline(Model.find("biotac", "force"), ForceSettings(**settings))


def signal(seconds, pressure, warming=(0, 0), rest=REST, start_s=0.0):
    """Frames at 100 Hz whose pressure and warming run straight between the values at the given seconds."""
    times = np.arange(0, seconds[-1], 0.01)
    levels = rest + np.outer(np.interp(times, seconds, pressure), TOUCH)
    levels += np.outer(np.interp(times, [0, seconds[-1]], warming), WARMING)
    counts = (levels + np.random.default_rng(0).normal(0, 0.7, levels.shape)).round().astype(int).tolist()
    return [TactileFrame(start_s + t_s, row[0], row[1:]) for t_s, row in zip(times.tolist(), counts, strict=True)]


def run(frames, force=None):
    return list(map((force or pipeline()).process, frames))


def with_noise(frames):
    """A real finger never repeats a frame, and one that does is called frozen."""
    noise = np.random.default_rng(0)
    for frame in frames:
        counts = (np.array([frame.pdc, *frame.electrodes]) + noise.integers(0, 2, 20)).tolist()
        yield replace(frame, pdc=counts[0], electrodes=counts[1:])


def with_electrode(frames, number, value):
    return [replace(f, electrodes=[*f.electrodes[: number - 1], value, *f.electrodes[number:]]) for f in frames]


def degrees(one, other):
    return np.degrees(np.arccos(np.clip(np.dot(one, other), -1, 1)))


async def until(condition, meanwhile=lambda: None):
    async with asyncio.timeout(PATIENCE_S):
        while not condition():
            meanwhile()
            await asyncio.sleep(0.05)


@asynccontextmanager
async def ros_rig(*fingers):
    """Plays a hand at 100 Hz, with the poses of the plate that presses its first finger."""

    async def play():
        epoch_s = time.time()
        for tick, frames in enumerate(zip(*fingers, strict=False)):
            stamp_s = epoch_s + tick / 100
            await asyncio.sleep(stamp_s - time.time())
            publish_poses(ros, frames[0].direction, stamp_s)
            ros.publish(HAND_TOPIC, hand_message(frames, stamp_s))

    async with MockRosbridge.serve() as ros:
        playing = asyncio.create_task(play())
        try:
            yield ros
        finally:
            playing.cancel()


def finger_toml(name, url, finger=1, tracked=False):
    tracker = f'tracker = {{ url = "{url}", plate = "{PLATE_TOPIC}", finger = "{FINGER_TOPIC}" }}' * tracked
    return f"""
[devices.{name}_skin]
driver = "biotac_ros"
url = "{url}"
finger = {finger}

[pipelines.{name}]
kind = "force"
device = "{name}_skin"
{tracker}
"""


def syntouch_text(*sensors):
    lines = []
    for number, frames in enumerate(zip(*sensors, strict=True), 1):
        channels = [channel for slow in (*range(17, 17 + len(frames[0].electrodes)), 1, 2, 3) for channel in (slow, 0)]
        for channel, *values in zip(channels, *map(sweep_of, frames), strict=True):
            lines.append(f"{frames[0].t_s:.6f} 1 {number} {channel} " + " ".join(f"{value} 0" for value in values))
    return "\n".join(lines) + "\n"
