"""Runs a model's tracker network on one step after another."""

from math import isfinite

import numpy as np

from cellsense.core.errors import InputError
from cellsense.inference.cursor.inertia import STEP_SIZE, Moment
from cellsense.inference.model import BoundNetwork, Model

NETWORK_FILE = "tracker.onnx"
MOTION_SIZE = 9
MAX_STATE_SIZE = 4096
RESTING_STEP = [0.0] * 13 + [0.03, 0.0, 0.0, 0.0, 0.05, 0.01, 0.0]
UNUSABLE = f"the tracker gave no {MOTION_SIZE} finite numbers"

Motion = list[float]  # the network's answer for a step


class TrackerNetwork:
    def __init__(self, model: Model) -> None:
        where = f"{model.name}/{NETWORK_FILE}"
        inputs = {"step": (1, STEP_SIZE), "state": (1, None)}
        session = model.open(NETWORK_FILE, inputs, {"motion": (1, MOTION_SIZE), "next_state": (1, None)})
        size = next(tensor.shape[1] for tensor in session.get_inputs() if tensor.name == "state")
        if not isinstance(size, int) or size > MAX_STATE_SIZE:
            raise InputError(f"{where}: 'state' has the size {size}; expected a fixed one up to {MAX_STATE_SIZE}")
        self.state = self._first_state = np.zeros((1, size), np.float32)
        try:
            self._network = BoundNetwork(session, ["motion", "next_state"], step=[RESTING_STEP], state=self.state)
            usable = all(self._run(RESTING_STEP) for _ in range(3))
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(f"{where} fails on a sensor at rest: {error}") from None
        if not usable:
            raise InputError(f"{where} fails on a sensor at rest: {UNUSABLE}")
        self.state = self._first_state

    def judge(self, moment: Moment) -> Motion | None:
        """The answer for the step that ends at this moment. None if no step does, or if the answer is unusable."""
        if moment.first:
            self.state = self._first_state
        return self._run(moment.step.row) if moment.step else None

    def _run(self, row: list[float]) -> Motion | None:
        output, self.state = self._network.run(step=row, state=self.state)  # which it reads before it overwrites it
        motion: Motion = output.tolist()[0]
        if len(motion) != MOTION_SIZE or not isfinite(sum(motion)):
            self.state = self._first_state
            return None
        return motion
