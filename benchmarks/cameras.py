"""What large cameras cost: `python -m benchmarks.cameras [four] [next]`. The H.264 streams need ffmpeg."""

import asyncio
import json
import subprocess
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import psutil
import uvloop

from benchmarks.rig.scenery import Film
from cellsense.simulator.emulators.camera import CameraEmulator
from cellsense.simulator.pick.cobot import PART_LENGTH_MM, Cobot, RestLink, commission
from cellsense.simulator.pick.scene import BIN_IN_BASE_MM, BinScene
from tests.harness import Daemon, free_port

SEED = 31
CAMERAS, FPS, MEASURE_S = 4, 30, 10
PICKS = 40


class Magnified(BinScene):
    """The same bin, through a camera with more pixels."""

    def __init__(self, times):
        super().__init__(SEED)
        self.times = times

    def picture(self, t_s):
        return cv2.resize(super().picture(t_s), None, fx=self.times, fy=self.times, interpolation=cv2.INTER_CUBIC)

    def pixels(self, points_mm):
        return (super().pixels(points_mm) + 0.5) * self.times - 0.5


def tables(name, source, **settings):
    keys = "".join(f"{key} = {value}\n" for key, value in settings.items())
    camera = f"[devices.{name}_camera]\ndriver = 'camera'\nsource = '{source}'\n"
    return f"{camera}[pipelines.{name}]\nkind = 'pick'\ndevice = '{name}_camera'\n{keys}"


async def started(stack, folder, toml):
    daemon = Daemon.run(folder, toml)
    await asyncio.to_thread(daemon.start)
    stack.push_async_callback(asyncio.to_thread, daemon.stop)
    return daemon


async def h264_sources(stack, folder, picture):
    """A camera's usual 4 Mbit/s, with a keyframe each second."""
    for index in range(FPS):
        cv2.imwrite(str(folder / f"{index}.bmp"), picture(index / FPS))
    encode = f"-r {FPS} -i {folder}/%d.bmp -c:v libx264 -preset veryfast -tune zerolatency -b:v 4M -pix_fmt yuv420p"
    subprocess.run(["ffmpeg", "-v", "error", *encode.split(), folder / "bin.mp4"], check=True)  # noqa: ASYNC221
    urls = [f"http://127.0.0.1:{free_port()}/" for _ in range(CAMERAS)]
    for url in urls:
        serve = f"-v quiet -re -stream_loop -1 -i {folder}/bin.mp4 -c copy -f mpegts -listen 1 {url}"
        server = stack.enter_context(subprocess.Popen(["ffmpeg", *serve.split()], stdin=subprocess.DEVNULL))  # noqa: ASYNC220
        stack.callback(server.kill)
    return urls


async def mjpeg_sources(stack, folder, picture):
    return [(await stack.enter_async_context(Film(picture, FPS, 0.2))).url for _ in range(CAMERAS)]


async def four(folder):
    """Four 1080p cameras at 30 frames a second, each with a pick pipeline at its default rate."""
    scene = Magnified(2.25)
    ends = scene.pixels(BIN_IN_BASE_MM + np.array([[0, 0, 0], [PART_LENGTH_MM, 0, 0]]))

    def picture(t_s):
        return cv2.copyMakeBorder(scene.picture(t_s), 0, 0, 240, 240, cv2.BORDER_REPLICATE)

    for codec, sources in {"MJPEG": mjpeg_sources, "H.264": h264_sources}.items():
        async with AsyncExitStack() as stack:
            urls, part_px = await sources(stack, folder, picture), np.linalg.norm(ends[1] - ends[0])
            toml = "".join(tables(f"bin{number}", url, part_px=part_px) for number, url in enumerate(urls))
            daemon = await started(stack, folder / codec, toml)
            await asyncio.to_thread(daemon.wait_for_result, f"bin{CAMERAS - 1}")
            await asyncio.sleep(3)
            processes = [psutil.Process(daemon.process.pid), *daemon.children()]
            before_s = sum(sum(each.cpu_times()[:2]) for each in processes)
            await asyncio.sleep(MEASURE_S)
            cores = (sum(sum(each.cpu_times()[:2]) for each in processes) - before_s) / MEASURE_S
            status = await asyncio.to_thread(daemon.status)
            rates = {part: [each["rate_hz"] for each in status[part].values()] for part in ("devices", "pipelines")}
            print(json.dumps({"part": "four", "codec": codec, "cores": round(cores, 2), "rates_hz": rates}), flush=True)


class TimingLink(RestLink):
    def __init__(self, url, camera):
        super().__init__(url)
        self.waits_ms, self._written_s = [], 0.0
        camera.on_sample = lambda t_s, written_s: setattr(self, "_written_s", written_s)

    async def next(self, request_id):
        reply = await super().next(request_id)
        if reply["status"] == "ok":
            self.waits_ms.append((time.monotonic() - self._written_s) * 1000)
        return reply


async def next_answer(folder):
    """From a JPEG's first byte on the camera's socket to the robot's answer. At 5 a second, it is the newest one."""
    for times in (1, 2):
        scene = Magnified(times)
        async with AsyncExitStack() as stack:
            camera = await stack.enter_async_context(CameraEmulator(scene.picture, 5))
            daemon = await started(stack, folder / str(times), tables("pick", camera.url))
            await commission(scene, daemon.url, None)
            link = await stack.enter_async_context(TimingLink(daemon.url, camera))
            cobot = Cobot(scene, link)
            while len(link.waits_ms) < PICKS:
                await cobot.cycle()
            median_ms, p90_ms = np.percentile(link.waits_ms, [50, 90]).round(1)
            size = "x".join(map(str, scene.picture(0).shape[1::-1]))
            print(json.dumps({"part": "next", "size": size, "median_ms": median_ms, "p90_ms": p90_ms}), flush=True)


PARTS = {"four": four, "next": next_answer}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        with TemporaryDirectory() as scratch:
            uvloop.run(PARTS[part](Path(scratch)))
