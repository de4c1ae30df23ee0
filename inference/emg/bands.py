"""Makes the signal of any band look like a Myo's: eight channels of small counts at 200 Hz, with no offset or hum."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from cellsense.drivers.builders import MIN_CHANNELS
from cellsense.drivers.samples import EMG_COLUMNS
from cellsense.inference.emg.signal import CHANNELS, RAW_RANGE, RAW_RATE_HZ, Rows, Values

HIGH_PASS_HZ = 12.0  # below this lie offsets, drift and the movement of electrodes
MAINS_HZ, HARMONICS, NOTCH_HZ = (50, 60), (1, 2, 3), 1.0
LOUDEST_COUNTS = 50.0  # the RMS of a Myo's loudest channel in a firm gesture
ONLY_RINGS = f"serves only rings of {CHANNELS} channels"


class Band(BaseModel, frozen=True, allow_inf_nan=False):
    """A band other than a Myo."""

    channels: int = Field(ge=MIN_CHANNELS, le=len(EMG_COLUMNS))
    counts_per_unit: float = Field(gt=0)


class Converter:
    """Takes samples in the band's own unit and rate."""

    def __init__(self, first: Sequence[float], rate_hz: float) -> None:
        self.rate_hz = rate_hz
        self._offsets = np.array(first, float)
        self._step = _filter_step(rate_hz)
        self._state = np.zeros((len(self._step), len(first)))
        self._mixing = _mixing(len(first))
        self._due = 1.0

    def push(self, channels: Sequence[float]) -> Values | None:
        """Eight filtered values, if a sample at 200 Hz is due.

        Samples are picked, not averaged. That keeps the power above 100 Hz, which is most of a muscle's.
        """
        self._state[0] = channels - self._offsets
        self._state = self._step @ self._state
        due = self._due >= 1 - 1e-9
        self._due += RAW_RATE_HZ / self.rate_hz - due
        return self._mixing @ self._state[0] if due else None

    def snapshot(self) -> dict[str, Any]:
        return {
            "rate_hz": self.rate_hz,
            "offsets": self._offsets.tolist(),
            "state": self._state.tolist(),
            "due": self._due,
        }

    @classmethod
    def restored(cls, snapshot: dict[str, Any]) -> "Converter":
        converter = cls(snapshot["offsets"], snapshot["rate_hz"])
        converter._state[:], converter._due = snapshot["state"], snapshot["due"]
        return converter


def convert(values: Values, rate_hz: float) -> Values:
    """A whole recording."""
    converter = Converter(values[0].tolist(), rate_hz)
    return np.array([row for row in map(converter.push, values) if row is not None])


def as_counts(converted: Values, counts_per_unit: float) -> Rows:
    counts: Rows = np.rint(converted * counts_per_unit).clip(*RAW_RANGE).astype(np.int64)
    return counts


def _filter_step(rate_hz: float) -> Values:
    """The matrix that takes a sample and the filter's delays to its output and the next delays.

    A notch at 0 Hz is the high-pass filter.
    """
    notches = [(mains * harmonic, NOTCH_HZ) for mains in MAINS_HZ for harmonic in HARMONICS]
    step = np.eye(1)
    for frequency, width in [(0, HIGH_PASS_HZ), *(each for each in notches if each[0] < rate_hz / 2)]:
        radius, cosine = np.exp(-2 * np.pi * width / rate_hz), np.cos(2 * np.pi * frequency / rate_hz)
        zeros, poles = radius * np.array([1, -2 * cosine, 1]), np.array([-2 * radius * cosine, radius**2])
        section, rows = np.eye(len(step) + 2), np.ix_([0, -2, -1], [0, -2, -1])
        section[rows] = np.column_stack([[zeros[0], *(zeros[1:] - poles * zeros[0])], [1, *-poles], [0, 1, 0]])
        earlier = np.eye(len(section))
        earlier[:-2, :-2] = step
        step = section @ earlier
    return step


def _mixing(channels: int) -> Values:
    """Fewer than eight channels are each repeated, and of more than eight some neighbours are summed."""
    mixing = np.zeros((CHANNELS, channels))
    places = np.arange(max(CHANNELS, channels))
    mixing[places * CHANNELS // len(places), places * channels // len(places)] = 1
    scaled: Values = mixing / np.sqrt(mixing.sum(axis=1, keepdims=True))
    return scaled
