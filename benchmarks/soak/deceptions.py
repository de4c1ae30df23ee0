"""Faults under which every stream goes on flowing, and only the truth shows a wrong answer."""

import asyncio
import sqlite3
import time
from contextlib import closing, contextmanager

import numpy as np

from benchmarks.soak.faults import CAMERAS, SERIAL, TOPICS
from benchmarks.soak.truth import GRACE_S
from cellsense.simulator.pick.disturbances import Lighting
from cellsense.simulator.pick.scene import BIN_IN_BASE_MM

LIGHTINGS = [Lighting(shadow=0.4), Lighting(sun=0.5), Lighting(flicker=0.15)]


async def repeat(cell, random, device):
    await _spoil(cell, random, device, "repeating")


async def saturate(cell, random, device):
    await _spoil(cell, random, device, "saturated")


async def take_off(cell, random, device):
    await _spoil(cell, random, device, "off_arm")


async def lag(cell, random, device):
    with _setting(cell.emulators[device], "lag_s", lag_s := random.choice([0.5, 1, 2])):
        await asyncio.sleep(random.uniform(5, 8))
    await asyncio.sleep(lag_s)  # the fault lasts until the last late picture has arrived


async def light_on_empty_bin(cell, random):
    scene = cell.truth.bin
    with _setting(scene, "refills", False), _setting(cell.truth, "empty_since_s", time.monotonic()):
        await asyncio.to_thread(scene.fill, 0)
        with _setting(scene, "lighting", random.choice(LIGHTINGS)):
            await asyncio.sleep(random.uniform(4, 6))
        await asyncio.to_thread(scene.fill)


async def reach_in(cell, random):
    with _obstruction(cell, random):
        await asyncio.sleep(random.uniform(2.5, 4))


async def two_callers(cell, random):
    async def ask():
        reply = await cell.post("pipelines/pick/next", request_id=random.randrange(10**6, 10**9)) or {
            "status": "refused"
        }
        cell.object_to(cell.truth.judge_pick(reply))
        return reply

    async with cell.robot:  # a part that it takes meanwhile would make a right answer look wrong
        for _ in range(3):
            replies = await asyncio.gather(ask(), ask())
            for pick_id in [reply["pick_id"] for reply in replies if reply["status"] == "ok"]:
                await cell.post("pipelines/pick/outcome", pick_id=pick_id, result="aborted")
                cell.truth.end_pick(pick_id)


async def slow_database(cell, random):
    """Another program holds the write lock during a `next`, and someone reaches into the bin meanwhile."""
    with closing(sqlite3.connect(cell.daemon.state / "state.sqlite", timeout=30, check_same_thread=False)) as database:
        async with cell.robot:
            await asyncio.to_thread(database.execute, "BEGIN IMMEDIATE")
        await asyncio.sleep(1)
        with _obstruction(cell, random):
            await asyncio.sleep(random.uniform(1.5, 3))
            database.rollback()
            await asyncio.sleep(0.5)


def deck(random):
    """One of each: a function, and its device if it has one."""
    faults = [(fault,) for fault in (light_on_empty_bin, reach_in, two_callers, slow_database)]
    faults += [(repeat, random.choice(devices)) for devices in (SERIAL, CAMERAS)]
    return [*faults, (saturate, random.choice(SERIAL)), (take_off, "armband"), (lag, "bin_camera")]


async def _spoil(cell, random, device, switch):
    """Even a value that happens to stay true must not be called `ok`."""
    start_s = time.monotonic()
    with _setting(cell.emulators[device], switch, True):
        await asyncio.sleep(random.uniform(2.5, 4))
        cell.measure_time(f"ok while {device} is {switch}", cell.last_ok_s[TOPICS[device]] - start_s, GRACE_S)


@contextmanager
def _obstruction(cell, random):
    place_mm = BIN_IN_BASE_MM + np.array([random.uniform(-60, 60), random.uniform(-40, 40), 60])
    with (
        _setting(cell.truth.bin, random.choice(["hand_mm", "rod_mm"]), place_mm),
        _setting(cell.truth, "obstructed_since_s", time.monotonic()),
    ):
        yield


@contextmanager
def _setting(subject, name, value):
    before = getattr(subject, name)
    setattr(subject, name, value)
    try:
        yield
    finally:
        setattr(subject, name, before)
