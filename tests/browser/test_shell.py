"""What all pages share: deadlines, double taps, errors, and following the daemon."""

import asyncio
import base64
import json
import signal
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import psutil
import pytest
from playwright.async_api import expect

from cellsense.simulator.emulators.biotac import BioTacEmulator
from cellsense.simulator.force.signal import touches
from tests.browser.fixtures import click, visit
from tests.harness import Daemon, in_background, wait_for

LONG_NAME = "Wwwwwwwww_" * 4
HIDDEN_LINKS = """() => [...document.querySelectorAll("nav a, .tabs a, .activity > :not([hidden])")].filter(link => {
    const box = link.getBoundingClientRect();
    return !link.contains(document.elementFromPoint(box.right - 4, box.top + box.height / 2));
}).map(link => link.textContent)"""
LIVE_FIELD = """async () => {
    const { liveField } = await import("/static/js/ui.js");
    const field = Object.assign(document.createElement("input"), { type: "number", id: "field" });
    document.querySelector("main").append(field);
    window.stored = 0;
    const show = liveField(field, async (value) => {
        await new Promise((resolve) => setTimeout(resolve, 100));
        if (value > 50) throw new Error("too much");
        show((window.stored = value));
    });
    show(0);
}"""
# The second picture comes while the first is still being decoded. Gives the one that is drawn in the end.
OVERTAKEN_PICTURE = """async ([jpeg, way]) => {
    const { picture } = await import("/static/js/picture.js");
    const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
    const box = Object.assign(document.createElement("div"), { className: "figure" });
    document.querySelector("main").replaceChildren(box);
    let drawn, begin, finish;
    const view = picture(box, (_, data) => (drawn = data.name));
    view.onClick((pixel) => (window.clicked = [...(window.clicked ?? []), pixel]));
    const [begun, finished] = [new Promise((go) => (begin = go)), new Promise((go) => (finish = go))];
    const decode = createImageBitmap;
    window.createImageBitmap = (blob) => {
        window.createImageBitmap = decode;
        begin();
        return finished.then(() => decode(blob));
    };
    view.show({ jpeg, name: "first" });
    await begun;
    await (way === "show" ? view.show({ jpeg, name: "second" }) : view.load("/still.jpg", { name: "second" }));
    await pause(150);
    finish();
    await pause(150);
    for (let tries = 0; tries < 100 && drawn !== "second"; tries++) await pause(100);
    return drawn;
}"""
COMPARISON = """async (job) => {
    const { comparison } = await import("/static/js/shell/comparison.js");
    document.querySelector("main").replaceChildren(...comparison(job));
}"""


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shell")
    with in_background(BioTacEmulator(folder / "port", touches(0))) as finger:
        toml = (
            f'name = "{LONG_NAME}"\n[devices.finger]\ndriver = "biotac"\nport = "{finger.path}"\n'
            '[devices.absent]\ndriver = "biotac"\nport = "absent"\n[pipelines.force]\ndevice = "finger"\n'
        )
        with Daemon.run(folder, toml) as daemon:
            yield daemon


def logged(cell):
    return [change["command"] for change in cell.call("audit/list")["changes"]]


async def test_a_double_tap_or_a_held_enter_on_pause_acts_once(page, cell):
    await visit(page, cell.url)
    before, pause = logged(cell), page.locator(".pause")
    box = await pause.bounding_box()
    await page.mouse.move(box["x"] + 20, box["y"] + 10)
    await page.mouse.down()
    await page.mouse.up()
    await expect(pause).to_have_text("Resume")
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    await expect(page.locator(".panel")).to_have_attribute("data-state", "stopped")

    await expect(page.locator("body[data-just-tapped]")).to_have_count(0)
    await pause.focus()
    for _ in range(8):
        await page.keyboard.down("Enter")
        await asyncio.sleep(0.1)
    await expect(page.locator(".panel")).to_have_attribute("data-state", "ok")
    assert logged(cell) == ["pipelines/force/start", "pipelines/force/stop", *before]


