"""The shipped model's figures on the UR3 cell's attempts and pictures."""

import cv2
import numpy as np
import pytest

from cellsense.app.workflows.pick.draft import Touch, Touches, draw_bin
from cellsense.inference.calibration.mapping import Mapping
from cellsense.inference.model import Model
from cellsense.inference.pick.bin import Outline
from cellsense.inference.pick.learning import find_landing
from cellsense.inference.pick.scorer import Scorer, probability
from cellsense.inference.pick.tiles import Attempts
from cellsense.inference.pick.watch import Watch, keep_picture
from cellsense.inference.pictures import read_image
from tests.harness import cellsense

EMPTY_TOTE = np.array([(175, 5), (470, 5), (575, 479), (45, 479)])
ARM_IN_BIN3 = np.array([(420, 500), (540, 560), (540, 960), (140, 960), (140, 720), (250, 590)], np.int32)


def test_the_shipped_model_ranks_the_next_days_attempts(real_data):
    good, bad = (
        np.array(
            [line["score"] for line in cellsense("infer", "pick", real_data / "pick/test" / name, "--tiles").lines]
        )
        for name in ("success", "fail")
    )
    tenth = np.sort(np.r_[good, bad])[-((len(good) + len(bad)) // 10)]
    assert (good[:, None] > bad).mean() >= 0.90
    assert (good >= tenth).sum() / ((good >= tenth).sum() + (bad >= tenth).sum()) >= 0.92


@pytest.mark.parametrize(("name", "least"), [("batteries", 38), ("brackets", 27), ("tote", 10)])
def test_in_other_peoples_bins_the_highest_score_lies_on_a_part(real_data, name, least):
    folder, scorer, hits = real_data / "pick/parts" / name, Scorer(Model.find("general", "pick")), 0
    for key, parts in np.load(folder / "truth.npz").items():
        if (folder / f"{key}.jpg").exists():
            heat = scorer.heat_map(read_image(folder / f"{key}.jpg"))
            [(x, y)], _ = heat.peaks(np.ones(heat.logits.shape, bool), 1)
            hits += parts[int(y), int(x)] > 0
    assert hits >= least


def test_nothing_scores_inside_an_empty_tote(real_data):
    heat = Scorer(Model.find("general", "pick")).heat_map(read_image(real_data / "pick/depth/realsense/empty.jpg"))
    inside = cv2.fillPoly(np.zeros(heat.logits.shape, np.uint8), [heat.cells(EMPTY_TOTE).round().astype(np.int32)], 1)
    assert probability(heat.logits[inside > 0]).max() < 0.5


def test_no_candidate_lies_on_the_arm(real_data):
    [result] = cellsense("infer", "pick", real_data / "pick/bins/bin3.png").lines
    assert len(result["candidates"]) >= 5
    assert all(cv2.pointPolygonTest(ARM_IN_BIN3, each["pixel"], False) < 0 for each in result["candidates"])
    assert result["candidates"][0]["x_mm"] is None


def test_the_shift_of_the_miscalibrated_week_is_found(real_data):
    landing = find_landing(Scorer(Model.find("general", "pick")), Attempts.read([real_data / "pick/miscalibrated"]))
    assert landing.convincing
    assert 28 < np.hypot(*landing.offset_px) < 42


@pytest.mark.parametrize(
    ("reference", "rim_px", "views"),
    [
        (1, [(240, 195), (945, 170), (955, 665), (275, 700)], {1: "clear", 3: "blocked", 2: "moved"}),
        (2, [(345, 225), (985, 200), (1000, 705), (360, 720)], {2: "clear", 5: "moved", 4: "moved"}),
    ],
)
def test_a_real_arm_blocks_and_a_real_bin_moves(real_data, reference, rim_px, views):
    def picture(number):
        return read_image(real_data / f"pick/bins/bin{number}.png")

    three_px_a_mm = Mapping(projection=((3, 0, 0, 0), (0, 3, 0, 0), (0, 0, 0, 1)))
    floor, rim = ([Touch(pixel=(0, 0), x_mm=0, y_mm=0, z_mm=z_mm)] for z_mm in (0, 50))
    outline, kept = Outline(rim_px=rim_px, tool_radius_mm=7), keep_picture(picture(reference))
    watch = Watch(draw_bin(three_px_a_mm, Touches(floor=floor, rim=rim), (1280, 960), outline, kept))
    assert {number: watch.view(picture(number)) for number in views} == views
