"""`next` and `outcome`: the two calls of a robot's program."""

import asyncio
import random
import time
from base64 import b64encode
from collections import deque
from dataclasses import dataclass

from cellsense.app.workflows.pick.attempts import Report, Row
from cellsense.app.workflows.pick.messages import NextReply, NextRequest, OutcomeReply, OutcomeRequest, PickStatus
from cellsense.app.workflows.pick.station import Station
from cellsense.app.workflows.pick.teacher import Teacher
from cellsense.app.workflows.pick.wizard import Wizard
from cellsense.core.commands import Refused, command
from cellsense.core.errors import InputError
from cellsense.inference.pick.bin import Descent
from cellsense.inference.pick.choice import Aim, Failure, Obstacle, Way, choose
from cellsense.inference.pick.heights import KEPT_CONTACTS, Contact, Contacts

REPEATABLE_FOR_S = 10.0  # a restarted robot program counts from 1 again, and must not get an old answer
AVOIDED_SPOTS = 48
AVOIDED_WITHOUT_AIR = 4  # the spots were not to blame then
OBSTACLES: dict[Obstacle, tuple[PickStatus, str]] = {
    "uncalibrated": ("uncalibrated", "Calibrate: this camera has no calibration."),
    "resized": (
        "uncalibrated",
        "Calibrate again, or restore the resolution: the picture is not of the calibrated size.",
    ),
    "moved": ("uncalibrated", "Put the bin back, or calibrate again: the bin or the camera has moved."),
    "blocked": ("blocked", "Clear the view: something hides the bin."),
    "unreachable": ("blocked", "Shake or refill the bin: what is left lies by the walls, or has failed where it lies."),
    "empty": ("empty", "Refill the bin: it is empty."),
}


@dataclass(frozen=True, slots=True)
class Issued:
    reply: NextReply
    at_s: float


