"""Simulated picks through a real daemon over REST, and two blind pickers that show the simulator can be failed.

python -m benchmarks.pick_cell [baselines] [known] [new] [porous] [drift]
"""

import asyncio
import json
import sys
import tempfile
from contextlib import asynccontextmanager

import cv2
import numpy as np

from simulator.emulators.camera import CameraEmulator
from simulator.pick.cobot import Cobot, RestLink, commission
from simulator.pick.heap import HALF_BIN_MM
from simulator.pick.scene import BIN_IN_BASE_MM, BinScene
from simulator.pick.shapes import Shape
from tests.harness import Daemon

SEEDS = range(101, 105)  # training scenes have seeds above 2 ** 32
REACH_MM = np.subtract(HALF_BIN_MM, 10)
CELL = """
[devices.camera]
driver = "camera"
source = "{}"
timeout_s = 10
[pipelines.pick]
device = "camera"
model = "simulated"
rate_hz = 1
"""


def report(run, **figures):
    print(json.dumps({"run": run, "simulated": True, **figures}), flush=True)


@asynccontextmanager
async def cell(scene):
    # The light changes with the picks, as if each took a real robot's three seconds.
    async with CameraEmulator(lambda _: scene.picture(3 * scene.picked), 20) as camera:
        with tempfile.TemporaryDirectory() as folder:
            daemon = await asyncio.to_thread(Daemon.run(folder, CELL.format(camera.url)).start)
            try:
                await commission(scene, daemon.url, None)
                async with RestLink(daemon.url) as link:
                    yield Cobot(scene, link), daemon
            finally:
                daemon.stop()


async def picks(cobot, count):
    results = []
    while len(results) < count:
        if (result := await cobot.cycle()) in ("success", "fail"):
            results.append(result == "success")
    return np.array(results)


async def known():
    rates, wall_hits = [], 0
    for seed in SEEDS:
        async with cell(scene := BinScene(seed)) as (cobot, _):
            rates.append((await picks(cobot, 250)).mean())
        wall_hits += scene.wall_hits
    report("cylinders", picks=250 * len(SEEDS), success=np.mean(rates).round(3), by_scene=rates, wall_hits=wall_hits)


async def new():
    async with cell(BinScene(SEEDS[0], Shape.RING)) as (cobot, _):
        await cobot.link.call("save_part", name="ring", length_mm=42, height_mm=6)
        await cobot.link.call("use_part", name="ring")
        learning, after = await picks(cobot, 600), await picks(cobot, 200)
    report("rings, never seen", by_hundred=learning.reshape(-1, 100).mean(1).tolist(), next_200=after.mean())


async def porous():
    """Parts that seal only away from their middle, where the network is surest."""
    for shape, porous_mm in ((Shape.BLOCK, 9), (Shape.CYLINDER, 10)):
        async with cell(scene := BinScene(SEEDS[2], shape)) as (cobot, _):
            scene.heap.porous_mm = porous_mm
            results = await picks(cobot, 300)
        by_hundred = results.reshape(-1, 100).mean(1).tolist()
        report(f"{shape}s, porous in the middle", first_20=results[:20].mean(), by_hundred=by_hundred)


async def drift():
    async with cell(scene := BinScene(SEEDS[1])) as (cobot, daemon):
        scene.cup_error_mm, results, found = np.array([5.0, -3.0]), [], None
        while len(results) < 500 and not (found and found["convincing"]):
            results += list(await picks(cobot, 10))
            found = (await asyncio.to_thread(daemon.status))["pipelines"]["pick"]["workflow"]["drift"]
        await cobot.link.call("correct_drift")
        after = await picks(cobot, 100)
    estimate = {"true_mm": scene.cup_error_mm.tolist(), "found_mm": [found["x_mm"], found["y_mm"]]}
    report("drift", **estimate, attempts=len(results), before=np.mean(results).round(3), after=after.mean())


def brightest(scene, failed, on_parts):
    """It avoids its last failures and is told the true height; `on_parts` also tells it where the floor is."""
    light = cv2.GaussianBlur(cv2.cvtColor(scene.picture(3 * scene.picked), cv2.COLOR_BGR2GRAY), (0, 0), 4)
    x, y = scene.optics.ground(20)
    light[(abs(x) > REACH_MM[0]) | (abs(y) > REACH_MM[1]) | (on_parts and scene.truth()[1] == 0)] = 0
    for place in failed[-5:]:
        cv2.circle(light, scene.pixels(place)[0].astype(int).tolist(), 15, 0, -1)
    return scene.surface_mm(*cv2.minMaxLoc(light)[3])


async def baselines():
    rng = np.random.default_rng(0)
    pickers = {
        "random": lambda scene, failed: BIN_IN_BASE_MM[:2] + rng.uniform(-REACH_MM, REACH_MM),
        "brightest blob": lambda scene, failed: brightest(scene, failed, False),
        "brightest blob on a part": lambda scene, failed: brightest(scene, failed, True),
    }
    for name, picker in pickers.items():
        failures = 0
        for seed in range(101, 111):
            scene, failed = BinScene(seed), []
            for _ in range(100):
                place = picker(scene, failed)
                failed += [] if scene.pick(*place[:2])[0] else [place]
            failures += len(failed)
        report(name, picks=1000, success=round(1 - failures / 1000, 3))


if __name__ == "__main__":
    runs = {run.__name__: run for run in (baselines, known, new, porous, drift)}
    for name in sys.argv[1:] or runs:
        asyncio.run(runs[name]())
