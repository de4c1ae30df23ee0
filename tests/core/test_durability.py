"""Kills the daemon in the middle of writes, and fills its disk."""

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

from cellsense.app.state import State
from cellsense.core.errors import InputError
from tests.harness import Daemon, wait_for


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
            logged.append(cell.call("pipelines/force/tare"))
            time.sleep(0.01)

    def until_killed(work):
        with suppress(httpx.TransportError):
            work()

    for seed in range(3):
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
            assert database.execute("SELECT count(*) FROM audit WHERE command LIKE '%tare'").fetchone()[0] >= len(
                logged
            )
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


def test_a_full_disk_stops_the_recording_with_a_visible_error_and_nothing_else(tmp_path, small_disk, force_toml):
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
        (small_disk / "filler").unlink()
        cell.call("recordings/start", name="second")
        assert cell.status()["recording"]["error"] is None


def test_a_state_folder_from_a_newer_release_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="format 99, from a newer CellSense"):
        State(tmp_path)
