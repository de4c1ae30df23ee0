"""The sources that come through a library or a server, as a user sets them up and runs them."""

import re
import tomllib
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import pytest

from cellsense import infer
from cellsense.app.cli.init import init
from cellsense.app.settings import load_settings
from cellsense.drivers import discovery
from cellsense.drivers.recording.reader import read_entries, to_sample
from cellsense.drivers.registry import driver_class, installed_drivers
from cellsense.drivers.samples import Frame
from cellsense.simulator.ros import MockRosbridge
from tests.devices.topics import TOPIC, publishing, unstamped_imu
from tests.harness import Daemon, cellsense, free_port, in_background, receive, wait_for

OURS = [name for name, cls in installed_drivers() if cls.__module__.startswith("cellsense.")]
CELL = """
devices.imu = {{ driver = "imu_ros", url = "{url}", topic = "{topic}" }}
devices.band = {{ driver = "brainflow", board = "SYNTHETIC_BOARD", channels = [1, 2, 3, 4, 5, 6, 7, 8] }}
devices.eye = {{ driver = "basler", interface = "emulator", fps = 5, roi = [0, 0, 64, 48], timeout_s = 10 }}
pipelines = {{ cursor.device = "imu", emg.device = "band" }}
"""


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.setattr(discovery, "comports", list)
    monkeypatch.setattr(discovery, "VIDEO_CLASS", tmp_path)
    monkeypatch.chdir(tmp_path)

    def write(*drivers):
        path = tmp_path / f"cell {' '.join(drivers)}.toml"
        init(config=path, driver=list(drivers))
        return path

    return write


def test_the_manual_has_working_lines_for_every_driver():
    page = (Path(__file__).parents[2] / "docs/devices.md").read_text()
    rows = [row.split("|")[2] for row in page.splitlines() if row.startswith("| [")]
    tables = [tomllib.loads("\n".join(re.findall("`(.+?)`", row))) for row in rows]
    assert {table["driver"] for table in tables} == set(OURS)
    for table in tables:
        driver_class(table["driver"]).Settings(**table)


def test_init_names_every_driver_and_writes_the_table_of_any(written):
    offered = written().read_text()
    for name in OURS:
        assert f'# driver = "{name}"' in offered or re.search(rf"^##   {name} +\w", offered, re.MULTILINE)
        (table,) = tomllib.loads(written(name).read_text())["devices"].values()
        assert table == {"driver": name}


def test_init_gives_each_driver_that_is_asked_for_its_pipeline(written):
    settings = load_settings(written("basler", "lsl", "camera_ros", "imu_ros"))
    fed = {name: settings.devices[pipeline.device].driver for name, pipeline in settings.pipelines.items()}
    assert fed == {"pick": "basler", "points": "camera_ros", "emg": "lsl", "cursor": "imu_ros"}


def test_check_passes_a_cell_that_waits_for_pushed_samples(tmp_path):
    tables = "[devices.imu]\ndriver = 'push'\nsamples = 'imu'\n[pipelines.cursor]\ndevice = 'imu'\n"
    (tmp_path / "cell.toml").write_text(f"state = 'state'\n{tables}[http]\nport = {free_port()}")
    findings = {finding["check"]: finding["detail"] for finding in cellsense("check", cwd=tmp_path).lines}
    assert "/api/v1/devices/imu/push" in findings["devices.imu"] and "opens" in findings["pipelines.cursor"]


@asynccontextmanager
async def bridge_with_an_imu():
    async with MockRosbridge.serve() as ros, publishing(ros, unstamped_imu, 0.01):
        yield ros


def test_they_are_recorded_and_replayed_and_turn_stale_when_silent(tmp_path, monkeypatch):
    pytest.importorskip("brainflow")
    pytest.importorskip("pypylon")
    monkeypatch.setenv("PYLON_CAMEMU", "1")
    with ExitStack() as bridge:
        tables = CELL.format(url=bridge.enter_context(in_background(bridge_with_an_imu())).url, topic=TOPIC)
        with Daemon.run(tmp_path, tables) as cell:
            wait_for(lambda: all(device["state"] == "streaming" for device in cell.status()["devices"].values()))
            cell.wait_for_result("cursor")
            cell.call("recordings/start", name="all", topics=["cursor", "emg", "eye"])
            with cell.stream("cursor") as cursor, cell.stream("emg") as emg, cell.stream("eye") as eye:
                live = {"cursor": receive(cursor, 100)[50:], "emg": receive(emg, 20)[10:], "eye": receive(eye, 4)}
            cell.call("recordings/stop")
            bridge.close()
            cell.wait_for_result("cursor", "stale")
    recording = cell.state / "recordings/all"
    for kind, key in (("cursor", "position_mm"), ("emg", "probabilities")):
        replayed = {result["t_s"]: result for result in infer(kind, recording)}
        compared = [result for result in live[kind] if result["status"] != "stale"]
        assert compared and all(replayed[result["t_s"]].get(key) == result.get(key) for result in compared)
    frames = [to_sample(entry, Frame) for entry in read_entries(recording) if entry.topic == "eye"]
    assert frames and frames[0].image.shape == (48, 64, 3)
