"""`cellsense infer` on a short file and on one ten times as long: `python -m benchmarks.files`."""

import csv
import json
import subprocess
import time
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from cellsense.simulator.cursor.signal import strokes
from cellsense.simulator.emg.signal import gestures
from cellsense.simulator.force.signal import touches
from cellsense.simulator.pick.scene import BinScene
from cellsense.simulator.points.scene import ArmScene
from tests.harness import CELLSENSE

SEED = 23
TABLES = {
    "force": (
        ["pdc", *(f"e{number}" for number in range(1, 20))],
        lambda: ([frame.t_s, frame.pdc, *frame.electrodes] for frame in touches(SEED)),
    ),
    "cursor": (
        ["lax", "lay", "laz", "gx", "gy", "gz", "qw", "qx", "qy", "qz"],
        lambda: ([each.t_s, *each.linear_m_s2, *each.gyro_rad_s, *each.quaternion] for each, _ in strokes(SEED)),
    ),
    "emg": (
        [f"emg{channel}" for channel in range(8)],
        lambda: ([sample.t_s, *sample.channels] for sample, _ in gestures(SEED)),
    ),
}
SCENES = {"pick": BinScene, "points": ArmScene}


def write_input(kind, count, path):
    if kind in TABLES:
        columns, rows = TABLES[kind]
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([["t_s", *columns], *islice(rows(), count)])
    else:
        path.mkdir()
        scene = SCENES[kind](SEED)
        for index in range(count):
            cv2.imwrite(str(path / f"{index:04d}.jpg"), scene.picture(index / 5))


if __name__ == "__main__":
    for kind, short in [*((kind, 10_000) for kind in TABLES), *((kind, 30) for kind in SCENES)]:
        seconds = {}
        for count in (2, short, 10 * short):
            with TemporaryDirectory() as folder:
                write_input(kind, count, path := Path(folder, "input.csv" if kind in TABLES else "pictures"))
                started_s = time.perf_counter()
                subprocess.run([CELLSENSE, "infer", kind, path], stdout=subprocess.DEVNULL, check=True)
                seconds[count] = round(time.perf_counter() - started_s, 2)
        print(json.dumps({"pipeline": kind, "seconds_by_inputs": seconds}), flush=True)
