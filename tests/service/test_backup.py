import asyncio
import itertools
import sqlite3
import tempfile
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import pytest

from cellsense.app.backup import restore as restoring
from cellsense.app.backup.create import back_up
from cellsense.app.backup.manifest import MANIFEST, read_manifest
from cellsense.app.backup.restore import restore
from cellsense.app.database import DamagedState
from cellsense.app.state import State
from cellsense.core.errors import InputError
from tests.core.test_durability import zero_page
from tests.harness import Daemon, cellsense, wait_for
from tests.service.kills import killed_at_each_line


def make_state(folder, word):
    State(folder).close()
    with closing(sqlite3.connect(folder / "state.sqlite")) as database, database:
        database.execute("INSERT INTO settings VALUES ('word', ?)", [word])
    for name in ("tokens.json", f"models/force/{word}/card.json", "recordings/früh/part-00001.mcap"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(word * 100)
    return folder


def words(folder):
    """Which states the folder's database and files come from."""
    State(folder).close()
    with closing(sqlite3.connect(folder / "state.sqlite")) as database:
        found = [word for (word,) in database.execute("SELECT value FROM settings")]
    files = [folder / "tokens.json", *folder.glob("models/*/*/*"), *folder.glob("recordings/*/*")]
    return found + [file.read_text()[:3] for file in files]


@pytest.fixture
def backup(tmp_path):
    back_up(make_state(tmp_path / "source", "new"), tmp_path / "cell.zip")
    return tmp_path / "cell.zip"


def test_a_running_cell_is_backed_up_and_comes_back_on_another_pc(cell, force_toml, model_zip, tmp_path):
    cell.call("models/add", pipeline="force", name="my finger", upload=cell.upload(model_zip))
    cell.call("models/activate", pipeline="force", name="my finger")
    cell.call("recordings/start", name="finished")
    cell.call("recordings/stop")
    cell.call("recordings/start", name="running")
    wait_for(lambda: cell.status()["recording"]["seconds"] > 1)
    listings = cell.call("audit/list"), cell.call("recordings/list")["recordings"][1]

    file = cell.state / "nightly.zip"  # in a container, the volume may be the only place to write to
    cellsense("backup", file, "--state", cell.state)
    back_up(cell.state, file)
    assert "nightly.zip" not in read_manifest(file).files
    assert file.stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="another CellSense is using"):
        restore(file, cell.state, replace=True)
    assert cell.status()["recording"]["name"] == "running"
    cell.stop()

    other = Daemon.run(tmp_path / "other", force_toml)
    cellsense("restore", file, "--state", other.state)
    with other:
        assert other.wait_for_result("force")["model"] == "my finger"
        recordings = {each["name"]: each for each in other.call("recordings/list")["recordings"]}
        assert (other.call("audit/list"), recordings["finished"]) == listings
        assert "backup" in recordings["running"]["cut_short"]
        assert wait_for(lambda: other.post("recordings/overview", name="running").json().get("seconds"))


async def test_every_file_that_the_database_names_is_in_the_backup_whatever_is_written_meanwhile(tmp_path):
    with closing(State(tmp_path / "state")) as state:
        await state.create("CREATE TABLE files (number)")

        async def add_and_prune():
            for number in itertools.count():
                await state.write(state.folder / f"pipelines/{number}", bytes(100_000))
                await state.execute("INSERT INTO files VALUES (?)", [number])
                await state.execute("DELETE FROM files WHERE number = ?", [number - 30])
                (state.folder / f"pipelines/{number - 30}").unlink(missing_ok=True)

        writing = asyncio.create_task(add_and_prune())
        while not (state.folder / "pipelines/30").exists():
            await asyncio.sleep(0)
        for number in range(5):
            await asyncio.to_thread(back_up, state.folder, tmp_path / f"{number}.zip")
        writing.cancel()
    for number in range(5):
        restore(tmp_path / f"{number}.zip", folder := tmp_path / str(number))
        with closing(sqlite3.connect(folder / "state.sqlite")) as database:
            named = {str(name) for (name,) in database.execute("SELECT * FROM files")}
        assert len(named) >= 29
        assert named <= {path.name for path in (folder / "pipelines").iterdir()}


