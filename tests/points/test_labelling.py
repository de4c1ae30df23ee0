import io
import json
import shutil
import zipfile

import cv2
import numpy as np
import pytest
from playwright.async_api import expect

from cellsense.app.state import State
from cellsense.app.workflows.points.store import MARKS, SCHEMA, Store, StoredFrame, marks_named
from cellsense.inference.archives import pack
from cellsense.simulator.emulators.camera import CameraEmulator
from cellsense.simulator.points.scene import NAMES, ArmScene
from tests.browser.fixtures import visit
from tests.harness import in_background, wait_for
from tests.points.desk import CELL, call, on_screen, refusal, saved, states

SCENE = ArmScene(3)
T_S = next(t_s for t_s in range(100) if SCENE.truth(t_s).visible.all())
RELEASED_SCHEMA = """
CREATE TABLE point_frames (
    id INTEGER PRIMARY KEY AUTOINCREMENT, pipeline TEXT, file TEXT, source TEXT, width INTEGER, height INTEGER,
    thumbnail BLOB, stage TEXT, points BLOB, suggested BLOB DEFAULT '{}', doubt REAL, suggested_by TEXT,
    UNIQUE (pipeline, file)
);
CREATE TABLE point_names (pipeline TEXT PRIMARY KEY, names BLOB)
"""


@pytest.fixture
def cell(start_cell):
    still = SCENE.picture(T_S)
    with in_background(CameraEmulator(lambda t_s: cv2.add(still, (int(t_s * 3) % 5,) * 3), fps=3)) as camera:
        daemon = start_cell(CELL.format(camera.url))
        daemon.wait_for_result("points")
        yield daemon


def write_video(path, pictures):
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 30, (640, 480))
    for picture in pictures:
        writer.write(picture)
    writer.release()
    return path


def test_labels_are_imported_kept_through_a_kill_exported_and_trained_on(cell, arm_frames, cvat_frames, tmp_path):
    files = sorted((arm_frames / "train").iterdir())
    assert "is not among the pictures" in refusal(cell, "add_frames", uploads=[cell.upload(path) for path in files[:3]])
    assert states(cell) == []
    assert not list(cell.state.glob("pipelines/points/frames/*"))
    (tmp_path / "set.zip").write_bytes(pack(cvat_frames))
    assert call(cell, "add_frames", uploads=[cell.upload(tmp_path / "set.zip")])["new"] == 6
    again = call(cell, "add_frames", uploads=[cell.upload(path) for path in files])
    assert (again["new"], again["labels_left_out"]) == (0, 0)

    video = write_video(tmp_path / "clip.avi", [SCENE.picture(T_S), SCENE.picture(T_S, arm=False)])
    easy, puzzling = call(cell, "add_frames", uploads=[cell.upload(video)])["ids"]
    wait_for(lambda: all(frame["doubt"] is not None for frame in call(cell, "frames")["frames"][6:]))
    assert [call(cell, "offer", skip=skip)["id"] for skip in ([], [puzzling], [puzzling, easy])] == [
        puzzling,
        easy,
        None,
    ]

    one = {"base_back": {"x": 1.5, "y": 2.0, "visible": True}}
    assert "place or hide base_front" in refusal(cell, "confirm", id=easy, points=one)
    assert "outside" in refusal(cell, "draft", id=easy, points={"base_back": {"x": 900, "y": 2}})
    assert "no point 'nose'" in refusal(cell, "draft", id=easy, points={"nose": {"visible": False}})
    call(cell, "draft", id=easy, points=one)
    cell.kill()
    cell.start()
    assert states(cell) == ["done"] * 6 + ["draft", "waiting"]
    assert call(cell, "frame", id=easy)["points"] == one

    call(cell, "name_points", names=[*NAMES, "tip"])
    assert states(cell)[:6] == ["draft"] * 6
    call(cell, "name_points", names=NAMES)
    with zipfile.ZipFile(io.BytesIO(cell.http.get("/api/v1/pipelines/points/export").content)) as archive:
        exported = json.loads(archive.read("points-labels/annotations.json"))
        assert archive.read(f"points-labels/{exported['images'][0]['file_name']}") == files[1].read_bytes()
    assert exported["annotations"] == json.loads(files[0].read_text())["annotations"]

    other = shutil.copytree(arm_frames / "train", tmp_path / "other")
    (other / "annotations.json").write_text(files[0].read_text().replace("base_back", "nose"))
    assert "stored labels are of" in refusal(cell, "add_frames", uploads=[cell.upload(p) for p in other.iterdir()])

    cell.call("jobs/start", pipeline="points", name="mine", stored=True, options={"steps": 10})
    job = wait_for(lambda: (job := cell.call("jobs/list")["jobs"][0])["state"] != "running" and job, 150)
    assert job["state"] == "done", job["error"]
    assert job["scores"]["held_out_frames"] == job["current_scores"]["held_out_frames"] == 1
    assert job["current_scores"]["mean_px"] < 2 < job["scores"]["mean_px"]
    assert cell.status()["pipelines"]["points"]["workflow"] == {"simulated_model": True}
    cell.call("models/activate", pipeline="points", name="mine")
    wait_for(lambda: cell.result("points")["model"] == "mine")
    assert cell.status()["pipelines"]["points"]["workflow"] == {"simulated_model": False}


