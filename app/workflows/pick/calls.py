"""What is kept of each answer of `next`: a record in the database, and pictures beside it, within a budget."""

import asyncio
import shutil
import sqlite3
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from cellsense.app.files import remove_drafts, write_atomically
from cellsense.app.state import State

SCHEMA = """
CREATE TABLE IF NOT EXISTS pick_calls (
    id INTEGER PRIMARY KEY AUTOINCREMENT, pipeline TEXT, pick_id INTEGER, kind TEXT, picture_bytes INTEGER,
    bytes INTEGER, record TEXT
);
CREATE INDEX IF NOT EXISTS pick_calls_by_kind ON pick_calls (pipeline, kind, id, bytes);
CREATE INDEX IF NOT EXISTS pick_calls_by_pick ON pick_calls (pick_id)
"""
Kind = Literal["refused", "failed", "other"]
Which = Literal["picture", "next_picture"]

REFUSALS_SHARE = 0.1  # of the budget; it is theirs alone, so that a robot at an empty bin pushes out no pick
LATEST_SHARE = 0.1  # failures leave this much to the latest other picks, which may yet be reported as failures
BLOCK_BYTES = 4096  # a file takes whole blocks
LEFT_FREE_BYTES = 200_000_000  # on a full disk no pick is given, so pictures stop before that
DELETED_AT_ONCE = 20  # a pick may have to wait for so many


class Call(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    id: int = 0
    time_utc: str
    count: int = 1
    """How many calls in a row got this same refusal."""
    ended_utc: str
    """When the last of them came."""
    link: str
    address: str
    reply: dict[str, Any]
    """What `next` answered."""
    model: str
    part: dict[str, Any]
    """The part as it was set up then."""
    calibration: dict[str, Any] | None
    picture: dict[str, Any] | None = None
    """The picture that the answer was chosen from: its `url`, size, `view` and `candidates`."""
    reported_utc: str | None = None
    next_picture: dict[str, Any] | None = None
    """The first clear picture after the report: its `url`, size, `view`, and whether the `spot_changed`."""


class StoredCall(Call):
    attempt: dict[str, Any] | None = None  # a copy, since a failure's record can outlast its attempt

    @property
    def kind(self) -> Kind:
        if self.reply["status"] != "ok":
            return "refused"
        return "failed" if self.attempt and self.attempt["result"] in ("fail", "aborted") else "other"


class CallLog:
    """A row is written before its files and deleted after them, so a kill leaves no file outside the budget."""

    def __init__(self, state: State, pipeline: str, budget_mb: float) -> None:
        self._state, self._pipeline = state, pipeline
        self.budget_bytes = round(budget_mb * 1e6)
        self._folder = state.pipeline_folder(pipeline) / "pictures"

    async def has_room(self) -> bool:
        """For another picture."""
        return (await asyncio.to_thread(shutil.disk_usage, self._state.folder)).free > LEFT_FREE_BYTES

    async def save(self, call: StoredCall, which: Which = "picture", jpeg: bytes = b"") -> None:
        """Store a new call, which gets its id, or the changes to one. `jpeg` is a picture that it has gained."""
        record = call.model_dump_json(exclude={"id"})
        values = [call.kind, len(jpeg) + -len(jpeg) % BLOCK_BYTES, record]
        if call.id:
            sql = (
                "UPDATE pick_calls SET kind = ?1, picture_bytes = picture_bytes + ?2,"
                " bytes = picture_bytes + ?2 + length(?3), record = ?3 WHERE id = ?4"
            )
            await self._state.execute(sql, [*values, call.id])
        else:
            sql = "INSERT INTO pick_calls VALUES (NULL, ?4, ?5, ?1, ?2, ?2 + length(?3), ?3)"
            call.id = await self._state.execute(sql, [*values, self._pipeline, call.reply["pick_id"]])
        if jpeg:
            await asyncio.to_thread(write_atomically, self._path(call.id, which), jpeg)

    async def of_pick(self, pick_id: int) -> StoredCall | None:
        calls = await self._select("pick_id = ? AND +pipeline = ?", pick_id, self._pipeline)
        return calls[0] if calls else None

    async def refusals(self, before_id: int, limit: int) -> list[StoredCall]:
        where = "pipeline = ? AND kind = 'refused' AND id < ? ORDER BY id DESC LIMIT ?"
        return await self._select(where, self._pipeline, before_id, limit)

    async def jpeg(self, call_id: int, which: Which) -> bytes | None:
        try:
            return await asyncio.to_thread(self._path(call_id, which).read_bytes)
        except FileNotFoundError:
            return None

    async def remove_drafts(self) -> None:
        await asyncio.to_thread(remove_drafts, self._folder)

    async def prune(self) -> None:
        ids = await self._state.read(self._past_budget)
        for start in range(0, len(ids), DELETED_AT_ONCE):
            batch = ids[start : start + DELETED_AT_ONCE]
            await asyncio.to_thread(self._remove_pictures, batch)
            await self._state.execute(f"DELETE FROM pick_calls WHERE id IN ({','.join('?' * len(batch))})", batch)

    def _past_budget(self, database: sqlite3.Connection) -> list[int]:
        """Refusals have a share of their own. Of the picks, the other ones go before the failures."""
        sql = "SELECT kind, sum(bytes) FROM pick_calls WHERE pipeline = ? GROUP BY kind"
        used = {"refused": 0, "failed": 0, "other": 0} | dict(map(tuple, database.execute(sql, [self._pipeline])))
        for_refusals, for_latest = round(REFUSALS_SHARE * self.budget_bytes), round(LATEST_SHARE * self.budget_bytes)
        for_picks = self.budget_bytes - for_refusals
        for_others = min(used["other"], max(for_picks - used["failed"], for_latest))
        refusals = self._oldest(database, "refused", used["refused"] - for_refusals)
        failures = self._oldest(database, "failed", used["failed"] + for_others - for_picks)
        others = self._oldest(database, "other", used["other"] - for_others, before_id=max(failures, default=0))
        return refusals + others + failures

    def _oldest(self, database: sqlite3.Connection, kind: Kind, excess_bytes: int, before_id: int = 0) -> list[int]:
        """As many as free `excess_bytes`, and at least all before `before_id`."""
        ids = []
        sql = "SELECT id, bytes FROM pick_calls WHERE pipeline = ? AND kind = ? ORDER BY id"
        for call_id, size in database.execute(sql, [self._pipeline, kind]):
            if excess_bytes <= 0 and call_id >= before_id:
                break
            ids.append(call_id)
            excess_bytes -= size
        return ids

    def _remove_pictures(self, ids: list[int]) -> None:
        for call_id in ids:
            self._path(call_id, "picture").unlink(missing_ok=True)
            self._path(call_id, "next_picture").unlink(missing_ok=True)

    def _path(self, call_id: int, which: Which) -> Path:
        return self._folder / f"{call_id}-{which}.jpg"

    async def _select(self, condition: str, *values: object) -> list[StoredCall]:
        def read(database: sqlite3.Connection) -> list[StoredCall]:
            rows = database.execute(f"SELECT id, record FROM pick_calls WHERE {condition}", values)
            return [StoredCall.model_validate_json(record).model_copy(update={"id": id}) for id, record in rows]

        return await self._state.read(read)
