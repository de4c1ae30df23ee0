"""How high the heap is. One camera cannot see that, and a ray meets a high part nearer the middle than a low one."""

import numpy as np

from cellsense.core.commands import Message
from cellsense.inference.calibration.lens import Points

Contact = tuple[float, float, float]
KEPT_CONTACTS = 32
WEIGHT_DECAY = 0.9  # with each later contact, since picks and refills change the heap
NEARBY_MM = 45


class Contacts(Message):
    contacts: list[Contact] = []
    """Where the cup touched the heap, oldest first."""


def heap_z_mm(contacts: list[Contact], places_mm: Points, usual_z_mm: float) -> Points:
    """A mean of the contact heights that favours recent and near ones; with none, the usual height."""
    touched = np.reshape(contacts, (-1, 3))
    distances_mm = np.linalg.norm(places_mm[:, None] - touched[:, :2], axis=2)
    weights = WEIGHT_DECAY ** np.arange(len(touched))[::-1] * (0.05 + np.exp(-((distances_mm / NEARBY_MM) ** 2)))
    return np.asarray((weights @ touched[:, 2] + 1e-4 * usual_z_mm) / (weights.sum(1) + 1e-4), float)
