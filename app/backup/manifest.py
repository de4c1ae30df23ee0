"""A backup is a zip file of the state folder, with a manifest that says which of its members belong to it."""

import zipfile
import zlib
from pathlib import Path

from pydantic import BaseModel, ValidationError

from cellsense.app.database import RESTORING
from cellsense.app.migrations import EARLIER
from cellsense.app.state import LOCK, SCRATCH
from cellsense.core.errors import InputError

MANIFEST = "cellsense-backup.json"
NOT_STATE = {LOCK, EARLIER, SCRATCH, RESTORING, "lost+found"}  # the last is there if the folder is a disk of its own
# How `zipfile` reports damage. A changed bit can also look like encryption, or like a compression that it lacks.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, UnicodeError)


class Manifest(BaseModel):
    format: int
    version: str
    time_utc: str
    files: dict[str, int]  # when each was last changed, in nanoseconds: listings and quotas go by that
    folders: dict[str, int]


def read_manifest(backup: Path) -> Manifest:
    try:
        with zipfile.ZipFile(backup) as archive:
            return Manifest.model_validate_json(archive.read(MANIFEST))
    except (*DAMAGE, ValidationError):
        raise InputError(f"{backup} is not a CellSense backup, or is cut off or damaged") from None


def is_backup(path: Path) -> bool:
    try:
        read_manifest(path)
    except InputError:
        return False
    return True


def is_state(entry: Path) -> bool:
    """Whether an entry of the state folder is backed up and replaced. A backup may lie there too."""
    return entry.name not in NOT_STATE and not (entry.is_file() and is_backup(entry))
