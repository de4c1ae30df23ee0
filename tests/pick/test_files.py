"""`infer pick` on a user's pictures: depth files, `--part-px` and `--outline`."""

import json
import shutil
from dataclasses import asdict

import cv2
import numpy as np
import pytest

from cellsense.app.cli.pick import pick_settings
from cellsense.core.errors import InputError
from cellsense.inference.infer import infer_file
from cellsense.simulator.pick.scene import BinScene
from cellsense.simulator.pick.shapes import Shape
from tests.harness import cellsense

TRIANGLE = [(120, 100), (400, 100), (120, 400)]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, scene = tmp_path_factory.mktemp("pictures"), BinScene(4, Shape.BLOCK)
    frame = scene.frame_with_depth(0)
    for name in ("Heap 1.JPG", "plain.jpg"):
        cv2.imwrite(folder / name, frame.image)
    cv2.imwrite(folder / "Heap 1.depth.png", frame.depth)
    (folder / "intrinsics.json").write_text(json.dumps(asdict(frame.intrinsics) | {"width": 640}), encoding="utf-8-sig")
    return folder, frame.depth, scene.truth()[1] > 0


def results(path, part_px=60, outline=None):
    return list(infer_file("pick", path, "simulated", None, None, pick_settings(part_px, outline)))


def test_a_picture_takes_the_depth_beside_it(saved):
    folder, depth, on_parts = saved
    heap, plain = results(folder)
    assert (heap["file"], plain["file"]) == ("Heap 1.JPG", "plain.jpg")
    assert heap["candidates"] == results(folder / "Heap 1.JPG")[0]["candidates"]
    assert len(heap["candidates"]) == 10 and all(each["depth_mm"] is None for each in plain["candidates"])
    for candidate in heap["candidates"][:5]:
        x, y = np.round(candidate["pixel"]).astype(int)
        assert on_parts[y, x] and abs(candidate["depth_mm"] - depth[y, x]) <= 3 and candidate["z_mm"] is None


def test_the_command_line_takes_a_parts_length_and_the_bins_outline(saved):
    outline = " ".join(f"{x}, {y}" for x, y in TRIANGLE)
    options = "--model", "simulated", "--part-px", "90", "--outline", outline
    [result] = cellsense("infer", "pick", saved[0] / "plain.jpg", *options).lines
    assert result["candidates"] == results(saved[0] / "plain.jpg", 90, outline)[0]["candidates"]
    assert result["candidates"] != results(saved[0] / "plain.jpg", 60, outline)[0]["candidates"]
    assert all(cv2.pointPolygonTest(np.array(TRIANGLE), each["pixel"], False) > 0 for each in result["candidates"])


@pytest.mark.parametrize(
    ("part_px", "outline", "problem"),
    [
        (3, None, "--part-px: expected"),
        (float("nan"), None, "--part-px"),
        (60, "", "three or more corners"),
        (60, "1,2 3,4", "three or more corners"),
        (60, "1,2,3 4,5 6,7", "three or more corners"),
        (60, "a,b 3,4 5,6", "--outline.0.0: expected a number"),
        (60, "0.1,0.1 0.9,0.1 0.9,0.9", "encloses next to nothing of a picture of 640 x 480"),
        (60, "700,0 900,0 900,400", "encloses next to nothing"),
    ],
)
def test_a_mistake_in_an_option_is_named(saved, part_px, outline, problem):
    with pytest.raises(InputError, match=problem):
        results(saved[0] / "plain.jpg", part_px, outline)


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("intrinsics.json", None, "needs a file intrinsics.json"),
        ("intrinsics.json", "fx: 600", "intrinsics.json is not JSON"),
        ("intrinsics.json", '{"fx": 600, "fy": 600, "cx": 320}', "intrinsics.json: cy"),
        ("intrinsics.json", '{"fx": 1.9, "fy": 1.9, "cx": 320, "cy": 240}', "fx: .*in pixels"),
        ("intrinsics.json", '{"fx": 1400, "fy": 1400, "cx": 960, "cy": 540}', "is it for another size"),
        ("Heap 1.depth.png", "", "not a readable picture"),
        ("Heap 1.depth.png", np.ones((480, 640), np.uint8), "one channel of 16 bits"),
        ("Heap 1.depth.png", np.ones((240, 320), np.uint16), "is 320 x 240; expected it aligned with Heap 1.JPG"),
    ],
)
def test_a_mistake_in_the_depth_files_is_named(saved, tmp_path, name, content, problem):
    folder = shutil.copytree(saved[0], tmp_path / "copy")
    (folder / name).unlink()
    if isinstance(content, str):
        (folder / name).write_text(content)
    elif content is not None:
        cv2.imwrite(folder / name, content)
    with pytest.raises(InputError, match=problem):
        results(folder)
