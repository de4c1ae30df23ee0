"""From nothing to picking, using only the dashboard."""

import re
import shutil

import cv2
import numpy as np
from playwright.async_api import expect

from cellsense.core.assets import MODELS
from cellsense.simulator.pick import cobot
from cellsense.simulator.pick.lever import CORNERS_MM, GRIP_MM, lay_one_lever, on_part_mm, pour_levers
from cellsense.simulator.pick.scene import BIN_IN_BASE_MM, BinScene
from tests.browser.fixtures import click, visit
from tests.pick.cells import CELL, running_cell


async def click_pixel(page, pixel, picture="#pick-picture"):
    canvas = page.locator(f"{picture} canvas")
    box = await canvas.bounding_box()
    scale = min(box["width"] / 640, box["height"] / 480)
    x, y = (np.add(pixel, 0.5) - (320, 240)) * scale + (box["width"] / 2, box["height"] / 2)
    await canvas.click(position={"x": round(x), "y": round(y)})


async def test_an_integrator_calibrates_and_then_watches_the_picks(page, other_page, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.pick.cells.CELL", CELL.replace("part_px = 60", ""))
    scene = BinScene(9)
    scene.fill(0)
    with running_cell(tmp_path, scene, fps=5) as cell:
        for each in (page, other_page):
            await visit(each, f"{cell.daemon.url}/pipelines/pick#calibrate")
        await calibrate(page, cell, tmp_path)
        await expect(other_page.locator("#pick-readiness")).to_have_text("The robot may pick.")
        await other_page.close()
        await see_the_wizard_follow_the_cell(page, cell)
        await manage_parts(page, cell)
        await watch_the_picks(page, cell)
        await teach_a_part(page, cell)
        await manage_models(page, cell)


async def calibrate(page, cell, tmp_path):
    scene = cell.scene
    async with page.expect_download() as download:
        await click(page, "Board to print")
    assert (await download.value).suggested_filename == "calibration-target.pdf"
    await click(page, "By hand")
    await click(page, "Capture view")
    await expect(page.locator(".toast.bad")).to_contain_text("no board with 8x6 inner corners")
    for number, pose in enumerate(cobot.BOARD_POSES[:2], 1):
        scene.board = tuple(np.array(part, float) for part in pose)
        cell.settle()
        await click(page, "Capture view")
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

    await click(page, "Next")
    number = 0
    for level, touches in cobot.touches(scene).items():
        await page.get_by_role("radio", name=level).check()
        for touch in touches[:4]:
            await click_pixel(page, touch["pixel"])
            number += 1
            for axis in "xyz":
                await page.get_by_label(f"{axis} of point {number}").fill(str(touch[f"{axis}_mm"]))
    await click(page, "Fit the points")
    await expect(page.locator(".toast.good")).to_contain_text("The points fit to")

    await click(page, "Next")
    for corner in cobot.rim_px(scene):
        await click_pixel(page, corner)
    await page.get_by_label("Tool radius").fill("7")
    scene.fill(40)
    cell.settle()
    await click(page, "Save the empty bin")
    await expect(page.locator(".toast.bad").last).to_contain_text("does not look empty")
    scene.fill(0)
    cell.settle()
    await click(page, "Save the empty bin")
    await click(page, "Save heights")
    await expect(page.locator("#pick-hover")).to_be_visible()
    await click_pixel(page, scene.pixels(BIN_IN_BASE_MM)[0])
    await expect(page.locator("#pick-hover-place")).to_contain_text("125.0 mm")
    await expect(page.get_by_role("button", name="go live")).to_be_disabled()
    await page.get_by_label("Longest side").fill("42")
    await click(page, "Save the length")
    await click(page, "go live")
    await expect(page.locator("#pick-live")).to_have_text("Calibrated")


async def see_the_wizard_follow_the_cell(page, cell):
    readiness = page.locator("#pick-readiness")
    await page.reload()
    await expect(readiness).to_be_visible()
    cell.scene.camera_shift_px = (7, 7)
    await expect(readiness).to_contain_text("has moved")
    await expect(page.locator("#pick-live")).to_contain_text("moved")
    cell.scene.camera_shift_px = (0, 0)
    cell.call("stop")
    await expect(readiness).to_contain_text("No picks are given. Paused")
    cell.call("start")

    seen = cell.call("calibration")["revision"]
    cell.call("hover", pixel=cell.scene.pixels(BIN_IN_BASE_MM)[0].tolist())
    await expect(readiness).to_be_hidden()
    assert "changed meanwhile" in cell.refusal("confirm_calibration", revision=seen)
    await click(page, "go live")
    await expect(readiness).to_have_text("The robot may pick.")

    await click(page, "1 Lens")
    await page.locator("#pick-views button").first.click()
    await expect(page.get_by_role("dialog")).to_contain_text(re.compile("Drop view 1.*outline.*heights"))
    await click(page.get_by_role("dialog"), "Cancel")
    assert cell.call("calibration")["confirmed"]


async def manage_parts(page, cell):
    form, rows = page.locator("#pick-part-form"), page.locator("#pick-parts tbody tr")

    async def save(**fields):
        for name, value in fields.items():
            await form.locator(f"[name={name}]").fill(value)
        await click(form, "Save part")
        await expect(form.locator("[name=name]")).to_be_empty()

    await page.get_by_role("tab", name="Parts").click()
    await form.get_by_label("New to the model").uncheck()
    await save(name="pin", length_mm="42", height_mm="12.5")
    await save(name="pin")
    await click(rows.last, "Edit")
    await save(name="<img src=x> pin")
    await expect(rows).to_have_text([re.compile("default"), re.compile(r"<img src=x> pin42 mm12\.5 mm")])
    assert not cell.call("parts")["parts"][1]["new"]
    await click(rows.last, "Use")
    await expect(page.get_by_label("Part in the bin")).to_have_value("<img src=x> pin")


async def watch_the_picks(page, cell):
    assert cell.next()["status"] == "empty"
    await expect(page.locator("#alerts")).to_contain_text("Refill the bin")
    cell.scene.fill()
    cell.settle()
    assert sum(cell.pick() for _ in range(3)) >= 2
    await page.get_by_role("tab", name="Picking").click()
    await expect(page.locator("#pick-part")).to_have_text("<img src=x> pin")
    await expect(page.locator("#pick-gallery img")).to_have_count(3)
    await expect(page.locator("#pick-rate-over")).to_have_text("of the last 3 succeeded")
    await expect(page.locator(".panel .readout strong")).to_contain_text("picked")
    await expect(page.locator("#alerts")).not_to_contain_text("Refill the bin")
    pick_id = cell.next(99)["pick_id"]
    cell.call("outcome", pick_id=pick_id, result="aborted")
    await page.locator("#pick-gallery figure", has_text="Aborted").get_by_role("button").click()
    await expect(page.get_by_role("dialog")).to_contain_text(f"Pick {pick_id}: aborted")
    await click(page.get_by_role("dialog"), "Close")


async def teach_a_part(page, cell):
    scene, state = cell.scene, page.locator("#pick-teach-state")
    part = lay_one_lever(scene)
    cell.settle()
    await page.get_by_role("tab", name="Teach").click()
    await expect(page.get_by_label("Part to teach")).to_have_value("<img src=x> pin")
    await click(page, "Take a picture to outline")
    await expect(page.locator("#pick-teach-outlining")).to_be_visible()
    pour_levers(scene, 12)  # the outline is drawn on the picture that was taken
    for corner in scene.pixels(on_part_mm(part, CORNERS_MM)):
        await click_pixel(page, corner, "#pick-teach-picture")
    await click(page, "The outline is complete")
    await click_pixel(page, scene.pixels(on_part_mm(part, GRIP_MM))[0], "#pick-teach-picture")
    await click(page, "Teach the part")
    await expect(page.locator("#pick-teach-found")).to_have_text("1 part matches in this picture.")
    await expect(state).to_have_text("Taught")
    await click(page, "Try it on a new picture")
    await expect(page.locator("#pick-teach-found")).to_contain_text("parts match")
    assert cell.next(100)["offset_mm"]
    await click(page, "Forget")
    await click(page.get_by_role("dialog"), "Forget")
    await expect(state).to_have_text("Not taught")


async def manage_models(page, cell):
    await page.get_by_role("tab", name="Models").click()
    shutil.copytree(MODELS / "pick/simulated", cell.daemon.state / "models/pick/mine")
    cell.call("save_part", name="default", model="mine")
    await click(page.locator("[data-model=mine]"), "Remove")
    await expect(page.locator(".toast.bad").last).to_contain_text("mine is needed by the part default")
    for name in ("mine", "cylinders"):
        cell.daemon.call("models/activate", pipeline="pick", name=name)
    await page.get_by_role("button", name="Roll back to mine").dblclick()
    await expect(page.locator(".model.live")).to_have_attribute("data-model", "mine")
    assert cell.daemon.call("models/rollback", pipeline="pick")["active"] == "simulated"
    logged = cell.daemon.call("audit/list", limit=1)["changes"][0]["request"]
    assert '"active":"mine"' in logged
    assert '"name":"simulated"' in logged
