"""Notes what each answer of `next` rested on, and what came of it. The robot waits for none of this."""

import asyncio
import math
import time
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from cellsense.app.hub import Hub
from cellsense.app.tasks import keep_running
from cellsense.app.workflows.pick.attempts import Row
from cellsense.app.workflows.pick.calls import CallLog, StoredCall, Which
from cellsense.app.workflows.pick.messages import NextReply
from cellsense.app.workflows.pick.pictures import Picture, picture_after, picture_chosen_from
from cellsense.app.workflows.pick.station import Station
from cellsense.core.clock import Clock, utc
from cellsense.core.commands import Refused, current_caller
from cellsense.core.encoding import to_json
from cellsense.inference.pick.spots import Spot

QUEUED_WRITES = 100
SETTLE_S = 2.0  # a reader waits this long at most for the writes that came before it
REPEATS_STORED_EVERY_S = 5.0
REPEAT_WITHIN_S = 60.0  # the same refusal after a longer time is a new one
CLEAR_WITHIN_S = 15.0  # after a report; then the next picture is taken whatever it shows
PICTURE_WITHIN_S = 60.0  # a later picture says nothing about the pick
PART_OF_A_CYCLE = ("stale", "blocked")  # after any other refusal the robot waits for a person
PART_FACTS = {"name", "length_mm", "height_mm", "revision"}
CALIBRATION_FACTS = {"mapping", "size_px", "floor_z_mm", "rim_z_mm", "outline", "descent"}


