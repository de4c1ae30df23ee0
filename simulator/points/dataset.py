"""`cellsense simulate points`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import orjson
import typer

from cellsense.drivers.jpeg import to_jpeg
from cellsense.inference.model import DataCredit
from cellsense.inference.points.coco import ANNOTATIONS, Label, Labels, as_keypoints, coco_document
from cellsense.simulator.points.paint import HEIGHT, WIDTH
from cellsense.simulator.points.scene import NAMES, ArmScene

CREDIT = DataCredit(name="simulated arm", source="cellsense simulate points", licence="as CellSense", simulated=True)
CLICK_ERROR_PX = 0.7  # on each axis: nobody clicks a sticker's exact centre
SEEDS_PER_SET = 100_000


def simulate(
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder to write train/ and test/ into.")],
    frames: Annotated[int, typer.Option(min=1, max=10_000, help="Labelled training frames.")] = 90,
    test_frames: Annotated[int, typer.Option(min=0, max=10_000, help="Test frames, with exact labels.")] = 200,
    unlabelled: Annotated[int, typer.Option(min=0, max=10_000, help="Frames for unlabelled/.")] = 0,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write pictures of an arm with eight stickers, each in a scene of its own, with COCO keypoints."""
    for part, (name, count) in enumerate({"train": frames, "test": test_frames, "unlabelled": unlabelled}.items()):
        if not count:
            continue
        (out / name).mkdir(parents=True, exist_ok=True)
        first = (3 * seed + part + 1) * SEEDS_PER_SET
        labels = [_write_frame(out / name / f"arm{n:04d}.jpg", first + n, exact=name == "test") for n in range(count)]
        if name != "unlabelled":
            (out / name / ANNOTATIONS).write_bytes(orjson.dumps(coco_document(Labels(NAMES, labels, CREDIT))))


def _write_frame(path: Path, seed: int, *, exact: bool) -> Label:
    scene, random = ArmScene(seed), np.random.default_rng(seed)
    t_s = random.uniform(0, 1000)
    path.write_bytes(to_jpeg(scene.picture(t_s), 88))
    truth = scene.truth(t_s)
    points = truth.points
    if not exact:  # as on the labelling page, a hidden point is marked as such and given no position
        points = np.where(truth.visible[:, None], random.normal(points, CLICK_ERROR_PX), np.nan)
    return Label(path.name, WIDTH, HEIGHT, as_keypoints(points, truth.visible))
