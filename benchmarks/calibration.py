"""How well the simulated robot calibrates from its 15 poses: `python -m benchmarks.calibration`."""

import numpy as np

from cellsense.core.console import emit
from cellsense.inference.calibration.hand_eye import Evidence, fit_hand_eye
from cellsense.inference.calibration.targets import Target
from cellsense.simulator.pick.commissioning import PRINTER_SCALE, hold_board, tool_poses
from cellsense.simulator.pick.optics import HEIGHT, WIDTH, Sheet
from cellsense.simulator.pick.scene import BIN_IN_BASE_MM, BinScene

SEEDS = range(100, 130)
TARGETS = [Target(), Target(kind="marker", marker_mm=60)]
SPOTS_MM = BIN_IN_BASE_MM + np.array([(x, y, z) for x in (-125, 0, 125) for y in (-90, 0, 90) for z in (0, 60)])


def worst_aim_mm(scene: BinScene, target: Target) -> float:
    """Over the bin's floor and the top of a heap. It is infinite if the fit is refused."""
    views, poses, sheet = [], [], Sheet.printed(target, PRINTER_SCALE)
    for pose in tool_poses():
        hold_board(scene, pose, sheet)
        if sighting := target.find(scene.picture(0)):
            views.append(target.view(sighting))
            poses.append(tuple(pose))
    if not (hand_eye := fit_hand_eye(Evidence(target, (WIDTH, HEIGHT), views, poses))[0]):
        return np.inf
    return float(hand_eye.mapping(np.eye(4)).residuals_mm(scene.pixels(SPOTS_MM), SPOTS_MM).max())


def main() -> None:
    scenes = [BinScene(seed) for seed in SEEDS]
    for target in TARGETS:
        errors_mm = np.array([worst_aim_mm(scene, target) for scene in scenes]).round(2)
        figures = {"median_mm": float(np.median(errors_mm)), "worst_mm": float(errors_mm.max())}
        emit({"target": str(target), "cells": len(scenes), "refused": int(np.isinf(errors_mm).sum())} | figures)


if __name__ == "__main__":
    main()
