"""Stores the part of a pipeline's snapshot that outlives a restart."""

import orjson

from cellsense.app.state import State
from cellsense.core.encoding import to_json
from cellsense.inference.pipeline import Fields
from cellsense.inference.stage import PipelineClass


class KeptState:
    def __init__(self, state: State, name: str, cls: PipelineClass) -> None:
        self._state, self._key, self._cls = state, f"kept/{name}", cls
        self._unstored: set[str] = set()  # commands whose last try changed the pipeline, but not the disk

    async def load(self) -> Fields:
        return dict(await self._state.get(self._key, {}))

    async def store(self, snapshot: Fields) -> None:
        await self._put(persistent_part(self._cls, snapshot))

    async def store_change(self, command: str, before: bytes, snapshot: Fields) -> None:
        """A command that changes nothing lasting needs no disk, unless it is the retry of one that was not stored."""
        kept = persistent_part(self._cls, snapshot)
        if command in self._unstored or kept != before:
            self._unstored.add(command)
            await self._put(kept)
            self._unstored.discard(command)

    async def _put(self, kept: bytes) -> None:
        await self._state.put(self._key, orjson.Fragment(kept))


def persistent_part(cls: PipelineClass, snapshot: Fields) -> bytes:
    return to_json({key: snapshot[key] for key in cls.persistent})
