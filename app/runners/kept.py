"""Stores the part of a pipeline's snapshot that outlives a restart."""

import orjson

from cellsense.app.state import State
from cellsense.core.encoding import to_json
from cellsense.inference.pipeline import Fields
from cellsense.inference.stage import PipelineClass


class KeptState:
    def __init__(self, state: State, name: str, cls: PipelineClass) -> None:
        self._state, self._key, self._cls = state, f"kept/{name}", cls

    async def load(self) -> Fields:
        return dict(await self._state.get(self._key, {}))

    async def store(self, snapshot: Fields, unless: bytes | None = None) -> None:
        if (kept := persistent_part(self._cls, snapshot)) != unless:
            await self._state.put(self._key, orjson.Fragment(kept))


def persistent_part(cls: PipelineClass, snapshot: Fields) -> bytes:
    return to_json({key: snapshot[key] for key in cls.persistent})
