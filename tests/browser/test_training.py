import asyncio
import csv
import json
import re
import shlex
from contextlib import asynccontextmanager
from itertools import groupby

import pytest
from playwright.async_api import expect
from websockets.asyncio.client import connect

from cellsense.drivers.recording.reader import is_recording
from cellsense.simulator.force.signal import touches
from cellsense.simulator.force.tracker import FINGER_TOPIC, PLATE_TOPIC, tracked
from cellsense.simulator.ros import MockRosbridge
from tests.browser.fixtures import click, visit
from tests.force.rig import until
from tests.harness import in_background

NAME = "<b>new & 'odd\""
PRESSES = 4
TRAINING_MS = 400_000


@asynccontextmanager
async def collected(cell, topic):
    """Every message that another client gets meanwhile."""
    messages = []

    async def collect(socket):
        async for text in socket:
            messages.append(json.loads(text))

    async with connect(f"{cell.url.replace('http', 'ws')}/api/v1/stream?topics={topic}", proxy=None) as socket:
        collecting = asyncio.create_task(collect(socket))
        yield messages
    await collecting


async def saved(page, control):
    async with page.expect_download() as coming:
        await control.click()
    return await coming.value


@pytest.fixture
def ros():
    with in_background(MockRosbridge.serve()) as bridge:
        yield bridge


@pytest.mark.timeout(600)
async def test_an_operator_records_trains_activates_with_no_gap_and_rolls_back(page, start_cell, add_finger, ros):
    _, tables = add_finger("force", tracked(touches(0), ros))
    cell = start_cell(f'{tables}tracker = {{url = "{ros.url}", plate = "{PLATE_TOPIC}", finger = "{FINGER_TOPIC}"}}')
    await visit(page, f"{cell.url}/pipelines/force#train")
    await expect(page.locator(".panel")).to_have_attribute("data-state", "ok")

    await page.get_by_label("Recording name").fill(NAME)
    await click(page, "Start recording")
    await expect(page.locator("#recording-badge")).to_be_visible()
    await page.get_by_role("tab", name="Collect").click()
    await expect(page.locator("#force-fitted")).to_have_text("Model fitted to this finger")
    await expect(page.locator("#force-paired")).to_have_text(re.compile(r"([5-9]\d|100)%"))
    await until(lambda: cell.call("pipelines/force/collection")["presses"] > PRESSES)
    await click(page, "Stop recording (")
    await page.get_by_role("tab", name="Train").click()
    await expect(page.get_by_role("checkbox", name=NAME)).to_be_checked()

    await page.get_by_label("New model's name").fill("given up")
    await click(page, "Start training")
    await click(page, "Cancel training")
    await expect(page.locator("#train-state")).to_have_text("Cancelled")

    await page.get_by_label("New model's name").fill(NAME)
    await page.get_by_label("Options").fill("--steps many")
    await click(page, "Start training")
    await expect(page.locator(".toast.bad")).to_contain_text('found "--steps many"')
    await page.get_by_label("Options").fill("--steps 150")
    await click(page, "Start training")
    await expect(page.locator("#train-title")).to_have_text(NAME)
    await expect(page.locator("#job-badge")).to_be_visible()
    await expect(page.locator("#job-badge")).to_be_hidden(timeout=TRAINING_MS)
    job = cell.status()["job"]
    assert job["state"] == "done", job
    await expect(page.locator("#train-losses canvas")).to_be_visible()
    shown = await page.locator("#train-outcome tr", has_text="Mean (°)").locator("td").all_inner_texts()
    scores = [job["current_scores"]["mean_deg"], job["scores"]["mean_deg"]]
    assert [float(text) for text in shown[1:3]] == pytest.approx(scores, rel=0.01)
    assert shown[3] == ("better" if scores[1] < scores[0] else "worse")
    assert scores[1] < 20
    await expect(page.locator("#train-outcome")).to_contain_text("biotac were scored on the same held-out data")
    assert cell.result("force")["model"] == "biotac"
    card = cell.call("models/list", pipeline="force")["models"][-1]["card"]
    assert shlex.split(card["command"]) == ["cellsense", "train", "force", NAME, "--out", NAME, "--steps=150"]

    async with collected(cell, "force") as results:
        await until(lambda: results)
        await click(page, "Activate the new model")
        await until(lambda: results[-1]["model"] == NAME and results[-1]["contact"])
        await expect(page.locator("#health-pipeline")).to_contain_text(NAME)
        await page.get_by_role("tab", name="Models").click()
        await expect(page.locator(".model.live h2")).to_have_text(NAME)
        await click(page, "Roll back to biotac")
        await expect(page.locator("#health-pipeline")).to_contain_text("biotac")
        await until(lambda: results[-1]["model"] == "biotac")
    assert [model for model, _ in groupby(result["model"] for result in results)] == ["biotac", NAME, "biotac"]
    assert [result["seq"] for result in results] == list(range(results[0]["seq"], results[-1]["seq"] + 1))
    assert "calibrating" not in {result["status"] for result in results}

    await page.get_by_role("tab", name="Train").click()
    await expect(page.get_by_role("button", name="Activate the new model")).to_be_visible()
    cell.call("models/remove", pipeline="force", name=NAME)
    await expect(page.locator("#train-outcome")).to_contain_text("This model has since been removed")