async def test_a_frozen_daemon_greys_everything_and_a_late_pause_is_refused(page, other_page, cell):
    await visit(page, cell.url)
    recordings = await visit(await page.context.new_page(), f"{cell.url}/recordings")
    await visit(other_page, cell.url)
    await other_page.locator("[data-device=finger]").click()
    await expect(other_page.locator("dialog .badge")).to_have_text("Streaming")
    before = logged(cell)

    await page.locator(".pause").hover()
    cell.process.send_signal(signal.SIGSTOP)
    try:
        await page.locator(".pause").dispatch_event("click")
        await expect(page.locator(".toast.bad")).to_contain_text("did not answer")
        await expect(page.locator(".pause")).to_be_disabled()
        await expect(recordings.get_by_role("button", name="Start recording")).to_be_disabled()
        await expect(other_page.locator("dialog .badge")).to_have_text("Offline")
        await click(other_page, "Leave")
    finally:
        cell.process.send_signal(signal.SIGCONT)
    await expect(page.locator(".pause")).to_be_enabled()
    await expect(page.locator(".panel")).to_have_attribute("data-state", "ok")
    assert logged(cell) == before


async def test_a_script_that_does_not_load_is_reported(page, cell):
    await page.route("**/force/panel.js", lambda route: route.abort(), times=1)
    await visit(page, cell.url)
    await expect(page.locator(".panel .state")).to_have_text("Not shown")
    await click(page, "Reload the page")
    await expect(page.locator(".panel .state")).to_have_text("Live")

    unwatched = await page.context.new_page()
    await unwatched.route("**/force/page.js", lambda route: route.abort(), times=1)
    await unwatched.goto(f"{cell.url}/pipelines/force")
    await unwatched.get_by_role("link", name="Reload it").click()
    await expect(unwatched.locator("body[data-ready] #not-loaded")).to_have_css("display", "none")


async def test_a_field_loses_no_step_and_an_error_shows_in_the_open_dialog(page, cell):
    await visit(page, f"{cell.url}/changes")
    await page.evaluate(LIVE_FIELD)
    field = page.locator("#field")
    for _ in range(10):
        await field.press("ArrowUp")
    while await page.evaluate("window.stored") != 10:
        await asyncio.sleep(0.05)
    await field.fill("99")
    await field.press("Tab")
    await expect(page.locator(".toast.bad")).to_have_text("too much")
    await expect(field).to_have_value("10")

    await page.evaluate("import('/static/js/ui.js').then(ui => (ui.openDialog(), ui.showError(new Error('no good'))))")
    await expect(page.locator("dialog .toast.bad")).to_have_text("no good")


async def test_the_picture_that_was_asked_for_last_stays_and_gives_the_clicked_pixel(page, cell):
    jpeg = cv2.imencode(".jpg", np.zeros((8, 8), np.uint8))[1].tobytes()
    await page.route("**/still.jpg", lambda route: route.fulfill(body=jpeg))
    await visit(page, f"{cell.url}/changes")
    for way in ("show", "load"):
        assert await page.evaluate(OVERTAKEN_PICTURE, [base64.b64encode(jpeg).decode(), way]) == "second"

    await page.locator(".figure").click(position={"x": 5, "y": 5})  # beside the picture
    await page.locator(".figure").dblclick()
    assert await page.evaluate("window.clicked") == [pytest.approx([3.5, 3.5], abs=0.1)]


async def test_the_comparison_says_what_it_rests_on_and_which_way_is_better(page, cell):
    await visit(page, f"{cell.url}/changes")
    new = {"mean_px": 3.0, "auc": 0.9, "roughness_ratio": 1.3, "held_out_frames": 1}
    old = {"mean_px": 5.0, "auc": 0.95, "roughness_ratio": 0.9, "held_out_frames": 1}
    await page.evaluate(COMPARISON, {"scores": new, "current_scores": old, "current": "old"})
    await expect(page.locator("td:first-child small")).to_contain_text(["lower is", "higher is", "nearer 1 is"])
    await expect(page.locator("td:last-child")).to_have_text(["better", "worse", "worse"])
    await expect(page.locator(".notice.warn")).to_contain_text("These scores rest on 1 frame.")


