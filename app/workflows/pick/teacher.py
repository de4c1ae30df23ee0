"""Learns from the stored attempts as they come, and decides when to try something other than the best spot."""

import asyncio
import random
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from cellsense.app.worker import Offload
from cellsense.app.workflows.pick.attempts import DRIFT, RUN_OF_FAILURES, Row, StoredTiles
from cellsense.app.workflows.pick.station import Station, Stored
from cellsense.core.commands import Done, Empty, Message, Refused, command
from cellsense.drivers.jpeg import from_jpeg
from cellsense.inference.model import Model
from cellsense.inference.pick.bin import Bin
from cellsense.inference.pick.choice import Way
from cellsense.inference.pick.learning import Landing, better_head, find_landing, teachable
from cellsense.inference.pick.scorer import Head, Scorer
from cellsense.inference.pick.tiles import Attempts

EXAMPLES = 1500  # the head learns from this many of the latest attempts
RATE_OVER = 50
PACE_OVER_S = 600
GOOD_RATE = 0.8
STRUGGLING_EXPLORE = 0.5  # the extra share of picks beside the best spot, for each point below the good rate
STUDY_EVERY = (15, 100)  # attempts: soon at first, then less and less often
CHECK_EVERY_S = 1.0


class Drift(Message):
    x_mm: float
    y_mm: float
    """How far from its aim the cup lands, in the robot's frame."""
    convincing: bool
    """Whether the outcomes show it beyond chance. Only then is the correction offered."""
    first_id: int
    """The earliest attempt that showed it."""
    attempts: int


