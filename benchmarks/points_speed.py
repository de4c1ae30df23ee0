"""The CPU time of a points result, in a video and for a still picture, beside that of a ResNet-50. All use one thread.

python -m benchmarks.points_speed [MODEL [VIDEO]]

Without a video it films the simulated arm at 640 x 480, in several scenes.
"""

import json
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import torch
from torch import nn

from benchmarks.points_jumps import filmed
from cellsense.inference.model import Card, Model
from cellsense.inference.pictures import read_frames
from cellsense.inference.points.maps import as_batch
from cellsense.inference.points.pipeline import PointsPipeline, PointsSettings
from cellsense.simulator.points.scene import ArmScene
from cellsense.training.export import export_onnx
from cellsense.training.points.backbone import convolution

CLIPS, CLIP_FRAMES, STILL_EVERY = 8, 120, 6


class Bottleneck(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        layers = convolution(inputs, width, 1), convolution(width, width, 3, stride), convolution(width, 4 * width, 1)
        self.body = nn.Sequential(*layers[:2], layers[2][:2])
        self.skip = nn.Identity() if inputs == 4 * width else convolution(inputs, 4 * width, 1, stride)[:2]

    def forward(self, features):
        return torch.relu(self.body(features) + self.skip(features))


def resnet50():
    """The backbone alone, with random weights, which take as long as trained ones."""
    layers, inputs = [convolution(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width, 1 if block else stride))
            inputs = 4 * width
    return nn.Sequential(*layers)


def cpu_ms(work, items):
    """For each item."""
    started = time.process_time()
    for item in items:
        work(item)
    return (time.process_time() - started) / len(items) * 1000


def clips(video):
    if video:
        frames = read_frames(Path(video))
        return filter(None, (list(islice(frames, CLIP_FRAMES)) for _ in range(CLIPS)))
    return (list(islice(filmed(ArmScene(seed)), CLIP_FRAMES)) for seed in range(CLIPS))


def main(name="arm", video=None):
    cv2.setNumThreads(1)
    model = Model.find(name, "points")
    with tempfile.TemporaryDirectory() as folder:
        free = {"image": {2: "height", 3: "width"}}
        export_onnx(resnet50(), Path(folder, "resnet.onnx"), {"image": torch.rand(1, 3, 64, 64)}, ["features"], free)
        resnet = Model(Path(folder), "resnet", Card(pipeline="")).open("resnet.onnx", {"image": (1, 3, None, None)}, {})
    times_ms = []
    for clip in clips(video):  # by turns, so that all meet the same load
        pipeline = PointsPipeline(model, PointsSettings())
        stills = [replace(frame, file="still") for frame in clip[::STILL_EVERY]]
        theirs_ms = cpu_ms(lambda frame: resnet.run(None, {"image": as_batch([frame.image])}), clip[:1])
        times_ms.append((cpu_ms(pipeline.process, clip), cpu_ms(pipeline.process, stills), theirs_ms))
    video_ms, still_ms, resnet_ms = map(statistics.fmean, zip(*times_ms, strict=True))
    figures = {"video_ms": video_ms, "cores_at_30_fps": video_ms * 0.03, "still_ms": still_ms, "resnet50_ms": resnet_ms}
    print(json.dumps({"model": name} | {key: round(value, 2) for key, value in figures.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
