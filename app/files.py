"""Writes that either happen whole and last, or do not happen."""

import errno
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

DRAFT = ".draft"  # no user's name starts with a dot


def write_atomically(path: Path, data: bytes) -> None:
    """The file is readable by its owner alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=DRAFT)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
        move_durably(Path(draft), path)
    finally:
        Path(draft).unlink(missing_ok=True)


def move_durably(source: Path, target: Path) -> None:
    """Put a finished file or folder in its place, which may be on another disk."""
    for path in [*source.rglob("*"), source]:
        sync(path)
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=DRAFT) as beside:
            move_durably(Path(shutil.move(source, beside)), target)
    sync(target.parent)


def remove_drafts(*folders: Path) -> None:
    """A kill during a write or a move leaves one, which no quota or expiry would remove. Call it before writing."""
    for draft in [path for folder in folders for path in folder.glob(f"{DRAFT}*")]:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            with suppress(OSError):
                draft.unlink()


def size_bytes(*paths: Path) -> int:
    """Of files, and of all that is in folders."""
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):  # the quota may be deleting it
            total += size_bytes(*path.iterdir()) if path.is_dir() else path.stat().st_size
    return total


def sync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
