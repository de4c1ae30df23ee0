"""Kills the daemon in the middle of writes, and fills its disk."""

import asyncio
import os
import random
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, suppress
from itertools import count

import httpx
import pytest

from cellsense.app.audit import Audit
from cellsense.app.database import DamagedState
from cellsense.app.recording.black_box import SaveBlackBox
from cellsense.app.state import State
from cellsense.core.commands import Empty
from cellsense.core.errors import InputError
from tests.harness import Daemon, cellsense, wait_for

PUSHED_IMU = "devices.imu = { driver = 'push', samples = 'imu' }\npipelines.cursor.device = 'imu'"


def test_everything_acknowledged_is_there_after_a_kill(cell, model_zip):
    added, activated, logged, numbers = [], ["biotac"], [], count()

    def change_models():
        upload = cell.upload(model_zip)
        for number in numbers:
            cell.call("models/add", pipeline="force", name=f"m{number}", upload=upload)
            added.append(f"m{number}")
            cell.call("models/activate", pipeline="force", name=f"m{number}")
            activated.append(f"m{number}")

    def send_commands():
        while True:
            if cell.post("pipelines/force/tare").is_success:
                logged.append("tare")
            time.sleep(0.01)

    def until_killed(work):
        with suppress(httpx.TransportError):
            work()

    for seed in range(3):
        cell.wait_for_result("force")
        writers = [threading.Thread(target=until_killed, args=[work]) for work in (change_models, send_commands)]
        for writer in writers:
            writer.start()
        wait_for(lambda before=len(activated): len(activated) > before + 1)  # noqa: B008
        time.sleep(random.Random(seed).uniform(0, 0.1))
        cell.kill()
        for writer in writers:
            writer.join()

        listing = cell.start().call("models/list", pipeline="force")
        assert set(added) <= {model["name"] for model in listing["models"]}
        assert all(model["card"] for model in listing["models"])
        assert listing["active"] in (activated[-1], added[-1])
        with closing(sqlite3.connect(cell.state / "state.sqlite")) as database:
            (tares,) = database.execute("SELECT count(*) FROM audit WHERE command LIKE '%tare'").fetchone()
        assert tares >= len(logged)
    cell.wait_for_result("force")


def test_a_job_that_a_kill_cut_short_is_shown_as_failed(cell, model_zip):
    cell.call("jobs/start", pipeline="force", name="new", uploads=[cell.upload(model_zip)])
    cell.kill()
    assert cell.start().call("jobs/list")["jobs"][0]["error"] == "the daemon stopped during training"


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "none", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_is_shown_stops_the_recording_and_resumes_no_pipeline(tmp_path, small_disk, force_toml):
    (tmp_path / "state").symlink_to(small_disk)
    with Daemon.run(tmp_path, force_toml) as cell:
        cell.call("recordings/start", name="first")
        with (small_disk / "filler").open("wb", buffering=0) as filler, suppress(OSError):
            while filler.write(os.urandom(1 << 20)):
                pass
        assert "first stopped" in wait_for(lambda: cell.status()["recording"]["error"])
        cell.wait_for_result("force")
        cell.call("pipelines/force/tare")
        assert cell.http.post("/api/v1/uploads?name=a", content=bytes(1 << 19)).status_code == 507
        assert "disk is full" in wait_for(lambda: cell.status()["storage"]["error"])
        wait_for(
            lambda: {"disk_full", "recording_cut"} <= {each["code"] for each in cell.call("alarms/list")["active"]}
        )
        assert cell.log.count("ERROR the state folder's disk is full") == 1
        wait_for(lambda: cell.post("pipelines/force/stop").status_code == 507)
        assert cell.post("pipelines/force/start").status_code == 507
        assert not cell.status()["pipelines"]["force"]["running"]

        (small_disk / "filler").unlink()
        wait_for(lambda: not cell.status()["storage"]["error"])
        cell.call("recordings/start", name="second")
        assert cell.status()["recording"]["error"] is None
        wait_for(lambda: not cell.status()["alarms"])


def test_a_state_folder_from_a_newer_release_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="format 99, from a newer CellSense"):
        State(tmp_path)


