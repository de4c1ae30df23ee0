"""The log of who changed what."""

import logging
import sqlite3
import time

from pydantic import BaseModel, Field

from cellsense.app.state import State
from cellsense.core.clock import utc
from cellsense.core.commands import Message, command
from cellsense.core.encoding import to_json

log = logging.getLogger(__name__)

KEPT_CHANGES = 100_000
KEPT_REQUEST_CHARACTERS = 500
SCHEMA = "CREATE TABLE IF NOT EXISTS audit (id INTEGER PRIMARY KEY, at_s REAL, who TEXT, command TEXT, request TEXT)"


class ChangesQuery(Message):
    before: int = Field(2**53, ge=0, le=2**53)
    """Only changes with a lower id."""
    limit: int = Field(100, ge=1, le=1000)


class Change(Message):
    id: int
    at_s: float
    """Unix time."""
    who: str
    command: str
    request: str
    time_utc: str

    long_only = ("time_utc",)


class Changes(Message):
    changes: list[Change]


def _as_logged(request: BaseModel, reply: object) -> str:
    """Where only the reply names the thing, as for a recording named by its date, the log takes the name from there."""
    fields = request.model_dump(mode="json", exclude_unset=True)
    if not fields.get("name") and (name := getattr(reply, "name", None)):
        fields["name"] = name
    return to_json(fields).decode()[:KEPT_REQUEST_CHARACTERS]


class Audit:
    def __init__(self, state: State) -> None:
        self._state = state

    async def start(self) -> None:
        await self._state.create(SCHEMA)

    async def note(self, who: str, path: str, request: BaseModel, reply: object = None) -> None:
        row = time.time(), who, path, _as_logged(request, reply)

        def append(database: sqlite3.Connection) -> None:
            newest = database.execute("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?)", row).lastrowid or 0
            database.execute("DELETE FROM audit WHERE id <= ?", [newest - KEPT_CHANGES])

        try:
            await self._state.transaction(append)
        except (sqlite3.OperationalError, OSError) as error:  # the command is carried out, and must not seem to fail
            log.error("%s sent %s, which could not be logged: %s", who, path, error)

    @command("viewer")
    async def list(self, request: ChangesQuery) -> Changes:
        """Who changed what, newest first."""
        sql = "SELECT * FROM audit WHERE id < ? ORDER BY id DESC LIMIT ?"
        values = request.before, request.limit
        rows = await self._state.read(lambda database: database.execute(sql, values).fetchall())
        return Changes(changes=[Change(**row, time_utc=utc(row["at_s"])) for row in rows])
