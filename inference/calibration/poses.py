"""A tool's pose as robots write it, and as a 4 x 4 matrix that takes the tool's frame into the base's."""

from typing import Literal, get_args

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from cellsense.inference.calibration.lens import Points

Pose = tuple[float, float, float, float, float, float]
Notation = Literal["vector", "vector_deg", "rpy", "rpy_deg", "zyx", "zyx_deg", "xyz", "xyz_deg", "zyz", "zyz_deg"]
NOTATIONS: tuple[Notation, ...] = get_args(Notation)
AXES = dict(zip("xyz", np.eye(3), strict=True))
SAME_MM, SAME_DEG = 0.5, 0.1  # a robot that stands still reports poses this close
MEANINGS = {
    "vector": "a rotation vector",
    "rpy": "roll, pitch and yaw about the base's x, y and z",
    "zyx": "Euler angles about z, y' and x''",
    "xyz": "Euler angles about x, y' and z''",
    "zyz": "Euler angles about z, y' and z''",
}


def in_words(notation: Notation) -> str:
    form, _, degrees = notation.partition("_")
    return f"{MEANINGS[form]}, in {'degrees' if degrees else 'radians'}"


def matrices(poses: ArrayLike, notation: Notation = "vector") -> Points:
    """For one pose or a row each: x, y and z, then three numbers for the rotation."""
    numbers = np.array(poses, float)
    form, _, degrees = notation.partition("_")
    angles = np.radians(numbers[..., 3:]) if degrees else numbers[..., 3:]
    if form == "vector":
        return joined(rotation_matrices(angles), numbers[..., :3])
    if form == "rpy":  # turns about the base's axes are those about the new axes, in the reverse order
        form, angles = "zyx", angles[..., ::-1]
    first, second, third = (rotation_matrices(angles[..., n, None] * AXES[axis]) for n, axis in enumerate(form))
    return joined(first @ second @ third, numbers[..., :3])


def rotation_matrices(vectors: Points) -> Points:
    """For one rotation vector or a row each. OpenCV does this, since scipy would cost the daemon 30 MB."""
    rotations = [cv2.Rodrigues(vector)[0] for vector in vectors.reshape(-1, 3)]
    return np.array(rotations, float).reshape(*vectors.shape, 3)


def rotation_vectors(rotations: Points) -> Points:
    vectors = [cv2.Rodrigues(rotation)[0] for rotation in rotations.reshape(-1, 3, 3)]
    return np.array(vectors, float).reshape(rotations.shape[:-1])


def joined(rotation: Points, shift: Points) -> Points:
    matrix = np.zeros((*rotation.shape[:-2], 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = rotation, shift, 1
    return matrix


def vector_pose(matrix: Points) -> Points:
    """The inverse of `matrices`, with a rotation vector."""
    return np.concatenate([matrix[..., :3, 3], rotation_vectors(matrix[..., :3, :3])], axis=-1)


def inverse(matrix: Points) -> Points:
    return np.asarray(np.linalg.inv(matrix), float)


def moved(points: Points, by: Points) -> Points:
    """Rows of points, taken into another frame. With a matrix for each view, the first axis counts the views."""
    return np.asarray(points @ by[..., :3, :3].swapaxes(-1, -2) + by[..., None, :3, 3])


def angles_deg(first: Points, second: Points) -> Points:
    """Between rotations."""
    trace = np.einsum("...ij,...ij->...", first[..., :3, :3], second[..., :3, :3])
    return np.asarray(np.degrees(np.arccos(np.clip((trace - 1) / 2, -1, 1))))


def same_poses(first: Points, second: Points) -> NDArray[np.bool_]:
    near = np.linalg.norm(first[..., :3, 3] - second[..., :3, 3], axis=-1) < SAME_MM
    return np.asarray(near & (angles_deg(first, second) < SAME_DEG))
