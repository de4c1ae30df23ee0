from dataclasses import replace
from itertools import count

from playwright.async_api import expect

from tests.browser.fixtures import visit
from tests.force.rig import FIRM, FRAMES, finger_toml, ros_rig, with_noise
from tests.harness import in_background


async def test_five_fingers_run_side_by_side_and_one_is_checked_by_guided_presses(page, start_cell):
    names, now = ["first", "middle", "ring", "little", "thumb"], [FRAMES[0]] * 5

    def finger(at):
        return with_noise(now[at] for _ in count())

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
        await expect(page.locator("#force-plate")).to_have_text("Straight onto the pad")
        await page.get_by_role("button", name="Check the pad").click()
        await expect(page.locator("#force-pad")).to_have_text("0° off")
        now[0] = replace(FIRM, direction=[0, -0.6, 0.8])
        await expect(page.locator("#force-plate")).to_have_text("37° to E1 side")
        await page.get_by_role("button", name="Check the tip").click()
        await expect(page.locator("#force-verdict")).to_contain_text("mount_offset_deg = [0, 0, 90]")
        await page.get_by_role("button", name="Check the pad").click()
        await expect(page.locator("#force-pad")).to_have_text("37° off")
        await expect(page.locator("#force-tip")).to_be_empty()

        now[0] = FRAMES[0]
        await page.reload()
        await expect(page.locator("#force-pad")).to_have_text("37° off")
        await page.get_by_role("button", name="Check the pad").click()
        await expect(page.locator(".toast.bad")).to_contain_text("ress the plate firmly")
        await expect(page.locator("#force-pad")).to_be_empty()
        assert "check the pad first" in cell.post("pipelines/first/check_mount", press="tip").text

        await page.get_by_role("tab", name="Collect").click()
        await expect(page.locator("#force-presses")).to_have_text("0")
        record = page.locator("#force-record")
        for presses, message in [(0, "too little to train on: 0 presses"), (3, "with 3 presses to train on")]:
            await record.click()
            await expect(page.locator("#force-record.danger:not([aria-busy])")).to_be_visible()
            await expect(page.locator("#force-counted")).to_contain_text(cell.status()["recording"]["name"])
            await expect(page.locator("#force-paired-all")).not_to_have_text("–")
            for press in range(1, presses + 1):
                now[0] = FIRM
                await expect(page.locator("#force-presses")).to_have_text(str(press))
                # The readout is drawn later than the count, and may still say "No touch" from before this press.
                await expect(page.locator(".readout strong")).to_contain_text("kPa")
                now[0] = FRAMES[0]
                await expect(page.locator(".readout strong")).to_have_text("No touch")
            await record.click()
            await expect(page.locator("#toasts")).to_contain_text(message)

        cell.call("recordings/start", name="night shift")
        await expect(record).to_contain_text("Stop recording")
        await record.click()
        await expect(page.locator("dialog")).to_contain_text("night shift")
        await page.get_by_role("button", name="Cancel").click()
        assert cell.status()["recording"]["name"] == "night shift"
