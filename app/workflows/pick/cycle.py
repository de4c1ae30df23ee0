"""`next` and `outcome`: the two calls of a robot's program."""

import asyncio
import random
import time
from base64 import b64encode
from collections import deque
from contextlib import suppress
from dataclasses import asdict

from cellsense.app.hub import Hub
from cellsense.app.runners.freshness import STALE_AFTER_S
from cellsense.app.tasks import shield
from cellsense.app.workflows.pick.alarms import CURED_BY_PARTS, STATUSES, explain
from cellsense.app.workflows.pick.asking import Asking, Repeatable, RequestKey
from cellsense.app.workflows.pick.attempts import LATE_PICTURE, Report, Row
from cellsense.app.workflows.pick.call_recorder import CallRecorder
from cellsense.app.workflows.pick.messages import NextReply, NextRequest, OutcomeReply, OutcomeRequest
from cellsense.app.workflows.pick.station import Station
from cellsense.app.workflows.pick.teacher import Teacher
from cellsense.app.workflows.pick.wizard import Wizard
from cellsense.core.clock import Clock
from cellsense.core.commands import Refused, command, current_caller
from cellsense.core.errors import InputError
from cellsense.inference.pick.bin import Descent
from cellsense.inference.pick.choice import Aim, Choice, Obstacle, Way, choose, choose_again, compare_again
from cellsense.inference.pick.heights import KEPT_CONTACTS, Contact, Contacts
from cellsense.inference.pick.shift import UNMOVED
from cellsense.inference.pick.spots import KEPT_SPOTS, Comparison, Spot, Spots

ANSWER_S = 1.5  # what `next` may take beyond `blocked_wait_s`
WATCH_EVERY_S = 0.1
# An arm close to the camera can look like a bin that has moved, and a part may match in the next picture.
PASSING = ("blocked", "moved", "reserved", "unmatched")
TOO_LATE = "no answer was ready in time: the computer or its disk is overloaded"


