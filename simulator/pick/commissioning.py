"""The cobot calibrates its own cell: it shows the camera a printed board, and then touches the bin."""

import asyncio
from contextlib import suppress

import httpx
import numpy as np
from numpy.typing import ArrayLike, NDArray

from cellsense.inference.calibration.poses import matrices, vector_pose
from cellsense.inference.calibration.targets import Target
from cellsense.simulator.pick.cobot import CORNERS, RestLink, camera_shows
from cellsense.simulator.pick.heap import HALF_BIN_MM, RIM_MM, TOOL_RADIUS_MM
from cellsense.simulator.pick.optics import Sheet
from cellsense.simulator.pick.scene import BIN_IN_BASE_MM, BinScene

TRIES = 3
POSE_KEYS = ("x_mm", "y_mm", "z_mm", "rx", "ry", "rz")
PRINTER_SCALE = 0.985
BOARD = Sheet.printed(Target(), PRINTER_SCALE)
# The tool points down, so the board faces along its -z. Nobody tells the daemon how it is held.
BOARD_ON_TOOL = matrices([14, -9, -22, 0.02, 3.11, 0.03])
ARM_ERROR_MM, ARM_ERROR_DEG, TOUCH_ERROR_MM = 0.2, 0.03, 0.3  # standard deviations along each axis
# The board's middle, from the middle of the floor; and its roll, pitch and yaw in degrees.
BOARD_PLACES = [
    (0, 0, 130, 0, 0, 0),
    (-90, 65, 130, -20, -15, 15),
    (0, 70, 130, 22, 0, -20),
    (90, 65, 130, -18, 20, -10),
    (100, 0, 130, 0, -24, 25),
    (90, -65, 130, 20, 18, 10),
    (0, -70, 130, -22, 0, 30),
    (-90, -65, 130, 18, -20, -15),
    (-100, 0, 130, 0, 24, -25),
    (-45, 35, 220, 18, 18, 30),
    (45, 35, 220, 18, -18, -30),
    (45, -35, 220, -18, -18, 20),
    (-45, -35, 220, -18, 18, -20),
    (0, 0, 280, 12, 0, 0),
    (0, 0, 170, 0, -12, 10),
]


def tool_poses() -> list[list[float]]:
    """In millimetres, with a rotation vector."""
    boards = matrices(np.add(BOARD_PLACES, [*BIN_IN_BASE_MM, 0, 0, 0]), "rpy_deg")
    poses: list[list[float]] = vector_pose(boards @ np.linalg.inv(BOARD_ON_TOOL)).round(5).tolist()
    return poses


def hold_board(scene: BinScene, pose: ArrayLike | None, sheet: Sheet = BOARD) -> None:
    """Move the tool to this pose, as nearly as the arm can. Without one, take the board away."""
    if pose is None:
        scene.board = None
        return
    shift_mm, turn_deg = scene.rng.normal(0, [[ARM_ERROR_MM], [ARM_ERROR_DEG]], (2, 3))
    board = matrices(pose) @ matrices([*shift_mm, *turn_deg], "vector_deg") @ BOARD_ON_TOOL
    scene.board = board[:3, 3] - BIN_IN_BASE_MM, vector_pose(board)[3:], sheet


def touch_points(scene: BinScene) -> NDArray[np.float64]:
    """The floor, and then the rim's corners, each touched a little off."""
    points_mm = BIN_IN_BASE_MM + np.r_[[(0, 0, 0)], np.c_[CORNERS * HALF_BIN_MM, [RIM_MM] * 4]]
    return np.asarray(points_mm + scene.rng.normal(0, TOUCH_ERROR_MM, points_mm.shape)).round(2)


async def calibrate_with_robot(scene: BinScene, link: RestLink) -> None:
    try:
        await link.call("begin_calibration")
        await asyncio.to_thread(scene.fill, 0)
        for pose in (poses := tool_poses()):
            hold_board(scene, pose)
            await _report(link, pose, more_follow=pose != poses[-1])
        hold_board(scene, None)
        for point, (x_mm, y_mm, z_mm) in enumerate(touch_points(scene).tolist()):
            await link.call("report_touch", point=point, x_mm=x_mm, y_mm=y_mm, z_mm=z_mm)
        await camera_shows(scene)
        await link.call("finish_calibration", tool_radius_mm=TOOL_RADIUS_MM, clearance_mm=3)
    finally:
        hold_board(scene, None)
        await asyncio.to_thread(scene.fill)
    await camera_shows(scene)
    await link.call("confirm_calibration")


async def _report(link: RestLink, pose: list[float], more_follow: bool) -> None:
    """On a busy computer the camera can fall silent for a moment. The other poses do without one that keeps failing."""
    for _ in range(TRIES):
        with suppress(httpx.HTTPStatusError):
            await link.call("report_pose", **dict(zip(POSE_KEYS, pose, strict=True)), more_follow=more_follow)
            return
