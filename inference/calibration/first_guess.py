"""A camera's pose from a robot's, in closed form. It starts the joint fit, and tests other readings of the poses.

Each view gives `seen = camera @ link @ target`, where `seen` is the target in the camera's frame:

| The camera is | camera           | link           | target             |
| fixed         | base into camera | tool into base | target on the tool |
| on the tool   | tool into camera | base into tool | target in the cell |
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cellsense.core.errors import InputError
from cellsense.inference.calibration.lens import Lens, Points, View
from cellsense.inference.calibration.poses import angles_deg, inverse, joined, matrices, rotation_matrices

REWEIGHTINGS = 8


@dataclass(frozen=True, slots=True)
class Guess:
    camera: Points
    target: Points
    scale: float  # the robot's lengths for each millimetre of the target
    turns: Points  # for each view, how a symmetric board's corners must be turned to be numbered alike
    errors_deg: Points
    errors_mm: Points

    @property
    def error_deg(self) -> float:
        return float(np.median(self.errors_deg))

    @property
    def error_mm(self) -> float:
        return float(np.median(self.errors_mm))


def links_of(tools: Points, on_tool: bool) -> Points:
    return inverse(tools) if on_tool else tools


def locate(view: View, lens: Lens, near: Points | None = None) -> Points:
    """The target in the camera's frame, by one picture. A small one may lean either way, which `near` settles."""
    corners, ideal = np.pad(view.corners_mm, ((0, 0), (0, 1))), lens.undistort(view.pixels)
    try:
        if near is None:
            _, turn, shift = cv2.solvePnP(corners, ideal, lens.matrix, np.zeros(5), flags=cv2.SOLVEPNP_SQPNP)
        else:
            turn, shift = cv2.Rodrigues(near[:3, :3])[0], near[:3, 3:].copy()
        turn, shift = cv2.solvePnPRefineLM(corners, ideal, lens.matrix, np.zeros(5), turn, shift)
    except cv2.error:
        raise InputError("the corners that were found fit no flat target; is it the one that was named?") from None
    return matrices(np.r_[shift.ravel(), turn.ravel()])


def locate_all(views: Sequence[View], lens: Lens) -> Points:
    return np.array([locate(view, lens) for view in views])


def guess(seen: Points, links: Points, symmetry: int) -> Guess:
    """Views that disagree with the rest count less with each round."""
    turns = _turns(seen, links, symmetry)
    seen = seen @ turns
    weights = np.ones(len(seen))
    for _ in range(REWEIGHTINGS):
        camera, target = _rotations(seen[:, :3, :3], links[:, :3, :3], weights)
        errors_deg = angles_deg(seen, camera @ links[:, :3, :3] @ target)
        weights = _weights(errors_deg)

    # scale * seen's shift = camera's shift + camera @ (link's shift + link @ target's shift), as the camera sees it
    turned, known = camera @ links[:, :3, :3], links[:, :3, 3] @ camera.T
    terms = np.concatenate([np.broadcast_to(np.eye(3), turned.shape), turned, known[..., None]], axis=2)
    for _ in range(REWEIGHTINGS):
        rows, sides = terms * weights[:, None, None], seen[:, :3, 3] * weights[:, None]
        solution = np.linalg.lstsq(rows.reshape(-1, 7), sides.ravel(), rcond=None)[0]
        errors_mm = np.linalg.norm(terms @ solution - seen[:, :3, 3], axis=1)
        weights = _weights(errors_mm)
    scale = 1 / solution[6] if solution[6] else np.inf
    with np.errstate(invalid="ignore"):
        shifts = solution[:6].reshape(2, 3) * scale
    return Guess(joined(camera, shifts[0]), joined(target, shifts[1]), float(scale), turns, errors_deg, errors_mm)


def _weights(errors: Points) -> Points:
    return np.asarray(1 / (1 + (errors / (2 * np.median(errors) + 1e-6)) ** 2))


def _rotations(seen: Points, links: Points, weights: Points) -> tuple[Points, Points]:
    """Shah's method: the pair that fits best is the leading singular pair of a sum of Kronecker products."""
    left, _, _ = np.linalg.svd(np.einsum("n,nij,nkl->ikjl", weights, seen, links).reshape(9, 9))
    camera = _nearest_rotation(left[:, 0].reshape(3, 3))
    target = _nearest_rotation(np.einsum("n,nji,njk->ik", weights, camera @ links, seen))
    return camera, target


def _nearest_rotation(matrix: Points) -> Points:
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left @ right * np.linalg.det(left @ right), float)


def _turns(seen: Points, links: Points, symmetry: int) -> Points:
    """Between any two views the board turns by the same angle as the tool, however the camera is mounted."""
    about_z = np.outer(np.arange(symmetry) / symmetry, (0, 0, 2 * np.pi))
    ways = joined(rotation_matrices(about_z), np.zeros(3))
    turned, tool_deg = seen @ ways[:, None], angles_deg(links[:, None], links)
    # By way round, view, and the view that it is compared with.
    misfit = abs(angles_deg(turned[:, :, None], seen) - tool_deg)
    chosen = misfit[..., misfit.min(0).mean(0).argmin()].argmin(0)
    agreed = turned[chosen, np.arange(len(seen))]
    return np.asarray(ways[abs(angles_deg(turned[:, :, None], agreed) - tool_deg).mean(2).argmin(0)])
