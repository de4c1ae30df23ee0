"""Keeps one pipeline live: feeds it, publishes its results, and says so when it has none."""

import logging
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import orjson
from pydantic import BaseModel

from cellsense.app.tasks import to_the_end
from cellsense.core.commands import Done, Empty, Refused, command, commands_of
from cellsense.core.encoding import to_json
from cellsense.core.rate import RateMeter
from cellsense.drivers.recording.format import Entry
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields
from cellsense.inference.replay import Replay
from cellsense.inference.stage import PipelineClass, Stage, no_answer

if TYPE_CHECKING:
    from cellsense.app.cell import Cell
    from cellsense.app.runners.companion import CompanionRunner

log = logging.getLogger(__name__)

T = TypeVar("T")

STALE_AFTER_S = 0.75  # with the time between checks, still within a second
REPEAT_STATUS_S = 0.5


class Runner(ABC):
    def __init__(self, cell: "Cell", stage: Stage, model: Model) -> None:
        self.cell = cell
        self.name = stage.topic
        self.cls = stage.cls
        self.settings: Any = stage.settings
        self.commands = commands_of(self.cls)
        self.model = model
        self.topic = cell.hub.topic(self.name)
        self.companions: dict[str, CompanionRunner] = {}
        self.running = True
        self.fault: str | None = None  # why it cannot answer now
        self.last_error: str | None = None
        self.drops = 0
        self.restarts = 0
        self._stage = stage
        self._state: Fields = {}  # what a new pipeline starts from
        self._rate = RateMeter()
        self._latencies_s: deque[float] = deque(maxlen=200)
        self._fed_s = self._answered_s = self._answered_sample_s = float("-inf")

    @abstractmethod
    async def _ask(self, function: Callable[..., T], *args: Any) -> T:
        """Call `function(stage, *args)` where the stage lives."""

    @abstractmethod
    async def _load(self, model: Model, state: Fields | None = None) -> Fields:
        """Returns the new pipeline's snapshot, from before any sample."""

    @abstractmethod
    def observe(self, result: Fields) -> None: ...

    async def prepare(self) -> None:
        self.running = await self.cell.state.get(f"running/{self.name}", True)
        self._state = await self.cell.state.get(f"kept/{self.name}", {})

    async def supervise(self) -> None:  # noqa: B027
        """Runs for as long as the cell does."""

    async def run(self, function: Callable[..., T], *args: Any) -> T:
        """Call `function(pipeline, *args)`, which must leave the pipeline as it was: only commands are replayed."""
        answer: T = await to_the_end(self._ask(_with_pipeline, function, *args))
        return answer

    async def call(self, name: str, request: BaseModel) -> Any:
        """Carry out one of the pipeline's commands."""
        if self.commands[name].access == "viewer":
            return await to_the_end(self._ask(Stage.call, name, request))
        return await to_the_end(self._change(name, request))

    async def _change(self, name: str, request: BaseModel) -> Any:
        before, reply, self._state = await self._ask(_call_between_snapshots, name, request)
        self._journal("command", command=name, request=request.model_dump(mode="json"))
        if before != _lasting(self.cls, self._state):
            await self._store(self._state)
        return reply

    async def keep_state(self) -> None:
        """Store what samples have taught the pipeline. What a command changes is stored before its reply."""
        if self.cls.persistent and not self.fault:
            await self._store(await to_the_end(self._ask(Stage.snapshot)))

    async def _store(self, state: Fields) -> None:
        await self.cell.state.put(f"kept/{self.name}", orjson.Fragment(_lasting(self.cls, state)))

    async def swap(self, model: Model) -> None:
        snapshot = await self._load(model, self._state if self.fault else None)
        self.model, self.fault = model, None
        self._journal_state(snapshot)

    async def record_state(self) -> None:
        """Put in the recording all that a replay needs to carry on from here."""
        if self.name in self.cell.recorder.pipelines:
            self._journal_state(await self._ask(Stage.snapshot))

    def _journal_state(self, snapshot: Fields) -> None:
        self.cell.recorder.attach(self.name, self.model)
        self._journal("state", settings=self.settings.model_dump(mode="json"), snapshot=snapshot, running=self.running)

    async def replay(self, entry: Entry) -> None:
        self._fed_s = time.monotonic()
        if (result := await self._ask(Replay.apply, entry)) and self.running:
            self._publish(result, self._fed_s)

    @command()
    async def start(self, request: Empty) -> Done:
        """Resume the pipeline."""
        await self.cell.state.put(f"running/{self.name}", True)
        self._set_running(True)
        return Done()

    @command()
    async def stop(self, request: Empty) -> Done:
        """Pause the pipeline until `start`, across restarts too. This does not stop the robot."""
        self._set_running(False)  # first, since a slow or full disk must not keep anyone from pausing
        await self.cell.state.put(f"running/{self.name}", False)
        self._set_running(False)  # again, in case an earlier `start` was still waiting for the disk
        return Done()

    def _set_running(self, running: bool) -> None:
        for runner in (self, *self.companions.values()):
            if runner.running != running:
                runner.running = running
                runner._journal("running", running=running)
                runner.check(time.monotonic())

    def check(self, now_s: float) -> None:
        """Publish a status in place of results that are not coming."""
        if problem := self._problem(now_s):
            latest = self.topic.latest
            if not latest or latest["status"] != problem[0] or now_s - self.topic.published_s > REPEAT_STATUS_S:
                self.topic.publish(no_answer(self.cls, self.name, self.model.name, now_s, *problem))

    def _problem(self, now_s: float) -> tuple[str, str] | None:
        if not self.running:
            return "stopped", "paused by an operator"
        if self.fault:
            return "fault", self.fault
        return ("stale", cause) if (cause := self._staleness(now_s)) else None

    def _staleness(self, now_s: float) -> str | None:
        """Why the newest result is too old, if it is."""
        if now_s - self._fed_s <= STALE_AFTER_S:
            return None
        device = self.cell.devices[self.settings.device]
        return f"no samples from {device.name}" + (f": {device.last_error}" if device.state == "fault" else "")

    def health(self, now_s: float) -> dict[str, Any]:
        latest, latencies = self.topic.latest or {}, sorted(self._latencies_s) or [0.0]
        return {
            "kind": self.cls.kind,
            "device": self.settings.device,
            "running": self.running,
            "state": latest.get("status", "stale"),
            "detail": latest.get("detail"),
            "model": self.model.name,
            "rate_hz": self._rate.hz(now_s),
            "results": self._rate.count,
            "latency_ms": round(latencies[len(latencies) // 2] * 1000, 3),
            "latency_p99_ms": round(latencies[len(latencies) * 99 // 100] * 1000, 3),
            "drops": self.drops,
            "restarts": self.restarts,
            "last_error": self.last_error,
        }

    def _publish(self, result: Fields, arrived_s: float) -> None:
        self.topic.publish(result)
        self._answered_s = now_s = self.topic.published_s
        self._answered_sample_s = arrived_s
        self._rate.tick(now_s)
        self._latencies_s.append(now_s - arrived_s)

    def _failure(self, t_s: float, error: Exception) -> Fields:
        self._note(error)
        return no_answer(self.cls, self.name, self.model.name, t_s, "fault", self.last_error)

    def _note(self, error: Exception) -> None:
        if str(error) != self.last_error:
            log.warning("%s: %s", self.name, error, exc_info=None if isinstance(error, ValueError | Refused) else error)
        self.last_error = str(error)

    def _journal(self, event: str, **facts: Any) -> None:
        self.cell.recorder.journal(self.name, {"event": event, **facts})


def _with_pipeline(stage: Stage, function: Callable[..., T], *args: Any) -> T:
    return function(stage.pipeline, *args)


def _call_between_snapshots(stage: Stage, name: str, request: BaseModel) -> tuple[bytes, Any, Fields]:
    return _lasting(stage.cls, stage.snapshot()), stage.call(name, request), stage.snapshot()


def _lasting(cls: PipelineClass, state: Fields) -> bytes:
    return to_json({key: state[key] for key in cls.persistent})
