import asyncio
import csv
import io
import os
import time
from datetime import datetime

import pytest
from playwright.async_api import expect

import cellsense
from cellsense.app.recording.black_box import SaveBlackBox
from cellsense.app.recording.quota import expire_black_box, fit_black_box, users_parts
from cellsense.app.recording.recent import Recent, pack_batch, unpack_batch
from tests.browser.fixtures import visit
from tests.core.test_recording import comparable, recorded
from tests.harness import wait_for


def fill(recent, seconds, bytes_a_second=100):
    for now_s in range(seconds):
        if segment := recent.begin_segment_if_due(now_s):
            segment.states["force"] = pack_batch([("state", now_s, None)])
        recent.add([("sample", now_s, os.urandom(bytes_a_second))], now_s + 1)
        yield now_s + 1


def test_the_memory_reaches_back_far_enough_and_starts_with_one_state():
    recent = Recent(30, 1e6)
    assert all(min(now_s, 30) <= recent.reach_s(now_s) < 35 for now_s in fill(recent, 100))
    items = [item[:2] for batch in recent.batches() for item in unpack_batch(batch)]
    assert items == [("state", 70), *(("sample", second) for second in range(70, 100))]


def test_a_flood_shortens_the_memory_and_does_not_grow_it():
    recent = Recent(30, 1e6)
    assert all(recent.size_bytes <= 1e6 for _ in fill(recent, 100, 300_000))
    assert recent.reach_s(100) == 3


def test_the_quota_and_the_expiry_take_the_oldest_and_never_a_users_recording(tmp_path):
    for age_days, name in enumerate(["new", "box 1", "box 2", "box 3", "user"]):
        folder = tmp_path / ("scratch" if name == "new" else "recordings") / name
        folder.mkdir(parents=True)
        for file in ["part-00001.mcap"] if name == "user" else ["part-00001.mcap", "black-box.txt"]:
            (folder / file).write_bytes(bytes(500))
            os.utime(folder / file, (0, time.time() - age_days * 86_400))
    recordings = tmp_path / "recordings"
    assert [part.parent.name for part in users_parts(recordings)] == ["user"]
    fit_black_box(recordings, tmp_path / "scratch/new", 3500)
    assert sorted(os.listdir(recordings)) == ["box 1", "box 2", "user"]  # noqa: PTH208
    assert expire_black_box(recordings, time.time() - 1.5 * 86_400)
    assert sorted(os.listdir(recordings)) == ["box 1", "user"]  # noqa: PTH208


@pytest.fixture(scope="module")
def saved(demo):
    """Saved while a user records, with a command and a pause in it."""
    for kind in ("force", "cursor", "emg", "pick", "points"):
        demo.wait_for_result(kind)
    demo.call("recordings/start", name="mine", topics=["force"])
    wait_for(lambda: demo.status()["black_box"]["seconds"] > 6)
    demo.call("pipelines/cursor/recenter")
    wait_for(lambda: demo.result("force")["contact"])
    name = demo.call("recordings/save_black_box", cause="a <b>bang</b>")["name"]
    assert demo.status()["recording"]["name"] == "mine"
    demo.call("recordings/stop")
    return demo.state / "recordings" / name


@pytest.mark.parametrize("kind", ["force", "cursor", "emg"])
def test_the_fast_streams_replay_to_the_very_same_results(saved, kind):
    live = recorded(saved, kind)
    assert len(live) > 300
    assert comparable(cellsense.infer(kind, saved)) == comparable(live)