class Teacher:
    def __init__(self, station: Station, offload: Offload) -> None:
        self._station, self._offload = station, offload
        self.attempts = self.successes = 0
        self.recent: list[Row] = []
        self.drift: Drift | None = None
        self._news = asyncio.Event()
        self._studied: tuple[object, ...] = ()
        self._unstudied = 0

    async def start(self) -> None:
        """Also after a change of part."""
        part = self._station.part.name
        self.attempts, self.successes = await self._station.log.tally(part)
        self.recent, self.drift = await self._station.log.recent(part), None

    @property
    def rate(self) -> float | None:
        latest = [row["result"] == "success" for row in self.recent[:RATE_OVER]]
        return sum(latest) / len(latest) if latest else None

    @property
    def picks_per_hour(self) -> int:
        """Successes, over the last ten minutes or as much of them as the latest attempts span."""
        now_s = time.time()
        span_s = min(max(now_s - self.recent[-1]["at_s"], 1), PACE_OVER_S) if self.recent else PACE_OVER_S
        picked = sum(row["result"] == "success" and row["at_s"] >= now_s - span_s for row in self.recent)
        return round(3600 * picked / span_s)

    @property
    def failing(self) -> bool:
        return bool(self.recent) and self.recent[0]["set_aside"] == RUN_OF_FAILURES

    def way(self) -> Way:
        """Picks beside the best spot are what tells a cup that lands left of its aim from one that lands right."""
        shortfall = max(0.0, GOOD_RATE - (self.rate or 0)) if len(self.recent) >= RATE_OVER / 2 else 0.0
        explore = self._station.runner.settings.explore
        return "beside" if explore and random.random() < explore + STRUGGLING_EXPLORE * shortfall else "best"

    async def count(self, success: bool) -> None:
        self.attempts += 1
        self.successes += success
        self._unstudied += 1
        self.recent = await self._station.log.recent(self._station.part.name)
        self._news.set()

    async def run(self) -> None:
        station = self._station
        while True:
            async with station.lock:
                with suppress(Refused):  # the pipeline's own status says why it cannot be told
                    await station.tell_pipeline()
            await self.study_if_due()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), CHECK_EVERY_S)
            self._news.clear()

    async def study_if_due(self) -> None:
        station = self._station
        due = self._unstudied >= min(max(self.attempts // 6, STUDY_EVERY[0]), STUDY_EVERY[1])
        if (due or self._studied != self._subject()) and (bin := station.bin) and not station.runner.fault:
            await self._study(bin)

    @command()
    async def correct_drift(self, request: Empty) -> Done:
        """Shift every aim against the drift that the outcomes show. The attempts that showed it no longer train."""
        async with self._station.changing() as stored:
            drift, bin = self.drift, self._station.bin
            if not (drift and drift.convincing and bin):
                raise Refused("the outcomes show no drift to correct")
            x_mm, y_mm = bin.correction_mm
            stored.bin = bin.model_copy(update={"correction_mm": (x_mm - drift.x_mm, y_mm - drift.y_mm)})
            await self.aim_anew(stored)
        return Done()

    async def aim_anew(self, stored: Stored) -> None:
        """For a change of calibration. Attempts made while the cup was known to land elsewhere no longer train."""
        stored.aimed_after_id = await self._station.log.newest_id()
        if (drift := self.drift) and drift.convincing:
            await self._station.log.set_aside(stored.part, range(drift.first_id, stored.aimed_after_id + 1), DRIFT)
        self.drift = None

    def _subject(self) -> tuple[object, ...]:
        station = self._station
        return station.part.name, station.part.model, station.stored.aimed_after_id

    async def _study(self, bin: Bin) -> None:
        station, part = self._station, self._station.part
        subject, self._unstudied = self._subject(), 0
        head, landing, ids = part.head, None, list[int]()
        if self.attempts:
            tiles, after_id = station.log.tiles(part.name), station.stored.aimed_after_id
            head, landing, ids = await self._offload(study, station.runner.model, part.head, tiles, after_id)
        self._studied = subject
        if subject == self._subject():
            first_id = self.drift.first_id if self.drift and self.drift.convincing else None
            self.drift = _in_millimetres(landing, bin, ids, first_id) if landing else None
        if head != part.head:
            async with station.changing() as stored:
                if subject == self._subject():
                    stored.parts[part.name] = station.part.model_copy(update={"head": head})


def study(
    model: Model, head: Head | None, tiles: StoredTiles, after_id: int
) -> tuple[Head | None, Landing | None, list[int]]:
    """The part's new head, where the cup lands, and the attempts after `after_id` that show it.

    While the cup lands away from its aim, outcomes do not belong to their tiles, so the head is left as it is.
    """
    examples, latest = tiles.examples(EXAMPLES), tiles.since(after_id)
    if not examples:
        return head, None, []
    tile_px = len(from_jpeg((latest or examples)[0]["tile"]))
    scorer, recent = Scorer(model, tile_px, head), as_attempts(latest, tile_px)
    landing = find_landing(scorer, recent) if teachable(recent.success) else None
    if not (landing and landing.convincing) and teachable((taught := as_attempts(examples, tile_px)).success):
        head = better_head(scorer, taught) or head
    return head, landing, [row["id"] for row in latest]


def write_examples(tiles: StoredTiles, limit: int, folder: Path) -> bool:
    """As tile folders for a training job. Says whether there were any."""
    if examples := tiles.examples(limit):
        as_attempts(examples).write(folder)
    return bool(examples)


def as_attempts(rows: list[Row], tile_px: int | None = None) -> Attempts:
    return Attempts.decode([(row["tile"], row["result"] == "success") for row in reversed(rows)], tile_px)


def _in_millimetres(landing: Landing, bin: Bin, ids: list[int], first_id: int | None) -> Drift:
    landed_px = bin.mapping.to_pixels(bin.centre_mm, bin.floor_z_mm) + np.array(landing.offset_px)
    x_mm, y_mm = (bin.mapping.to_mm(landed_px, bin.floor_z_mm)[0] - bin.centre_mm).round(1)
    first_id = first_id or ids[-1]
    return Drift(x_mm=x_mm, y_mm=y_mm, convincing=landing.convincing, first_id=first_id, attempts=len(ids))
