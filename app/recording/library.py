"""The cell's recordings, and the commands that make and manage them."""

import asyncio
import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field

from cellsense.app.files import size_bytes, sync
from cellsense.app.hub import Hub
from cellsense.app.names import FolderName
from cellsense.app.recording.export import export_file
from cellsense.app.recording.quota import users_parts
from cellsense.app.recording.recorder import KILLED, Recorder
from cellsense.app.recording.writer import repair
from cellsense.app.settings import RecorderSettings
from cellsense.app.state import State
from cellsense.app.transfers import Download, written_download
from cellsense.app.worker import Offload
from cellsense.core.clock import utc
from cellsense.core.commands import Conflict, Done, Empty, Message, NotFound, Refused, command
from cellsense.core.errors import InputError
from cellsense.drivers.recording.format import BLACK_BOX, CUT_SHORT, IMAGE_SCHEMA_NAME, JOURNAL
from cellsense.drivers.recording.reader import is_finished, parts, recorded_pipelines, recorded_topics

log = logging.getLogger(__name__)


class NewRecording(Message):
    name: FolderName | None = None
    """By default the date and time."""
    topics: list[str] = Field([], max_length=200)
    """Pipelines, devices or other topics; by default every pipeline. A pipeline brings its input along."""


class Named(Message):
    name: FolderName


class Stop(Message):
    name: FolderName | None = None
    """The recording that is meant. If another one is running, it goes on, and the reply is a conflict."""


class OnePart(Named):
    part: int = Field(0, ge=0)
    """From 0, in the order that `list` gives."""


class OneTopic(Named):
    topic: str = Field(max_length=100)


class Started(Message):
    status: Literal["ok"] = "ok"
    name: str


class Listed(Message):
    name: str
    active: bool
    cut_short: str | None
    """Why it ended before anyone stopped it, if it did."""
    modified_s: float
    """When it ended, in Unix time."""
    bytes: int
    parts: list[str]
    pipelines: dict[str, str] = {}
    """Each one's kind."""
    tables: list[str] = []
    """The topics that `export` can write."""
    time_utc: str
    black_box: str | None
    """What made the black box save it. Such a recording expires, and does not count toward `used_bytes`."""

    long_only = ("cut_short", "time_utc", "black_box")


class RecordingList(Message):
    recordings: list[Listed]
    used_bytes: int
    quota_bytes: int


class Recordings:
    def __init__(
        self, settings: RecorderSettings, state: State, hub: Hub, recorder: Recorder, offload: Offload
    ) -> None:
        self._settings, self._state, self._hub, self._recorder, self._offload = settings, state, hub, recorder, offload
        self._folder = state.recordings
        self._repaired = asyncio.Event()

    async def repair(self) -> None:
        try:
            if not all(map(is_finished, self._folder.glob("*/*.mcap"))):
                await self._offload(repair, self._folder)
        except (OSError, InputError, Refused) as error:
            log.warning("a recording that was cut off stays as it is, and CellSense still reads it: %s", error)
        self._repaired.set()
        self._hub.announce("recordings")

    def last_if_killed(self) -> Path | None:
        """The newest of the users' recordings, if it was running when the daemon was killed."""
        newest = max(users_parts(self._folder), key=lambda part: part.stat().st_mtime, default=None)
        return newest.parent if newest and _cut_short(newest.parent) == KILLED else None

    def finished(self, name: str) -> Path:
        folder = self._folder / name
        if not folder.is_dir():
            raise NotFound(f"there is no recording {name!r}")
        if folder == self._recorder.folder:
            raise Refused(f"{name} is still being recorded; stop it first")
        return folder

    @command()
    async def start(self, request: NewRecording) -> Started:
        """Record to MCAP until `stop`, the quota or a full disk."""
        await self._repaired.wait()
        name = request.name or time.strftime("%Y-%m-%d %H.%M.%S")
        if (self._folder / name).exists():
            raise Refused(f"there is already a recording named {name!r}")
        await self._recorder.start(self._folder / name, request.topics)
        return Started(name=name)

    @command()
    async def stop(self, request: Stop) -> Done:
        """End the recording. The reply comes once it is all on the disk."""
        running = self._recorder.folder
        if running and request.name not in (None, running.name):
            raise Conflict(f"the recording in progress is {running.name}, not {request.name}", Named(name=running.name))
        await self._recorder.stop()
        if running and (error := self._recorder.health()["error"]):
            raise Refused(error)
        return Done()

    @command()
    async def remove(self, request: Named) -> Done:
        """Delete a recording."""
        await asyncio.to_thread(shutil.rmtree, self.finished(request.name))
        return Done()

    @command()
    async def keep(self, request: Named) -> Done:
        """Make one of the black box's recordings an ordinary one, which does not expire."""
        folder = self.finished(request.name)
        ended = folder.stat()
        (folder / BLACK_BOX).unlink(missing_ok=True)
        os.utime(folder, (ended.st_atime, ended.st_mtime))
        await asyncio.to_thread(sync, folder)
        return Done()

    @command("viewer")
    async def download(self, request: OnePart) -> Download:
        """One MCAP file of a recording."""
        files = parts(self.finished(request.name))
        if request.part >= len(files):
            raise NotFound(f"{request.name} has {len(files)} parts")
        return Download(files[request.part], name=f"{request.name} {files[request.part].name}")

    @command("viewer")
    async def export(self, request: OneTopic) -> Download:
        """One topic of a recording as CSV."""
        write = partial(self._offload, export_file, self.finished(request.name), request.topic)
        return await written_download(self._state, write, "text/csv", f"{request.name} {request.topic}.csv")

    @command("viewer")
    async def list(self, request: Empty) -> RecordingList:
        """Every recording, newest first."""
        found = await asyncio.to_thread(lambda: [*self._describe_all()])
        found.sort(key=lambda recording: -recording.modified_s)
        quota = int(self._settings.quota_mb * (1 << 20))
        used = sum(each.bytes for each in found if each.black_box is None)
        return RecordingList(recordings=found, used_bytes=used, quota_bytes=quota)

    def _describe_all(self) -> Iterator[Listed]:
        for folder in self._folder.glob("[!.]*/"):
            with suppress(FileNotFoundError):  # it was removed meanwhile
                yield self._describe(folder)

    def _describe(self, folder: Path) -> Listed:
        active, modified_s, note = folder == self._recorder.folder, folder.stat().st_mtime, folder / BLACK_BOX
        listed = Listed(
            name=folder.name,
            active=active,
            cut_short=None if active else _cut_short(folder),
            black_box=note.read_text(encoding="utf-8") if note.exists() else None,
            modified_s=modified_s,
            time_utc=utc(modified_s),
            bytes=size_bytes(folder),
            parts=[part.name for part in parts(folder)],
        )
        with suppress(InputError):  # one that cannot be read is still listed, so that it can be removed
            listed.pipelines = {name: facts["kind"] for name, facts in recorded_pipelines(folder).items()}
            tables = (topic for topic, schema in recorded_topics(folder).items() if schema != IMAGE_SCHEMA_NAME)
            listed.tables = [topic for topic in tables if not topic.endswith(JOURNAL)]
        return listed


def _cut_short(folder: Path) -> str | None:
    note = folder / CUT_SHORT
    if not note.exists():
        return None
    return note.read_text(encoding="utf-8") or "the disk was full"  # too full even for the cause
