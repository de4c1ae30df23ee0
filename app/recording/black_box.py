"""Keeps the last seconds of every stream at hand, and saves them as a recording when something goes wrong."""

import asyncio
import shutil
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from cellsense.app.devices import Devices
from cellsense.app.dispatch import describe
from cellsense.app.files import move_durably
from cellsense.app.hub import EVENTS, Hub
from cellsense.app.journal import Item, Journal, Tape, monotonic_epoch_ns
from cellsense.app.recording.contents import Contents, Recordable
from cellsense.app.recording.library import Started
from cellsense.app.recording.pictures import take_pictures
from cellsense.app.recording.quota import expire_black_box, fit_black_box
from cellsense.app.recording.recent import Recent, Segment, pack_batch, spool, write_spooled
from cellsense.app.recording.writer import Plan
from cellsense.app.runners.base import Runner, Runners
from cellsense.app.settings import BlackBoxSettings
from cellsense.app.state import State
from cellsense.app.tasks import keep_running
from cellsense.app.worker import Offload
from cellsense.core.commands import Message, Refused, command
from cellsense.core.encoding import to_json
from cellsense.drivers.recording.format import BLACK_BOX, INPUT, JOURNAL, MODEL
from cellsense.drivers.samples import FrameNotice

MB = 1 << 20
DAY_S = 86_400
BATCH_S = 0.25
EXPIRE_EVERY_S = 600.0
AFTERMATH_S = 2.0  # what follows an alarm is part of its story
SAVE_EVERY_SHARE = 0.5  # of the memory's reach. An alarm that has to wait so long is still in it
WRONG_FROM_THE_START_S = 0.5
# Alarms that no stream would explain. One of them is the black box's own.
NOT_IN_THE_STREAMS = {
    "disk_full",
    "state_damaged",
    "recording_cut",
    "training_failed",
    "link_down",
    "duplicate_name",
    "uncalibrated",
    "hover_check",
}


class SaveBlackBox(Message):
    cause: str = Field("Saved by hand", min_length=1, max_length=300)
    """What happened, to show in the list of recordings."""


