"""`cellsense simulate pick`."""

from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

from cellsense.core.console import progress
from cellsense.drivers.jpeg import to_jpeg
from cellsense.drivers.samples import Image
from cellsense.inference.pick.tiles import cut_tile, tile_px_for
from cellsense.simulator.pick.backdrop import draw_arm
from cellsense.simulator.pick.collage.picture import PART_PX, collage, sparse_collage
from cellsense.simulator.pick.heap import ORIGIN
from cellsense.simulator.pick.optics import HEIGHT, WIDTH
from cellsense.simulator.pick.scene import BinScene
from cellsense.simulator.pick.shapes import UNSEEN, Shape

HALF_PART_MM = 21
HEAPS_PER_SCENE = 3
ATTEMPTS_PER_HEAP = 2
# Cylinders are the demo's part; the rest make the network's features general enough for parts that it never saw.
TRAINING_SHAPES = [Shape.CYLINDER] * 4 + [shape for shape in Shape if shape not in UNSEEN]


def simulate(
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder to write.")],
    count: Annotated[int, typer.Option(min=1, max=100_000, help="How many pictures of heaps.")] = 200,
    collages: Annotated[int, typer.Option(min=0, max=100, help="How many collages go with each heap.")] = 10,
    sparse: Annotated[int, typer.Option(min=0, max=100, help="And how many of parts that lie apart.")] = 3,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write random attempts as tiles in success/ and fail/, and whole pictures in scenes/ and truth/."""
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
        truth = _truth(scene)
        for attempt in range(ATTEMPTS_PER_HEAP):
            x, y = rng.integers((150, 120), (WIDTH - 150, HEIGHT - 120))
            path = out / ("success" if truth[y, x, 0] else "fail") / f"{number:06d}-{attempt}.jpg"
            path.write_bytes(to_jpeg(cut_tile(picture, (x, y), tile_px_for(PART_PX)), 95))
        if rng.random() < 0.35:
            bare = picture.copy()
            draw_arm(picture, rng.uniform(0, (WIDTH, HEIGHT)), rng)
            truth[(picture != bare).any(2)] = 0
        _write(out, f"{number:06d}", picture, truth)
        for extra in range(collages):
            _write(out, f"{number:06d}-{extra}", *collage(np.random.default_rng([seed, 2, number, extra])))
        for extra in range(sparse):
            _write(out, f"{number:06d}-sparse{extra}", *sparse_collage(np.random.default_rng([seed, 3, number, extra])))


def _truth(scene: BinScene) -> Image:
    """For each pixel: whether a cup seals, the height, and the nearness to the middle of its part."""
    seals, heights_mm = scene.truth()
    x, y = scene.optics.ground(heights_mm)
    owner = cv2.remap(scene.heap.owner, x + int(ORIGIN[0]), y + int(ORIGIN[1]), cv2.INTER_NEAREST)
    middles_x, middles_y = np.array([(0, 0), *(part.centre_mm for part in scene.heap.parts)], np.float32).T
    nearness = np.clip(1 - np.hypot(x - middles_x[owner], y - middles_y[owner]) / HALF_PART_MM, 0, 1) * (owner > 0)
    return np.dstack([seals * 255, heights_mm.clip(0, 255), nearness * 255]).astype(np.uint8)


def _write(out: Path, name: str, picture: Image, truth: Image) -> None:
    (out / "scenes" / f"{name}.jpg").write_bytes(to_jpeg(picture, 92))
    (out / "truth" / f"{name}.png").write_bytes(cv2.imencode(".png", truth)[1].tobytes())
