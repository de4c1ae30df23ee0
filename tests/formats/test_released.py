"""What a released version stored must open whole. Each sample was made by that release, with make_sample.py."""

import json
import tarfile
from pathlib import Path

import pytest

import cellsense
from tests.harness import Daemon, wait_for

SAMPLES = sorted(Path(__file__).parent.glob("format-*.tar.xz"))
NOT_STORED = {"modified_s", "unavailable", "doubt", "suggested"}


@pytest.fixture(scope="module", params=SAMPLES, ids=lambda path: path.name)
def state(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(request.param) as tar:
        tar.extractall(folder, filter="data")
    return folder / "state"


def holds(now, then):
    """Whether `now` has all that `then` had. It may have more keys, and more items in a list of objects."""
    if isinstance(then, dict):
        if then.get("origin") == "shipped":  # the release's own, not the user's
            return True
        return all(key in now and holds(now[key], value) for key, value in then.items() if key not in NOT_STORED)
    if isinstance(then, list) and then and isinstance(then[0], dict):
        return all(any(holds(item, old) for item in now) for old in then)
    return now == then


def test_the_state_folder_opens_with_all_that_was_in_it(state):
    with Daemon.demo(state.parent, "--no-cobot") as cell:
        for path, request, said in json.loads((state / "said.json").read_text()):
            assert holds(cell.call(path, **request), said), path
        assert cell.wait_for_result("force")["model"] == "my finger"
        assert cell.wait_for_result("emg")["model"] == "Ada"
        assert cell.post("pipelines/points/picture", id=1).content.startswith(b"\xff\xd8")
        assert cell.result("pick")["status"] == "stopped"

        assert cell.call("pipelines/pick/calibration")["live"]
        for other in ("force", "cursor", "emg", "points"):  # `next` has a deadline, and the machine may be busy
            cell.call(f"pipelines/{other}/stop")
        cell.call("pipelines/pick/start")
        cell.call("pipelines/pick/save_part", name="default", length_mm=40, new=False)
        wait_for(lambda: cell.post("pipelines/pick/next", request_id=1).json().get("status") == "ok")
        commands = [change["command"] for change in cell.call("audit/list")["changes"]]
        assert commands.count("pipelines/pick/confirm_calibration") == 1, "the demo had to calibrate again"


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("force", lambda result: result["direction"]),
        ("cursor", lambda result: result["position_mm"]),
        ("emg", lambda result: result["intent"]),
        ("points", lambda result: [point[axis] for point in result["points"] for axis in "xy"]),
        ("pick", lambda result: result["heat"]),
    ],
)
def test_the_recording_replays_to_the_results_that_it_holds(state, kind, answer):
    folder = state / "recordings/shift"
    recorded = {result["t_s"]: result for result in cellsense.open_recording(folder).messages(kind)}
    replayed = [result for result in cellsense.infer(kind, folder) if recorded[result["t_s"]]["status"] == "ok"]
    assert replayed
    for result in replayed:
        expected = answer(recorded[result["t_s"]])
        assert answer(result) == (pytest.approx(expected, abs=0.02) if isinstance(expected, list) else expected)