class BlackBox:
    def __init__(
        self,
        settings: BlackBoxSettings,
        state: State,
        hub: Hub,
        journal: Journal,
        devices: Devices,
        runners: Runners,
        recordable: Recordable,
        offload: Offload,
    ) -> None:
        self._settings, self._state, self._hub, self._journal = settings, state, hub, journal
        self._devices, self._runners, self._recordable, self._offload = devices, runners, recordable, offload
        self._recent = Recent(settings.seconds, settings.memory_mb * MB)
        self._contents = Contents({}, {})
        self._causes: dict[str, None] = {}  # of the alarms that wait to be saved, in order
        self._alarmed = asyncio.Event()
        self._saving = asyncio.Lock()
        self.error: str | None = None  # why the last save failed

    def health(self) -> dict[str, Any]:
        return {
            "devices": self._kept_devices(),
            "seconds": round(self._recent.reach_s(time.monotonic()), 1),
            "bytes": self._recent.size_bytes,
            "error": self.error,
        }

    async def run(self) -> None:
        if self._kept_devices():
            self._hub.topic(EVENTS).listen(partial(self._hear, time.monotonic()))
        await asyncio.gather(*map(keep_running, (self._listen, self._save_alarms, self._expire)))

    def _hear(self, started_s: float, event: dict[str, Any]) -> None:
        """What has been wrong since the daemon started has no beginning to show."""
        if event["event"] != "alarm_began" or event["code"] in NOT_IN_THE_STREAMS:
            return
        if event["t_s"] - event["duration_s"] > started_s + WRONG_FROM_THE_START_S:
            self._causes[f"{event['source']}: {event['cause']}"] = None
            self._alarmed.set()

    @command()
    async def save_black_box(self, request: SaveBlackBox) -> Started:
        """Save the last seconds of every stream as a recording."""
        if not (tape := self._journal.black_box):
            raise Refused("the black box is turned off, or leaves out every device; see [black_box] in cell.toml")
        async with self._saving:
            folder = self._state.recordings / time.strftime("black box %Y-%m-%d %H.%M.%S UTC", time.gmtime())
            if not folder.exists():
                self._recent.add(tape.take(), time.monotonic())
                await self._write([*self._recent.batches()], folder, request.cause)
        self.error = None
        self._hub.announce("recordings")
        return Started(name=folder.name)

    async def _write(self, batches: list[bytes], folder: Path, cause: str) -> None:
        scratch, quota_bytes = self._state.scratch(), int(self._settings.quota_mb * MB)
        draft, contents = scratch / "recordings" / folder.name, self._contents
        try:
            await self._state.write(draft / BLACK_BOX, cause.encode())
            await asyncio.to_thread(spool, batches, scratch / "spool")
            plan = Plan(draft, contents.schemas, contents.pipelines, quota_bytes, drop_oldest=False)
            await self._offload(write_spooled, scratch / "spool", plan, monotonic_epoch_ns())
            folder.parent.mkdir(exist_ok=True)
            await asyncio.to_thread(fit_black_box, folder.parent, draft, quota_bytes)
            await asyncio.to_thread(move_durably, draft, folder)
        finally:
            await asyncio.to_thread(shutil.rmtree, scratch)

    def _kept_devices(self) -> list[str]:
        return [name for name in self._devices if self._settings.enabled and name not in self._settings.without]

    async def _listen(self) -> None:
        if not (devices := self._kept_devices()):
            return
        pipelines = [name for name, runner in self._runners.items() if runner.settings.device in devices]
        cameras = {name: self._picture_topics(name) for name in devices if self._is_camera(name)}
        streams = [name for name in devices if name not in cameras or name in cameras[name]]
        self._contents = self._recordable.contents([*pipelines, *streams, EVENTS])
        tape = self._journal.black_box = Tape("black box", self._contents.runners)
        with ExitStack() as listeners:
            for name, topic in self._hub.topics.items():
                if name in self._contents.schemas and name not in cameras:
                    listeners.callback(topic.listen(partial(tape.add_latest, topic)))
            async with asyncio.TaskGroup() as tasks:
                for camera, topics in cameras.items():
                    tasks.create_task(take_pictures(self._devices, camera, tape, topics))
                await self._fill(tape, tasks)

    def _is_camera(self, device: str) -> bool:
        return self._devices[device].sample_type is FrameNotice

    def _picture_topics(self, camera: str) -> list[str]:
        """A replay looks for a pipeline's pictures under the pipeline's name."""
        return [name + INPUT for name, runner in self._runners.items() if runner.settings.device == camera] or [camera]

    async def _fill(self, tape: Tape, tasks: asyncio.TaskGroup) -> None:
        while True:
            if segment := self._recent.begin_segment_if_due(time.monotonic()):
                await self._note_states(segment, tasks)
            await asyncio.sleep(BATCH_S)
            self._recent.add(tape.take(), time.monotonic())

    async def _note_states(self, segment: Segment, tasks: asyncio.TaskGroup) -> None:
        light = {}
        for name, runner in self._contents.runners.items():
            if runner.cls.heavy:  # it answers when it can
                tasks.create_task(_note_heavy_state(runner, segment))
            else:
                with suppress(Refused):  # its replay then starts at a later segment
                    light[name] = await _state_items(runner, segment)  # does not yield, so no sample comes first
        for name, items in light.items():
            await asyncio.sleep(0)  # lets the samples in
            segment.states[name] = pack_batch(items)

    async def _save_alarms(self) -> None:
        while self._kept_devices():
            await self._alarmed.wait()
            await asyncio.sleep(min(AFTERMATH_S, self._settings.seconds / 4))
            causes, self._causes = self._causes, {}
            self._alarmed.clear()
            try:
                await self.save_black_box(SaveBlackBox.model_construct(cause="\n".join(causes)))
            except Exception as error:
                self.error = f"the black box was not saved: {describe(error, self._state.folder)[1]}"
            await asyncio.sleep(SAVE_EVERY_SHARE * self._recent.reach_s(time.monotonic()))

    async def _expire(self) -> None:
        while True:
            oldest_s = time.time() - self._settings.keep_days * DAY_S
            if await asyncio.to_thread(expire_black_box, self._state.recordings, oldest_s):
                self._hub.announce("recordings")
            await asyncio.sleep(min(EXPIRE_EVERY_S, self._settings.keep_days * DAY_S))


async def _note_heavy_state(runner: Runner, segment: Segment) -> None:
    with suppress(Refused):
        segment.states[runner.name] = pack_batch(await _state_items(runner, segment))


async def _state_items(runner: Runner, segment: Segment) -> list[Item]:
    time_ns, state = round(segment.start_s * 1e9), to_json({"event": "state", **await runner.state()})
    return [(runner.name + MODEL, time_ns, runner.model.folder), (runner.name + JOURNAL, time_ns, state)]
