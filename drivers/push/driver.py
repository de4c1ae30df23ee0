"""Samples that a script sends to the daemon."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from math import inf
from statistics import median
from typing import Any

from pydantic import Field

from cellsense.core.commands import Done, Message, command
from cellsense.core.errors import DeviceError, InputError
from cellsense.drivers.builders import Builder
from cellsense.drivers.columns import Description
from cellsense.drivers.rows import RowReader, RowsDriver, RowsSettings
from cellsense.drivers.samples import Sample
from cellsense.drivers.source_clock import LATE_S, MAX_STEP_BACK_S, SourceClock

SILENCE_S = 2.0  # results are stale long before; this ends the stream
MAX_SAMPLES, MAX_KEYS = 2000, 100
SAMPLES_A_TURN = 10  # between two turns of the event loop
SLOWEST_STEP_S, TOO_FAST = 0.2, 20  # longer steps, which also outrun our clock this many times, are not in seconds


class Push(Message):
    samples: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_SAMPLES)
    """In the order of their times, each with the columns of its kind's CSV files."""


class Pushed(Done):
    accepted: int
    late: int
    """How many of them were over a second old. They are processed and recorded, but their results are `stale`."""


class PushDriver(RowsDriver[RowsSettings]):
    """Any script that sends tactile, IMU or EMG samples over REST or the WebSocket."""

    Settings = RowsSettings
    waits_for_sender = True

    def __init__(self, name: str, settings: RowsSettings, deliver: Callable[[Sample], None]) -> None:
        super().__init__(name, settings, deliver)
        self._clock = SourceClock()
        self._lock = asyncio.Lock()
        self._count = 0
        self._last = inf, 0.0  # the newest stamp, and when it arrived
        self._leapt = False
        self._refusal: str | None = None

    async def stream(self) -> None:
        while True:
            count = self._count
            await asyncio.sleep(SILENCE_S)
            if self._count == count:
                self.start_over()
                raise DeviceError(self._refusal or f"nothing is being pushed to /api/v1/devices/{self.name}/push")

    @command(logged=False)
    async def push(self, request: Push) -> Pushed:
        """Take samples. If one of them cannot be read, none is taken."""
        arrived_s = time.monotonic()
        async with self._lock:
            try:
                self._refusal = None
                return await self._take(request.samples, arrived_s)
            except InputError as error:
                self.errors["refused_pushes"] += 1
                self._refusal = f"the last push was refused: {error}"
                self._note_fault(DeviceError(self._refusal))
                raise

    async def _take(self, samples: Sequence[dict[str, Any]], arrived_s: float) -> Pushed:
        readers, rows, stamps_s = [], [], []
        for at, sample in enumerate(samples):
            try:
                readers.append(reader := _reader(self.kind, self.description, tuple(sample)))
                stamp_s, row = reader.read(list(sample.values()))
            except InputError as error:
                raise InputError(f"samples.{at}: {error}") from None
            rows.append(row)
            stamps_s.append(stamp_s if reader.timed else (self._count + at) / (self.settings.rate or 1))
            await _take_turns(at)
        self._check_times(stamps_s, arrived_s)
        self._count += len(rows)
        times, problem = self._clock.times(arrived_s, stamps_s), None
        for at, (reader, row, (t_s, age_s)) in enumerate(zip(readers, rows, times, strict=True)):
            try:
                self.emit_row(reader, row, stamps_s[at], t_s, age_s)
            except InputError as error:  # the samples after it may clear it
                problem = error
            await _take_turns(at)
        if problem:
            raise problem
        return Pushed(accepted=len(rows), late=sum(age_s > LATE_S for _, age_s in times))

    def _check_times(self, stamps_s: list[float], arrived_s: float) -> None:
        steps_s = [after - before for before, after in pairwise(stamps_s)]
        for at, step_s in enumerate(steps_s, 1):
            if step_s < -MAX_STEP_BACK_S:
                raise InputError(f"samples.{at}: t_s goes back from {stamps_s[at - 1]:g} to {stamps_s[at]:g}")
        last_stamp_s, last_arrived_s = self._last
        self._last = stamps_s[-1], arrived_s
        leaps = stamps_s[0] - last_stamp_s > max(TOO_FAST * (arrived_s - last_arrived_s), SLOWEST_STEP_S)
        if leaps and self._leapt and not steps_s:  # a single leap only shows that the sample before was held up
            steps_s = [stamps_s[0] - last_stamp_s]
        self._leapt = leaps
        if (step_s := median(steps_s or [0])) > SLOWEST_STEP_S:
            advice = 'for another unit, set columns = "t_s:ms"'
            raise InputError(
                f"t_s rises by {step_s:g} a sample; expected seconds, and 5 samples a second or more; {advice}"
            )


@lru_cache(maxsize=64)
def _reader(kind: type[Builder], description: Description, keys: tuple[str, ...]) -> RowReader:
    if len(keys) > MAX_KEYS:
        raise InputError(f"it has {len(keys)} keys; the limit is {MAX_KEYS}")
    reader = RowReader.of(kind, description, description.by_header(keys), keys)
    if not (reader.timed or description.rate_hz):
        raise InputError("the column 't_s' is missing; send it, in seconds, or give the device a rate")
    return reader


async def _take_turns(at: int) -> None:
    if at % SAMPLES_A_TURN == SAMPLES_A_TURN - 1:
        await asyncio.sleep(0)
