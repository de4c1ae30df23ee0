"""Puts a backup into a state folder. What the folder held is set aside, never deleted."""

import os
import shutil
import zipfile
from pathlib import Path

from cellsense.app.backup.manifest import DAMAGE, Manifest, is_state, read_manifest
from cellsense.app.database import RESTORING
from cellsense.app.files import move_durably, sync, write_atomically
from cellsense.app.migrations import current_format, earlier_place
from cellsense.app.state import SCRATCH, lock
from cellsense.core.errors import InputError


def restore(backup: Path, folder: Path, replace: bool = False) -> tuple[Manifest, Path | None]:
    """Also returns where the folder's former state is, if it had any."""
    manifest = read_manifest(backup)
    if manifest.format > current_format():
        raise InputError(f"{backup} is from CellSense {manifest.version}, whose format is newer than this one's")
    with lock(folder):
        present = [path for path in folder.iterdir() if is_state(path)]
        if present and not replace and not (folder / RESTORING).exists():
            raise InputError(
                f"{folder} is not empty; add --replace to set what it holds aside and restore over it, "
                "or choose another --state"
            )
        if mounts := [path.name for path in present if os.path.ismount(path)]:
            raise InputError(f"{mounts[0]} in {folder} is a mount, which cannot be set aside; unmount it first")
        unpacked = folder / SCRATCH
        shutil.rmtree(unpacked, ignore_errors=True)
        try:
            _unpack(backup, manifest, unpacked)
            return manifest, _swap(folder, present, unpacked, manifest)
        finally:
            shutil.rmtree(unpacked, ignore_errors=True)


def _unpack(backup: Path, manifest: Manifest, into: Path) -> None:
    """Each file is checked against its checksum, before anything in the state folder is touched."""
    for name in (*manifest.folders, *manifest.files):
        if not (into / name).resolve().is_relative_to(into.resolve()):
            raise InputError(f"{backup} is damaged: its entry {name!r} points outside the state folder")
    try:
        with zipfile.ZipFile(backup) as archive:
            needed_bytes = sum(archive.getinfo(name).file_size for name in manifest.files)
            if needed_bytes > shutil.disk_usage(into.parent).free:
                raise InputError(f"the backup needs {needed_bytes >> 20} MB, which {into.parent} does not have free")
            for name in manifest.folders:
                (into / name).mkdir(parents=True, exist_ok=True)
            for name in manifest.files:
                Path(archive.extract(name, into)).chmod(0o600)
    except DAMAGE as error:
        raise InputError(f"{backup} is damaged, so nothing was restored: {error}") from None
    for name, changed_ns in (manifest.files | manifest.folders).items():
        os.utime(into / name, ns=(changed_ns, changed_ns))


def _swap(folder: Path, present: list[Path], unpacked: Path, manifest: Manifest) -> Path | None:
    """The folder may be a mount, so its entries move one by one. Until all have, a note keeps the daemon out."""
    write_atomically(folder / RESTORING, manifest.time_utc.encode())
    aside = None
    if present:
        aside = earlier_place(folder, "before restore")
        aside.mkdir()
        for path in present:
            path.rename(aside / path.name)
        sync(aside)
    for path in list(unpacked.iterdir()):
        move_durably(path, folder / path.name)
    (folder / RESTORING).unlink()
    sync(folder)
    return aside
