"""A robot's view of the cycle: a real daemon, a simulated camera, and REST. The tests share one cell."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pytest

from cellsense.drivers.jpeg import from_jpeg
from cellsense.inference.pick.tiles import Attempts
from cellsense.simulator.pick.heap import HALF_BIN_MM
from cellsense.simulator.pick.scene import BIN_IN_BASE_MM, BinScene
from tests.harness import wait_for
from tests.pick.cells import CELL, running_cell


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    with running_cell(tmp_path_factory.mktemp("pick"), BinScene(7)) as cell:
        cell.before_calibration = cell.next()
        cell.commission()
        yield cell


@contextmanager
def meanwhile(cell, **faults):
    before = {key: getattr(cell.scene, key) for key in faults}
    vars(cell.scene).update(faults)
    try:
        cell.settle()
        yield
    finally:
        vars(cell.scene).update(before)
        cell.settle()


def alarm(cell):
    """On a loaded machine a late picture can be the most urgent for a moment."""
    return wait_for(lambda: (now := cell.call("condition"))["alarm"] != "no_results" and now)["alarm"]


def place(reply):
    return np.array([reply["x_mm"], reply["y_mm"]])


def test_without_a_calibration_next_gives_no_coordinates(cell):
    reply = cell.before_calibration
    assert (reply["status"], reply["pick_id"], reply["x_mm"], reply["z_limit_mm"]) == ("uncalibrated", None, None, None)


def test_picks_succeed_and_are_kept_with_their_tiles_and_in_a_recording(cell):
    cell.daemon.call("recordings/start", name="picks", topics=["pick"])
    assert sum(cell.pick() for _ in range(6)) >= 4
    cell.daemon.call("recordings/stop")
    newest = cell.call("attempts")["attempts"][0]
    tile = cell.daemon.http.get("/api/v1/pipelines/pick/tile", params={"pick_id": newest["id"]})
    assert from_jpeg(tile.content).shape == pytest.approx((112, 112, 3), abs=5)
    recorded = Attempts.read([cell.daemon.state / "recordings/picks"], tile_px=224)
    assert [tile.shape for tile in recorded.tiles] == [(224, 224, 3)] * 6
    best = wait_for(lambda: cell.daemon.result("pick")["candidates"])[0]  # picks so close together look like motion
    assert (abs(place(best) - BIN_IN_BASE_MM[:2]) < HALF_BIN_MM).all()


def test_a_request_id_repeats_only_an_unreported_pick(cell):
    with ThreadPoolExecutor(2) as robots:
        first, again = robots.map(cell.next, [5, 5])
    assert first == again
    assert (first["z_start_mm"], first["z_limit_mm"]) == (135, 15)
    cell.call("outcome", pick_id=first["pick_id"], result="aborted")
    after_report = cell.next(5)
    assert first["pick_id"] < after_report["pick_id"] < cell.next(6)["pick_id"]
    assert cell.next(5) == after_report


def test_the_first_report_of_a_pick_stands(cell):
    pick_id = cell.next(11)["pick_id"]
    results = [cell.call("outcome", pick_id=pick_id, result=result)["result"] for result in ("aborted", "success")]
    assert results == ["aborted", "aborted"]
    assert cell.refusal("outcome", pick_id=999_999, result="fail") == "there is no pick 999999"


def test_an_arm_over_the_bin_blocks_and_the_operator_is_told(cell):
    with meanwhile(cell, arm_mm=BIN_IN_BASE_MM + np.array([0, 0, 160])):
        assert cell.next(12)["status"] == "blocked"
        assert alarm(cell) == "view_blocked"
    assert cell.next(12)["status"] == "ok"
    assert alarm(cell) is None


def test_a_knocked_camera_is_uncalibrated_until_it_is_back(cell):
    with meanwhile(cell, camera_shift_px=(6, 0)):
        reply = cell.next(13)
    assert (reply["status"], reply["x_mm"]) == ("uncalibrated", None)
    assert cell.next(13)["status"] == "ok"


def test_a_silent_camera_or_a_pause_gives_no_pick_and_repeats_none(cell):
    cell.next(14)
    cell.call("stop")
    assert cell.call("next", request_id=14)["status"] == "stopped"
    assert alarm(cell) == "paused"
    cell.call("start")
    cell.camera.frozen = True
    cell.daemon.wait_for_result("pick", "stale")
    assert cell.call("next", request_id=15)["status"] == "stale"
    assert cell.call("condition")["alarm"] in ("device_down", "no_results")
    cell.camera.frozen = False


def test_an_empty_bin_asks_for_a_refill_until_it_is_refilled(cell):
    cell.scene.fill(0)
    cell.settle()
    assert cell.next(16)["status"] == "empty"
    assert alarm(cell) == "bin_empty"
    cell.scene.fill()
    wait_for(lambda: alarm(cell) is None)


def test_during_the_hover_check_the_robot_does_not_descend(cell):
    mark_mm = BIN_IN_BASE_MM + np.array([80, -50, 0])
    cell.call("hover", pixel=cell.scene.pixels(mark_mm)[0].tolist())
    reply = cell.next(17)
    cell.call("cancel_hover")
    assert reply["z_limit_mm"] == reply["z_start_mm"]
    assert place(reply) == pytest.approx(mark_mm[:2], abs=1)
    assert cell.next(17)["z_limit_mm"] == 15


def test_lost_air_is_reported_and_its_failures_never_train(cell):
    cell.call("save_part", name="airless", new=False)
    cell.call("use_part", name="airless")
    for request_id in range(100, 112):
        reply = cell.next(request_id)
        cell.scene.pick(*place(reply))
        cell.call("outcome", pick_id=reply["pick_id"], result="success")
    places = []
    while alarm(cell) != "no_suction":
        reply = cell.next()
        cell.call("outcome", pick_id=reply["pick_id"], result="fail")
        places.append(place(reply))
        assert len(places) < 15
    assert min(np.linalg.norm(np.diff(places, axis=0), axis=1)) > 5, "a spot that failed was tried again"
    wait_for(lambda: ["air" in each["remedy"] for each in cell.daemon.status()["alarms"]] == [True])
    assert {attempt["set_aside"] for attempt in cell.call("attempts", result="fail")["attempts"]} == {"run of failures"}
    cell.call("outcome", pick_id=cell.next()["pick_id"], result="success")
    assert alarm(cell) is None


def test_a_new_part_starts_with_its_models_picks_and_has_its_own_model_and_attempts(cell):
    name = "<b>M8'; DROP TABLE"
    cell.call("save_part", name=name, length_mm=30, model="cylinders")
    cell.call("use_part", name=name)
    assert cell.daemon.status()["pipelines"]["pick"]["model"] == "cylinders"
    cell.next(20)
    assert [attempt["way"] for attempt in cell.call("attempts")["attempts"]] in (["best"], ["beside"])
    assert "in use" in cell.refusal("remove_part", name=name)
    cell.call("use_part", name="default")
    cell.call("remove_part", name=name)
    assert cell.daemon.status()["pipelines"]["pick"]["model"] == "simulated"


def test_what_was_acknowledged_survives_a_kill_but_another_camera_is_uncalibrated(cell):
    reported, unreported = cell.next(21)["pick_id"], cell.next(22)["pick_id"]
    cell.call("outcome", pick_id=reported, result="success")
    cell.daemon.kill()
    with closing(sqlite3.connect(cell.daemon.state / "state.sqlite")) as database:
        rows = database.execute("SELECT id, result, length(tile) > 500 FROM pick_attempts WHERE id >= ?", [reported])
        assert rows.fetchall() == [(reported, "success", True), (unreported, None, True)]
    cell.daemon.start()
    assert cell.call("outcome", pick_id=unreported, result="fail")["result"] == "fail"
    assert cell.next(22)["pick_id"] > unreported
    cell.daemon.stop()
    (cell.daemon.folder / "cell.toml").write_text(CELL.format(cell.camera.url.replace("video", "other")))
    cell.daemon.start()
    assert wait_for(lambda: cell.daemon.result("pick")["candidates"])[0]["x_mm"] is None
    assert cell.next()["status"] == "uncalibrated"
