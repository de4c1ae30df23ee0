"""Simulated picks behind a camera whose pictures arrive late, in one process and on a virtual clock.

python -m benchmarks.pick_lag [PICKS_A_SCENE [LAG_S ...]]
"""

import asyncio
import json
import random
import sys
import tempfile
from pathlib import Path

import numpy as np

from cellsense.simulator.pick.scene import BinScene
from tests.pick.rig import calibrated_rig

SEEDS = range(101, 105)
LAGS_S = (0, 0.5, 1, 2)
FRAME_S = 0.2
TRAVEL_S = 0.4  # the hardest case: a robot faster than any real one, which the camera never sees


async def run(seed, lag_s, count):
    """For each pick, whether it succeeded, whether a part lay there, and how long `next` took; and the health."""
    random.seed(seed)
    scene, picks = BinScene(seed), []
    with tempfile.TemporaryDirectory() as folder:
        async with calibrated_rig(Path(folder), scene) as rig:
            rig.lag_s, rig.frame_s = lag_s, FRAME_S
            for request_id in range(count):
                asked_s = rig.now_s
                while (reply := await rig.ask("next", request_id=request_id)).status != "ok":
                    if reply.status != "stale":
                        scene.fill()
                        await rig.wait(lag_s)
                waited_s = rig.now_s - asked_s
                await rig.wait(TRAVEL_S)
                on_part = scene.part_at(reply.x_mm, reply.y_mm)
                sealed, z_mm = scene.pick(reply.x_mm, reply.y_mm)
                result = "success" if sealed else "fail"
                await rig.ask("outcome", pick_id=reply.pick_id, result=result, contact_z_mm=z_mm)
                picks.append((sealed, on_part, waited_s))
            return picks, rig.workflow.health()


async def main(count=125, *lags_s):
    for lag_s in lags_s or LAGS_S:
        runs = [await run(seed, lag_s, int(count)) for seed in SEEDS]
        success, on_part, waited_s = np.concatenate([picks for picks, _ in runs]).mean(0).round(3).tolist()
        figures = {"picks": int(count) * len(SEEDS), "success": success, "on_part": on_part, "next_s": waited_s}
        measured_s = [health["camera_lag_s"] for _, health in runs]
        print(json.dumps({"lag_s": lag_s, "simulated": True, **figures, "measured_lag_s": measured_s}), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*map(float, sys.argv[1:])))
