"""Learning from attempts: the head, the drift, what trains and what does not, and full training."""

import asyncio
import json
import shutil

import numpy as np
import pytest

from cellsense.app.state import State
from cellsense.app.workflows.pick.attempts import SCHEMA, AttemptLog
from cellsense.app.workflows.pick.messages import OutcomeRequest
from cellsense.app.workflows.pick.station import Part, Stored
from cellsense.core.assets import MODELS
from cellsense.core.errors import InputError
from cellsense.drivers.jpeg import to_jpeg
from cellsense.inference.model import Model
from cellsense.inference.pick.choice import Aim
from cellsense.inference.pick.learning import _likelihood, better_head, find_landing
from cellsense.inference.pick.scorer import Scorer
from cellsense.inference.pick.tiles import Attempts, cut_tile
from cellsense.simulator.pick.scene import BinScene
from tests.harness import cellsense, wait_for
from tests.pick.cells import calibrated_bin, running_cell


def random_attempts(landing_px=(0, 0), heaps=5):
    scene, rng, tiles, success = BinScene(21), np.random.default_rng(0), [], []
    for _ in range(heaps):
        picture, seals = scene.picture(0), scene.truth()[0]
        for x, y in rng.integers((150, 120), (490, 360), (60, 2)):
            tiles.append(cut_tile(picture, (x, y), 112))
            success.append(seals[y + landing_px[1], x + landing_px[0]])
        scene.fill()
    return Attempts(tiles, np.array(success))


@pytest.fixture(scope="module")
def attempts():
    return random_attempts()


@pytest.fixture(scope="module")
def drifted():
    return random_attempts(landing_px=(13, -7), heaps=3)


@pytest.fixture
def scorer():
    return Scorer(Model.find("simulated", "pick"))


def test_the_landing_is_found_where_it_is_and_not_where_there_is_none(scorer, attempts, drifted):
    landing = find_landing(scorer, drifted)
    assert landing.convincing
    assert landing.offset_px == pytest.approx((13, -7), abs=2.5)
    assert not find_landing(scorer, attempts).convincing
    assert not find_landing(scorer, Attempts(drifted.tiles, np.roll(drifted.success, 7))).convincing


def test_a_correction_is_offered_only_once_it_would_bring_the_cup_nearer(scorer, drifted):
    landings = [
        find_landing(scorer, drifted.select(np.arange(len(drifted.tiles)) < count)) for count in (20, 40, 80, 160)
    ]
    offered = [landing.offset_px for landing in landings if landing.convincing]
    assert 0 < len(offered) < len(landings)
    assert np.hypot(*np.subtract(offered, (13, -7)).T).max() < np.hypot(13, -7) / 2
    assert landings[0].spread_px > 2 * landings[-1].spread_px


def test_scores_that_are_upside_down_count_as_no_scores_and_so_lend_no_weight_to_a_drift():
    success = np.arange(100) < 10
    assert _likelihood(np.where(success, -3.0, 3.0), success) == pytest.approx(np.log(0.1**10 * 0.9**90), abs=0.1)


def test_a_network_that_is_right_gets_no_head(scorer, attempts):
    assert better_head(scorer, attempts) is None


def test_a_head_learns_what_the_network_has_wrong_and_binds_to_that_network(scorer, attempts):
    contrary, taught = Attempts(attempts.tiles, ~attempts.success), np.arange(300) < 240
    head, unseen = better_head(scorer, contrary.select(taught)), contrary.select(~taught)

    def auc():
        scores = scorer.score_tiles(unseen.tiles)
        return (scores[unseen.success, None] > scores[~unseen.success]).mean()

    assert auc() < 0.1
    scorer.use(None, head)
    assert auc() > 0.9
    assert Scorer(Model.find("cylinders", "pick"), head=head).head is None


async def test_only_reported_successes_and_failures_train_and_bare_floor_is_thinned(tmp_path):
    state = State(tmp_path)
    await state.create(SCHEMA)
    log = AttemptLog(state, "pick", kept=100)

    async def attempt(result, bare_floor=False, way="best"):
        pick_id = await log.add("nut", way, Aim((1, 1), 0, 0, 0.01, b"tile", bare_floor))
        if result:
            await log.report(OutcomeRequest(pick_id=pick_id, result=result))
        return pick_id

    taught = [await attempt("success"), await attempt("fail")]
    await asyncio.gather(attempt("aborted"), attempt(None), attempt("fail", way="hover"))
    assert [row["id"] for row in log.tiles("nut").examples(99)] == taught[::-1]
    for _ in range(104):
        await attempt("fail", bare_floor=True)
    assert len(log.tiles("nut").examples(99)) == 2 + 13
    state.close()


