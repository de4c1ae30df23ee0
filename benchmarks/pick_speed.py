"""The time to score a bin beside that of the original tile network, on the same picture, runtime and thread.

python -m benchmarks.pick_speed [PICTURE]
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch

from cellsense.drivers.samples import Frame
from cellsense.inference.model import Card, Model
from cellsense.inference.pick.pipeline import PickPipeline, PickSettings
from cellsense.inference.pictures import read_image
from cellsense.simulator.pick.scene import BinScene
from cellsense.training.export import export_onnx
from cellsense.training.pick.network import ORIGINAL_TILE_PX, original_network

WIDTH, HEIGHT = 1280, 896
PART_PX = 128  # the original's tiles are sized to the part and do not overlap, which makes 70
ROUNDS = 40


def original(folder, batch):
    axes = {"tiles": {0: "n"}, "logit": {0: "n"}}
    export_onnx(original_network(), folder / "original.onnx", {"tiles": torch.rand(2, 3, 64, 64)}, ["logit"], axes)
    session = Model(folder, "original", Card(pipeline="pick")).open("original.onnx", {"tiles": [None] * 4}, {})

    def score(frame):
        side = ORIGINAL_TILE_PX
        small = cv2.resize(frame.image, None, fx=side / PART_PX, fy=side / PART_PX)
        tiles = small.reshape(HEIGHT // PART_PX, side, -1, side, 3).transpose(0, 2, 4, 1, 3).reshape(-1, 3, side, side)
        tiles = tiles / np.float32(255)
        return [session.run(None, {"tiles": tiles[at : at + batch]}) for at in range(0, len(tiles), batch)]

    return score


def main():
    cv2.setNumThreads(1)
    picture = read_image(Path(sys.argv[1])) if sys.argv[1:] else cv2.resize(BinScene(0).picture(0), None, fx=2, fy=2)
    frame = Frame(0.0, 0, picture[:HEIGHT, :WIDTH].copy())
    pipeline = PickPipeline(Model.find(PickPipeline.default_model, "pick"), PickSettings())
    with tempfile.TemporaryDirectory() as folder:
        methods = {f"original, batches of {batch}": original(Path(folder), batch) for batch in (1, 10, 70)}
    methods |= {"heat map": lambda frame: pipeline.scorer.heat_map(frame.image), "whole result": pipeline.process}
    times = {name: [] for name in methods}
    for _ in range(ROUNDS):
        for name, method in methods.items():
            started = time.thread_time()
            method(frame)
            times[name].append(1000 * (time.thread_time() - started))
    medians = {name: statistics.median(values) for name, values in times.items()}
    fastest_original = min(ms for name, ms in medians.items() if name.startswith("original"))
    for name, ms in medians.items():
        print(json.dumps({"method": name, "ms": round(ms, 2), "times_faster": round(fastest_original / ms, 2)}))


if __name__ == "__main__":
    main()
