"""A pipeline's frames and their labels. A picture is written before the row that names it."""

import hashlib
import sqlite3
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import orjson
from pydantic import TypeAdapter

from cellsense.app.state import State
from cellsense.app.workflows.points.messages import MAX_FRAMES, Added, FrameState, Mark, Marks
from cellsense.core.commands import NotFound, Refused

SCHEMA = """
CREATE TABLE IF NOT EXISTS point_frames (
    id INTEGER PRIMARY KEY AUTOINCREMENT, pipeline TEXT, file TEXT, source TEXT, width INTEGER, height INTEGER,
    thumbnail BLOB, stage TEXT, points BLOB, suggested BLOB DEFAULT '{}', doubt REAL, suggested_by TEXT,
    UNIQUE (pipeline, file)
);
CREATE TABLE IF NOT EXISTS point_names (pipeline TEXT PRIMARY KEY, names BLOB)
"""
REPLACEABLE = "stage IN ('waiting', 'model-labelled') AND excluded.stage != 'waiting'"
ADD = f"""
INSERT INTO point_frames (pipeline, file, source, width, height, thumbnail, stage, points)
VALUES (:pipeline, :file, :source, :width, :height, :thumbnail, :stage, :points)
ON CONFLICT DO UPDATE SET
    stage = iif({REPLACEABLE}, excluded.stage, stage), points = iif({REPLACEABLE}, excluded.points, points)
RETURNING id, points
"""
MARKS = TypeAdapter(Marks)
GUESSED = "guessed"  # a key that a stored mark has only while it is a model's


@dataclass(frozen=True, slots=True)
class StoredFrame:
    file: str  # named by its content, so that a picture added twice is kept once
    source: str
    width: int
    height: int
    thumbnail: bytes
    stage: FrameState = "waiting"
    points: bytes = b"{}"
    id: int = 0
    suggested: bytes = b"{}"
    doubt: float | None = None
    suggested_by: str | None = None

    @property
    def revision(self) -> str:
        """Comes from the labels themselves, so that storing the same ones again leaves it as it is."""
        return hashlib.blake2b(self.stage.encode() + self.points, digest_size=8).hexdigest()

    def state(self, names: list[str]) -> FrameState:
        """A frame that was done needs work again once a point is listed that was not confirmed."""
        if self.stage != "done":
            return self.stage
        confirmed = {name for name, mark in orjson.loads(self.points).items() if GUESSED not in mark}
        return "done" if confirmed.issuperset(names) else "draft"

    def guessed(self) -> list[str]:
        """The stored points that lie where a model put them."""
        marks = orjson.loads(self.points)
        return [name for name, mark in marks.items() if GUESSED in mark or self.stage == "model-labelled"]

    def labelled(self, names: list[str], points: Marks, guessed: Collection[str], stage: FrameState) -> "StoredFrame":
        """Labels of points that are no longer listed stay, in case the points come back. Nobody has seen them now."""
        unlisted = {name: mark for name, mark in _marks(self.points).items() if name not in names}
        guesses = {*guessed, *(unlisted.keys() & self.guessed())}
        stored = {
            name: mark.model_dump() | ({GUESSED: True} if name in guesses else {})
            for name, mark in sorted((unlisted | points).items())
        }
        return replace(self, stage=stage, points=orjson.dumps(stored))


def marks_named(stored: bytes, names: list[str]) -> Marks:
    marks = _marks(stored)
    return {name: marks[name] for name in names if name in marks}


def _marks(stored: bytes) -> Marks:
    return {name: Mark(x=m["x"], y=m["y"], visible=m["visible"]) for name, m in orjson.loads(stored).items()}


