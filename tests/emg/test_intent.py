import json
from itertools import compress, groupby, islice, pairwise

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cellsense.drivers.samples import EmgSample
from cellsense.inference.emg.classifiers import CLASSIFIER_FILE, OneWearer
from cellsense.inference.emg.features import FEATURE_PLACEMENTS, features_of
from cellsense.inference.emg.intents import USUAL_INTENTS
from cellsense.inference.emg.online import OnlineAdaptation
from cellsense.inference.emg.parameters import Parameters
from cellsense.inference.emg.pipeline import Cueing
from cellsense.inference.emg.scoring import answers, score_holds
from cellsense.inference.emg.signal import PLACEMENTS, Conditioner, condition, softmax
from cellsense.inference.model import Model
from cellsense.simulator.emg.signal import Wearer
from cellsense.training.emg.running_means import history, running_means
from tests.emg.rig import SHIPPED, changed, fitted, pipeline, rounds, stream

HOLDS = rounds(2)
GRIP = HOLDS[2].signal.counts
PROFILED = fitted(HOLDS[:3])
RANDOM = np.random.default_rng(0)
HUM = 60 * np.sin(2 * np.pi * 50 * np.arange(len(GRIP)) / 200 + 0.4)[:, None]


@given(st.data(), st.booleans())
def test_raw_and_envelope_input_are_preprocessed_the_same_live_as_in_training(data, envelope):
    values = st.integers(0, 3000) if envelope else st.integers(-128, 127)
    counts = data.draw(arrays(np.int64, st.tuples(st.integers(1, 60), st.just(8)), elements=values))
    conditioner = Conditioner(counts[0].tolist(), envelope)
    live = [row for row in map(conditioner.push, counts.tolist()) if row is not None]
    np.testing.assert_array_equal(live, condition(counts, envelope))


@pytest.mark.parametrize("envelope", [False, True])
def test_the_networks_see_the_same_features_live_as_in_training(envelope, monkeypatch):
    counts, seen = condition(GRIP, False) if envelope else GRIP, []

    def logits(self, moments, noted):
        seen.extend(moments)
        return [[0.0] * 3] * len(moments)

    monkeypatch.setattr(OneWearer, "logits", logits)
    list(map(pipeline(PROFILED).process, stream(counts, envelope)))
    means, histories = map(np.array, zip(*seen, strict=True))
    np.testing.assert_allclose(means[::5, 0], features_of(counts, envelope), atol=1e-5)
    np.testing.assert_allclose(means, running_means(means[:, 0], every=1), atol=1e-5)
    np.testing.assert_allclose(histories, history(means, every=1), atol=1e-5)


@pytest.mark.parametrize("envelope", [False, True])
@pytest.mark.parametrize("model", [SHIPPED, PROFILED])
def test_blocks_give_the_answers_of_single_samples_through_faults_and_gaps(model, envelope):
    counts = np.vstack([HOLDS[0].signal.counts, 0 * GRIP[:303], GRIP, np.where(np.arange(8) == 5, 0, GRIP[:150]), GRIP])
    counts = condition(counts, False) if envelope else counts
    samples = [*stream(counts, envelope), EmgSample(20, [0.0] * 4, rate_hz=500), *stream(counts[:700], envelope, 30)]
    single, emg = list(map(pipeline(model).process, samples)), pipeline(model)
    cuts = pairwise([0, 1, 4, 77, 78, len(samples)])
    together = [result for start, end in cuts for result in emg.process_block(samples[start:end])]
    assert {result["status"] for result in single} == {"ok", "calibrating", "fault"}
    for one, other in zip(single, together, strict=True):
        assert one | {"probabilities": None} == other | {"probabilities": None}
        assert one.get("probabilities", {}) == pytest.approx(other.get("probabilities", {}), abs=2e-4)


def test_a_classifier_that_was_exported_for_one_row_serves_blocks_too(tmp_path):
    graph = onnx.load(SHIPPED.folder / CLASSIFIER_FILE)
    for tensor in graph.graph.input:
        tensor.type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(graph, tmp_path / CLASSIFIER_FILE)
    own = Model(tmp_path, "own", SHIPPED.card)
    assert pipeline(own).process_block(stream(GRIP)) == list(map(pipeline(own).process, stream(GRIP)))


def test_features_turn_and_mirror_with_the_band():
    for channels, features in zip(PLACEMENTS, FEATURE_PLACEMENTS, strict=True):
        np.testing.assert_allclose(
            features_of(GRIP[:, channels], False), features_of(GRIP, False)[:, features], atol=1e-5
        )


