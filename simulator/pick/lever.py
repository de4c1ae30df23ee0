"""A part with a right side and a wrong one, and how it truly lies, to check taught parts in a simulated bin."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from cellsense.inference.calibration.lens import Points
from cellsense.simulator.pick.flat_parts import FACE_PX, LEVER, Flat
from cellsense.simulator.pick.heap import Heap, Part
from cellsense.simulator.pick.scene import BIN_IN_BASE_MM, BinScene
from cellsense.simulator.pick.shapes import CELLS_PER_MM, REACH_MM, Solid

LENGTH_MM, HALF_THICKNESS_MM, CHAMFER_MM = 46, 2.0, 0.8
GRIP_MM = (3.0, -2.0)  # from the part's own origin; a cup seals there


def _plate(shape: Flat) -> Solid:
    scale, middle = 2 * LENGTH_MM * CELLS_PER_MM / FACE_PX, REACH_MM * CELLS_PER_MM
    shift = middle - scale * (FACE_PX - 1) / 2
    cover = cv2.warpAffine(shape.mask(), np.array([[scale, 0, shift], [0, scale, shift]]), (2 * middle + 1,) * 2)
    inside_mm = cv2.distanceTransform((cover > 127).astype(np.uint8), cv2.DIST_L2, 5) / CELLS_PER_MM
    return Solid.of(np.where(inside_mm > 0, HALF_THICKNESS_MM - np.clip(CHAMFER_MM - inside_mm, 0, None), 0))


RIGHT_SIDE_UP, UPSIDE_DOWN = _plate(LEVER), _plate(LEVER.mirrored())
CORNERS_MM = LEVER.corners * LENGTH_MM


def pour_levers(scene: BinScene, count: int, upside_down: bool = True) -> None:
    """Fill the bin with levers instead, of which a third may land upside down."""
    scene.heap = Heap([RIGHT_SIDE_UP, RIGHT_SIDE_UP, UPSIDE_DOWN] if upside_down else [RIGHT_SIDE_UP], scene.rng)
    scene.fill(count)


def lay_one_lever(scene: BinScene) -> Part:
    """As someone would who teaches it: alone, right side up and near the middle."""
    pour_levers(scene, 1, upside_down=False)
    while abs(scene.heap.parts[0].centre_mm).max() > LENGTH_MM:
        scene.fill(1)
    return scene.heap.parts[0]


def on_part_mm(part: Part, own_mm: ArrayLike) -> Points:
    """Where points of a part's upper face are in the robot's base frame."""
    offsets = np.reshape(own_mm, (-1, 2)) @ part.axes
    top_mm = part.z_mm + HALF_THICKNESS_MM + offsets @ part.slope
    return np.asarray(BIN_IN_BASE_MM + np.c_[part.centre_mm + offsets, top_mm])
