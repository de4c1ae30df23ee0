"""Error against the number of labelled frames, and with self-labelling and the adversarial loss, on one short schedule.

python -m benchmarks.points_ablations TRAIN TEST UNLABELLED [RUN...]
"""

import contextlib
import io
import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from cellsense.inference.model import Model
from cellsense.inference.points.coco import ANNOTATIONS, coco_document, read_coco
from cellsense.inference.points.locator import Locator
from cellsense.training.points.data import Dataset
from cellsense.training.points.scoring import Comparison
from cellsense.training.points.train import train

STEPS = 800
EQUAL_TIME_STEPS = 900  # what the discriminator's time buys without it
BLOCK = 4  # neighbouring frames look alike, so they stay on one side of a split


def split(folder, scratch):
    """Two thirds and a third of the training frames. What decides a default must not see the test frames."""
    labels = read_coco(folder / ANNOTATIONS)
    for name, held_out in (("fit", False), ("check", True)):
        frames = [frame for at, frame in enumerate(labels.frames) if (at // BLOCK % 3 == 1) == held_out]
        (scratch / name).mkdir()
        (scratch / name / ANNOTATIONS).write_text(json.dumps(coco_document(replace(labels, frames=frames))))
        for frame in frames:
            (scratch / name / frame.file).symlink_to((folder / frame.file).resolve())
    return scratch / "fit", scratch / "check"


def measure(run, data, test, options, out):
    started = time.process_time()
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
        train(data, out, **{"steps": STEPS} | options)
    cpu_s, model, truth = round(time.process_time() - started), Model.load(out, "points"), Dataset.read([test], 640)
    scores = Comparison.of(Locator.open(model), truth.names, truth.trusted).scores()
    print(json.dumps({"run": run, "model": model.card.description, "cpu_s": cpu_s} | scores), flush=True)


def main(labelled, test, unlabelled, chosen):
    with tempfile.TemporaryDirectory() as scratch:
        fit, check = split(labelled, Path(scratch))
        runs = {str(count): ([labelled], test, {"frames": count}) for count in (10, 20, 40, 80)}
        runs["10-self-labelled"] = [labelled, unlabelled], test, {"frames": 10}
        for seed in range(2):
            runs[f"plain-{seed}"] = [fit], check, {"seed": seed, "adversarial": False}
            runs[f"adversarial-{seed}"] = [fit], check, {"seed": seed, "adversarial": True}
            runs[f"longer-{seed}"] = [fit], check, {"seed": seed, "adversarial": False, "steps": EQUAL_TIME_STEPS}
        for run in chosen or runs:
            measure(run, *runs[run], Path(scratch, run))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]), sys.argv[4:])
