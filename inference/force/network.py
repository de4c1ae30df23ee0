"""Runs a model's direction network: on a live frame, or on many of a file's at once."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from cellsense.core.errors import InputError
from cellsense.inference.model import BoundNetwork, Model

NETWORK_FILE = "direction.onnx"

Touch = tuple[Sequence[float], Sequence[float]]  # a frame's counts and their rest level: pressure, then the electrodes
Direction = list[float] | None  # the unit vector, or None if the network's answer has no direction


class DirectionNetwork:
    def __init__(self, model: Model, electrodes: int) -> None:
        session = model.open(NETWORK_FILE, {"counts": (1, 2, electrodes + 1)}, {"direction": (1, 3)})
        where = f"{model.name}/{NETWORK_FILE}"
        counts, rest = [2600.0, *range(3100, 3100 + 10 * electrodes, 10)], [2400.0] + [3200.0] * electrodes
        try:
            self._network = BoundNetwork(session, ["direction"], counts=[[counts, rest]])
            found = self.direction((counts, rest))
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(f"{where} does not turn float32 counts into a float32 direction: {error}") from None
        if found is None:
            raise InputError(f"{where} gives zeros or no numbers for a touch; expected a direction")
        self._takes_batches = self._batch_agrees([(counts, rest), ([counts[0], *counts[:0:-1]], rest)])

    def direction(self, touch: Touch) -> Direction:
        (vectors,) = self._network.run(counts=touch)
        return _unit(vectors.tolist()[0])

    def directions(self, touches: Sequence[Touch]) -> list[Direction]:
        return self._run_batch(touches) if self._takes_batches and touches else list(map(self.direction, touches))

    def _run_batch(self, touches: Sequence[Touch]) -> list[Direction]:
        counts = np.fromiter(chain.from_iterable(chain.from_iterable(touches)), np.float32)
        (vectors,) = self._network.run_batch(counts=counts.reshape(len(touches), 2, -1))
        return list(map(_unit, vectors.tolist()))

    def _batch_agrees(self, touches: Sequence[Touch]) -> bool:
        """A user's model need only take one frame, whatever shape it declares."""
        try:
            together = np.array(self._run_batch(touches), float)
            apart = np.array([self.direction(touch) for touch in touches], float)
        except Exception:  # ONNX Runtime's errors share no base class
            return False
        return together.shape == apart.shape and np.allclose(together, apart, atol=1e-5)


def _unit(vector: Sequence[float]) -> Direction:
    x, y, z = vector
    length = math.hypot(x, y, z)
    return [x / length, y / length, z / length] if 0 < length < math.inf else None
