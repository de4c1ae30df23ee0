"""Whole trials as arrays in the world's frame."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from cellsense.drivers.samples import ImuSample

Floats = NDArray[np.float64]
Positions = NDArray[np.complex128]  # x + iy in mm, NaN where unseen


def poses(samples: list[ImuSample]) -> Rotation:
    return Rotation.from_quat([sample.quaternion for sample in samples], scalar_first=True)


def world_acceleration(samples: list[ImuSample]) -> Positions:
    """Horizontal, in m/s²."""
    return np.asarray(poses(samples).apply([sample.linear_m_s2 for sample in samples]) @ np.array([1, 1j, 0]))
