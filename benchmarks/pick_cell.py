"""Simulated picks through a real daemon over REST, and two blind pickers that show the simulator can be failed.

python -m benchmarks.pick_cell [baselines] [known] [new] [porous] [drift]
"""

import asyncio
import json
import random
import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import cv2
import numpy as np

from cellsense.simulator.emulators.camera import CameraEmulator
from cellsense.simulator.pick.cobot import Cobot, RestLink, commission
from cellsense.simulator.pick.heap import HALF_BIN_MM
from cellsense.simulator.pick.scene import BIN_IN_BASE_MM, BinScene
from cellsense.simulator.pick.shapes import UNSEEN, Shape
from tests.harness import Daemon
from tests.pick.rig import calibrated_rig

SEEDS = range(101, 105)  # training scenes have seeds above 2 ** 32
REACH_MM = np.subtract(HALF_BIN_MM, 10)
# Of the part, and a tint for the bin and the table, as BGR. Heaps are trained on in greys and muted colours.
COLOURS = [
    ((30, 30, 200), (1, 0.6, 0.25)),
    ((40, 40, 40), (0.3, 1, 1.1)),
    ((235, 235, 235), (0.25, 0.25, 0.9)),
    ((40, 170, 230), (0.3, 0.3, 0.3)),
    ((190, 110, 40), (0.45, 0.9, 0.4)),
]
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


def new_scene(seed, shape, colours):
    scene = BinScene(seed, shape)
    scene.shader.material = np.array(colours[0], float)
    scene.backdrop = cv2.transform(scene.backdrop, np.diag(colours[1]))
    return scene


async def new():
    """The first hundred picks of each unseen shape, in a bin of its own. These run in one process."""
    rates = {}
    for seed, (shape, colours) in enumerate(zip(UNSEEN, COLOURS, strict=True), 201):
        random.seed(seed)
        with tempfile.TemporaryDirectory() as folder:
            async with calibrated_rig(Path(folder), new_scene(seed, shape, colours), model=None) as rig:
                await rig.ask("save_part", name=shape, length_mm=42, height_mm=6)
                await rig.ask("use_part", name=shape)
                rates[shape] = np.mean([await rig.pick() for _ in range(100)])
    report("new parts, first hundred picks", success=np.mean([*rates.values()]).round(3), by_shape=rates)


async def porous():
    """Parts that seal only away from their middle, where the network is surest."""
    for shape, porous_mm in ((Shape.BLOCK, 9), (Shape.CYLINDER, 10)):
        async with cell(scene := BinScene(SEEDS[2], shape)) as (cobot, _):
            scene.heap.porous_mm = porous_mm
            results = await picks(cobot, 300)
        by_hundred = results.reshape(-1, 100).mean(1).tolist()
        report(f"{shape}s, porous in the middle", first_20=results[:20].mean(), by_hundred=by_hundred)


async def drift():
    """Many cells, so these run in one process, with no camera and no REST."""
    runs = [await corrected(seed) for seed in range(100, 130)]
    found = [run for run in runs if "error_mm" in run]
    means = {key: np.mean([run[key] for run in found]).round(2) for key in found[0]}
    unnoticed_mm = sorted(round(run["true_mm"], 1) for run in runs if "error_mm" not in run)
    worst_mm = round(max(run["error_mm"] for run in found), 1)
    report("drift", runs=len(runs), **means, worst_error_mm=worst_mm, unnoticed_mm=unnoticed_mm)


async def corrected(seed):
    random.seed(seed)
    rng, shape = np.random.default_rng(seed), [Shape.CYLINDER, Shape.BLOCK, Shape.CYLINDER, Shape.RING][seed % 4]
    angle, true_mm, scene, before = rng.uniform(0, 6.28), rng.uniform(3, 13), BinScene(500 + seed, shape), []
    with tempfile.TemporaryDirectory() as folder:
        async with calibrated_rig(Path(folder), scene) as rig:
            scene.cup_error_mm = true_mm * np.array([np.cos(angle), np.sin(angle)])
            while not ((found := rig.teacher.drift) and found.convincing):
                if len(before) == 200:
                    return {"true_mm": true_mm}
                before.append(await rig.pick())
            await rig.ask("correct_drift")
            after = [await rig.pick() for _ in range(50)]
    error_mm = np.hypot(*(scene.cup_error_mm - (found.x_mm, found.y_mm)))
    rates = {"before": np.mean(before), "after": np.mean(after)}
    return {"true_mm": true_mm, "error_mm": error_mm, "attempts": len(before), **rates}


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
