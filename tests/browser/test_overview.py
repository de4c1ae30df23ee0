import asyncio
import signal

from playwright.async_api import expect

from tests.browser.fixtures import MONITOR, TABLET, visit

PIPELINES = ["force", "cursor", "pick", "emg", "points"]
FINGERS = ["thumb", "index", "middle", "ring", "little"]
SPILL = "[document.documentElement.scrollWidth - innerWidth, document.documentElement.scrollHeight - innerHeight]"
COLOUR_COUNT = """canvas => new Set(new Uint32Array(
    canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer)).size"""


def panel(page, name):
    return page.locator(f".panel[data-pipeline={name}]")


async def test_the_demo_shows_five_live_results_and_every_page_opens(page, demo):
    await visit(page, demo.url)
    await expect(page.locator(".device[data-state=streaming]")).to_have_count(5)
    for name in PIPELINES:
        await expect(panel(page, name)).to_have_attribute("data-state", "ok")
        await expect(panel(page, name).locator(".readout strong")).not_to_have_text("–")
        while await panel(page, name).locator("canvas").first.evaluate(COLOUR_COUNT) < 50:
            await asyncio.sleep(0.2)
    for screen in (MONITOR, TABLET):
        await page.set_viewport_size(screen)
        assert await page.evaluate(SPILL) == [0, 0]

    for address in await page.locator("nav a").evaluate_all("links => links.slice(1).map(link => link.href)"):
        await visit(page, address)
        await expect(page.locator("#cell-name")).to_have_text("Simulated cell")
        assert (await page.evaluate(SPILL))[0] == 0, f"{address} is wider than a tablet"

    await page.get_by_label("Search").fill("results/force")
    await page.locator(".operation summary").click()
    await expect(page.locator(".operation table")).to_contain_text("direction")
    await page.get_by_role("button", name="Send").click()
    await expect(page.locator(".operation pre").last).to_contain_text('"topic": "force"')


async def test_five_fingers_stand_side_by_side_and_old_data_looks_old(page, start_cell, add_finger):
    fingers, tables = zip(*map(add_finger, FINGERS), strict=True)
    cell = start_cell("".join(tables))
    await page.set_viewport_size(MONITOR)
    await visit(page, cell.url)
    await expect(page.locator(".panel[data-state=ok]")).to_have_count(5)
    assert len(set(await page.locator(".panel").evaluate_all("panels => panels.map(panel => panel.offsetTop)"))) == 1

    fingers[1].silent = True
    await expect(panel(page, "index").locator(".veil")).to_contain_text("No samples from index_sensor")
    await expect(panel(page, "index").locator(".stage")).to_have_css("filter", "grayscale(1)")
    await expect(panel(page, "index").locator(".readout strong")).to_have_text("–")
    await expect(page.locator(".panel[data-state=ok]")).to_have_count(4)
    await page.locator(".device[data-state=fault]", has_text="index_sensor").click()
    await expect(page.locator("dialog")).to_contain_text("Last error")
    await page.get_by_role("button", name="Close").click()
    fingers[1].silent = False

    await panel(page, "thumb").get_by_role("button", name="Pause does not stop the robot").click()
    await expect(panel(page, "thumb").locator(".veil")).to_contain_text("Paused")

    cell.process.send_signal(signal.SIGSTOP)  # like a pulled cable, this closes no socket
    try:
        await expect(page.locator(".panel[data-state=offline]")).to_have_count(5)
        await expect(page.locator("#alerts")).to_contain_text("What you see is old", use_inner_text=True)
    finally:
        cell.kill()
    await page.evaluate("window.neverReloaded = true")
    await asyncio.to_thread(cell.start)
    await expect(page.locator(".panel[data-state=ok]")).to_have_count(4)
    await expect(page.locator(".alert")).to_be_hidden()
    await panel(page, "thumb").get_by_role("button", name="Resume").click()
    await expect(page.locator(".panel[data-state=ok]")).to_have_count(5)
    assert await page.evaluate("window.neverReloaded")

    cell.stop()
    (cell.folder / "cell.toml").write_text(tables[0])
    await asyncio.to_thread(cell.start)
    await expect(page.locator(".panel")).to_have_count(1)