class Store:
    def __init__(self, state: State, pipeline: str, pictures: Path) -> None:
        self.pictures = pictures
        self._state = state
        self._pipeline = pipeline

    async def names(self) -> list[str]:
        rows = await self._state.query("SELECT names FROM point_names WHERE pipeline = ?", [self._pipeline])
        return orjson.loads(rows[0]["names"]) if rows else []

    async def frames(self) -> list[StoredFrame]:
        return await self._select("ORDER BY id")

    async def frame(self, number: int) -> StoredFrame:
        if not (frames := await self._select("AND id = ?", number)):
            raise NotFound(f"there is no frame {number}")
        return frames[0]

    async def awaiting_suggestions(self, model: str) -> list[StoredFrame]:
        return await self._select("AND stage != 'done' AND suggested_by IS NOT ?", model)

    async def add(self, frames: list[StoredFrame], names: list[str] | None = None) -> Added:
        """All or none. Labels that come with a known picture never replace those that a person gave it here."""

        def insert(database: sqlite3.Connection) -> Added:
            def count() -> int:
                query = "SELECT count(*) FROM point_frames WHERE pipeline = ?"
                return int(database.execute(query, [self._pipeline]).fetchone()[0])

            before, ids, left_out = count(), [], 0
            for f in frames:
                number, points = database.execute(ADD, asdict(f) | {"pipeline": self._pipeline}).fetchone()
                ids.append(number)
                left_out += f.stage != "waiting" and orjson.loads(points) != orjson.loads(f.points)
            if count() > MAX_FRAMES:
                raise Refused(f"at most {MAX_FRAMES} frames are kept, and there are {before}; remove some")
            if names:
                self._put_names(database, names)
            return Added(ids=list(dict.fromkeys(ids)), new=count() - before, labels_left_out=left_out)

        return await self._state.transaction(insert)

    async def save_labels(self, frame: StoredFrame, names: list[str]) -> None:
        def update(database: sqlite3.Connection) -> None:
            values = [frame.points, frame.stage, frame.id]
            database.execute("UPDATE point_frames SET points = ?, stage = ? WHERE id = ?", values)
            self._put_names(database, names)

        await self._state.transaction(update)

    async def labelled_points(self) -> set[str]:
        """The names that any frame has a label of, listed or not."""
        query = "SELECT DISTINCT key FROM point_frames, json_each(CAST(points AS TEXT)) WHERE pipeline = ?"
        return await self._state.read(lambda database: {name for (name,) in database.execute(query, [self._pipeline])})

    async def suggest(self, number: int, points: Marks, doubt: float, model: str) -> None:
        query = "UPDATE point_frames SET suggested = ?, doubt = ?, suggested_by = ? WHERE id = ?"
        await self._state.execute(query, [MARKS.dump_json(points), doubt, model, number])

    async def rename(self, names: list[str], renamed: dict[str, str]) -> None:
        def update(database: sqlite3.Connection) -> None:
            rows = database.execute("SELECT id, points FROM point_frames WHERE pipeline = ?", [self._pipeline])
            for number, stored in rows.fetchall():
                old = orjson.loads(stored)
                new = {name: mark for name, mark in old.items() if name not in renamed}
                new |= {renamed[name]: mark for name, mark in old.items() if name in renamed}
                database.execute("UPDATE point_frames SET points = ? WHERE id = ?", [orjson.dumps(new), number])
            self._put_names(database, names)

        await self._state.transaction(update)

    async def remove(self, frame: StoredFrame) -> None:
        await self._state.execute("DELETE FROM point_frames WHERE id = ?", [frame.id])
        (self.pictures / frame.file).unlink(missing_ok=True)

    async def remove_orphans(self) -> None:
        """Remove pictures that no row names: an import was refused, or the daemon was killed during one."""
        named = {frame.file for frame in await self.frames()}
        for path in self.pictures.glob("*"):
            if path.name not in named:
                path.unlink()

    def _put_names(self, database: sqlite3.Connection, names: list[str]) -> None:
        database.execute("INSERT OR REPLACE INTO point_names VALUES (?, ?)", [self._pipeline, orjson.dumps(names)])

    async def _select(self, clause: str, *values: Any) -> list[StoredFrame]:
        def select(database: sqlite3.Connection) -> list[StoredFrame]:
            query = f"SELECT * FROM point_frames WHERE pipeline = ? {clause}"
            rows = map(dict, database.execute(query, [self._pipeline, *values]))
            return [StoredFrame(**{key: row[key] for key in row if key != "pipeline"}) for row in rows]

        return await self._state.read(select)
