"""What EMG libraries share: a band's rows come in chunks, and are read in a process of their own."""

import time
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt, field_validator

from cellsense.core.errors import DeviceError
from cellsense.drivers.arrival import ArrivalClock
from cellsense.drivers.base import DeviceSettings
from cellsense.drivers.builders import EMG_LIMIT, MAX_EMG_HZ, MIN_CHANNELS, MIN_EMG_HZ, EmgRows
from cellsense.drivers.columns import MICROVOLTS, plain_unit
from cellsense.drivers.isolated import IsolatedDriver, Reader, Timeouts
from cellsense.drivers.samples import EMG_COLUMNS, EmgSample, Sample

MAX_CHANNELS = len(EMG_COLUMNS)
MARGIN_S = 0.5  # lets the process's own timeout, which knows the cause, come first


class BandSettings(DeviceSettings):
    channels: list[PositiveInt] | None = Field(None, min_length=MIN_CHANNELS, max_length=MAX_CHANNELS)
    """Which channels to use, counted from 1, in their order round the arm. By default all that are EMG."""
    rate: float | None = Field(None, ge=MIN_EMG_HZ, le=MAX_EMG_HZ)
    """Samples a second, if the source states none or a wrong one."""
    timeout_s: float = Field(0.8, ge=0.1, le=60)
    """How long without a sample is a fault."""
    open_timeout_s: float = Field(20.0, ge=0.1, le=120)
    """How long connecting may take."""

    @field_validator("channels")
    @classmethod
    def _each_once(cls, channels: list[int] | None) -> list[int] | None:
        if channels and len(set(channels)) < len(channels):
            raise ValueError("a channel is listed twice")
        return channels


class Band(NamedTuple):
    details: dict[str, Any]  # with its `name`
    rate_hz: float
    units: Sequence[str]  # one for each channel; what is no voltage is taken as counts
    emg_channels: Sequence[int]  # from 1
    chunks: Iterator[NDArray[Any]]  # a row for each sample; an empty chunk now and then while the band is silent

    @property
    def name(self) -> str:
        return str(self.details["name"])


class Chunk(NamedTuple):
    samples: list[Sample]
    not_numbers: int  # rows that were left out


Opener = Callable[[], AbstractContextManager[Band]]
SettingsT = TypeVar("SettingsT", bound=BandSettings)


class BandDriver(IsolatedDriver[SettingsT]):
    """A subclass gives `opener` and `source`."""

    sample_type = EmgSample

    @abstractmethod
    def opener(self) -> Opener:
        """It is pickled, and called in the band's process."""

    def timeouts(self) -> Timeouts:
        open_s, silence_s = self.settings.open_timeout_s, self.settings.timeout_s
        return Timeouts(open_s, open_s + MARGIN_S, silence_s + MARGIN_S)

    def reader(self) -> Reader:
        return partial(read_band, self.opener(), self.settings)

    def take(self, message: Chunk) -> None:
        if message.not_numbers:
            self.errors["not_numbers"] += message.not_numbers
        for sample in message.samples:
            self.emit(sample)


def read_band(open_band: Opener, settings: BandSettings) -> Generator[Any, None, None]:
    with open_band() as band:
        channels, rate_hz = _layout(band, settings)
        units = [plain_unit(band.units[number - 1]) for number in channels]
        in_volts = all(unit in MICROVOLTS for unit in units)
        divisors = np.array([MICROVOLTS[unit] if in_volts else 1 for unit in units], float)
        yield band.details | {"channels": channels, "band_rate_hz": rate_hz, "unit": "uV" if in_volts else "counts"}
        columns, clock = np.subtract(channels, 1), ArrivalClock(1 / rate_hz)
        builder = EmgRows(rate_hz, in_volts)
        heard_s, wait_s, not_numbers = time.monotonic(), settings.open_timeout_s, 0
        for chunk in band.chunks:
            now_s, rows = time.monotonic(), chunk[:, columns] / divisors
            rows = rows[(abs(rows) <= EMG_LIMIT[0]).all(axis=1)]
            not_numbers += len(chunk) - len(rows)
            if len(rows):
                samples: list[Sample] = []
                for t_s, row in zip(clock.times(now_s, len(rows)), rows.tolist(), strict=True):
                    samples += builder.add(t_s, dict(zip(EMG_COLUMNS, row, strict=False)))
                yield Chunk(samples, not_numbers)
                heard_s, wait_s, not_numbers = now_s, settings.timeout_s, 0
            elif not_numbers > settings.timeout_s * rate_hz:
                raise DeviceError(f"a channel of {band.name} gives no numbers; leave it out of `channels`")
            elif now_s - heard_s > wait_s and not len(chunk):
                raise DeviceError(f"{band.name} sent no EMG for {wait_s:g} s")


def _layout(band: Band, settings: BandSettings) -> tuple[list[int], float]:
    channels, rate_hz = list(settings.channels or band.emg_channels), settings.rate or band.rate_hz
    if not MIN_CHANNELS <= len(channels) <= MAX_CHANNELS:
        raise DeviceError(
            f"{band.name} has {len(channels)} EMG channels; choose {MIN_CHANNELS} to {MAX_CHANNELS} with `channels`"
        )
    if max(channels) > len(band.units):
        raise DeviceError(f"{band.name} has no channel {max(channels)}; expected 1 to {len(band.units)}")
    if not MIN_EMG_HZ <= rate_hz <= MAX_EMG_HZ:
        raise DeviceError(
            f"{band.name} states a rate of {rate_hz:g} Hz; expected {MIN_EMG_HZ} to {MAX_EMG_HZ}. "
            "If it is wrong, set `rate`"
        )
    return channels, rate_hz
