"""Folders as zip files. Unpacking is bounded, and cannot reach outside its folder."""

import io
import lzma
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO

from cellsense.core.errors import InputError

MAX_FILES = 20_000
MAX_UNPACKED_BYTES = 2 << 30
DAMAGED = zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError  # the last is also for a password
FILE_AND_FOLDER_ALIKE = FileExistsError, NotADirectoryError, IsADirectoryError  # two entries have one name


def pack(folder: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, folder.resolve().name / path.relative_to(folder))
    return buffer.getvalue()


def unpack(source: Path | IO[bytes], into: Path, max_bytes: int = MAX_UNPACKED_BYTES) -> Path:
    """Returns `into`, or the one folder that the archive wraps everything in."""
    try:
        with zipfile.ZipFile(source) as archive:
            archive.extractall(into, _checked_members(archive, max_bytes))
    except (*DAMAGED, *FILE_AND_FOLDER_ALIKE) as error:
        name = source.name if isinstance(source, Path) else "the archive"
        raise InputError(f"{name} cannot be unpacked: {error}") from None
    first, *others = into.iterdir()
    return first if first.is_dir() and not others else into


def _checked_members(archive: zipfile.ZipFile, max_bytes: int) -> list[zipfile.ZipInfo]:
    members = archive.infolist()
    if len(members) > MAX_FILES or sum(member.file_size for member in members) > max_bytes:
        raise InputError(f"the archive is past the limit of {MAX_FILES} files and {max_bytes >> 20} MB")
    wanted = []
    for member in members:
        member.filename = member.filename.replace("\\", "/")  # as some Windows tools write them
        path = PurePosixPath(member.filename)
        if path.is_absolute() or ".." in path.parts:
            raise InputError(f"the archive's entry {member.filename!r} points outside its folder")
        if not member.is_dir() and not any(part.startswith((".", "__MACOSX")) for part in path.parts):
            wanted.append(member)
    if not wanted:
        raise InputError("the archive holds no files")
    return wanted
