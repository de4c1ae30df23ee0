"""Each fault does its damage, checks what the cell says meanwhile, and undoes it."""

import asyncio
import resource
import sys
import time
from contextlib import suppress

import psutil

from benchmarks.soak.cell import PIPELINE_DEVICES

RESUME_LIMIT_S = 3.0
ALARMING_S = 1.5  # a shorter outage may mend before it is an alarm
TOPICS = {device: topic for topic, device in PIPELINE_DEVICES.items()}
SERIAL = ["finger", "imu", "armband"]
CAMERAS = ["bin_camera", "arm_camera"]
HEAVY = ["pick", "points"]
DAY_S = 86400


async def unplug(cell, random, device):
    cell.emulators[device].unplug()
    await _outage(cell, random, device, cell.emulators[device].plug)


async def fall_silent(cell, random, device):
    emulator, setting = cell.emulators[device], "frozen" if device in CAMERAS else "silent"
    setattr(emulator, setting, True)
    await _outage(cell, random, device, lambda: setattr(emulator, setting, False))


async def garble(cell, random, device):
    emulator = cell.emulators[device]
    emulator.noise_share, emulator.cut_share = random.uniform(0.05, 0.9), random.uniform(0.05, 0.5)
    await asyncio.sleep(random.uniform(0.5, 3))
    emulator.noise_share = emulator.cut_share = 0
    await _resumes(cell, device)


async def lose_packets(cell, random, device):
    emulator = cell.emulators[device]
    emulator.drop_share = random.uniform(0.3, 0.9)
    await asyncio.sleep(random.uniform(2, 5))
    emulator.drop_share = 0
    await _resumes(cell, device)


async def kill_cameras(cell, random):
    _signal(cell, "camera", psutil.Process.kill)
    cell.measure_time("recovery from killed camera processes", await cell.answering(HEAVY))


async def kill_workers(cell, random):
    _signal(cell, "worker", psutil.Process.kill)
    cell.measure_time("recovery from killed workers", await cell.answering(HEAVY))


async def hang_workers(cell, random):
    hung = _signal(cell, "worker", psutil.Process.suspend)
    try:
        cell.measure_time("recovery from hung workers", await cell.answering(HEAVY))
    finally:
        for worker in hung:  # an idle one has not been missed
            with suppress(psutil.NoSuchProcess):
                worker.resume()


async def fill_disk(cell, random):
    """A file size limit of zero fails every write, in the daemon's processes alone. Frames are files too, in memory."""
    _limit_files({*cell.processes()} - {*cell.helpers("camera")}, 0)
    try:
        await asyncio.sleep(random.uniform(1.5, 3))
        await cell.answering()
        cell.require((await cell.get("status"))["recording"]["error"], "the recording shows no error")
    finally:
        _limit_files(cell.processes(), resource.RLIM_INFINITY)


async def step_clock(cell, random):
    with cell.clock_file.open("r+b") as file:
        file.write(random.randint(-400 * DAY_S, 400 * DAY_S).to_bytes(8, sys.byteorder, signed=True))
    await asyncio.sleep(1.5)


async def kill_daemon(cell, random):
    """In the instant after it acknowledges a pause."""
    topic, children = random.choice(list(PIPELINE_DEVICES)), cell.processes()[1:]
    await asyncio.sleep(random.uniform(1, 3))
    cell.require(await cell.post(f"pipelines/{topic}/stop"), f"{topic} could not be paused")
    cell.killed_s = time.monotonic()
    await asyncio.to_thread(cell.daemon.kill)
    await cell.until(lambda: not any(map(is_alive, children)), "the end of the daemon's processes")
    await asyncio.to_thread(cell.daemon.start)
    cell.require((await cell.get(f"results/{topic}"))["status"] == "stopped", f"{topic}'s pause was lost")
    await cell.post(f"pipelines/{topic}/start")


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def deck(random):
    """One of each fault that leaves the daemon running: each a function and its device, if it has one."""
    faults = [(fault,) for fault in (kill_cameras, kill_workers, hang_workers, fill_disk, step_clock)]
    faults += [(fault, random.choice(devices)) for fault in (unplug, fall_silent) for devices in (SERIAL, CAMERAS)]
    own = random.choice([(unplug, "board"), (fall_silent, "board"), (garble, "board"), (fall_silent, "script")])
    return [*faults, own, (garble, random.choice(SERIAL)), (lose_packets, random.choice(SERIAL))]


async def _outage(cell, random, device, mend):
    try:
        await cell.until(lambda: cell.latest[TOPICS[device]]["status"] == "stale", "a stale result")
        await asyncio.sleep(lasting_s := random.uniform(0.2, 3))
        if lasting_s > ALARMING_S:
            await cell.require_alarm(device)
    finally:
        mend()
    await _resumes(cell, device)


async def _resumes(cell, device):
    waited_s = await cell.answering([TOPICS[device]], statuses=("ok", "calibrating"))
    cell.measure_time(f"{device}'s return to a result", waited_s, RESUME_LIMIT_S)


def _signal(cell, role, action):
    processes = cell.helpers(role)
    cell.require(len(processes) >= 2, f"found {len(processes)} {role} processes")
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            action(process)
    return processes


def _limit_files(processes, size):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