class CallRecorder:
    def __init__(self, station: Station, calls: CallLog, hub: Hub, clock: Clock) -> None:
        self._station, self._runner, self._calls = station, station.runner, calls
        self._hub, self._clock = hub, clock
        self.drops = 0  # writes that found the queue full
        self._writes: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue(QUEUED_WRITES)
        self._refusal: StoredCall | None = None  # the latest answer, if it was one
        self._refused_s = -math.inf
        self._unstored_repeats = False
        self._awaited: list[tuple[Spot, float]] = []  # reported picks, and from when a picture can show their effect
        self._new_result = asyncio.Event()
        self._runner.topic.listen(self._note_result)

    def issued(self, reply: NextReply, asked_s: float) -> None:
        """Call this before the pipeline looks for another pick."""
        self._store_repeats()
        self._refusal = None
        self._note(reply, asked_s)

    def refused(self, reply: NextReply, asked_s: float) -> None:
        """A robot that keeps asking makes one record, with a count."""
        if reply.status not in PART_OF_A_CYCLE:
            self._station.log.interrupt_cycle()
        if self._refusal and self._repeats(self._refusal, reply):
            self._refusal.count += 1
            self._refusal.ended_utc, self._unstored_repeats = utc(time.time()), True
        else:
            self._store_repeats()
            self._refusal = self._note(reply, asked_s)
            self._announce_refusals()
        self._refused_s = self._clock()

    def reported(self, attempt: Row, lag_s: float | None) -> None:
        if self._calls.budget_bytes:
            spot = Spot(attempt["id"], (attempt["x_px"], attempt["y_px"]), attempt["tile"], self._clock())
            self._awaited.append((spot, self._clock() + (lag_s or 0)))
            self._write(partial(self._add_report, attempt["id"], utc(time.time())))

    async def run(self) -> None:
        await asyncio.gather(*map(keep_running, (self._do_writes, self._take_next_pictures, self._count_repeats)))

    async def settle(self) -> None:
        """Wait until the calls so far can be read."""
        self._store_repeats()
        with suppress(TimeoutError):
            async with asyncio.timeout(SETTLE_S):
                await self._writes.join()

    def _note_result(self, result: object) -> None:
        if self._awaited:
            self._new_result.set()

    def _repeats(self, refusal: StoredCall, reply: NextReply) -> bool:
        before = refusal.reply["status"], refusal.reply["detail"], refusal.part["name"]
        now = reply.status, reply.detail, self._station.part.name
        return now == before and self._clock() - self._refused_s < REPEAT_WITHIN_S

    def _note(self, reply: NextReply, asked_s: float) -> StoredCall | None:
        if not self._calls.budget_bytes:
            return None
        caller, part, now_utc = current_caller(), self._station.part, utc(time.time())
        call = StoredCall(
            time_utc=now_utc,
            ended_utc=now_utc,
            link=caller.link,
            address=caller.address,
            reply=reply.model_dump(),
            model=self._runner.model.name,
            part=part.model_dump(include=PART_FACTS) | {"has_head": bool(part.head), "has_template": bool(part.taught)},
            calibration=self._calibration(),
        )
        # The picture is asked for at once, however far the writes are behind: the worker holds only the last one.
        picture = asyncio.create_task(self._from_worker(picture_chosen_from, asked_s))
        self._write(partial(self._add_call, call, picture))
        return call

    def _calibration(self) -> dict[str, Any] | None:
        if not (bin := self._station.calibration):
            return None
        facts = bin.model_dump(mode="json", include=CALIBRATION_FACTS)
        known_by = {"id": f"{zlib.crc32(to_json(facts)):08x}", "camera": self._station.camera}
        return known_by | facts | {"correction_mm": bin.correction_mm, "px_per_mm": round(bin.px_per_mm, 3)}

    async def _from_worker(self, function: Callable[..., Picture | None], *arguments: object) -> Picture | None:
        with suppress(Refused):  # the pipeline's own status says why it cannot be asked
            return await self._runner.run(function, *arguments)
        return None

    async def _take_next_pictures(self) -> None:
        while True:
            await self._new_result.wait()
            self._new_result.clear()
            result, now_s = self._runner.topic.latest, self._clock()
            self._awaited = [(spot, due_s) for spot, due_s in self._awaited if now_s < due_s + PICTURE_WITHIN_S]
            if result["status"] != "ok":
                continue
            for spot, due_s in list(self._awaited):
                ready = result["t_s"] > due_s + (0 if result["view"] == "clear" else CLEAR_WITHIN_S)
                if ready and (picture := await self._from_worker(picture_after, spot, result["view"])):
                    self._awaited.remove((spot, due_s))
                    self._write(partial(self._add_next_picture, spot.pick_id, picture))

    async def _count_repeats(self) -> None:
        while True:
            await asyncio.sleep(REPEATS_STORED_EVERY_S)
            self._store_repeats()
            if self._clock() - self._refused_s < REPEATS_STORED_EVERY_S:
                self._announce_refusals()

    def _store_repeats(self) -> None:
        if self._refusal and self._unstored_repeats:
            self._unstored_repeats = False
            self._write(partial(self._calls.save, self._refusal))

    def _announce_refusals(self) -> None:
        self._hub.announce(f"refusals/{self._runner.name}")

    def _write(self, write: Callable[[], Awaitable[None]]) -> None:
        try:
            self._writes.put_nowait(write)
        except asyncio.QueueFull:
            self.drops += 1

    async def _do_writes(self) -> None:
        await self._calls.remove_drafts()
        await self._calls.prune()  # the budget may have been lowered
        while True:
            write = await self._writes.get()
            try:
                await write()
                await self._calls.prune()
            finally:
                self._writes.task_done()

    async def _add_call(self, call: StoredCall, picture: Awaitable[Picture | None]) -> None:
        if pick_id := call.reply["pick_id"]:
            call.attempt = await self._station.log.find(pick_id)
        await self._save(call, "picture", await picture)

    async def _add_report(self, pick_id: int, reported_utc: str) -> None:
        if call := await self._calls.of_pick(pick_id):
            call.attempt, call.reported_utc = await self._station.log.find(pick_id) or call.attempt, reported_utc
            await self._calls.save(call)

    async def _add_next_picture(self, pick_id: int, picture: Picture) -> None:
        if call := await self._calls.of_pick(pick_id):
            await self._save(call, "next_picture", picture)

    async def _save(self, call: StoredCall, which: Which, picture: Picture | None) -> None:
        if picture and await self._calls.has_room():
            taken_s = time.time() - (self._clock() - picture.t_s)
            setattr(call, which, {"time_utc": utc(taken_s), "t_s": picture.t_s} | picture.facts)
            await self._calls.save(call, which, picture.jpeg)
        else:
            await self._calls.save(call)
