"""Fit the emulator's finger to a real one: `python -m cellsense.simulator.force.fit data/force/trial1.csv`."""

import sys
from pathlib import Path

import numpy as np
import orjson

from cellsense.inference.force.presses import MIRRORED, Presses, read_trials
from cellsense.inference.force.rest import deformation
from cellsense.simulator.force.signal import FIT_FILE, KNEE, terms

RIDGE = 2e-5


def fit(paths: list[Path]) -> None:
    presses = Presses.of(read_trials(paths))
    pressure = presses.counts[:, 0, 0] - presses.counts[:, 1, 0]
    bent = np.array([deformation(frame, rest) for frame, rest in presses.counts])
    bent = np.arcsinh(bent / (KNEE * pressure[:, None]))
    bent = np.concatenate([bent, bent[:, np.array(MIRRORED[1:]) - 1]])
    directions = np.concatenate([presses.directions, presses.directions * [1, -1, 1]])
    design = terms(directions, np.tile(pressure, 2))
    weights = np.linalg.solve(design.T @ design + RIDGE * len(design) * np.eye(design.shape[1]), design.T @ bent)
    fitted = {
        "source": "Fitted to trial 1 of Alexis Georganopoulos's Robotic-Finger (GPL-3.0)",
        "r2": round(1 - ((design @ weights - bent) ** 2).sum() / ((bent - bent.mean(0)) ** 2).sum(), 3),
        "rest": presses.counts[:, 1].mean(0, dtype=float).round().tolist(),
        "weights": weights.round(2).tolist(),
    }
    FIT_FILE.write_bytes(orjson.dumps(fitted, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE))


if __name__ == "__main__":
    fit([Path(name) for name in sys.argv[1:]])
