"""The default model on parts that it never saw, the collages that it learned from, and who gets it."""

import cv2
import numpy as np
import pytest

from benchmarks.pick_cell import COLOURS, new_scene
from cellsense.app.workflows.pick.workflow import Workflow
from cellsense.core.assets import MODELS
from cellsense.inference.model import Model
from cellsense.inference.pick.pipeline import PickSettings
from cellsense.inference.pick.scorer import Head, Scorer, probability
from cellsense.simulator.pick.collage.picture import collage
from cellsense.simulator.pick.scene import BinScene
from cellsense.simulator.pick.shapes import UNSEEN
from tests.pick.rig import calibrated_rig


@pytest.fixture(scope="module")
def scorer():
    return Scorer(Model.find("general", "pick"), tile_px=112)


def best_pixels(scorer, picture, count):
    heat = scorer.heat_map(picture)
    x, y = heat.peaks(np.ones(heat.logits.shape, bool), count)[0].round().astype(int).T
    return y.clip(0, picture.shape[0] - 1), x.clip(0, picture.shape[1] - 1)


def test_the_best_spots_seal_on_unseen_shapes_and_an_empty_bin_has_none(scorer):
    sealed = []
    for shape, colours in zip(UNSEEN, COLOURS, strict=True):
        scene = new_scene(31, shape, colours)
        sealed += scene.truth()[0][best_pixels(scorer, scene.picture(0), 4)].tolist()
        scene.fill(0)
        assert probability(scorer.heat_map(scene.picture(0)).logits).max() < 0.5
    assert np.mean(sealed) >= 0.9


async def test_a_gap_that_the_model_takes_for_a_part_is_passed_over(tmp_path):
    async with calibrated_rig(tmp_path, scene := new_scene(301, UNSEEN[0], COLOURS[0]), explore=0) as rig:
        scored, floor = rig.pipeline.scorer.heat_map, scene.truth()[1][150:330, 200:440] == 0
        gap_px = np.add(cv2.minMaxLoc(cv2.distanceTransform(floor.astype(np.uint8), cv2.DIST_L2, 3))[3], [(200, 150)])

        def with_a_tempting_gap(image, box):
            heat = scored(image, box)
            heat.logits[heat.nearest(gap_px)] = heat.logits.max() + 6
            return heat

        rig.pipeline.scorer.heat_map = with_a_tempting_gap
        rig.pipeline.scorer.score_tiles = lambda tiles: np.zeros(len(tiles))
        reply = await rig.ask("next", request_id=1)
        assert scene.part_at(reply.x_mm, reply.y_mm, within_mm=1)


def test_collages_repeat_with_their_seed_and_only_parts_seal():
    collages = [collage(np.random.default_rng(seed)) for seed in range(12)]
    assert np.array_equal(collage(np.random.default_rng(0))[0], collages[0][0])
    seals, heights, _ = np.moveaxis([truth for _, truth in collages], -1, 0)
    assert heights[seals > 0].min() > 0
    assert 0.15 < np.count_nonzero(seals) / np.count_nonzero(heights) < 0.6


def test_a_tile_gets_the_cell_in_its_middle_and_a_picture_cells_up_to_its_edge(scorer):
    window = BinScene(3).picture(0)[200:304, 300:404]
    heat = scorer.heat_map(window)
    assert heat.pixels(np.array([[0, 0], [6, 6]])).tolist() == [[3.5, 3.5], [51.5, 51.5]]
    assert scorer.logits(scorer.windows([window], (0, 0), 52)).item() == pytest.approx(heat.logits[6, 6], abs=1e-3)


@pytest.mark.parametrize(("name", "window"), [("general", 52), ("cylinders", 40)])
def test_training_can_start_from_either_network(name, window):
    network = pytest.importorskip("cellsense.training.pick.network")
    assert network.load_network(MODELS / "pick" / name).window == window


async def test_a_cell_that_never_chose_a_model_keeps_the_former_default_until_its_settings_name_another(tmp_path):
    async def starting_model(**settings):
        kept = await Workflow.kept_model("pick", rig.state)
        return await rig.models.starting_model("pick", PickSettings(device="camera", kind="pick", **settings), kept)

    async with calibrated_rig(tmp_path, BinScene(7), model=None) as rig:
        assert (await starting_model()).name == "general"
        head, stored = Head(network="any", weights=[1, 0]), rig.station.stored.model_dump(mode="json")
        stored["parts"]["default"] |= {"model": "cylinders", "head": head.model_dump()}
        await rig.state.put("pick/pick/station", stored)
        rig.model = await starting_model()
        await rig.restart()
        assert (rig.station.parts[0].model, rig.station.parts[0].head) == ("cylinders", head)
        assert (await starting_model(model="general")).name == "general"

        await rig.ask("save_part", name="unknown", length_mm=40)
        listing = await rig.ask("save_part", name="alike", length_mm=40, new=False)
        assert [part.model for part in listing.parts] == ["cylinders", "general", "cylinders"]