def test_the_envelope_looks_like_the_bands_own():
    assert 18 < np.median(HOLDS[0].signal.rows()) < 30
    assert 200 < HOLDS[2].signal.rows().mean(axis=0).max() < 700


@pytest.mark.parametrize(("placement", "strength"), [(0, 1), (3, 1), (13, 1), (6, 0.5), (9, 2)])
def test_intent_is_right_for_any_turn_arm_and_strength(placement, strength):
    worn = changed(
        HOLDS, lambda x: np.rint((x[:, PLACEMENTS[placement]] + 1) * strength - 1).clip(-128, 127).astype(int)
    )
    assert score_holds(pipeline(), worn).accuracy > 0.95


def test_a_profile_knows_a_grip_far_weaker_than_the_cued_one():
    rest, *gestures = HOLDS[3:]
    weak = changed(gestures, lambda counts: np.rint(rest.signal.counts + 0.2 * (counts + 1)).astype(int))
    assert score_holds(pipeline(PROFILED), [rest, weak[0], rest, weak[1]]).accuracy > 0.95


def test_intent_changes_once_a_gesture_and_probabilities_add_up():
    results = [result for _, _, result in answers(pipeline(), HOLDS) if result["status"] == "ok"]
    assert [intent for intent, _ in groupby(result["intent"] for result in results)] == [*USUAL_INTENTS, *USUAL_INTENTS]
    assert all(sum(result["probabilities"].values()) == pytest.approx(1, abs=1e-3) for result in results)


@pytest.mark.parametrize(("model", "wearer"), [(SHIPPED, 3), (PROFILED, 0)])
def test_a_long_rest_does_not_grow_into_a_gesture(model, wearer):
    rest = np.concatenate([hold.signal.counts for hold in rounds(12, 4, seed=wearer)[::3]])
    assert {result.get("intent") for result in pipeline(model).process_block(stream(rest))} == {None, "relax"}


def test_a_tense_resting_arm_gives_no_gesture():
    tense = np.rint(RANDOM.normal(0, [3, 4, 7, 6, 8, 3, 2, 2], (2000, 8))).astype(int)
    assert {result.get("intent") for result in map(pipeline().process, stream(tense))} == {None, "relax"}


def test_online_adaptation_never_changes_the_odds_of_rest():
    online = OnlineAdaptation(Parameters.of(SHIPPED).variation, placements=16)
    for levels, logits in zip(RANDOM.normal(4, 1, (100, 8)), RANDOM.normal(0, 3, (100, 16, 3)), strict=True):
        online.note(levels, logits)
        own, adjusted = (
            softmax(np.logaddexp.reduce(logits)),
            softmax(np.array(online.adjust(levels[None], logits[None])[0])),
        )
        assert adjusted[0] == pytest.approx(own[0])
    assert adjusted[1] != pytest.approx(own[1])


def test_a_grip_that_is_held_for_a_minute_stays_a_grip():
    results = pipeline().process_block(stream(np.vstack([HOLDS[0].signal.counts, *[GRIP] * 20])))
    assert {result["intent"] for result in results[700:]} == {"close"}


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        (0 * GRIP, "on the arm"),
        (RANDOM.integers(-1, 2, GRIP.shape), "on the arm"),
        (RANDOM.choice([-128, 127], GRIP.shape), "saturated"),
        (np.rint(HUM + RANDOM.normal(0, 3, GRIP.shape)).astype(int), "on the arm"),
        (np.rint(HUM / 4 + RANDOM.normal(0, 2, GRIP.shape)).astype(int), "mains hum"),
        (np.rint(HUM / 10 + RANDOM.normal(0, 2, GRIP.shape)).astype(int), "mains hum"),
        (np.where(np.arange(8) == 5, 0, GRIP), "emg5"),
        (np.where(np.arange(8) == 2, 127, GRIP), "emg2"),
        (np.where(np.arange(8) == 7, np.rint(HUM).astype(int), GRIP), "emg7"),
        (np.where(np.arange(8) == 4, RANDOM.integers(-2, 2, GRIP.shape), (3 * GRIP).clip(-128, 127)), "emg4"),
    ],
)
def test_a_band_off_the_arm_or_a_dead_channel_gives_a_status_and_then_recovers(counts, cause):
    results = list(map(pipeline().process, stream(np.concatenate([GRIP, counts, GRIP]))))
    broken = results[len(GRIP) + 120 : 2 * len(GRIP)]
    assert all(result["status"] == "fault" and cause in result["detail"] for result in broken)
    assert results[-1]["intent"] == "close"


