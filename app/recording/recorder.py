"""Hands what happens in the cell to the writer's process. It never makes a stream wait."""

import asyncio
import logging
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from cellsense.app.devices import Devices
from cellsense.app.dispatch import describe
from cellsense.app.hub import Hub
from cellsense.app.journal import Journal, Tape, monotonic_epoch_ns
from cellsense.app.recording.contents import Contents, Recordable
from cellsense.app.recording.writer import Plan, Progress, write_recording
from cellsense.app.runners.base import Runner
from cellsense.app.settings import RecorderSettings
from cellsense.app.state import State
from cellsense.core.commands import Refused
from cellsense.core.process import Child
from cellsense.drivers.recording.format import CUT_SHORT

log = logging.getLogger(__name__)

BATCH_S = 0.05
MAX_UNSENT_BYTES = 64 << 20
SHUT_DOWN = "CellSense was shut down"
KILLED = "CellSense was killed, the power failed, or this is a backup's copy of a running recording"


class Recorder:
    def __init__(
        self,
        settings: RecorderSettings,
        state: State,
        hub: Hub,
        devices: Devices,
        journal: Journal,
        recordable: Recordable,
    ) -> None:
        self.folder: Path | None = None  # of the recording in progress
        self._settings, self._state, self._hub, self._journal = settings, state, hub, journal
        self._devices, self._recordable = devices, recordable
        self._topics: list[str] = []
        self._endings: list[Callable[[], None]] = []
        self._progress = Progress(0, 0, 0)
        self._error: str | None = None
        self._started_s = 0.0
        self._stopping = False
        self._stop_cause: str | None = None
        self._task: asyncio.Task[None] | None = None

    def health(self) -> dict[str, Any]:
        return {
            "name": self.folder and self.folder.name,
            "topics": self._topics if self.folder else [],
            "seconds": round(time.monotonic() - self._started_s, 1) if self.folder else 0,
            "bytes": self._progress.total_bytes,
            "missed_frames": self._progress.missed_frames,
            "error": self._error,
        }

    async def start(self, folder: Path, topics: list[str]) -> None:
        """A pipeline brings along all that its replay needs."""
        topics, limits = topics or self._recordable.default_topics(), self._settings
        contents = await asyncio.to_thread(self._recordable.contents, topics)  # a schema is slow to make, once
        if self.folder:
            raise Refused(f"{self.folder.name} is being recorded; stop that first")
        plan = Plan(folder, contents.schemas, contents.pipelines, int(limits.quota_mb * (1 << 20)), limits.drop_oldest)
        self.folder, self._topics, self._error, self._stopping = folder, topics, None, False
        self._progress, self._started_s = Progress(0, 0, 0), time.monotonic()
        begun = asyncio.Event()
        self._task = asyncio.create_task(self._record(plan, contents, begun))
        await begun.wait()
        if self._error:
            raise Refused(self._error)

    async def stop(self, cause: str | None = None) -> None:
        """Returns once everything is on the disk. A `cause` marks the recording as cut short."""
        if self._task:
            if not self._stopping:
                self._stopping, self._stop_cause = True, cause
            await asyncio.wait([self._task])

    async def _record(self, plan: Plan, contents: Contents, begun: asyncio.Event) -> None:
        note = plan.folder / CUT_SHORT
        try:
            await self._state.write(note, KILLED.encode())  # ahead of time, since a kill gives no chance to
            cause = await self._run_writer(plan, contents, begun)
        except OSError as error:
            cause = error.strerror or str(error)
        with suppress(OSError):
            await asyncio.to_thread(_close_folder, plan.folder, begun.is_set(), cause or self._stop_cause)
        if cause:  # shown only now, when another recording can start
            self._error = (
                f"the recording {plan.folder.name} {'stopped' if begun.is_set() else 'did not start'}: {cause}"
            )
            log.error("%s", self._error)
        self.folder = None
        self._hub.announce("recordings")
        begun.set()

    async def _run_writer(self, plan: Plan, contents: Contents, begun: asyncio.Event) -> str | None:
        """Returns the cause, if it ended before it was asked to."""
        child = await Child.start(write_recording, plan, niceness=5)
        feeding = None
        try:
            while isinstance(report := await child.receive(), Progress):
                self._progress = report
                feeding = feeding or asyncio.create_task(self._feed(child, plan, contents, begun))
            return await feeding if report is None and feeding else str(report)
        except EOFError:
            return "the writer's process ended"
        finally:
            if feeding:
                feeding.cancel()
            self._untap()
            await child.kill()

    async def _feed(self, child: Child, plan: Plan, contents: Contents, begun: asyncio.Event) -> str | None:
        """Returns the cause, if it had to stop early."""
        tape = self._tap(plan.folder.name, contents)
        try:
            await self._send_batches(child, tape, contents, begun)
        except Exception as error:  # a plug-in's snapshot can fail in any way
            return describe(error, self._state.folder)[1]
        finally:
            self._untap()
            child.send(tape.take())
            child.send(None)
        return None if self._stopping else "the disk cannot keep up"

    async def _send_batches(self, child: Child, tape: Tape, contents: Contents, begun: asyncio.Event) -> None:
        states = await self._record_states(contents.runners)
        begun.set()
        part_bytes, rotated = self._settings.part_mb * (1 << 20), self._progress
        while not self._stopping and child.unsent_bytes < MAX_UNSENT_BYTES:  # with holes, it would replay wrongly
            await asyncio.sleep(BATCH_S)
            child.send(tape.take())
            progress = self._progress
            if progress.part_bytes > part_bytes and progress.total_bytes - rotated.total_bytes > part_bytes:
                tape.add("", None)
                self._hub.announce("recordings")  # a new part, for which the quota may remove an old one
                states, rotated = await self._record_states(contents.runners), progress
        states.cancel()

    async def _record_states(self, runners: dict[str, Runner]) -> asyncio.Task[None]:
        """Light pipelines' at once, before another sample comes. Heavy ones answer when they can."""

        async def record(heavy: bool) -> None:
            for runner in runners.values():
                if runner.cls.heavy == heavy:
                    with suppress(Refused):  # a pipeline records its state itself once it works again
                        await runner.record_state()

        await record(heavy=False)
        return asyncio.create_task(record(heavy=True))

    def _tap(self, recording: str, contents: Contents) -> Tape:
        tape = self._journal.recording = Tape(recording, contents.runners, monotonic_epoch_ns())
        for name, topic in self._hub.topics.items():
            if name in contents.schemas and contents.holds_pictures(name):
                self._endings.append(self._devices.listen_to_frames(name, partial(tape.add, name)))
            elif name in contents.schemas:  # as a listener, so that recording alone makes nothing `wanted`
                self._endings.append(topic.listen(partial(tape.add_latest, topic)))
        return tape

    def _untap(self) -> None:
        self._journal.recording = None
        while self._endings:
            self._endings.pop()()


def _close_folder(folder: Path, begun: bool, cause: str | None) -> None:
    if not begun:
        shutil.rmtree(folder)
    elif cause:
        (folder / CUT_SHORT).write_text(cause, encoding="utf-8")
    else:
        (folder / CUT_SHORT).unlink()
