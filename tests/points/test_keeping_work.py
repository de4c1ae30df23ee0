"""Labels survive second labellers, stray clicks, double taps and other people's files."""

import io
import json
import zipfile

import pytest
from playwright.async_api import expect

from cellsense.app.workflows.points.claims import CLAIM_S, Claims
from cellsense.simulator.emulators.camera import CameraEmulator
from cellsense.simulator.points.scene import NAMES, ArmScene
from tests.browser.fixtures import visit
from tests.harness import Daemon, in_background
from tests.points.desk import CELL, call, on_screen, refusal, saved, states

TWO = {"a": {"x": 10.0, "y": 20.0, "visible": True}, "b": {"x": None, "y": None, "visible": False}}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    still = ArmScene(3).picture(0)
    with (
        in_background(CameraEmulator(lambda t_s: still, fps=1)) as camera,
        Daemon.run(tmp_path_factory.mktemp("labels"), CELL.format(camera.url)) as daemon,
    ):
        yield daemon


@pytest.fixture
def cell(daemon):
    for frame in call(daemon, "frames")["frames"]:
        call(daemon, "remove_frame", id=frame["id"])
    call(daemon, "name_points", names=["a", "b"])
    return daemon


@pytest.fixture
def add(cell, arm_frames):
    """`add(count)` stores frames without labels, and gives their ids."""
    pictures = sorted(arm_frames.glob("test/*.jpg"))
    return lambda count: call(cell, "add_frames", uploads=[cell.upload(path) for path in pictures[:count]])["ids"]


def conflict(cell, command, **request):
    response = cell.post(f"pipelines/points/{command}", **request)
    assert response.status_code == 409, response.text
    return response.json()["current"]


def exported(cell):
    with zipfile.ZipFile(io.BytesIO(cell.http.get("/api/v1/pipelines/points/export").content)) as archive:
        return json.loads(archive.read("points-labels/annotations.json"))["annotations"]


def test_a_stale_change_is_a_conflict_and_a_repeat_is_not(cell, add):
    (frame,) = add(1)
    seen = call(cell, "frame", id=frame)["revision"]
    first, repeat = (call(cell, "confirm", id=frame, revision=seen, points=TWO) for _ in range(2))
    assert first == repeat
    for command, request in (("draft", {"points": {}}), ("remove_frame", {})):
        current = conflict(cell, command, id=frame, revision=seen, **request)
        assert (current["state"], current["points"], current["revision"]) == ("done", TWO, first["revision"])

    swap = {"names": ["b", "a"], "renamed": {"a": "b", "b": "a"}, "replaces": ["a", "b"]}
    for _ in range(2):
        call(cell, "name_points", **swap)
        assert call(cell, "frame", id=frame)["points"]["b"] == TWO["a"]
    assert conflict(cell, "name_points", names=["c"], replaces=["a", "b"]) == {"names": ["b", "a"]}
    assert "b has labels already" in refusal(cell, "name_points", names=["b"], renamed={"a": "b"})


def test_a_claim_moves_with_its_labeller_and_runs_out():
    now_s = 0
    claims = Claims(lambda: now_s)
    for labeller, frame in (("ann", 1), ("bob", 2), ("ann", 3)):
        claims.take(labeller, frame)
    assert (claims.of_others("ann"), claims.of_others("bob")) == ({2}, {3})
    now_s = CLAIM_S
    assert not claims.of_others("ann")


def test_a_models_label_that_was_off_the_list_is_not_confirmed_with_the_others(cell, arm_frames, tmp_path):
    coco = json.loads((arm_frames / "train/annotations.json").read_text())
    coco["images"], coco["annotations"] = coco["images"][:1], [coco["annotations"][0] | {"labelled_by": "model"}]
    coco["annotations"][0]["keypoints"] = [100, 100, 2] * len(NAMES)
    (tmp_path / "labels.json").write_text(json.dumps(coco))
    uploads = [
        cell.upload(tmp_path / "labels.json"),
        cell.upload(arm_frames / "train" / coco["images"][0]["file_name"]),
    ]
    (frame,) = call(cell, "add_frames", uploads=uploads, replaces=["a", "b"])["ids"]
    assert [annotation["labelled_by"] for annotation in exported(cell)] == ["model"]

    call(cell, "name_points", names=NAMES[:1])
    call(cell, "confirm", id=frame, points={NAMES[0]: TWO["a"]})
    call(cell, "name_points", names=NAMES)
    assert call(cell, "frame", id=frame)["guessed"] == sorted(NAMES[1:])
    assert (states(cell), exported(cell)) == (["draft"], [])


def test_an_import_passes_over_other_json_but_not_wrong_labels_or_huge_pictures(cell, arm_frames, tmp_path):
    def uploads(name, content):
        (tmp_path / name).write_bytes(content)
        return [cell.upload(path) for path in (tmp_path / name, *arm_frames.glob("train/*.jpg"))]

    coco = (arm_frames / "train/annotations.json").read_bytes()
    assert "not a COCO keypoint file" in refusal(cell, "add_frames", uploads=uploads("cut.json", coco[:-50]))
    assert conflict(cell, "add_frames", uploads=uploads("a.json", coco)) == {
        "names": ["a", "b"],
        "names_in_file": NAMES,
    }
    fractions = json.loads(coco)
    fractions["annotations"][0]["keypoints"] = [0.4, 0.6, 2] * len(NAMES)
    assert "normalised" in refusal(cell, "add_frames", uploads=uploads("a.json", json.dumps(fractions).encode()))
    assert "past the limit of 70" in refusal(cell, "add_frames", uploads=uploads("a.png", b"P5 20000 20000 255 "))
    assert call(cell, "frames") == {"names": ["a", "b"], "frames": []}

    twice = [*uploads("camera.json", b'{"fx": 900}'), cell.upload(tmp_path / "camera.json")]
    added = call(cell, "add_frames", uploads=twice)
    assert (added["new"], added["unused_files"]) == (6, ["camera.json"] * 2)


