"""The state folder: one SQLite database and plain files. When a write returns, it is on the disk."""

import asyncio
import fcntl
import logging
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import orjson

from cellsense.app.database import DamagedState, is_disk_failure, naming_damage, open_database
from cellsense.app.files import remove_drafts, write_atomically
from cellsense.app.migrations import migrate
from cellsense.core.encoding import to_json
from cellsense.core.errors import InputError

log = logging.getLogger(__name__)

LOCK, MODELS, RECORDINGS, SCRATCH = "lock", "models", "recordings", ".scratch"
WATCH_EVERY_S = 1.0
PROBE_BYTES = 1 << 18  # more than a calibration or a pick takes

T = TypeVar("T")


def lock(folder: Path) -> IO[str]:
    """The folder is the caller's until it closes this file, or dies."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = (folder / LOCK).open("w")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise InputError(f"another CellSense is using {folder}; stop it, or choose another --state") from None
    return file


class State:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.recordings = folder / RECORDINGS
        self.models = folder / MODELS
        self._lock = lock(folder)
        self._scratch = folder / SCRATCH
        remove_drafts(self.recordings, *self.models.glob("*/"))
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir(exist_ok=True)
        self._database = open_database(folder)
        with naming_damage():
            migrate(self._database, folder, self._scratch)
        self._thread = ThreadPoolExecutor(1, "state")  # keeps the disk off the event loop, and writes in order
        self._reader = open_database(folder)
        self._reading_thread = ThreadPoolExecutor(1, "reader")
        self.damage: str | None = None
        self.disk_failure: str | None = None

    def health(self) -> dict[str, str | None]:
        return {"error": self.damage or self.disk_failure}

    async def watch(self) -> None:
        """Notices a full disk before anything is refused, and notices when there is room again."""
        while True:
            await asyncio.sleep(WATCH_EVERY_S)
            with suppress(OSError):
                await self._in_thread(self._reading_thread, self._probe)

    def _probe(self) -> None:
        if self.disk_failure or shutil.disk_usage(self.folder).free < PROBE_BYTES:
            with tempfile.TemporaryFile(dir=self._scratch) as file:
                os.posix_fallocate(file.fileno(), 0, PROBE_BYTES)
            if self.disk_failure:
                log.info("the state folder's disk takes writes again")
            self.disk_failure = None

    def close(self) -> None:
        self._reading_thread.shutdown()
        self._reader.close()
        self._thread.shutdown()
        self._database.close()
        self._lock.close()

    def pipeline_folder(self, name: str) -> Path:
        return self.folder / "pipelines" / name

    def scratch(self) -> Path:
        """A new folder on the state's own disk, which the next start removes if its user has not."""
        return Path(tempfile.mkdtemp(dir=self._scratch))

    async def transaction(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def run() -> T:
            with self._database:
                return work(self._database)

        return await self._in_thread(self._thread, run)

    async def create(self, schema: str) -> None:
        await self.transaction(lambda database: database.executescript(f"BEGIN; {schema}; COMMIT;"))

    async def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        """Returns the id of the last row inserted."""
        return await self.transaction(lambda database: database.execute(sql, parameters).lastrowid or 0)

    async def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """For reads that may be long. They see every finished write, and delay none."""
        return await self._in_thread(self._reading_thread, work, self._reader)

    async def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[dict[str, Any]]:
        return await self.transaction(lambda database: [dict(row) for row in database.execute(sql, parameters)])

    async def get(self, key: str, default: Any = None) -> Any:
        rows = await self.query("SELECT value FROM settings WHERE key = ?", [key])
        return orjson.loads(rows[0]["value"]) if rows else default

    async def put(self, key: str, value: Any) -> None:
        """Store any JSON value."""
        await self.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", [key, to_json(value).decode()])

    async def write(self, path: Path, data: bytes) -> None:
        await self._in_thread(self._thread, write_atomically, path, data)

    async def _in_thread(self, thread: ThreadPoolExecutor, function: Callable[..., T], *args: Any) -> T:
        """Every use of the disk comes through here, so that a failure is shown whoever met it."""
        try:
            with naming_damage():
                return await asyncio.get_running_loop().run_in_executor(thread, function, *args)
        except DamagedState as damage:
            if not self.damage:
                log.error("%s", damage)
            self.damage = str(damage)
            raise
        except Exception as error:
            if is_disk_failure(error) and not self.disk_failure:
                self.disk_failure = "the state folder's disk is full or failing, so no pick or change can be stored"
                log.error("%s: %s", self.disk_failure, error)
            raise
