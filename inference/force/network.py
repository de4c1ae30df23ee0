"""Runs a model's direction network on one frame at a time."""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cellsense.core.errors import InputError
from cellsense.inference.force.rest import Level
from cellsense.inference.model import Model, Runtime

NETWORK_FILE = "direction.onnx"


class DirectionNetwork:
    """Its input and output are bound once, because handing them over takes longer than the network itself."""

    def __init__(self, model: Model, electrodes: int) -> None:
        counts, direction = np.zeros((1, 2, electrodes + 1), np.float32), np.zeros((1, 3), np.float32)
        # On one thread of the CPU whatever [onnx] says: a GPU would keep its copy of the first bound input.
        on_cpu = replace(model, runtime=Runtime())
        session = on_cpu.open(NETWORK_FILE, {"counts": counts.shape}, {"direction": direction.shape})
        level = struct.Struct(f"{electrodes + 1}f")
        self._put_frame = partial(level.pack_into, counts.data, 0)
        self._put_rest = partial(level.pack_into, counts.data, level.size)
        self._direction = direction.data.cast("B").cast("f")
        self._rest: Level | None = None
        where = f"{model.name}/{NETWORK_FILE}"
        try:
            binding = session.io_binding()
            binding.bind_cpu_input("counts", counts)
            binding.bind_output("direction", "cpu", 0, np.float32, direction.shape, direction.ctypes.data)
            self._run = partial(session.run_with_iobinding, binding)
            found = self.direction([2600, *range(3100, 3100 + 10 * electrodes, 10)], [2400.0] + [3200.0] * electrodes)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(f"{where} does not turn float32 counts into a float32 direction: {error}") from None
        if found is None:
            raise InputError(f"{where} gives zeros or no numbers for a touch; expected a direction")

    def direction(self, counts: Sequence[float], rest: Level) -> list[float] | None:
        """The unit vector, or None if the network's answer has no direction."""
        if rest is not self._rest:  # it holds still throughout a touch
            self._rest = rest
            self._put_rest(*rest)
        self._put_frame(*counts)
        self._run()
        x, y, z = self._direction
        length = math.hypot(x, y, z)
        return [x / length, y / length, z / length] if 0 < length < math.inf else None