def test_the_pictures_replay_to_results_like_the_live_ones(saved):
    live = {result["frame"]: result for result in recorded(saved, "points")}
    pairs = [(each, live[each["frame"]]) for each in cellsense.infer("points", saved) if each["frame"] in live]
    errors = [abs(a["x"] - b["x"]) for now, then in pairs for a, b in zip(now["points"], then["points"], strict=True)]
    assert errors and sorted(errors)[len(errors) // 2] < 2
    assert any(result["status"] == "ok" for result in cellsense.infer("pick", saved))


def test_an_export_has_the_time_of_day_and_infer_still_reads_it(demo, saved, tmp_path):
    table = demo.post("recordings/export", name=saved.name, topic="finger").content
    rows = list(csv.DictReader(io.StringIO(table.decode("utf-8-sig"))))
    offset_s = time.time() - time.monotonic()
    assert all(row["time_utc"].endswith("Z") for row in rows)
    assert abs(datetime.fromisoformat(rows[-1]["time_utc"]).timestamp() - float(rows[-1]["t_s"]) - offset_s) < 1
    (tmp_path / "finger.csv").write_bytes(table)
    assert [result["t_s"] for result in cellsense.infer("force", tmp_path / "finger.csv")] == [
        float(row["t_s"]) for row in rows
    ]


async def test_the_operator_watches_what_happened_and_keeps_it(demo, saved, page):
    await visit(page, f"{demo.url}/recordings")
    await expect(page.locator("#black-box")).to_contain_text("Pictures and EMG can show people")
    row = page.locator("tr", has_text=saved.name)
    await expect(row).to_contain_text("a <b>bang</b>")
    await row.get_by_role("button", name="Keep").click()
    await expect(row.get_by_role("button", name="Keep")).to_have_count(0)
    assert not (saved / "black-box.txt").exists()

    await row.get_by_role("link", name="Watch").click()
    await expect(page.locator(".panel")).to_have_count(5)
    await expect(page.locator("#play")).to_have_text("Pause")
    start_s = datetime.fromisoformat(demo.call("recordings/overview", name=saved.name)["started_utc"]).timestamp()
    rows = list(csv.DictReader(io.StringIO(demo.post("recordings/export", name=saved.name, topic="force").text)))
    for contact in ("1", "0"):
        chosen = [row for row in rows if row["contact"] == contact][-1]
        seconds = datetime.fromisoformat(chosen["time_utc"]).timestamp() - start_s + 0.0015
        await page.locator("#slider").evaluate(
            "(it, to) => { it.value = to; it.dispatchEvent(new Event('input')) }", seconds
        )
        shown = f"{float(chosen['pressure_kpa']):.1f} kPa" if contact == "1" else "No touch"
        await expect(page.locator("[data-pipeline=force] .readout strong")).to_have_text(shown)
    await expect(page.locator("#play")).to_have_text("Play")
    await expect(page.locator("[data-pipeline=points] .readout strong")).to_contain_text("points")
    await expect(page.get_by_role("button", name="Tare")).to_be_hidden()


def test_an_alarm_saves_what_led_to_it_and_a_save_that_fails_is_an_alarm(start_cell, force_toml, finger):
    absent = "[devices.imu]\ndriver = 'bno055'\nport = '/dev/serial/by-id/absent'\n"
    cell = start_cell(force_toml + absent + "[recording]\nquota_mb = 0.001\n[black_box]\nseconds = 4\n")
    cell.wait_for_result("force")
    wait_for(lambda: cell.status()["alarms"] and cell.status()["black_box"]["seconds"] >= 2)
    finger.silent = True
    [listed] = wait_for(lambda: cell.call("recordings/list")["recordings"])
    assert listed["black_box"].startswith("finger: The device is down") and "imu" not in listed["black_box"]
    assert cell.call("recordings/list")["used_bytes"] == 0
    saved = cell.state / "recordings" / listed["name"]
    assert any(result["status"] == "ok" for result in cellsense.infer("force", saved))
    assert "device_down" in [event.get("code") for event in cellsense.open_recording(saved).messages("events")]

    (cell.state / "recordings").rename(cell.state / "moved")
    (cell.state / "recordings").touch()
    finger.silent = False
    wait_for(lambda: len(cell.status()["alarms"]) == 1)
    finger.silent = True
    wait_for(lambda: any("black box was not saved" in alarm["cause"] for alarm in cell.status()["alarms"]))


async def test_a_device_that_is_left_out_is_never_kept(cell_in_process, force_toml):
    pushed = "[devices.band]\ndriver = 'push'\nsamples = 'imu'\n[pipelines.cursor]\ndevice = 'band'\n"
    cell = cell_in_process(f"{force_toml}{pushed}[black_box]\nwithout = ['finger']")
    async with cell.running():
        await asyncio.sleep(0.3)
        name = (await cell.black_box.save_black_box(SaveBlackBox())).name
    topics = cellsense.open_recording(cell.state.recordings / name).topics
    assert {topic.partition(".")[0] for topic in topics} == {"band", "cursor", "events"}
