"""Synthetic presses of a plate on a BioTac, from a small model that was fitted to a real finger."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, repeat
from pathlib import Path

import numpy as np
import orjson
from numpy.typing import NDArray

from cellsense.inference.force.files import LabelledFrame
from cellsense.inference.force.rest import FULL_SCALE, LOG_TO_COUNTS

FIT_FILE = Path(__file__).with_name("finger.json")
RATE_HZ = 100
FIRST_REST_S = 2.0
HELD_COUNTS = 300.0
NOISE_COUNTS = 0.7
PAC_REST, TAC_REST, TDC_REST = 2040, 2030, 2400
CENTRES = np.array([(x, y) for x in np.linspace(-0.9, 0.1, 5) for y in np.linspace(-0.9, 0.9, 9)])
REACH = 0.2
KNEE = 0.3  # the model gives asinh(deformation / (KNEE * pressure)), which tames the electrode under the plate

Array = NDArray[np.float64]


def terms(directions: Array, pressure: Array) -> Array:
    """The model's inputs: a patch for each part of the skin, alone and times the log of the pressure."""
    patches = np.exp(-((directions[:, None, :2] - CENTRES) ** 2).sum(2) / (2 * REACH**2))
    load = np.log(np.maximum(pressure[:, None], 50) / 250)
    patches /= patches.sum(1, keepdims=True)
    return np.hstack([patches, patches * load])


def touches(seed: int, electrodes: int = 19, rest_s: float = FIRST_REST_S) -> Iterator[LabelledFrame]:
    """Endless frames at 100 Hz, each with its true direction. An SP's five extra electrodes are made up."""
    random = np.random.default_rng(seed)
    return _frames(_presses(random, rest_s), electrodes, random)


def held_press(direction: Sequence[float]) -> Iterator[LabelledFrame]:
    """Endless frames of a plate that is held still."""
    second = np.tile(direction, (RATE_HZ, 1)), np.full(RATE_HZ, HELD_COUNTS)
    return _frames(repeat(second), 19, np.random.default_rng(0))


def _frames(
    presses: Iterable[tuple[Array, Array]], electrodes: int, random: np.random.Generator
) -> Iterator[LabelledFrame]:
    """What the finger reads under each press, which is a direction and a pressure for every frame."""
    fitted = orjson.loads(FIT_FILE.read_bytes())
    rest_pdc, *rest = fitted["rest"]
    wiring = np.arange(electrodes) % len(rest)
    rest_log, weights = np.log(np.divide(rest, FULL_SCALE - np.array(rest)))[wiring], np.array(fitted["weights"])
    ticks = count()
    for directions, pressure in presses:
        bent = np.sinh(terms(directions, pressure) @ weights)[:, wiring] * KNEE * pressure[:, None]
        levels = np.column_stack([rest_pdc + pressure, FULL_SCALE / (1 + np.exp(-rest_log - bent / LOG_TO_COUNTS))])
        counts = (levels + random.normal(0, NOISE_COUNTS, levels.shape)).round().astype(int)
        vibration = PAC_REST + 3 * np.gradient(pressure)[:, None] + random.normal(0, 5, (len(counts), electrodes + 3))
        for row, pac, direction, load in zip(counts, vibration.astype(int), directions, pressure, strict=True):
            pdc, *values = row.tolist()
            contact = True if load > 40 else None if load > 0 else False
            yield LabelledFrame(
                next(ticks) / RATE_HZ,
                pdc,
                values,
                pac.tolist(),
                TAC_REST,
                TDC_REST,
                direction=direction.tolist(),
                contact=contact,
            )


def _presses(random: np.random.Generator, rest_s: float) -> Iterator[tuple[Array, Array]]:
    aim = np.zeros(2)
    while True:
        directions, pressure, aim = _press(random, aim, rest_s)
        rest_s = random.uniform(0.7, 1.3)
        yield directions, pressure


def _press(random: np.random.Generator, aim: Array, rest_s: float) -> tuple[Array, Array, Array]:
    """The plate turns in the air, lands, rolls a little and lifts, within the tilts that the real presses had."""
    resting, pressing = round(rest_s * RATE_HZ), round(random.uniform(1.2, 2.6) * RATE_HZ)
    low, high = np.array([-0.7, -0.55]), np.array([0.0, 0.55])
    landing = random.uniform(low, high)
    lifting = np.clip(landing + random.normal(0, 0.25, 2), low, high)
    tilt = np.vstack([_glide(aim, landing, resting), _glide(landing, lifting, pressing)])
    tilt[:, 1] *= 1 + 0.6 * tilt[:, 0]  # the real presses kept nearer the middle toward the tip
    directions = np.column_stack([tilt, np.sqrt(1 - (tilt**2).sum(1))])
    swell = np.tanh(3 * np.sin(np.linspace(0, np.pi, pressing)) ** 2)
    peak = random.uniform(200, 520) * directions[resting:, 2]  # the finger's sides take less
    return directions, np.concatenate([np.zeros(resting), swell * peak]), lifting


def _glide(start: Array, end: Array, rows: int) -> Array:
    path: Array = start + np.outer(np.sin(np.linspace(0, np.pi / 2, rows)) ** 2, end - start)
    return path