def zero_page(path, table, which=0):
    """`which` counts from the table's root page."""
    with closing(sqlite3.connect(path)) as database:
        (root,) = database.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", [table]).fetchone()
    with path.open("r+b") as file:
        file.seek((root + which - 1) * 4096)
        file.write(bytes(4096))


@pytest.fixture
async def used_state(tmp_path):
    state = State(tmp_path / "state")
    await state.create("CREATE TABLE notes (text)")
    await state.transaction(lambda database: database.executemany("INSERT INTO notes VALUES (?)", [["x" * 999]] * 40))
    state.close()
    return state.folder / "state.sqlite"


@pytest.mark.parametrize(
    "damage",
    [lambda path: zero_page(path, "notes"), lambda path: path.write_bytes(b""), lambda path: path.write_text("text")],
    ids=["a root page", "emptied", "overwritten"],
)
def test_a_damaged_database_is_refused_in_one_line_and_left_alone(used_state, force_toml, tmp_path, damage):
    damage(used_state)
    before = used_state.read_bytes()
    (tmp_path / "cell.toml").write_text(force_toml)
    done = cellsense("run", "--config", tmp_path / "cell.toml", "--state", used_state.parent, check=False, timeout=60)
    assert done.returncode == 1 and done.stderr.count("\n") == 1
    assert "state.sqlite is damaged" in done.stderr and "put a copy of it back" in done.stderr
    assert used_state.read_bytes() == before


async def test_damage_deep_in_a_table_is_named_when_it_is_met(used_state):
    zero_page(used_state, "notes", 5)
    with closing(State(used_state.parent)) as state:
        with pytest.raises(DamagedState):
            await state.query("SELECT * FROM notes")
        assert "is damaged" in state.health()["error"]


async def test_storing_what_samples_have_taught_never_undoes_a_command(cell_in_process):
    cell = cell_in_process(PUSHED_IMU)
    async with cell.running():
        runner = cell.runners["cursor"]
        for gain in (2.0, 3.0):
            request = runner.commands["tune"].request(gain=gain)
            await asyncio.gather(runner.keep_state(), runner.call("tune", request))
            assert (await cell.state.get("kept/cursor"))["gain"] == gain


async def failing_disk(*arguments):
    raise DamagedState("the disk fails")


async def test_a_command_that_could_not_be_stored_is_stored_when_it_is_repeated(cell_in_process, monkeypatch):
    cell = cell_in_process(PUSHED_IMU)
    async with cell.running():
        runner = cell.runners["cursor"]
        request = runner.commands["tune"].request(gain=2)
        with monkeypatch.context() as patch:
            patch.setattr(cell.state, "put", failing_disk)
            for _ in range(2):
                with pytest.raises(DamagedState):
                    await runner.call("tune", request)
        await runner.call("tune", request)
        assert (await cell.state.get("kept/cursor"))["gain"] == 2


async def test_a_damaged_log_of_changes_fails_no_command(tmp_path, monkeypatch, caplog):
    with closing(State(tmp_path)) as state:
        monkeypatch.setattr(state, "transaction", failing_disk)
        await Audit(state).note("Ada", "pipelines/force/tare", Empty())
    assert "could not be logged" in caplog.text


async def test_the_black_box_is_saved_to_recordings_on_another_disk(cell_in_process, small_disk):
    cell = cell_in_process(PUSHED_IMU)
    cell.state.recordings.symlink_to(small_disk)
    async with cell.running():
        await asyncio.sleep(0.3)
        saved = await cell.black_box.save_black_box(SaveBlackBox())
    assert (small_disk / saved.name / "part-00001.mcap").stat().st_size > 0


@pytest.mark.parametrize("library", ["recordings", "models/force"])
def test_a_start_removes_what_a_kill_left_of_a_move_to_another_disk(tmp_path, library):
    for name in ".draft1a2b/half", "draft":
        (tmp_path / library / name).mkdir(parents=True)
    State(tmp_path).close()
    assert [path.name for path in (tmp_path / library).iterdir()] == ["draft"]