class Cycle:
    def __init__(
        self, station: Station, wizard: Wizard, teacher: Teacher, calls: CallRecorder, hub: Hub, clock: Clock
    ) -> None:
        self._station, self._wizard, self._teacher, self._clock = station, wizard, teacher, clock
        self._runner, self._calls, self._hub = station.runner, calls, hub
        self.topic = self._hub.topic(f"{self._runner.name}.attempts")
        self.obstacle: Obstacle | None = None  # why the last `next` gave no pick
        self.spots = Spots()
        self._repeatable = Repeatable(clock)
        self._aimed_by: tuple[object, ...] = ()
        self._contacts: deque[Contact] = deque(maxlen=KEPT_CONTACTS)
        self._sent_contacts: list[Contact] = []
        self._outdated: list[int] = []  # picks aimed by a late picture, which are yet to be set aside
        self._unpublished: list[int] = []  # and those that are, but which recordings have not heard of
        self._watched_s = float("-inf")
        self._shift = UNMOVED  # where the bin stood at the last look

    async def start(self) -> None:
        stored = self._station.stored
        self._aimed_by = self._aiming()
        for row in reversed(await self._station.log.since(stored.part, stored.aimed_after_id, KEPT_SPOTS)):
            self._note_contact(row)
            if not row["set_aside"]:
                at_s = self._clock() - max(time.time() - row["at_s"], 0)
                pixel = row["x_px"], row["y_px"]
                self.spots.add(Spot(row["id"], pixel, row["tile"], at_s, result=row["result"], reported_s=at_s))

    async def run(self) -> None:
        while True:
            await asyncio.sleep(WATCH_EVERY_S)
            with suppress(Refused):  # the pipeline's own status says why it cannot be asked
                await self.watch()

    async def watch(self) -> None:
        """Follow the live pictures between requests: to time the changes at the spots, and to see a refill."""
        if self._watched_s == self._runner.topic.published_s or self._station.lock.locked():
            return
        self._watched_s = self._runner.topic.published_s
        if self.obstacle in CURED_BY_PARTS:
            choice = await self._runner.run(choose_again, self.spots.avoided(self._clock()), self._way())
            if choice and isinstance(choice.found, Aim) and not choice.found.doubtful:
                self.obstacle = None
        if awaited := self.spots.awaited(self._clock()):
            self._take_in(await self._runner.run(compare_again, awaited))
        await self._set_outdated_aside()

    @command("controller", logged=False)
    async def next(self, request: NextRequest) -> NextReply:
        """Where to pick, from a picture that arrives after this call. The attempt is stored before the answer."""
        caller = current_caller()
        asking = Asking(RequestKey(caller.link, caller.address, request.request_id), self._clock())
        try:
            async with asyncio.timeout(self._runner.settings.blocked_wait_s + ANSWER_S):
                await shield(self._answer(asking))
        except TimeoutError as error:
            asking.refuse("stale", str(error) or TOO_LATE)
        except (Refused, InputError) as error:
            asking.refuse("fault" if self._runner.running else "stopped", str(error))
        reply = asking.answer or asking.refuse("stale", TOO_LATE)
        if reply.status != "ok":
            self._calls.refused(reply, asking.asked_s)
        return reply

    @command("controller", logged=False)
    async def outcome(self, request: OutcomeRequest) -> OutcomeReply:
        """What came of a pick. Saying it again changes nothing."""
        reported_s = self._clock()
        report = await self._station.log.report(request)
        attempt = report.attempt
        self._repeatable.remove(attempt["id"])
        if report.first and attempt["way"] != "hover":
            self.spots.report(attempt["id"], attempt["result"], reported_s)
            self._calls.reported(attempt, self.spots.lag_s)
            self._announce()
            self._report_end(attempt)
            if attempt["result"] != "aborted":
                self._publish(report)
                await self._learn(report)
        return OutcomeReply(pick_id=request.pick_id, result=attempt["result"])

    async def _answer(self, asking: Asking) -> None:
        async with self._station.lock:
            try:
                await self._look_for_answer(asking)
            finally:
                await self._withdraw(asking)

    async def _look_for_answer(self, asking: Asking) -> None:
        """Look at picture after picture, until an answer is ready while its picture is still fresh."""
        wait_until_s = asking.asked_s + self._runner.settings.blocked_wait_s
        deadline_s = wait_until_s + ANSWER_S
        wait_until_s += min(self.spots.lag_s or 0, ANSWER_S / 2)  # a late camera is also late to show the arm leave
        while self._clock() < wait_until_s and self.spots.picture_is_behind(self._clock()):
            await self._look("best")
        while self._clock() < deadline_s and not asking.answer:
            found = await self._try(asking)
            self._require_running()
            if asking.answer or not found:
                continue
            if isinstance(found, NextReply):
                self._hand_out(asking, found)
            elif found not in PASSING or self._clock() >= wait_until_s:
                self.obstacle = found
                asking.refuse(STATUSES[found], explain(self._station, found))

    async def _try(self, asking: Asking) -> NextReply | Obstacle | None:
        """The answer by one picture, unless that has grown too old meanwhile."""
        self._require_running()
        self._forget_what_no_longer_applies()
        if hover := self._wizard.draft.hover:
            aim = Aim(hover.pixel, hover.x_mm, hover.y_mm, 0.0, b"", bare_floor=True)
            descent = Descent(z_start_mm=hover.z_mm, z_limit_mm=hover.z_mm)
            return self._repeatable.find(asking.key) or await self._store(asking, "hover", aim, descent)
        if not (bin := self._station.bin):
            return "uncalibrated"
        way = self._way()
        choice = await self._look(way)
        fresh_until_s = choice.comparison.t_s + STALE_AFTER_S
        if choice.shift != self._shift:  # earlier picks keep clear of the walls only where those were
            self._shift = choice.shift
            self._repeatable.clear()
            await self._withdraw(asking)
        pick = asking.stored or self._repeatable.find(asking.key)
        if not (pick and pick.pick_id in choice.comparison.unchanged):
            if not isinstance(choice.found, Aim):
                return choice.found
            if asking.answer or self._clock() > fresh_until_s:
                return None
            pick = await self._store(asking, way, choice.found, bin.descent)
        return pick if self._clock() <= fresh_until_s else None

    def _way(self) -> Way:
        """A taught grip is never varied."""
        return "best" if self._station.part.taught else self._teacher.way()

    async def _look(self, way: Way) -> Choice:
        await self._station.tell_pipeline()
        if (contacts := list(self._contacts)) != self._sent_contacts:
            await self._runner.call("touch", Contacts(contacts=contacts))
            self._sent_contacts = contacts
        choice = await self._runner.fresh(choose, self.spots.avoided(self._clock()), way, random.getrandbits(32))
        self._take_in(choice.comparison)
        if not isinstance(choice.found, Aim) or (self._runner.topic.latest or {}).get("view") != "clear":
            await self._runner.fresh_result()  # alarms and a refusal's detail are read from it, so it must come first
        return choice

    async def _store(self, asking: Asking, way: str, aim: Aim, descent: Descent) -> NextReply:
        await self._withdraw(asking)
        part = self._station.part
        pick_id = await self._station.log.add(part.name, way, aim)
        place = {"x_mm": aim.x_mm, "y_mm": aim.y_mm, "score": round(aim.score, 4)} | descent.model_dump()
        ids = {"request_id": asking.key.request_id, "pick_id": pick_id, "part_number": part.number}
        asking.stored = NextReply(status="ok", part=part.name, **ids, **place, **asdict(aim.pose))
        if way != "hover":
            self.spots.add(Spot(pick_id, aim.pixel, aim.tile_jpeg, self._clock(), aim.doubtful))
            self._announce()
        return asking.stored

    async def _withdraw(self, asking: Asking) -> None:
        """A pick that no robot was given is no attempt, and must not reserve its part."""
        if asking.stored and (pick_id := asking.stored.pick_id):
            asking.stored = None
            self.spots.remove(pick_id)
            await self._station.log.withdraw(pick_id)
            self._announce()

    def _hand_out(self, asking: Asking, pick: NextReply) -> None:
        asking.answer, self.obstacle = pick, None
        if pick is asking.stored:
            asking.stored = None
            self._repeatable.add(asking.key, pick)
            if pick.z_limit_mm != pick.z_start_mm:  # they are equal only in the hover check, which is no pick
                self._calls.issued(pick, asking.asked_s)

    def _require_running(self) -> None:
        if not self._runner.running:
            raise Refused("paused by an operator")

    def _forget_what_no_longer_applies(self) -> None:
        if self._aimed_by != (aiming := self._aiming()):
            self._aimed_by = aiming
            self._repeatable.clear()
            self._contacts.clear()
            self.spots.clear()

    def _take_in(self, comparison: Comparison | None) -> None:
        if comparison:
            self._outdated += self.spots.update(comparison)

    async def _set_outdated_aside(self) -> None:
        while self._outdated:
            self._unpublished.append(pick_id := self._outdated.pop())
            await self._station.log.set_aside(self._station.part.name, range(pick_id, pick_id + 1), LATE_PICTURE)
            self._announce()

    async def _learn(self, report: Report) -> None:
        attempt = report.attempt
        if attempt["part"] == self._station.part.name:
            if report.set_aside:
                self.spots.excuse_failures()
            self._note_contact(attempt)
            await self._teacher.count(attempt["result"] == "success")

    def _announce(self) -> None:
        self._hub.announce(f"attempts/{self._runner.name}")

    def _report_end(self, attempt: Row) -> None:
        part = self._station.stored.parts.get(attempt["part"])
        facts = {key: attempt[key] for key in ("result", "part", "x_mm", "y_mm")}
        number = part.number if part else None
        self._hub.report(self._runner.name, "pick_ended", pick_id=attempt["id"], part_number=number, **facts)

    def _note_contact(self, attempt: Row) -> None:
        """A cup that reached the floor or its limit, or never came down, says nothing about the parts."""
        bin, z_mm = self._station.bin, attempt["contact_z_mm"]
        if bin and z_mm is not None and max(bin.floor_z_mm, bin.descent.z_limit_mm) + 1 < z_mm < bin.descent.z_start_mm:
            self._contacts.append((attempt["x_mm"], attempt["y_mm"], z_mm))

    def _publish(self, report: Report) -> None:
        """For recordings, which can be trained on."""
        facts = {key: report.attempt[key] for key in ("id", "part", "x_mm", "y_mm", "score", "result", "contact_z_mm")}
        training = {"teaches": bool(report.attempt["teaches"]), "set_aside": report.set_aside + self._unpublished}
        self._unpublished = []
        self.topic.publish(
            {"t_s": self._clock(), **facts, **training, "jpeg": b64encode(report.attempt["tile"]).decode()}
        )

    def _aiming(self) -> tuple[object, ...]:
        """When this changes, earlier answers, spots and heights no longer apply."""
        stored = self._station.stored
        calibration = stored.aimed_after_id, stored.bin and stored.bin.model_dump(), self._wizard.draft.hover
        return self._station.part.number, *calibration
