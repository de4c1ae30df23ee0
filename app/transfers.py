"""Files that come in over the API, and files that go out."""

import asyncio
import secrets
import shutil
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from cellsense.app.state import State
from cellsense.core.commands import NotFound

KEPT_UPLOADS = 2000
KEPT_UPLOAD_BYTES = 4 << 30


class TooLarge(Exception):
    def __init__(self, limit_bytes: int) -> None:
        super().__init__(f"the request is larger than the limit of {limit_bytes / (1 << 20):g} MB")


@dataclass(frozen=True, slots=True)
class Download:
    """A command's reply that is a file. Without a `name` the browser shows it; with one it saves it."""

    content: bytes | Path
    media_type: str = "application/octet-stream"
    name: str | None = None
    scratch: Path | None = None  # a folder to remove once the file is sent


class Uploads:
    """Holds files between their upload and the command that uses them. The oldest go first, and all at a restart."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._files: dict[str, tuple[Path, int]] = {}

    async def receive(self, name: str, chunks: AsyncIterator[bytes]) -> str:
        path = self._state.scratch() / name
        try:
            with path.open("wb") as file:
                async for chunk in chunks:
                    await asyncio.to_thread(file.write, chunk)
        except BaseException:
            shutil.rmtree(path.parent)
            raise
        while len(self._files) >= KEPT_UPLOADS or sum(size for _, size in self._files.values()) > KEPT_UPLOAD_BYTES:
            oldest, _ = self._files.pop(next(iter(self._files)))
            await asyncio.to_thread(shutil.rmtree, oldest.parent)
        upload = secrets.token_hex(8)
        self._files[upload] = path, path.stat().st_size
        return upload

    def path(self, upload: str) -> Path:
        """The file, under the name that it was uploaded with."""
        if upload not in self._files:
            raise NotFound(f"there is no upload {upload[:40]!r}; send the file to /api/v1/uploads again")
        return self._files[upload][0]
