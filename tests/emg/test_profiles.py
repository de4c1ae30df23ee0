"""A wearer's own gestures, a band that was put back on, and bands other than a Myo."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import resample_poly

from cellsense.core.errors import InputError
from cellsense.inference.emg.adaptation import adapt, measure_grip
from cellsense.inference.emg.files import Hold, Signal, read_holds
from cellsense.inference.emg.holds import as_a_ring
from cellsense.inference.emg.scoring import answers, score_holds
from cellsense.inference.emg.signal import PLACEMENTS
from cellsense.inference.model import Model
from cellsense.kinds.builtin.emg import KIND
from tests.emg.rig import SHIPPED, changed, fitted, pipeline, rounds, write_cues
from tests.harness import cellsense

OWN = ["relax", "close", 'say "hi", twice', "Pinch", "左"]
HOLDS = rounds(3, intents=OWN)
PROFILED = fitted(HOLDS[:5])
USUAL = rounds(2)


def placed(holds, placement):
    return changed(holds, lambda counts: counts[:, PLACEMENTS[placement]])


def test_a_profile_answers_with_its_own_names_and_keeps_the_released_codes(tmp_path):
    cues = write_cues(tmp_path / "cues.csv", HOLDS[:10])
    (report,) = cellsense("adapt", cues, "--out", tmp_path / "ada").lines
    assert report["checked"]["intents"] == ["relax", "close", "Pinch", 'say "hi", twice', "左"]
    ends = [result for _, _, result in answers(pipeline(Model.load(tmp_path / "ada", "emg")), HOLDS[10:])][299::300]
    assert [(result["intent"], result["code"]) for result in ends] == list(zip(OWN, [1, 3, 5, 4, 6], strict=True))
    (_, _, _, code, _, p_open, p_close, *_), _ = KIND.layout.numbers(ends[1] | {"seq": 1}, 0)
    assert (code, p_open) == (3, 0) and p_close > 0.8
    assert KIND.ros["probability"].message(ends[3])["data"] == ends[3]["probabilities"]["Pinch"]

    cellsense("generate", cues, "--cued", "--out", tmp_path / "set.csv")
    assert [hold.intent for hold in read_holds(tmp_path / "set.csv")] == report["checked"]["intents"]


@pytest.mark.parametrize("count", [2, 12])
def test_a_profile_holds_two_to_twelve_intents(count):
    holds = rounds(2, 2.0, intents=["relax", *(f"gesture {number}" for number in range(1, count))])
    assert score_holds(pipeline(fitted(holds[:count])), holds[count:]).accuracy > 0.85


def test_a_gesture_that_the_profile_lacks_is_answered_with_relax():
    unknown = [USUAL[0], *placed(USUAL[1:2], 3), USUAL[3], *placed(USUAL[4:5], 5)]
    found = [
        r.get("intent") for _, since_s, r in answers(pipeline(fitted(USUAL)), USUAL[:3] + unknown) if since_s >= 0.5
    ][750:]
    assert found.count("relax") > 0.9 * len(found)


def test_a_profile_finds_a_band_on_the_other_arm_without_cues():
    later = placed(HOLDS[5:], 11)
    assert score_holds(pipeline(PROFILED, learn_habits=False), later[:5]).accuracy < 0.65
    assert score_holds(pipeline(PROFILED), later + later[:5]).accuracy > 0.7


def test_one_grip_puts_the_band_back_on(tmp_path):
    adapt(HOLDS[:5], SHIPPED, tmp_path / "ada", "Ada", "none", "")
    grip = write_cues(tmp_path / "grip.csv", placed(rounds(1, 5.0, intents=["Pinch"]), 3))
    (report,) = cellsense("adapt", grip, "--model", tmp_path / "ada", "--out", tmp_path / "again").lines
    assert report["refitted_on"] == "Pinch"
    refitted = pipeline(Model.load(tmp_path / "again", "emg"), learn_habits=False)
    assert score_holds(refitted, placed(HOLDS[10:], 3)).accuracy > 0.95


def test_a_grip_that_was_not_made_is_refused():
    with pytest.raises(InputError, match="far weaker"):
        measure_grip([Hold("close", HOLDS[0].signal)], PROFILED)


def test_a_profile_serves_raw_counts_and_the_envelope_whichever_it_was_fitted_on():
    envelopes = [Hold(h.intent, Signal(h.signal.times[::2], h.signal.rows(), envelope=True)) for h in USUAL]
    assert score_holds(pipeline(fitted(USUAL[:3])), envelopes[3:]).accuracy > 0.95
    assert score_holds(pipeline(fitted(envelopes[:3])), USUAL[3:]).accuracy > 0.95


def test_a_released_profile_still_answers_and_can_be_fitted_from(tmp_path):
    with tarfile.open(min(Path(__file__).parents[1].glob("formats/format-*.tar.xz"))) as tar:
        tar.extractall(tmp_path, filter="data")
    released, cues = Model.load(tmp_path / "state/models/emg/Ada", "emg"), tmp_path / "state/pipelines/emg/Ada.csv"
    assert score_holds(pipeline(released), read_holds(cues)).accuracy > 0.95
    assert adapt(HOLDS[:10], released, tmp_path / "new", "Bo", "none", "").checked.passed
    assert score_holds(pipeline(Model.load(tmp_path / "new", "emg")), HOLDS[10:]).passed


def from_another_band(holds, channels, rate_hz):
    """In volts, with an offset and mains hum that are far larger than the muscles' signal."""
    moved = []
    for hold in holds:
        volts = 8e-6 * resample_poly(hold.signal.counts.astype(float), rate_hz, 200)
        volts = volts[:, np.linspace(1, 8, channels).astype(int) % 8] + 2e-6 * np.random.default_rng(0).normal(
            size=(len(volts), channels)
        )
        times = np.arange(len(volts)) / rate_hz
        disturbed = volts + 0.02 + 5e-4 * np.sin(2 * np.pi * 50 * times)[:, None]
        moved.append(Hold(hold.intent, Signal(times, disturbed, False, rate_hz)))
    return moved