class Cycle:
    def __init__(self, station: Station, wizard: Wizard, teacher: Teacher) -> None:
        self._station, self._wizard, self._teacher = station, wizard, teacher
        self._runner = station.runner
        self.topic = station.cell.hub.topic(f"{self._runner.name}.attempts")
        self.obstacle: Obstacle | None = None  # why the last `next` gave no pick
        self._newest: Issued | None = None
        self._aimed_by: tuple[object, ...] = ()
        self._failures: deque[Failure] = deque(maxlen=AVOIDED_SPOTS)
        self._contacts: deque[Contact] = deque(maxlen=KEPT_CONTACTS)

    async def start(self) -> None:
        stored = self._station.stored
        self._aimed_by = self._aiming()
        recent = await self._station.log.since(stored.part, stored.aimed_after_id, AVOIDED_SPOTS)
        failed = [row for row in recent if row["result"] == "fail" and not row["set_aside"]]
        self._failures.extend(Failure((row["x_px"], row["y_px"]), row["tile"]) for row in reversed(failed))
        for attempt in reversed(recent):
            self._note_contact(attempt)

    @command("controller", logged=False)
    async def next(self, request: NextRequest) -> NextReply:
        """Where to pick, from a picture that arrives after this call. The attempt is stored before the answer."""
        status: PickStatus
        async with self._station.turn:
            try:
                return await self._answer(request.request_id)
            except TimeoutError as error:
                status, detail = "stale", str(error)
            except (Refused, InputError) as error:
                status, detail = "fault" if self._runner.running else "stopped", str(error)
        return NextReply(status=status, request_id=request.request_id, detail=detail)

    @command("controller", logged=False)
    async def outcome(self, request: OutcomeRequest) -> OutcomeReply:
        """What came of a pick. Saying it again changes nothing."""
        report = await self._station.log.report(request)
        attempt = report.attempt
        if self._newest and self._newest.reply.pick_id == request.pick_id:
            self._newest = None
        if report.first and attempt["result"] != "aborted" and attempt["way"] != "hover":
            self._publish(report)
            if attempt["part"] == self._station.part.name:
                await self._take_note(report)
        return OutcomeReply(pick_id=request.pick_id, result=attempt["result"])

    async def _answer(self, request_id: int) -> NextReply:
        if not self._runner.running:
            raise Refused("paused by an operator")
        if self._aimed_by != (aiming := self._aiming()):
            self._aimed_by, self._newest = aiming, None
            self._failures.clear()
            self._contacts.clear()
        newest = self._newest
        if newest and newest.reply.request_id == request_id and time.monotonic() - newest.at_s < REPEATABLE_FOR_S:
            return newest.reply
        self._newest = None
        if hover := self._wizard.draft.hover:
            aim = Aim(hover.pixel, hover.x_mm, hover.y_mm, 0.0, b"", bare_floor=True)
            return await self._issue(request_id, "hover", aim, Descent(z_start_mm=hover.z_mm, z_limit_mm=hover.z_mm))
        bin, way = self._station.bin, self._teacher.way()
        found = await self._look(way) if bin else "uncalibrated"
        if bin and isinstance(found, Aim):
            return await self._issue(request_id, way, found, bin.descent)
        assert isinstance(found, str)
        self.obstacle = found
        status, detail = OBSTACLES[found]
        detail = detail if bin else self._station.uncalibrated_because
        return NextReply(status=status, request_id=request_id, detail=detail)

    async def _look(self, way: Way) -> Aim | Obstacle:
        """An arm close to the camera can look like a bin that has moved, so both get time to pass."""
        await self._station.tell_pipeline()
        await self._runner.call("touch", Contacts(contacts=list(self._contacts)))
        deadline_s = time.monotonic() + self._runner.settings.blocked_wait_s
        while True:
            choice = await self._runner.fresh(choose, list(self._failures), way, random.getrandbits(32))
            self._failures = deque((spot for spot in self._failures if spot not in choice.forgiven), AVOIDED_SPOTS)
            if choice.found not in ("blocked", "moved") or time.monotonic() >= deadline_s:
                return choice.found
            await asyncio.sleep(0.02)

    async def _issue(self, request_id: int, way: str, aim: Aim, descent: Descent) -> NextReply:
        pick_id = await self._station.log.add(self._station.part.name, way, aim)
        place = {"x_mm": aim.x_mm, "y_mm": aim.y_mm, "score": round(aim.score, 4)} | descent.model_dump()
        reply = NextReply(status="ok", request_id=request_id, pick_id=pick_id, **place)
        self._newest, self.obstacle = Issued(reply, time.monotonic()), None
        return reply

    async def _take_note(self, report: Report) -> None:
        attempt = report.attempt
        if attempt["result"] == "fail":
            self._failures.append(Failure((attempt["x_px"], attempt["y_px"]), attempt["tile"]))
        while report.set_aside and len(self._failures) > AVOIDED_WITHOUT_AIR:
            self._failures.popleft()
        self._note_contact(attempt)
        await self._teacher.count(attempt["result"] == "success")

    def _note_contact(self, attempt: Row) -> None:
        """A cup that reached the floor or its limit, or never came down, says nothing about the parts."""
        bin, z_mm = self._station.bin, attempt["contact_z_mm"]
        if bin and z_mm is not None and max(bin.floor_z_mm, bin.descent.z_limit_mm) + 1 < z_mm < bin.descent.z_start_mm:
            self._contacts.append((attempt["x_mm"], attempt["y_mm"], z_mm))

    def _publish(self, report: Report) -> None:
        """For recordings, which can be trained on."""
        facts = {key: report.attempt[key] for key in ("id", "part", "x_mm", "y_mm", "score", "result", "contact_z_mm")}
        lesson = {"teaches": bool(report.attempt["teaches"]), "set_aside": report.set_aside}
        self.topic.publish(
            {"t_s": time.monotonic(), **facts, **lesson, "jpeg": b64encode(report.attempt["tile"]).decode()}
        )

    def _aiming(self) -> tuple[object, ...]:
        """When this changes, earlier answers, failures and heights no longer apply."""
        stored = self._station.stored
        return stored.part, stored.aimed_after_id, stored.bin and stored.bin.model_dump(), self._wizard.draft.hover
