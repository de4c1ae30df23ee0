"""How well the long axis is found, at a random spot of each free part where a cup could lie.

python -m benchmarks.pick_angles [data/pick/parts/batteries]
"""

import json
import statistics
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from cellsense.inference.pick.angle import long_axes_deg
from cellsense.inference.pictures import read_image
from cellsense.simulator.pick.flat_parts import BOLT, LOOKS, Tray, bar, oval
from cellsense.simulator.pick.heap import ORIGIN
from cellsense.simulator.pick.scene import BinScene
from cellsense.simulator.pick.shapes import Shape

FIRST_SEED = 6000  # the settings were chosen on lower ones
WRONG_DEG = 12
LONG = {"bars": [bar(0.6), bar(0.28), oval(0.45, 5)], "ovals": [oval(0.5)], "bolts": [BOLT]}
ROUND = {"discs": [oval(1)], "squares": [bar(1)]}
rng = np.random.default_rng(0)


def spot_on(region):
    return rng.choice(np.argwhere(region))[::-1]


def spots_in(tray, has_axis=True):
    free = np.flatnonzero(tray.visible() > 0.85)
    depths = [cv2.distanceTransform((tray.owner == n + 1).astype(np.uint8), cv2.DIST_L2, 3) for n in free]
    angles = [tray.parts[n].angle_deg if has_axis else np.nan for n in free]
    return tray.picture(), [spot_on(depth >= 0.6 * depth.max()) for depth in depths], angles, rng.uniform(106, 134)


def drawn(shapes, has_axis):
    for number, look in enumerate(LOOKS * 2):
        for shape in shapes:
            tray = Tray(FIRST_SEED + number, look)
            tray.scatter([shape] * 14, overlap=number >= len(LOOKS) and look != "backlit")
            yield spots_in(tray, has_axis)


def rows():
    for number, look in enumerate(LOOKS * 3):
        tray = Tray(FIRST_SEED + number, look)
        tray.stack(bar(rng.uniform(0.3, 0.65)))
        yield spots_in(tray)


def heaps(shapes, has_axis):
    for seed, shape in enumerate(shapes * 4, FIRST_SEED):
        scene = BinScene(seed, shape, varied=True)
        seals, heights = scene.truth()
        x, y = scene.optics.ground(heights)
        owner = cv2.remap(scene.heap.owner, x + int(ORIGIN[0]), y + int(ORIGIN[1]), cv2.INTER_NEAREST) * seals
        numbers, angles = np.unique(owner)[:0:-1][:10], []
        for part in (scene.heap.parts[number - 1] for number in numbers):
            centre, along = np.r_[part.centre_mm, part.z_mm], np.r_[part.axes[0], part.axes[0] @ part.slope]
            dx, dy = np.diff(scene.optics.pixels([centre - along, centre + along]), axis=0)[0]
            stands = shape is Shape.CYLINDER and not part.solid.rolls
            angles.append(np.degrees(np.arctan2(dy, dx)) if has_axis and not stands else np.nan)
        yield scene.picture(0), [spot_on(owner == number) for number in numbers], angles, 62


def real(folder):
    truth = np.load(folder / "truth.npz")
    for path in sorted(folder.glob("*.jpg")):
        owner = truth[path.stem]
        numbers = np.unique(owner)[1:]
        yield read_image(path), [spot_on(owner == n) for n in numbers], truth[f"{path.stem}_angles"][numbers - 1], 120


def figures(views):
    found, true, times_ms = [], [], []
    for picture, pixels, angles, part_px in views:
        started = time.thread_time()
        found += long_axes_deg(picture, np.array(pixels, float), part_px)
        times_ms.append(1000 * (time.thread_time() - started))
        true += list(angles)
    found, true = np.array(found, float), np.array(true)
    given, errors = ~np.isnan(found), abs((found - true + 90) % 180 - 90)
    result = {"spots": len(true), "null": 1 - given.mean(), "wrong": (given & ~(errors <= WRONG_DEG)).mean()}
    if (known := errors[~np.isnan(errors)]).size:
        result |= {"median_deg": np.median(known), "p90_deg": np.percentile(known, 90)}
    return {name: round(float(value), 3) for name, value in result.items()} | {
        "ms": round(statistics.median(times_ms), 1)
    }


def main():
    cv2.setNumThreads(1)
    sets = {f"drawn {name}": drawn(shapes, name in LONG) for name, shapes in (LONG | ROUND).items()}
    sets["drawn rows of bars"] = rows()
    sets["simulated cylinders and blocks"] = heaps([Shape.CYLINDER, Shape.BLOCK, Shape.SLOTTED, Shape.RIBBED], True)
    sets["simulated pebbles and shafts"] = heaps([Shape.PEBBLE, Shape.SHAFT], True)
    sets["simulated discs, nuts and rings"] = heaps([Shape.DISC, Shape.HEXAGON, Shape.RING], False)
    sets |= {folder: real(Path(folder)) for folder in sys.argv[1:]}
    for name, views in sets.items():
        print(json.dumps({"set": name} | figures(views)), flush=True)


if __name__ == "__main__":
    main()
