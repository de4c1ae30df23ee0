"""A new part's first hundred simulated picks with a depth camera, and how true their heights and normals are.

python -m benchmarks.pick_depth [MODEL]
"""

import asyncio
import random
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.pick_cell import COLOURS, new_scene, report
from cellsense.inference.model import Model
from cellsense.inference.pick.pipeline import PickPipeline
from cellsense.simulator.pick.shapes import UNSEEN
from tests.pick.cells import true_surface
from tests.pick.rig import calibrated_rig


async def first_hundred(scene, model):
    """For each pick: whether it sealed, and the errors of its height and its normal."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        async with calibrated_rig(Path(folder), scene, depth=True) as rig:
            await rig.swap(model)
            await rig.ask("save_part", name="default", length_mm=42, height_mm=6)
            while len(rows) < 100:
                if (reply := await rig.ask("next", request_id=0)).status != "ok":
                    if reply.status != "stale":
                        scene.fill()
                    continue
                errors = [np.nan, np.nan]
                if reply.normal:
                    z_mm, normal = true_surface(scene, reply.x_mm, reply.y_mm)
                    errors = [abs(reply.z_mm - z_mm), np.degrees(np.arccos(min(normal @ reply.normal, 1)))]
                sealed = scene.pick(reply.x_mm, reply.y_mm)[0]
                await rig.ask("outcome", pick_id=reply.pick_id, result="success" if sealed else "fail")
                await rig.teacher.study_if_due()
                rows.append([sealed, *errors])
    return np.array(rows)


async def main():
    model, runs, wall_hits = Model.find(sys.argv[1] if sys.argv[1:] else PickPipeline.default_model, "pick"), {}, 0
    for seed, (shape, colours) in enumerate(zip(UNSEEN, COLOURS, strict=True), 201):
        random.seed(seed)
        runs[shape] = await first_hundred(scene := new_scene(seed, shape, colours), model)
        wall_hits += scene.wall_hits
        print(shape, runs[shape][:, 0].mean(), file=sys.stderr)
    sealed, errors_mm, errors_deg = np.concatenate([*runs.values()]).T
    report(
        "new parts with depth, first hundred picks",
        success=sealed.mean(),
        by_shape={shape: rows[:, 0].mean() for shape, rows in runs.items()},
        wall_hits=wall_hits,
        without_height=int(np.isnan(errors_mm).sum()),
        z_median_and_p95_mm=np.nanpercentile(errors_mm, [50, 95]).round(1).tolist(),
        normal_median_and_p95_deg=np.nanpercentile(errors_deg, [50, 95]).round(1).tolist(),
    )


if __name__ == "__main__":
    asyncio.run(main())
