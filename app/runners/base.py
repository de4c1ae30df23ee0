"""Passes samples, commands and models to one pipeline, and publishes its results or the reason that it has none."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import isfinite
from typing import Any, NoReturn, TypeVar

from pydantic import BaseModel

from cellsense.app.devices import Devices
from cellsense.app.hub import Hub
from cellsense.app.journal import Journal
from cellsense.app.runners.freshness import Freshness
from cellsense.app.runners.kept import KeptState, persistent_part
from cellsense.app.runners.meter import Meter
from cellsense.app.state import State
from cellsense.app.tasks import shield
from cellsense.core.clock import Clock
from cellsense.core.commands import NotFound, commands_of
from cellsense.drivers.recording.format import Entry
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields
from cellsense.inference.replay import Replay
from cellsense.inference.stage import Stage, no_answer

T = TypeVar("T")

REPEAT_STATUS_S = 0.5


class Runner(ABC):
    def __init__(
        self, stage: Stage, model: Model, hub: Hub, devices: Devices, journal: Journal, state: State, clock: Clock
    ) -> None:
        self.name, self.cls, self.model = stage.topic, stage.cls, model
        self.settings: Any = stage.settings
        self.commands = commands_of(self.cls)
        self.topic = hub.topic(self.name)
        self.companions: dict[str, Runner] = {}
        self.running = True
        self.fault: str | None = None  # why it cannot answer now
        self._stage, self._hub, self._devices, self._journal, self._clock = stage, hub, devices, journal, clock
        self._snapshot: Fields = {}  # what a new pipeline starts from
        self._kept = KeptState(state, self.name, self.cls)
        self._meter = Meter(self.name)
        self._freshness = Freshness(devices, self.settings.device, clock)
        self._status_s = 0.0

    @abstractmethod
    async def _ask(self, function: Callable[..., T], *args: Any) -> T:
        """Call `function(stage, *args)` where the stage lives."""

    @abstractmethod
    async def _load(self, model: Model, snapshot: Fields | None = None) -> Fields:
        """Returns the new pipeline's snapshot, from before any sample."""

    @abstractmethod
    def observe(self, result: Fields) -> None: ...

    async def prepare(self) -> None:
        self._snapshot = await self._kept.load()

    async def supervise(self) -> None:  # noqa: B027
        """Runs for as long as the cell does."""

    async def run(self, function: Callable[..., T], *args: Any) -> T:
        """Call `function(pipeline, *args)`, which must leave the pipeline as it was: only commands are replayed."""
        answer: T = await shield(self._ask(_with_pipeline, function, *args))
        return answer

    async def call(self, name: str, request: BaseModel) -> Any:
        """Carry out one of the pipeline's commands."""
        if self.commands[name].access == "viewer":
            return await shield(self._ask(Stage.call, name, request))
        return await shield(self._change(name, request))

    async def _change(self, name: str, request: BaseModel) -> Any:
        before, reply, self._snapshot = await self._ask(_call_between_snapshots, name, request)
        self._journal.event(self.name, "command", command=name, request=request.model_dump(mode="json"))
        await self._kept.store_change(name, before, self._snapshot)
        return reply

    async def keep_state(self) -> None:
        """Store what samples have taught the pipeline. What a command changes is stored before its reply."""
        if self.cls.persistent and not self.fault:
            await shield(self._keep_state())

    async def _keep_state(self) -> None:
        """Nothing yields between the snapshot and the write's place in the queue, so it undoes no later command."""
        self._snapshot = await self._take_snapshot()
        await self._kept.store(self._snapshot)

    async def swap(self, model: Model) -> None:
        snapshot = await self._load(model, self._snapshot if self.fault else None)
        self.model, self.fault = model, None
        self._record(snapshot)

    async def record_state(self) -> None:
        """Put in the recording all that a replay needs to carry on from here."""
        if self._journal.recording_of(self.name):
            self._record(await self._take_snapshot())

    async def state(self) -> Fields:
        """What a replay needs, beside the model, to carry on from here."""
        return self._state_with(await self._take_snapshot())

    async def _take_snapshot(self) -> Fields:
        return await self._ask(Stage.snapshot)

    def _state_with(self, snapshot: Fields) -> Fields:
        return {"settings": self.settings.model_dump(mode="json"), "snapshot": snapshot, "running": self.running}

    def _record(self, snapshot: Fields) -> None:
        self._journal.model(self.name, self.model)
        self._journal.event(self.name, "state", **self._state_with(snapshot))

    async def replay(self, entry: Entry) -> None:
        fed_s = self._freshness.fed()
        if (result := await self._ask(Replay.apply, entry)) and self.running:
            self._publish(result, fed_s)

    def set_running(self, running: bool) -> None:
        for runner in (self, *self.companions.values()):
            if runner.running != running:
                runner.running = running
                self._journal.event(runner.name, "running", running=running)
                runner.check()

    def check(self) -> None:
        """Publish a status in place of results that are not coming."""
        if problem := self._problem():
            latest, now_s = self.topic.latest, self._clock()
            if not latest or latest["status"] != problem[0] or now_s - self._status_s > REPEAT_STATUS_S:
                self._status_s = now_s
                self.topic.publish(self._no_answer(now_s, *problem))

    def _problem(self) -> tuple[str, str] | None:
        if not self.running:
            return "stopped", "paused by an operator"
        if self.fault:
            return "fault", self.fault
        return ("stale", cause) if (cause := self._freshness.staleness()) else None

    @property
    def has_answered(self) -> bool:
        """Whether the pipeline has given a result since the daemon started."""
        return isfinite(self._freshness.answered_s)

    def health(self) -> dict[str, Any]:
        latest = self.topic.latest or {}
        return {
            "kind": self.cls.kind,
            "device": self.settings.device,
            "running": self.running,
            "state": latest.get("status", "stale"),
            "detail": latest.get("detail"),
            "model": self.model.name,
        } | self._meter.health(self._clock())

    def _publish(self, result: Fields, sample_arrived_s: float) -> None:
        self.topic.publish(result)
        self._freshness.answered(sample_arrived_s)
        self._meter.result(sample_arrived_s, self._freshness.answered_s)

    def _no_answer(self, t_s: float, status: str, detail: str) -> Fields:
        return no_answer(self.cls, self.name, self.model.name, t_s, status, detail)


class Runners(dict[str, Runner]):
    """A cell's pipelines, by name."""

    def __missing__(self, name: str) -> NoReturn:
        raise NotFound(f"there is no pipeline {name[:80]!r}; expected one of {', '.join(self)}")

    def with_companions(self) -> list[Runner]:
        return [each for runner in self.values() for each in (runner, *runner.companions.values())]


def _with_pipeline(stage: Stage, function: Callable[..., T], *args: Any) -> T:
    return function(stage.pipeline, *args)


def _call_between_snapshots(stage: Stage, name: str, request: BaseModel) -> tuple[bytes, Any, Fields]:
    return persistent_part(stage.cls, stage.snapshot()), stage.call(name, request), stage.snapshot()
