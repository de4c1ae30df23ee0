"""Rotations as rows of w, x, y and z, of any length but zero.

These few stand in for scipy's `Rotation` in the daemon, where importing that takes 0.3 s and tens of megabytes.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def rotate(quaternions: ArrayLike, vectors: ArrayLike) -> Floats:
    """Each vector turned by its quaternion. Either may be a single one."""
    (w, x, y, z), (a, b, c) = np.transpose(quaternions), np.transpose(vectors)
    own, along, across = w * w - x * x - y * y - z * z, 2 * (x * a + y * b + z * c), 2 * w
    turned = [
        own * a + along * x + across * (y * c - z * b),
        own * b + along * y + across * (z * a - x * c),
        own * c + along * z + across * (x * b - y * a),
    ]
    return np.transpose(np.divide(turned, w * w + x * x + y * y + z * z))


def inverse(quaternions: ArrayLike) -> Floats:
    return np.asarray(np.multiply(quaternions, (1.0, -1.0, -1.0, -1.0)))


def turn_between(starts: ArrayLike, ends: ArrayLike) -> Floats:
    """The shortest turn from each start to its end, about the start's own axes: the axis times the angle in radians."""
    (a, b, c, d), (w, x, y, z) = np.transpose(starts), np.transpose(ends)
    cosine = a * w + b * x + c * y + d * z
    axis = np.array([a * x - b * w - c * z + d * y, a * y - c * w - d * x + b * z, a * z - d * w - b * y + c * x])
    sine = np.sqrt((axis * axis).sum(axis=0))
    angle_rad = np.copysign(2 * np.arctan2(sine, abs(cosine)), cosine)
    return np.transpose(axis * (angle_rad / np.maximum(sine, 1e-300)))
