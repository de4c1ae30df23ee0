"""The whole cell: emulators, real drivers, workers, and every way in."""

import time

import psutil
import pytest
from playwright.async_api import expect

from cellsense.drivers.recording.reader import read_messages
from tests.browser.fixtures import visit
from tests.harness import Daemon, cellsense, receive, wait_for

FIELDS = {
    "force": "direction",
    "cursor": "position_mm",
    "pick": "candidates",
    "emg": "intent",
    "emg.generated": "samples",
    "points": "points",
}


async def see_all_five_results(daemon, page):
    waiting = dict(FIELDS)
    with daemon.stream(*FIELDS, max_queue=None) as stream:
        while waiting:
            [result] = receive(stream, 1)
            if result["status"] == "ok":
                assert result[FIELDS[result["topic"]]] is not None
                waiting.pop(result["topic"], None)
    for topic, field in FIELDS.items():
        assert daemon.wait_for_result(topic)[field] is not None
    assert daemon.http.get("/api/v1/cameras/arm_camera/frame.jpg").content.startswith(b"\xff\xd8")
    await visit(page, daemon.url)
    for name in ("force", "cursor", "pick", "emg", "points"):
        await expect(page.locator(f".panel[data-pipeline={name}]")).to_have_attribute("data-state", "ok")


# First, before the shared demo starts: two whole cells and a browser are too much for two cores.
async def test_real_recordings_give_all_five_results_and_sigterm_leaves_no_process(tmp_path, real_data, page):
    with Daemon.demo(tmp_path, "--recordings", real_data) as daemon:
        await see_all_five_results(daemon, page)
        assert [daemon.result(topic)["model"] for topic in ("pick", "points")] == ["cylinders", "openfield"]
        children, asked_s = daemon.children(), time.monotonic()
        assert daemon.stop() == 0
        assert time.monotonic() - asked_s < 2
        assert not any(psutil.pid_exists(child.pid) for child in children)


async def test_the_demo_gives_all_five_results_on_the_socket_over_rest_and_in_the_browser(demo, page):
    await see_all_five_results(demo, page)


def test_every_pipeline_replays_to_what_it_said_live(demo):
    for topic in FIELDS:
        demo.wait_for_result(topic)
    demo.call("recordings/start", name="everything")
    with demo.stream("emg.generated") as stream:
        for _ in range(3):
            wait_for(lambda: receive(stream, 1)[0]["status"] == "ok")
            demo.call("pipelines/cursor/recenter")
    demo.call("recordings/stop")
    folder = demo.state / "recordings/everything"
    for topic in FIELDS:
        again = cellsense("infer", topic.partition(".")[0], folder, "--name", topic).lines
        live = {result["t_s"]: result for _, result in read_messages(folder, topic)}
        compared = [result for result in again if live[result["t_s"]]["status"] != "stale"]
        assert len(compared) > 1
        for result in compared:
            assert result | {"seq": 0} == live[result["t_s"]] | {"seq": 0}
    demo.call("recordings/remove", name="everything")


@pytest.mark.parametrize("harm", [psutil.Process.kill, psutil.Process.suspend])
def test_a_worker_that_dies_or_hangs_is_replaced_and_never_says_ok_meanwhile(demo, harm):
    demo.wait_for_result("points")
    before = demo.status()["pipelines"]
    for child in demo.children():
        if child.nice() == 10:
            harm(child)
    wait_for(lambda: demo.result("points")["status"] in ("stale", "fault"))
    assert demo.result("points")["points"] is None
    assert demo.result("force")["status"] == "ok"
    demo.wait_for_result("points")
    after = demo.status()["pipelines"]["points"]
    assert after["restarts"] > before["points"]["restarts"]
    assert harm is psutil.Process.kill or after["drops"] > before["points"]["drops"] + 10
    for child in demo.children():
        child.resume()
    demo.wait_for_result("pick")
