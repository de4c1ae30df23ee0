"""The state folder: one SQLite database and plain files. When a write returns, it is on the disk."""

import asyncio
import fcntl
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, TypeVar

import orjson

from cellsense.app.files import write_atomically
from cellsense.core.encoding import to_json
from cellsense.core.errors import InputError

FORMAT = 1
DATABASE = "state.sqlite"

T = TypeVar("T")


def lock(folder: Path) -> IO[str]:
    """The folder is the caller's until it closes this file, or dies."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = (folder / "lock").open("w")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise InputError(f"another CellSense is using {folder}; stop it, or choose another --state") from None
    return file


class State:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = lock(folder)
        try:
            self._database = _open(folder / DATABASE)
        except sqlite3.DatabaseError as error:
            raise InputError(f"{folder / DATABASE}: {error}") from None
        self._thread = ThreadPoolExecutor(1, "state")  # keeps the disk off the event loop, and writes in order
        self._reader = _open(folder / DATABASE)
        self._reading_thread = ThreadPoolExecutor(1, "reader")
        self._scratch = folder / ".scratch"
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir(exist_ok=True)

    def close(self) -> None:
        self._reading_thread.shutdown()
        self._reader.close()
        self._thread.shutdown()
        self._database.close()
        self._lock.close()

    def scratch(self) -> Path:
        """A new folder on the state's own disk, which the next start removes if its user has not."""
        return Path(tempfile.mkdtemp(dir=self._scratch))

    async def transaction(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def run() -> T:
            with self._database:
                return work(self._database)

        return await asyncio.get_running_loop().run_in_executor(self._thread, run)

    async def create(self, schema: str) -> None:
        await self.transaction(lambda database: database.executescript(f"BEGIN; {schema}; COMMIT;"))

    async def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        """Returns the id of the last row inserted."""
        return await self.transaction(lambda database: database.execute(sql, parameters).lastrowid or 0)

    async def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """For reads that may be long. They see every finished write, and delay none."""
        return await asyncio.get_running_loop().run_in_executor(self._reading_thread, work, self._reader)

    async def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[dict[str, Any]]:
        return await self.transaction(lambda database: [dict(row) for row in database.execute(sql, parameters)])

    async def get(self, key: str, default: Any = None) -> Any:
        rows = await self.query("SELECT value FROM settings WHERE key = ?", [key])
        return orjson.loads(rows[0]["value"]) if rows else default

    async def put(self, key: str, value: Any) -> None:
        """Store any JSON value."""
        await self.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", [key, to_json(value).decode()])

    async def write(self, path: Path, data: bytes) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, write_atomically, path, data)


def _open(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, check_same_thread=False)
    database.row_factory = sqlite3.Row
    (found,) = database.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        raise InputError(f"{path.parent} is in format {found}, from a newer CellSense; this one reads format {FORMAT}")
    database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
    if found == 0:
        database.executescript(
            f"BEGIN; CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT); PRAGMA user_version = {FORMAT}; COMMIT;"
        )
    return database