@pytest.mark.parametrize("mains_hz", [49.8, 50, 60])
def test_a_band_that_is_taken_off_a_resting_arm_never_gives_a_gesture(mains_hz):
    hum = 15 * np.sin(2 * np.pi * mains_hz * np.arange(200) / 200)[:, None] + RANDOM.normal(0, 2, (200, 8))
    results = list(map(pipeline().process, stream(np.vstack([HOLDS[0].signal.counts, np.rint(hum).astype(int)]))))
    assert {result.get("intent") for result in results} == {None, "relax"}
    assert results[-1]["status"] == "fault"


def test_no_intent_is_given_during_cues_or_until_the_hand_has_let_go():
    emg, samples = pipeline(), stream(np.vstack([GRIP, GRIP]))
    emg.set_cueing(Cueing(cueing=True))
    during = list(map(emg.process, samples[:600]))
    emg.set_cueing(Cueing(cueing=False))
    after = list(map(emg.process, samples[600:]))
    assert {result["status"] for result in during + after[:200]} == {"calibrating"}
    assert after[-1]["intent"] == "close"


def test_a_dead_channel_is_found_in_an_envelope_too():
    rows = np.where(np.arange(8) == 3, 21, condition(GRIP, False))
    assert "emg3" in list(map(pipeline().process, stream(rows, envelope=True)))[-1]["detail"]


def test_there_is_no_answer_until_the_signal_has_settled_after_a_gap():
    results = list(map(pipeline().process, stream(GRIP) + stream(GRIP, start_s=10)))
    assert [status for status, _ in groupby(result["status"] for result in results)] == ["calibrating", "ok"] * 2


@pytest.mark.parametrize("model", [SHIPPED, PROFILED])
def test_a_restored_pipeline_carries_on_exactly(model):
    samples = stream(np.concatenate([hold.signal.counts for hold in HOLDS]))
    first, second = pipeline(model), pipeline(model)
    for sample in samples[:2001]:
        first.process(sample)
    second.restore(json.loads(json.dumps(first.snapshot())))
    assert list(map(second.process, samples[2001:])) == list(map(first.process, samples[2001:]))


def test_a_first_grip_that_is_not_yet_clear_is_not_called_rest():
    grip_s, emg = 9, pipeline()
    samples = [sample for sample, _ in islice(Wearer(4).gestures(), 1280, 2200)]
    answers = [(sample.t_s, emg.process(sample)) for sample in samples]
    assert all(result.get("intent") != "relax" for t_s, result in answers if t_s > grip_s + 0.7)
    assert answers[-1][1]["intent"] == "close"


def test_a_swap_to_other_intents_does_not_let_go_of_a_grip():
    samples, first = list(stream(GRIP)), pipeline()
    second = pipeline(fitted(rounds(1, intents=["relax", "close", "Pinch"])))
    assert first.process_block(samples[:400])[-1]["intent"] == "close"
    second.restore(first.snapshot())
    assert {result.get("intent") for result in second.process_block(samples[400:])} == {None, "close"}


def losing(share, samples, seed):
    """The band sends two samples in a packet."""
    arrives = np.random.default_rng(seed).random(len(samples) // 2 + 1).repeat(2) >= share
    return list(compress(samples, arrives))


@pytest.mark.parametrize("lost_share", [0.3, 0.5, 0.7, 0.85])
@pytest.mark.parametrize("wearer", range(6))
def test_lost_packets_never_keep_an_old_intent_ok_for_a_second(wearer, lost_share):
    samples = [sample for sample, _ in islice(Wearer(wearer).gestures(), 1200)]  # it opens from 3 s to 6 s
    samples[500:] = losing(lost_share, samples[500:], wearer)
    results = pipeline().process_block(samples)
    assert results[499]["intent"] == "relax"
    assert all(result.get("intent") != "relax" for s, result in zip(samples, results, strict=True) if s.t_s >= 4)


@pytest.mark.parametrize("model", [SHIPPED, PROFILED])
def test_a_band_at_half_its_rate_is_answered_and_one_at_a_fifth_is_a_fault(model):
    samples = stream(np.vstack([HOLDS[0].signal.counts, GRIP, GRIP]))
    half, fifth = pipeline(model).process_block(losing(0.5, samples, 0)), pipeline(model).process_block(samples[::5])
    assert {result.get("intent") for result in half[-300:]} == {"close"}
    assert all(result["status"] != "ok" for result in fifth)
    assert fifth[-1]["status"] == "fault" and "samples are lost" in fifth[-1]["detail"]