async def test_changes_are_in_plain_words_and_can_be_filtered(page, cell):
    older_rows = [
        ("models/rollback", '{"pipeline":"force"}'),
        ("pipelines/points/confirm", json.dumps({"id": 7, "points": {"ear": [1.5] * 200}}, separators=",:")[:500]),
        ("pipelines/other/spin_up", '{"speed_hz":3}'),
        *[("pipelines/force/tare", "{}")] * 1500,
    ]
    with closing(sqlite3.connect(cell.state / "state.sqlite")) as database, database:
        database.executemany("INSERT INTO audit VALUES (NULL, 0, 'bert', ?, ?)", older_rows)
    await visit(page, f"{cell.url}/changes")
    name = cell.call("recordings/start")["name"]
    cell.call("recordings/stop", name=name)
    what = page.locator("td:last-child")
    await expect(what).to_contain_text([f"Stopped the recording {name}", f"Started the recording {name}", "Tared"])
    for words, sentence in {
        "BERT rolled": "Rolled back the model of force",
        "labels": "Confirmed the labels of frame 7 on points",
        "spin": "Spin up on other (Speed (Hz): 3)",
    }.items():
        await page.get_by_label("Filter").fill(words)
        await expect(what).to_have_text([sentence])

    asked = []
    page.on("request", lambda request: "audit/list" in request.url and asked.append(request.post_data_json))
    for _ in range(2):  # the same words again, with nothing new in the log
        async with page.expect_response("**/audit/list"):
            await page.get_by_label("Filter").dispatch_event("input")
    assert asked == [{"limit": 1}] * 2


async def test_every_link_is_in_view_on_any_screen_while_recording(page, cell):
    cell.call("recordings/start", name=LONG_NAME)
    for address in ("/pipelines/force#train", "/recordings", "/changes"):
        await visit(page, cell.url + address)
        for width in (390, 768, 1180, 1280, 1440):
            await page.set_viewport_size({"width": width, "height": 800})
            assert await page.evaluate(HIDDEN_LINKS) == []
            assert await page.evaluate("document.documentElement.scrollWidth") == width
    cell.call("recordings/stop")


async def test_a_recording_that_a_kill_ended_is_marked_and_an_empty_topic_is_not_exported(page, cell):
    await visit(page, f"{cell.url}/recordings")
    cell.call("recordings/start", name="killed", topics=["force", "absent"])
    wait_for(lambda: cell.status()["recording"]["seconds"] > 2)
    cell.kill()
    await asyncio.to_thread(cell.start)
    row = page.get_by_role("row").filter(has=page.get_by_text("killed", exact=True))
    await expect(row).to_contain_text("Cut short: CellSense was killed")
    await row.get_by_label("Topic").select_option("absent")
    cell.call("recordings/start", name="another")  # which draws the table anew
    await expect(page.locator("#recordings")).to_contain_text("another")
    await click(row, "Export")
    await expect(page.locator(".toast.bad")).to_contain_text("killed holds no message of absent")
    cell.call("recordings/stop")
    await visit(page, f"{cell.url}/pipelines/force#train")
    await expect(page.locator("#train-recordings label", has_text="killed")).to_contain_text("cut short")


async def test_a_full_disk_shows_on_the_page_until_there_is_room(page, cell):
    daemon = psutil.Process(cell.process.pid)
    limit = daemon.rlimit(psutil.RLIMIT_FSIZE)
    await visit(page, f"{cell.url}/plant")
    daemon.rlimit(psutil.RLIMIT_FSIZE, (0, limit[1]))
    try:
        assert cell.post("pipelines/force/stop").status_code == 507
        await expect(page.locator("#alerts")).to_contain_text("disk is full")
    finally:
        daemon.rlimit(psutil.RLIMIT_FSIZE, limit)
    await expect(page.locator("#alerts")).not_to_contain_text("disk is full")
