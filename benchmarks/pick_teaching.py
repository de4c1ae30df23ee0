"""How well a part that was taught from one picture is found: simulated levers, and two kinds of real brackets.

python -m benchmarks.pick_teaching [data/pick/parts/brackets]
"""

import json
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from cellsense.inference.pick.matching import Matcher
from cellsense.inference.pick.teaching import teach
from cellsense.inference.pictures import read_image
from cellsense.simulator.pick.flat_parts import LEVER, Placed, Tray
from cellsense.simulator.pick.lever import CORNERS_MM, GRIP_MM, RIGHT_SIDE_UP, lay_one_lever, on_part_mm, pour_levers
from cellsense.simulator.pick.scene import BinScene

SEEDS = range(6000, 6012)  # the settings were chosen on lower ones
CLICK_ERROR_PX = 1
# Model-labelled: the outline's x and y in turn, and the grip of each kind in 01.jpg.
BRACKETS = {
    "clamp": ([164, 47, 230, 79, 243, 59, 258, 67, 207, 165, 192, 156, 202, 132, 137, 97], (220, 110)),
    "plate": (
        [174, 185, 268, 218, 269, 233, 292, 241, 276, 291, 251, 283, 242, 294, 147, 261, 140, 247, 159, 192],
        (255, 257),
    ),
}
PLATE_AREA_PX = 3000  # model-labelled too: a cup has more room than this on a plate, and less on a clamp


def seen(scene, part):
    """A lever's grip in the picture, its angle there, and the pixels that a millimetre takes."""
    grip, back, ahead = scene.pixels(on_part_mm(part, [GRIP_MM, (-10, 0), (10, 0)]))
    return grip, np.degrees(np.arctan2(*(ahead - back)[::-1])), np.hypot(*(ahead - back)) / 20


def levers():
    counts, errors, firsts = Counter(), [], []
    for seed in SEEDS:
        scene = BinScene(seed, varied=seed % 4 > 0)
        part, picture = lay_one_lever(scene), scene.picture(0)
        outline = scene.pixels(on_part_mm(part, CORNERS_MM)) + scene.rng.normal(0, CLICK_ERROR_PX, CORNERS_MM.shape)
        matcher = Matcher(teach(picture, outline, seen(scene, part)[0]))
        zero_deg = matcher.find(picture)[0].angle_deg - seen(scene, part)[1]
        for count in (12, 30, 60):
            pour_levers(scene, count)
            parts = scene.heap.parts
            grips, angles, px_per_mm = map(np.array, zip(*(seen(scene, part) for part in parts), strict=True))
            areas = [np.count_nonzero(part.half_mm) for part in parts]
            visible = np.bincount(scene.heap.owner.ravel(), minlength=count + 1)[1:] / areas
            upright = np.array([part.solid is RIGHT_SIDE_UP for part in parts])
            counts.update(free=int((upright & (visible > 0.99)).sum()), upside_down=int((~upright).sum()))
            firsts.append(len(errors))
            for match in matcher.find(scene.picture(count), count=count):
                off_mm = np.hypot(*(grips - match.grip_px).T) / px_per_mm
                off_deg = abs((angles + zero_deg - match.angle_deg + 180) % 360 - 180)
                n = (off_mm + off_deg / 5).argmin()
                errors.append((off_mm[n], off_deg[n]))
                counts.update(matches=1, free_found=int(upright[n] and visible[n] > 0.99))
                counts.update(upside_down_taken=int(not upright[n]), over_a_tenth_covered=int(visible[n] < 0.9))
    mm, deg = np.percentile(errors, [50, 95, 100], axis=0).round(2).T.tolist()
    within = (np.array(errors) <= (1, 2)).all(1)
    counts.update(within_1_mm_and_2_deg=int(within.sum()), heaps=len(set(firsts)))
    counts.update(best_match_within=int(within[[first for first in set(firsts) if first < len(within)]].sum()))
    return {**counts, "median_p95_max_mm": mm, "median_p95_max_deg": deg}


def brackets(folder):
    truth, counts = np.load(folder / "truth.npz"), Counter()
    matchers = {kind: Matcher(teach(read_image(folder / "01.jpg"), *clicks)) for kind, clicks in BRACKETS.items()}
    for path in sorted(folder.glob("*.jpg"))[1:]:
        owner = truth[path.stem]
        kinds = [None, *np.where(np.bincount(owner.ravel())[1:] > PLATE_AREA_PX, "plate", "clamp")]
        counts.update(f"{kind}s" for kind in kinds[1:])
        for kind, matcher in matchers.items():
            for x, y in (match.grip_px.round().astype(int) for match in matcher.find(read_image(path))):
                place = kinds[owner[y, x]] if owner[y, x] else f"no label at {x}, {y} in {path.name}"
                counts[f"{kind} gripped on {place}"] += 1
    return counts


def speed():
    alone, full = Tray(0), Tray(0, size_px=(1280, 960))
    part = alone.lay(Placed(LEVER, np.array([320.0, 240.0]), 0, 120))
    matcher = Matcher(teach(alone.picture(), part.pixels(LEVER.corners), part.centre_px))
    full.scatter([LEVER, LEVER, LEVER.mirrored()] * 15, overlap=True)
    picture, times_ms = full.picture(), []
    for _ in range(20):
        started = time.thread_time()
        matches = matcher.find(picture)
        times_ms.append(1000 * (time.thread_time() - started))
    return {"matches": len(matches), "ms": round(statistics.median(times_ms), 1)}


def main():
    cv2.setNumThreads(1)
    print(json.dumps({"set": "45 drawn levers in 1280 x 960"} | speed()))
    print(json.dumps({"set": "simulated levers"} | levers()))
    for folder in sys.argv[1:]:
        print(json.dumps({"set": folder} | brackets(Path(folder))))


if __name__ == "__main__":
    main()