async def test_imported_labels_replace_a_models_but_not_a_persons_and_the_reply_says_so(tmp_path):
    def frame(stage, x):
        return StoredFrame("a.jpg", "a.jpg", 8, 6, b"", stage, json.dumps({"tip": {"x": x, "y": 1}}).encode())

    state = State(tmp_path)
    await state.create(SCHEMA)
    store, steps = Store(state, "points", tmp_path), [("model-labelled", 1), ("waiting", 2), ("done", 3), ("done", 4)]
    assert [(await store.add([frame(*step)])).labels_left_out for step in steps] == [0, 0, 0, 1]
    assert [(kept.stage, kept.points) for kept in await store.frames()] == [("done", frame("done", 3).points)]
    state.close()


async def test_labels_that_the_first_release_stored_open_whole(tmp_path):
    points = b'{"tip":{"x":1.5,"y":2.0,"visible":true},"heel":{"x":null,"y":null,"visible":false}}'
    stages, names = ["done", "draft", "model-labelled"], ["tip", "heel"]
    state = State(tmp_path)
    await state.create(RELEASED_SCHEMA)
    await state.execute("INSERT INTO point_names VALUES ('points', ?)", [b'["tip","heel"]'])
    for stage in stages:
        row = "NULL, 'points', ?, 'a.jpg', 8, 6, x'00', ?, ?, '{}', NULL, NULL"
        await state.execute(f"INSERT INTO point_frames VALUES ({row})", [f"{stage}.jpg", stage, points])
    await state.create(SCHEMA)
    store = Store(state, "points", tmp_path)
    frames = await store.frames()
    assert (await store.names(), await store.labelled_points()) == (names, set(names))
    assert [frame.state(names) for frame in frames] == stages
    assert [frame.guessed() for frame in frames] == [[], [], names]
    assert all(MARKS.dump_json(marks_named(frame.points, names)) == points for frame in frames)
    assert frames[0].revision != frames[1].revision
    state.close()


async def test_an_operator_corrects_the_models_guess_and_loses_nothing(page, cell, arm_frames):
    def stored(name):
        return call(cell, "frame", id=1)["points"].get(name)

    await visit(page, cell.url)
    await expect(page.locator(".readout strong")).to_have_text("8 of 8 points")
    await expect(page.locator(".readout span")).to_have_text("Model of the simulated arm only")
    await visit(page, f"{cell.url}/pipelines/points#label")
    await page.get_by_role("button", name="From camera").click()
    await expect(page.locator("#points-list small")).to_have_text(["guessed"] * 8)

    start = SCENE.truth(T_S).points[0]
    await page.mouse.move(*await on_screen(page, start))
    await page.mouse.down()
    await page.mouse.move(*await on_screen(page, start + np.array([30, 0])))
    await page.mouse.up()
    await saved(page)
    assert stored("base_back")["x"] == pytest.approx(start[0] + 30, abs=1.5)
    await page.keyboard.press("Control+z")
    await saved(page)
    assert stored("base_back")["x"] == pytest.approx(start[0], abs=1)

    for key in ("2", "h", "3", "Delete", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator(".toast.bad")).to_have_text("Place or hide upper_shoulder first.")
    await saved(page)
    await page.reload()
    await expect(page.locator("#points-list small")).to_have_text(["guessed", "hidden", "to place", *["guessed"] * 5])

    await page.mouse.move(*await on_screen(page, (500, 100)))
    await page.mouse.wheel(0, -120)
    await page.mouse.click(*await on_screen(page, (500, 100)))
    await page.keyboard.press("Shift+ArrowDown")
    await saved(page)
    assert stored("upper_shoulder") == {"x": pytest.approx(500, abs=1), "y": pytest.approx(105, abs=1), "visible": True}

    await page.get_by_role("button", name="Edit names").click()
    await page.get_by_label("Point name").first.fill("<b>heel</b>")
    await page.get_by_role("button", name="Save", exact=True).click()
    await expect(page.locator("#points-list span").first).to_have_text("<b>heel</b>")
    await page.get_by_role("button", name="Confirm and next").click()
    await expect(page.locator("#points-count")).to_have_text("1 of 1 frames done")
    assert stored("<b>heel</b>")["visible"]

    await page.locator("#points-files").set_input_files(arm_frames / "test/arm0000.jpg")
    await expect(page.locator("#points-source")).to_have_text("arm0000.jpg")
    await page.get_by_role("button", name="Remove frame").click()
    await expect(page.locator("#points-count")).to_have_text("1 of 1 frames done")

    await page.get_by_role("tab", name="Train").click()
    call(cell, "add_frames", uploads=[cell.upload(arm_frames / "test/arm0001.jpg")])
    await page.get_by_role("tab", name="Label").click()
    await expect(page.locator("#points-count")).to_have_text("1 of 2 frames done")