@pytest.mark.parametrize(("channels", "rate_hz"), [(2, 200), (4, 250), (8, 1000), (16, 2000)])
def test_any_band_works_through_a_profile(tmp_path, channels, rate_hz):
    holds = from_another_band(USUAL, channels, rate_hz)
    adapt(read_holds(write_cues(tmp_path / "cues.csv", holds[:3])), SHIPPED, tmp_path / "ada", "Ada", "none", "")
    model = Model.load(tmp_path / "ada", "emg")
    assert score_holds(pipeline(model), holds[3:]).accuracy > 0.95
    assert "another band" in score_holds(pipeline(model), USUAL[:1]).problem


def test_the_model_for_any_wearer_serves_a_scaled_ring_and_says_when_it_cannot():
    ring, pair = from_another_band(USUAL, 8, 500), from_another_band(USUAL[:1], 2, 500)
    assert score_holds(pipeline(counts_per_unit=1 / 8e-6), ring).accuracy > 0.9
    assert "counts_per_unit" in score_holds(pipeline(), ring[:1]).problem
    assert "only rings of 8" in score_holds(pipeline(counts_per_unit=1), pair).problem
    with pytest.raises(InputError, match="only rings of 8"):
        as_a_ring(pair, "cues.csv")


def test_a_restored_pipeline_carries_on_exactly_with_another_band():
    first, second = pipeline(counts_per_unit=1e5), pipeline(counts_per_unit=1e5)
    samples = list(from_another_band(USUAL[2:3], 8, 500)[0].signal.samples())
    list(map(first.process, samples[:701]))
    second.restore(json.loads(json.dumps(first.snapshot())))
    assert list(map(second.process, samples[701:])) == list(map(first.process, samples[701:]))