async def test_the_oldest_attempts_go_and_unreported_ones_push_out_no_example(tmp_path, monkeypatch):
    monkeypatch.setattr("cellsense.app.workflows.pick.attempts.KEPT_UNDECIDED", 10)
    state = State(tmp_path)
    await state.create(SCHEMA)
    log = AttemptLog(state, "pick", kept=20)
    for number in range(101):
        pick_id = await log.add("nut", "best", Aim((1, 1), 0, 0, 0.5, b"tile", False))
        if number < 25:
            await log.report(OutcomeRequest(pick_id=pick_id, result="success"))
    assert len(await log.page("nut", 999, None, 999)) == 101, "storing a pick must not prune"
    await log.prune_if_due("nut")
    assert [row["id"] for row in await log.page("nut", 999, None, 999)] == [*range(101, 91, -1), *range(25, 5, -1)]
    state.close()


@pytest.mark.timeout(500)
def test_a_cell_finds_its_drift_corrects_it_and_trains_on_what_it_stored(tmp_path, attempts, drifted):
    """Calibration and attempts are put straight into the state, since a robot would need minutes to make them."""
    scene = BinScene(21)

    async def store(camera):
        state = State(tmp_path / "state")
        await state.create(SCHEMA)
        log = AttemptLog(state, "pick", kept=1000)
        for tile, success in zip(attempts.tiles + drifted.tiles, [*attempts.success, *drifted.success], strict=True):
            pick_id = await log.add("default", "best", Aim((1, 1), 0, 0, 0.1, to_jpeg(tile, 92), False))
            await log.report(OutcomeRequest(pick_id=pick_id, result="success" if success else "fail"))
        parts = {"default": Part(name="default", new=False, model="simulated")}
        stored = Stored(camera=camera.url, bin=calibrated_bin(scene), aimed_after_id=300, parts=parts)
        await state.put("pick/pick/station", stored.model_dump(mode="json"))
        state.close()

    with running_cell(tmp_path, scene, fps=4, prepare=lambda camera: asyncio.run(store(camera))) as cell:
        drift = wait_for(lambda: cell.health()["drift"])
        assert (drift["x_mm"], drift["y_mm"]) == pytest.approx((8.7, 4.7), abs=1.5)
        wait_for(lambda: "aim_drift" in [alarm["code"] for alarm in cell.daemon.status()["alarms"]])
        aim = cell.next(1)
        cell.call("correct_drift")
        assert cell.health()["correction_mm"] == [-drift["x_mm"], -drift["y_mm"]]
        assert cell.next(1)["pick_id"] > aim["pick_id"]
        assert "no drift" in cell.refusal("correct_drift")

        cell.camera.frozen = True
        cell.daemon.call("jobs/start", pipeline="pick", name="mine", stored=True, options={"steps": 10})
        job = wait_for(lambda: (job := cell.daemon.status()["job"])["state"] != "running" and job, 400)
        assert job["error"] is None
        assert min(job["scores"]["auc"], job["current_scores"]["auc"]) > 0.85
        card = cell.daemon.call("models/activate", pipeline="pick", name="mine")["models"][-1]["card"]
        assert "300 attempts" in card["description"]
        wait_for(lambda: cell.call("parts")["parts"][0]["model"] == "mine")


def test_tile_folders_read_alike_in_any_letter_case_and_a_missing_one_is_named(tmp_path, attempts):
    attempts.select(np.arange(300) < 30).write(tmp_path)
    (tmp_path / "success").rename(tmp_path / "Success")
    (tmp_path / "fail/.DS_Store").write_bytes(b"\0")
    assert Attempts.read([tmp_path]).success.tolist() == attempts.success[:30].tolist()
    shutil.rmtree(tmp_path / "fail")
    with pytest.raises(InputError, match="has no folder fail/"):
        Attempts.read([tmp_path])


def test_a_model_whose_card_does_not_match_its_network_is_refused(tmp_path):
    folder = shutil.copytree(MODELS / "pick/simulated", tmp_path / "mine")
    card = json.loads((folder / "card.json").read_text())
    card["parameters"]["window"] = 64
    (folder / "card.json").write_text(json.dumps(card))
    with pytest.raises(InputError, match="check window and stride"):
        Scorer(Model.load(folder, "pick"))


def test_the_simulator_writes_tiles_and_scenes_and_fails_most_random_picks(tmp_path, attempts):
    cellsense("simulate", "pick", "--out", tmp_path, "--count", 2, "--collages", 2, "--sparse", 1)
    assert len(Attempts.read([tmp_path]).tiles) == 4
    assert [len(list((tmp_path / folder).iterdir())) for folder in ("scenes", "truth")] == [8, 8]
    assert 0.12 < attempts.success.mean() < 0.3