async def test_models_and_recordings_go_in_and_out_and_failures_show_on_every_page(
    page, start_cell, add_finger, tmp_path
):
    cell = start_cell(f"[recording]\nquota_mb = 0.3\n{add_finger('force')[1]}")
    await visit(page, f"{cell.url}/pipelines/force#models")
    await (await saved(page, page.get_by_role("link", name="Download"))).save_as(tmp_path / "copy.zip")
    (tmp_path / "broken.onnx").write_text("not a network")
    for file, answer in (("broken.onnx", "is not a usable ONNX file"), ("copy.zip", "copy passed its checks")):
        await page.get_by_label("Model file").set_input_files(tmp_path / file)
        await click(page, "Add model")
        await expect(page.locator(".toast").last).to_contain_text(answer)
    await expect(page.locator(".model h2")).to_have_text(["biotac", "copy"])
    await click(page, "Remove")
    await click(page.locator("dialog"), "Cancel")
    await click(page, "Remove")
    await click(page.locator("dialog"), "Remove")
    await expect(page.locator(".model h2")).to_have_text(["biotac"])

    (tmp_path / "broken.zip").write_text("not an archive")
    await page.get_by_role("tab", name="Train").click()
    await page.get_by_label("Data files").set_input_files(tmp_path / "broken.zip")
    await page.get_by_label("New model's name").fill(NAME)
    await click(page, "Start training")
    await expect(page.locator("#train-outcome")).to_contain_text("cannot be unpacked")

    await visit(page, f"{cell.url}/recordings")
    await expect(page.locator("#alerts")).to_contain_text(f"Training {NAME} failed")
    await click(page, "Dismiss")
    await page.get_by_label("Recording name").fill(NAME)
    await click(page, "Start recording")
    await expect(page.locator("#record-name")).to_have_text(NAME)
    await visit(page, cell.url)
    await expect(page.locator("#alerts")).to_contain_text("reached their quota")

    await visit(page, f"{cell.url}/recordings")
    await click(page, "Dismiss")
    await expect(page.locator("#alerts")).not_to_contain_text("quota")
    await expect(page.locator("#recordings")).to_contain_text("Cut short")
    await (await saved(page, page.get_by_role("link", name="Download"))).save_as(tmp_path / "part.mcap")
    assert is_recording(tmp_path / "part.mcap")
    await page.get_by_label("Topic").select_option("force")
    table = await (await saved(page, page.get_by_role("button", name="Export"))).path()
    assert {row["model"] for row in csv.DictReader(table.read_text("utf-8-sig").splitlines())} == {"biotac"}
    await click(page, "Remove")
    await expect(page.locator("dialog p")).to_contain_text(NAME)
    await click(page.locator("dialog"), "Remove")
    await expect(page.locator("#used")).to_have_text("0 B")
