import asyncio
import json
from dataclasses import replace
from itertools import count, groupby

from playwright.async_api import expect
from websockets.asyncio.client import connect

from simulator.force.signal import touches
from tests.browser.fixtures import visit
from tests.force.rig import FIRM, FRAMES, finger_toml, ros_rig, until
from tests.harness import in_background


async def collect(cell, results):
    async with connect(f"{cell.url.replace('http', 'ws')}/api/v1/stream?topics=force", proxy=None) as socket:
        async for text in socket:
            results.append(json.loads(text))


async def test_an_operator_records_trains_activates_and_rolls_back_without_a_gap(page, start_cell):
    with in_background(ros_rig(touches(3))) as ros:
        cell, results = start_cell(finger_toml("force", ros.url, tracked=True)), []
        await visit(page, f"{cell.url}/pipelines/force#collect")
        await expect(page.locator("#force-fitted")).to_have_text("Model fitted to this finger")
        await page.get_by_role("button", name="Record presses").click()
        await page.get_by_role("button", name="Reset the counts").click()
        await expect(page.locator("#force-paired")).to_have_text("100%")
        await until(lambda: cell.call("pipelines/force/collection")["presses"] >= 5)
        await page.get_by_role("button", name="Stop recording (").click()

        await page.get_by_role("tab", name="Train").click()
        await expect(page.locator("#train-recordings input")).to_be_checked()
        await page.locator("#train-form [name=name]").fill("mine")
        await page.locator("#train-form [name=options]").fill("--steps 150")
        await page.locator("#train-form [name=name]").press("Enter")
        activate = page.get_by_role("button", name="Activate the new model")
        await expect(activate.or_(page.locator("#train-outcome .bad"))).to_be_visible(timeout=150_000)
        await expect(page.locator("#train-outcome")).to_contain_text("biotac were scored on the same held-out data")
        assert cell.call("jobs/list")["jobs"][0]["scores"]["mean_deg"] < 20

        listening = asyncio.create_task(collect(cell, results))
        await until(lambda: results)
        await activate.click()
        await until(lambda: results[-1]["model"] == "mine" and results[-1]["contact"])
        await page.get_by_role("tab", name="Models").click()
        await page.get_by_role("button", name="Roll back to").click()
        await until(lambda: results[-1]["model"] == "biotac")
        listening.cancel()

    assert [model for model, _ in groupby(result["model"] for result in results)] == ["biotac", "mine", "biotac"]
    assert [result["seq"] for result in results] == list(range(results[0]["seq"], results[-1]["seq"] + 1))
    assert "calibrating" not in {result["status"] for result in results}


async def test_five_fingers_run_side_by_side_and_one_is_checked_by_guided_presses(page, start_cell):
    names, now = ["first", "middle", "ring", "little", "thumb"], [FRAMES[0]] * 5

    def finger(at):
        return (now[at] for _ in count())

    def panel(name):
        return page.locator(f".panel[data-pipeline={name}]")

    with in_background(ros_rig(*map(finger, range(5)))) as ros:
        cell = start_cell("".join(finger_toml(name, ros.url, at, tracked=True) for at, name in enumerate(names, 1)))
        await visit(page, cell.url)
        await expect(page.locator(".readout strong")).to_have_text(["No touch"] * 5)
        assert len({(await panel(name).bounding_box())["x"] for name in names}) > 2
        now[0] = replace(FIRM, direction=[0, 0, 1])
        now[3] = replace(FRAMES[0], electrodes=[0, *FRAMES[0].electrodes[1:]])
        await expect(panel("first").locator(".readout")).to_contain_text("kPa")
        await expect(panel("little")).to_contain_text("Electrode E1 is dead")
        await expect(panel("ring").locator(".readout strong")).to_have_text("No touch")
        await panel("ring").get_by_role("button", name="Tare").click()
        await expect(page.locator(".toast.good")).to_contain_text("new zero")

        await visit(page, f"{cell.url}/pipelines/first#mount")
        await page.get_by_role("button", name="Check the pad").click()
        await expect(page.locator("#force-pad")).to_have_text("0° off")
        now[0] = replace(FIRM, direction=[0, -0.6, 0.8])
        await until(lambda: cell.call("pipelines/first/collection")["direction"] == [0, -0.6, 0.8])
        await page.get_by_role("button", name="Check the tip").click()
        await expect(page.locator("#force-verdict")).to_contain_text("mount_offset_deg = [0, 0, 90]")
