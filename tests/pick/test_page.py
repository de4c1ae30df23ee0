"""From nothing to picking, using only the dashboard."""

import cv2
import numpy as np
from playwright.async_api import expect

from cellsense.simulator.pick import cobot
from cellsense.simulator.pick.scene import BIN_IN_BASE_MM, BinScene
from tests.browser.fixtures import visit
from tests.pick.cells import running_cell


async def click_pixel(page, pixel):
    canvas = page.locator("#pick-picture canvas")
    box = await canvas.bounding_box()
    scale = min(box["width"] / 640, box["height"] / 480)
    x, y = (np.add(pixel, 0.5) - (320, 240)) * scale + (box["width"] / 2, box["height"] / 2)
    await canvas.click(position={"x": round(x), "y": round(y)})


async def test_an_integrator_calibrates_and_then_watches_the_picks(page, tmp_path):
    async def press(name):
        await page.get_by_role("button", name=name).click()

    scene = BinScene(9)
    scene.fill(0)
    with running_cell(tmp_path, scene, fps=5) as cell:
        await visit(page, f"{cell.daemon.url}/pipelines/pick#calibrate")
        await press("Capture view")
        await expect(page.locator(".toast.bad")).to_contain_text("no board with 8x6 inner corners")
        for number, pose in enumerate(cobot.BOARD_POSES[:2], 1):
            scene.board = tuple(np.array(part, float) for part in pose)
            cell.settle()
            await press("Capture view")
            await expect(page.locator("#pick-view-count")).to_have_text(str(number))
        scene.board = None
        photos = [cv2.resize(scene.picture(0), (800, 600))]
        photos += [scene.optics.hold_board(scene.picture(0), *pose) for pose in cobot.BOARD_POSES[2:5]]
        for number, photo in enumerate(photos):
            cv2.imwrite(tmp_path / f"photo{number}.jpg", photo)
        await page.get_by_label("add photos").set_input_files(sorted(tmp_path.glob("photo*.jpg")))
        await expect(page.locator(".toast.warn")).to_contain_text("photo0.jpg: the photo is 800 x 600")
        await expect(page.locator("#pick-view-count")).to_have_text("5")
        await expect(page.locator("#pick-rms")).to_contain_text("0.")

        await press("Next")
        number = 0
        for level, touches in cobot.touches(scene).items():
            await page.get_by_role("radio", name=level).check()
            for touch in touches[:4]:
                await click_pixel(page, touch["pixel"])
                number += 1
                for axis in "xyz":
                    await page.get_by_label(f"{axis} of point {number}").fill(str(touch[f"{axis}_mm"]))
        await press("Fit the points")
        await expect(page.locator(".toast.good")).to_contain_text("The points fit to")

        await press("Next")
        for corner in cobot.rim_px(scene):
            await click_pixel(page, corner)
        await page.get_by_label("Tool radius").fill("7")
        await press("Save the empty bin")
        await press("Save heights")
        await expect(page.locator("#pick-hover")).to_be_visible()
        await click_pixel(page, scene.pixels(BIN_IN_BASE_MM)[0])
        await expect(page.locator("#pick-hover-place")).to_contain_text("125.0 mm")
        await press("go live")
        await expect(page.locator("#pick-live")).to_have_text("Calibrated")

        await page.reload()
        await page.locator("#pick-done").get_by_role("link", name="Parts").click()
        await page.locator("select[name=model]").select_option("simulated")
        await page.get_by_label("Name", exact=True).first.fill("<img src=x> pin")
        await page.get_by_label("Length, mm").fill("42")
        await page.get_by_label("New to the model").uncheck()
        await press("Save part")
        await page.locator("#pick-parts").get_by_role("button", name="Use").click()
        assert cell.next()["status"] == "empty"
        await expect(page.locator(".pick-banner")).to_contain_text("Refill the bin")

        scene.fill()
        cell.settle()
        assert sum(cell.pick() for _ in range(3)) >= 2
        await page.get_by_role("tab", name="Picking").click()
        await expect(page.locator("#pick-part")).to_have_text("<img src=x> pin")
        await expect(page.locator("#pick-gallery img")).to_have_count(3)
        await expect(page.locator(".panel .readout strong")).to_contain_text("picked")
        await expect(page.locator(".pick-banner")).to_be_hidden()
        pick_id = cell.next(99)["pick_id"]
        cell.call("outcome", pick_id=pick_id, result="aborted")
        await page.locator("#pick-gallery figure", has_text="Aborted").get_by_role("button").click()
        await expect(page.get_by_role("dialog")).to_contain_text(f"Pick {pick_id}: aborted")
