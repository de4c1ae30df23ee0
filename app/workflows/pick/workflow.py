"""The pick cell's workflow: it joins wizard, parts, cycle and teacher, and holds the commands for the history."""

import asyncio
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from cellsense.app.devices import Devices
from cellsense.app.hub import Hub
from cellsense.app.models import Models
from cellsense.app.runners.frames import FrameRunner
from cellsense.app.state import State
from cellsense.app.tasks import keep_running
from cellsense.app.transfers import Download, Uploads
from cellsense.app.worker import Offload
from cellsense.app.workflows import base
from cellsense.app.workflows.pick.attempts import SCHEMA
from cellsense.app.workflows.pick.cycle import CURED_BY_PARTS, OBSTACLES, Cycle
from cellsense.app.workflows.pick.messages import Identifier, PickResult
from cellsense.app.workflows.pick.parts import PartCommands
from cellsense.app.workflows.pick.station import Station, stored_model
from cellsense.app.workflows.pick.teacher import RATE_OVER, Teacher, write_examples
from cellsense.app.workflows.pick.template_commands import TemplateCommands
from cellsense.app.workflows.pick.wizard import Wizard
from cellsense.core.clock import Clock
from cellsense.core.commands import Empty, Message, command
from cellsense.inference.pick.pipeline import PickSettings

TRAINED_ATTEMPTS = 10_000
FORMER_DEFAULT_MODEL = "cylinders"  # a part that was picked with it has its head for that model
PRUNE_CHECK_S = 5.0
HISTORY_POINTS = 150
MIN_HISTORY_STEP = 20


class Rate(Message):
    attempts: int
    at_s: float
    rate: float


class History(Message):
    rates: list[Rate]


class Page(Message):
    before_id: Identifier = 2**31 - 1
    result: PickResult | None = None
    limit: int = Field(48, ge=1, le=500)


class Attempt(Message, extra="ignore"):
    id: int
    at_s: float
    way: Literal["best", "beside", "random"]
    x_mm: float
    y_mm: float
    score: float
    result: PickResult | None
    contact_z_mm: float | None
    set_aside: str | None


class Gallery(Message):
    attempts: list[Attempt]


class OfPick(Message):
    pick_id: Identifier


class Workflow(base.Workflow[PickSettings]):
    schema = SCHEMA

    def __init__(
        self,
        runner: FrameRunner,
        hub: Hub,
        state: State,
        devices: Devices,
        models: Models,
        uploads: Uploads,
        offload: Offload,
        clock: Clock,
    ) -> None:
        super().__init__(runner)
        self._offload = offload
        self._station = Station(runner, state, devices, models)
        self._teacher = Teacher(self._station, offload)
        self._wizard = Wizard(self._station, self._teacher, state, devices, uploads, offload)
        self._cycle = Cycle(self._station, self._wizard, self._teacher, hub, clock)
        parts = models.users[self.name] = PartCommands(self._station, self._teacher, models)
        templates = TemplateCommands(self._station, parts, devices, offload)
        self.helpers = self._wizard, parts, templates, self._teacher, self._cycle

    @classmethod
    async def kept_model(cls, name: str, state: State) -> str | None:
        return FORMER_DEFAULT_MODEL if await stored_model(state, name) == FORMER_DEFAULT_MODEL else None

    async def start(self) -> None:
        await self._station.load()
        await self._wizard.load()
        await self._teacher.start()
        await self._cycle.start()

    async def run(self) -> None:
        await asyncio.gather(*map(keep_running, (self._teacher.run, self._cycle.run, self._prune)))

    async def _prune(self) -> None:
        while True:
            await self._station.log.prune_if_due(self._station.part.name)
            await asyncio.sleep(PRUNE_CHECK_S)

    def health(self) -> dict[str, Any]:
        teacher, bin = self._teacher, self._station.calibration
        lag_s = self._cycle.spots.lag_s
        alert, banner = self._alert() or (None, None)
        return {
            "calibrated": bin is not None,
            "part": self._station.part.name,
            "parts": len(self._station.stored.parts),
            "attempts": teacher.attempts,
            "success_rate": teacher.rate,
            "rate_over": min(len(teacher.recent), RATE_OVER),
            "camera_lag_s": None if lag_s is None else round(lag_s, 2),
            "picks_per_hour": teacher.picks_per_hour,
            "drift": teacher.drift and teacher.drift.model_dump(),
            "correction_mm": bin and bin.correction_mm,
            "alert": alert,
            "banner": banner,
        }

    def recorded_topics(self) -> list[str]:
        return [self._cycle.topic.name]

    async def training_data(self, folder: Path) -> list[Path]:
        tiles = self._station.log.tiles(self._station.part.name)
        return [folder] if await self._offload(write_examples, tiles, TRAINED_ATTEMPTS, folder) else []

    @command("viewer")
    async def history(self, request: Empty) -> History:
        """The current part's success rate over time."""
        step = max(MIN_HISTORY_STEP, self._teacher.attempts // HISTORY_POINTS)
        return History(rates=[Rate(**row) for row in await self._station.log.history(self._station.part.name, step)])

    @command("viewer")
    async def attempts(self, request: Page) -> Gallery:
        """The current part's attempts, newest first."""
        rows = await self._station.log.page(self._station.part.name, request.before_id, request.result, request.limit)
        return Gallery(attempts=[Attempt(**row) for row in rows])

    @command("viewer")
    async def tile(self, request: OfPick) -> Download:
        """The picture around an attempt's aim."""
        return Download(await self._station.log.tile(request.pick_id), "image/jpeg")

    def _alert(self) -> tuple[str, str] | None:
        """What the operator should do now. The arm hides the bin in every cycle: that counts once `next` gives up."""
        view, obstacle = (self.runner.topic.latest or {}).get("view"), self._cycle.obstacle
        if self._wizard.draft.hover:
            return "hover", "Confirm or cancel the hover check: until then the robot does not descend."
        if not self._station.bin:
            return "uncalibrated", self._station.uncalibrated_because
        if view in ("moved", "resized"):
            return view, OBSTACLES[view][1]
        if obstacle and (obstacle in CURED_BY_PARTS or obstacle == view == "blocked"):
            return obstacle, OBSTACLES[obstacle][1]
        if (drift := self._teacher.drift) and drift.convincing:
            offset = f"{drift.x_mm:+.1f} mm in x and {drift.y_mm:+.1f} mm in y"
            return "drift", f"Correct the aim: the cup lands {offset} from it."
        if self._teacher.failing:
            return "failing", "Check the cup and the air: more picks failed in a row than chance explains."
        return None
