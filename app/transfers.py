"""Files that come in over the API, and files that go out."""

import asyncio
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from cellsense.app.state import State
from cellsense.core.commands import NotFound

KEPT_UPLOADS = 2000
KEPT_UPLOAD_BYTES = 4 << 30
KEPT_UNUSED_S = 600.0


class TooLarge(Exception):
    """A request is past a size limit. The message names the limit."""


@dataclass(frozen=True, slots=True)
class Download:
    """A command's reply that is a file. Without a `name` the browser shows it; with one it saves it."""

    content: bytes | Path
    media_type: str = "application/octet-stream"
    name: str | None = None
    scratch: Path | None = None  # a folder to remove once the file is sent


async def written_download(
    state: State, write: Callable[[Path], Awaitable[object]], media_type: str, name: str | None = None
) -> Download:
    """The file that `write` makes at the path that it is given. It is removed once it is sent."""
    scratch = state.scratch()
    try:
        await write(scratch / "file")
    except BaseException:
        await asyncio.to_thread(shutil.rmtree, scratch)
        raise
    return Download(scratch / "file", media_type, name, scratch)


class Uploads:
    """Holds files between their upload and the command that uses them. Past the limits, the oldest go first."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._files: dict[str, tuple[Path, int]] = {}
        self._used_s = 0.0

    async def receive(self, name: str, chunks: AsyncIterator[bytes]) -> str:
        path = self._state.scratch() / name
        try:
            with path.open("wb") as file:
                async for chunk in chunks:
                    self._used_s = time.monotonic()
                    await asyncio.to_thread(file.write, chunk)
        except BaseException:
            await asyncio.to_thread(shutil.rmtree, path.parent)
            raise
        while len(self._files) >= KEPT_UPLOADS or sum(size for _, size in self._files.values()) > KEPT_UPLOAD_BYTES:
            await self._remove_oldest()
        upload, self._used_s = secrets.token_hex(8), time.monotonic()
        self._files[upload] = path, path.stat().st_size
        return upload

    def path(self, upload: str) -> Path:
        """The file, under the name that it was uploaded with."""
        if upload not in self._files:
            raise NotFound(f"there is no upload {upload[:40]!r}; send the file to /api/v1/uploads again")
        self._used_s = time.monotonic()
        return self._files[upload][0]

    async def remove_unused(self, now_s: float) -> None:
        """They go together, so that the first file of a large folder is still there when the last one arrives."""
        while self._files and now_s - self._used_s > KEPT_UNUSED_S:
            await self._remove_oldest()

    async def _remove_oldest(self) -> None:
        oldest, _ = self._files.pop(next(iter(self._files)))
        await asyncio.to_thread(shutil.rmtree, oldest.parent)