def test_a_restore_overwrites_nothing_unasked_and_deletes_nothing_when_asked(backup, tmp_path):
    folder = make_state(tmp_path / "state", "old")
    with pytest.raises(InputError, match="is not empty; add --replace"):
        restore(backup, folder)
    assert words(folder) == ["old"] * 4
    _, aside = restore(backup, folder, replace=True)
    assert words(folder) == ["new"] * 4
    assert words(aside) == ["old"] * 4


def test_a_restore_killed_at_any_line_never_starts_as_a_mixture(backup, tmp_path):
    def used_folder():
        return make_state(Path(tempfile.mkdtemp(dir=tmp_path)), "old")

    for folder in killed_at_each_line(used_folder, lambda folder: restore(backup, folder, True), restoring._swap):
        with suppress(InputError):  # the daemon refuses to start, and says to restore again
            assert words(folder) in (["old"] * 4, ["new"] * 4)
        restore(backup, folder, replace=True)
        assert words(folder) == ["new"] * 4
        assert sum(path.is_file() and b"oldold" in path.read_bytes() for path in folder.glob("earlier/**/*")) == 3


def with_manifest(backup, **changes):
    manifest = read_manifest(backup).model_copy(update=changes)
    with zipfile.ZipFile(backup, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr(MANIFEST, manifest.model_dump_json())


def with_bit_changed(backup, offset, last):
    """At this offset in the first or the last entry of the zip's index."""
    data = bytearray(backup.read_bytes())
    data[(data.rindex if last else data.index)(b"PK\x01\x02") + offset] ^= 1
    backup.write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-100]), "cut off"),
        (lambda file: file.write_text("name = 'Cell'"), "not a CellSense backup"),
        (lambda file: file.write_bytes(file.read_bytes().replace(b"newnew", b"newNew", 1)), "damaged, so nothing"),
        (lambda file: with_bit_changed(file, 8, last=False), "damaged, so nothing"),  # reads as encrypted
        (lambda file: with_bit_changed(file, 10, last=True), "cut off or damaged"),  # as an unknown compression
        (lambda file: with_manifest(file, format=99), "format is newer"),
        (lambda file: with_manifest(file, folders={"../../elsewhere": 0}), "points outside"),
    ],
)
def test_a_bad_backup_is_refused_and_the_folder_stays_as_it_was(backup, tmp_path, spoil, complaint):
    folder = make_state(tmp_path / "state", "old")
    spoil(backup)
    with pytest.raises(InputError, match=complaint):
        restore(backup, folder, replace=True)
    assert words(folder) == ["old"] * 4


def test_a_backup_replaces_only_a_backup_and_only_with_a_sound_one(backup, tmp_path):
    source, before = tmp_path / "source", backup.read_bytes()
    with pytest.raises(InputError, match="exists and is not a backup"):
        back_up(source, source / "tokens.json")
    with pytest.raises(InputError, match="holds no cell's state"):
        back_up(tmp_path / "mistyped", backup)
    with closing(sqlite3.connect(source / "state.sqlite")) as database, database:
        database.execute("CREATE TABLE notes (text)")
        database.executemany("INSERT INTO notes VALUES (?)", [["x" * 999]] * 40)
    zero_page(source / "state.sqlite", "notes", 5)
    with pytest.raises(DamagedState, match="cellsense restore"):
        back_up(source, backup)
    assert backup.read_bytes() == before
    assert not (tmp_path / "mistyped").exists()


def test_recordings_on_another_disk_are_backed_up_unless_they_are_left_out(tmp_path):
    folder = make_state(tmp_path / "state", "new")
    (folder / "recordings").rename(tmp_path / "large disk")
    (folder / "recordings").symlink_to(tmp_path / "large disk")
    assert "recordings/früh/part-00001.mcap" in back_up(folder, tmp_path / "all.zip").files
    assert len(back_up(folder, tmp_path / "small.zip", recordings=False).files) == 3