async def test_two_browsers_label_side_by_side_and_no_stray_click_spoils_a_frame(page, cell, add):
    async def click(tab, *pixel, **options):
        await tab.mouse.click(*await on_screen(tab, pixel), **options)

    def stored():
        frame = call(cell, "frame", id=ids[mine])
        return frame["state"], [(round(mark["x"], -1), round(mark["y"], -1)) for mark in frame["points"].values()]

    ids, other = add(2), await page.context.browser.new_page(viewport=page.viewport_size)
    deaf = False

    def relay(socket):
        socket.connect_to_server().on_message(lambda text: (deaf and "status.changes" in text) or socket.send(text))

    await other.route_web_socket("**/stream*", relay)
    for tab in (page, other):
        await visit(tab, f"{cell.url}/pipelines/points#label")
        await expect(tab.locator("#points-source")).to_contain_text("arm")
    sources = [await tab.locator("#points-source").inner_text() for tab in (page, other)]
    assert sorted(sources) == ["arm0000.jpg", "arm0001.jpg"]
    mine = sorted(sources).index(sources[0])
    await other.get_by_title(sources[0]).click()
    await expect(other.locator("#points-source")).to_have_text(sources[0])

    deaf = True
    await click(page, 300, 200, click_count=2)
    await click(page, 310, 200)  # within reach of the first point
    await click(page, 50, 50)
    await page.keyboard.press("Enter")
    await expect(page.locator("#points-count")).to_have_text("1 of 2 frames done")
    done = ("done", [(300, 200), (310, 200)])
    assert stored() == done

    await click(other, 100, 100)
    await expect(other.locator(".toast.warn")).to_contain_text("Someone else changed this frame first")
    await expect(other.locator("#points-state")).to_have_text("Done")
    deaf = False
    for pixel in ((100, 400), (300, 200), (500, 400)):
        await click(other, *pixel)
    await saved(other)
    assert stored() == done

    await page.get_by_title(sources[0]).click()
    await other.keyboard.press("2")
    await click(other, 400, 300)
    await expect(page.locator("#points-state")).to_have_text("Draft")
    await expect(page.locator("#points-source")).to_have_text(sources[0])
    assert stored() == ("draft", [(300, 200), (400, 300)])
    await other.keyboard.press("Control+z")
    await expect(page.locator("#points-state")).to_have_text("Done")
    assert stored() == done

    await page.get_by_role("button", name="Remove frame").click()
    await expect(page.locator("dialog p")).to_have_text(f"Remove the frame {sources[0]}? Its labels go with it.")
    await page.locator("dialog").get_by_role("button", name="Remove").click()
    await expect(other.locator("#points-source")).to_have_text(sources[1])


async def test_names_give_way_only_when_asked_and_unseen_guesses_are_never_confirmed(page, cell, add, arm_frames):
    await visit(page, f"{cell.url}/pipelines/points#label")
    await page.get_by_role("button", name="Edit names").click()
    await page.get_by_label("Point name").last.fill("a")
    await page.get_by_role("button", name="Save", exact=True).click()
    await expect(page.locator("dialog .toast.bad")).to_contain_text("'a' is named twice")
    await page.keyboard.press("Escape")

    for answer, names in (("Cancel", ["a", "b"]), ("Replace", NAMES)):
        await page.locator("#points-folder").set_input_files(arm_frames / "train")
        await expect(page.locator("dialog p")).to_contain_text("Replace your names, a, b?")
        await page.get_by_role("button", name=answer).click()
        await expect(page.locator("#points-list span")).to_have_text(names)
        await expect(page.locator("#points-folder[aria-busy]")).to_have_count(0)

    ids = add(12)
    for frame in ids:  # leave those that one key could confirm
        if len(call(cell, "frame", id=frame)["suggested"]) < len(NAMES):
            call(cell, "remove_frame", id=frame)
    await page.keyboard.press("n")
    await expect(page.locator("#points-list small")).to_have_text(["guessed"] * 8)
    for key in ("1", "ArrowDown"):
        await page.keyboard.press(key)
    await saved(page)
    await page.reload()
    await expect(page.locator("#points-list small")).to_have_text(["placed", *["guessed"] * 7])

    await page.evaluate("() => { const now = performance.now(); performance.now = () => now; }")  # no time to look
    await page.get_by_role("button", name="Confirm and next").dblclick()
    await expect(page.locator("#points-state")).to_have_text("Waiting")
    await expect(page.locator("body[data-just-tapped], #points-confirm[aria-busy]")).to_have_count(0)
    for _ in range(5):
        await page.keyboard.down("Enter")
    await expect(page.locator(".toast.warn")).to_contain_text("Check its points before you confirm it")
    assert states(cell).count("waiting") >= 2
    assert states(cell).count("done") == len(exported(cell)) == 6 + 1

    for width in (390, 768, 1180):
        await page.set_viewport_size({"width": width, "height": 820})
        assert (await page.locator("#points-picture").bounding_box())["width"] > 0.7 * width
