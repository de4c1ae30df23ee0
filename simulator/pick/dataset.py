"""`cellsense simulate pick`."""

from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

from cellsense.core.console import progress
from cellsense.drivers.jpeg import to_jpeg
from cellsense.inference.pick.tiles import cut_tile, tile_px_for
from cellsense.simulator.pick.backdrop import draw_arm
from cellsense.simulator.pick.optics import HEIGHT, WIDTH
from cellsense.simulator.pick.scene import BinScene
from cellsense.simulator.pick.shapes import UNSEEN, Shape

PART_PX = 60
HEAPS_PER_SCENE = 3
ATTEMPTS_PER_HEAP = 2
# Cylinders are the demo's part; the rest make the network's features general enough for parts that it never saw.
TRAINING_SHAPES = [Shape.CYLINDER] * 4 + [shape for shape in Shape if shape not in UNSEEN]


def simulate(
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder to write.")],
    count: Annotated[int, typer.Option(min=1, max=100_000, help="How many pictures of bins.")] = 1200,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write random attempts as tiles in success/ and fail/, and whole bins in scenes/ with their truth in truth/."""
    for folder in ("success", "fail", "scenes", "truth"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng([seed, 1])
    for number in progress(range(count), "simulating"):
        if number % HEAPS_PER_SCENE == 0:
            shape = TRAINING_SHAPES[rng.integers(len(TRAINING_SHAPES))]
            scene = BinScene(int(rng.integers(1 << 32, 1 << 62)), shape, varied=True)
        else:
            scene.fill(int(rng.integers(10, 60)))
        picture = scene.picture(rng.uniform(0, 1000))
        seals, heights_mm = scene.truth()
        truth = np.dstack([seals * 255, heights_mm.clip(0, 255), np.zeros_like(seals)]).astype(np.uint8)
        for attempt in range(ATTEMPTS_PER_HEAP):
            x, y = rng.integers((150, 120), (WIDTH - 150, HEIGHT - 120))
            path = out / ("success" if seals[y, x] else "fail") / f"{number:06d}-{attempt}.jpg"
            path.write_bytes(to_jpeg(cut_tile(picture, (x, y), tile_px_for(PART_PX)), 95))
        if rng.random() < 0.35:
            bare = picture.copy()
            draw_arm(picture, rng.uniform(0, (WIDTH, HEIGHT)), rng)
            truth[(picture != bare).any(2)] = 0
        (out / "scenes" / f"{number:06d}.jpg").write_bytes(to_jpeg(picture, 95))
        (out / "truth" / f"{number:06d}.png").write_bytes(cv2.imencode(".png", truth)[1].tobytes())
