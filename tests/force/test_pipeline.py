import json
import shutil
from dataclasses import replace
from itertools import islice

import numpy as np
import onnx
import onnxruntime
import pytest

from cellsense.core.commands import Empty
from cellsense.core.errors import InputError
from cellsense.inference.force.pipeline import ForcePipeline, ForceSettings
from cellsense.inference.model import Model, Runtime
from cellsense.simulator.force.signal import touches
from tests.force.rig import FIRM, FRAMES, REST, degrees, pipeline, run, signal, with_electrode

OTHER_FINGER = REST + np.array([150, *np.random.default_rng(1).normal(0, 90, 19)])


def statuses(results):
    return {result["status"] for result in results}


def contacts(results):
    return {result.get("contact") for result in results}


def test_the_zero_takes_half_a_second():
    results = run(signal([0, 1], [0, 0]))
    assert statuses(results[:50]) == {"calibrating"}
    untouched = {"contact": False, "direction": (0, 0, 0), "pressure_kpa": 0, "contacts": 0, "vibration_pa": None}
    assert results[50] == {"status": "ok", **untouched}


def test_a_touch_gives_a_unit_direction_and_its_pressure():
    result = run(signal([0, 1, 1.2, 2], [0, 0, 400, 400]))[-1]
    assert np.linalg.norm(result["direction"]) == pytest.approx(1)
    assert degrees(result["direction"], FIRM.direction) < 10
    assert result["pressure_kpa"] == pytest.approx(400 * 0.0365, abs=0.15)


def test_the_emulators_touches_point_where_the_simulated_plate_is():
    touched = [(frame, result) for frame, result in zip(FRAMES, run(FRAMES), strict=True) if frame.contact]
    assert np.mean([degrees(result["direction"], frame.direction) for frame, result in touched]) < 7


def test_a_warming_finger_gives_no_false_touch_and_the_same_direction():
    seconds, pressure = [0, 60, 60.2, 61], [0, 0, 300, 300]
    warming, settled = run(signal(seconds, pressure, warming=(0, 100))), run(signal(seconds, pressure))
    assert contacts(warming[50:6000]) == {False}
    assert degrees(warming[-1]["direction"], settled[-1]["direction"]) < 1.5


def test_a_long_light_touch_is_not_absorbed():
    results = run(signal([0, 1, 1.1, 90, 90.1, 91], [0, 0, 25, 25, 0, 0]))
    assert contacts(results[115:9000]) == {True}
    assert contacts(results[9020:]) == {False}


@pytest.mark.parametrize("seconds", [5, 30, 120])
def test_a_slowly_growing_touch_is_not_absorbed(seconds):
    results = run(signal([0, 3, 3 + seconds], [0, 0, 60]))
    assert contacts(results[300 + 50 * seconds :]) == {True}
    assert results[-1]["pressure_kpa"] == pytest.approx(60 * 0.0365, abs=0.2)


def test_a_hard_press_that_eases_to_a_light_hold_stays_a_touch():
    assert contacts(run(signal([0, 1, 1.2, 3, 3.2, 30], [0, 0, 600, 600, 35, 35]))[120:]) == {True}


def test_a_finger_that_warms_during_a_long_grip_lets_go_afterwards():
    results = run(signal([0, 1, 1.2, 60, 60.1, 62], [0, 0, 150, 150, 0, 0], warming=(0, 90)))
    assert contacts(results[120:6000]) == {True}
    assert contacts(results[6100:]) == {False}


@pytest.mark.parametrize("held", [(300, 300), (150, 450)], ids=["steady", "changing"])
def test_a_start_under_a_touch_is_noticed_and_heals_on_release(held):
    results = run(signal([0, 2, 2.1, 2.6, 2.8, 3], [*held, 0, 0, 300, 300]))
    assert statuses(results[:200]) == {"calibrating"}
    assert "release it" in results[150]["detail"]
    assert results[-1]["pressure_kpa"] == pytest.approx(300 * 0.0365, abs=0.15)


def test_an_unknown_finger_that_starts_under_a_steady_touch_heals_on_release():
    results = run(signal([0, 2, 2.1, 3, 3.2, 4], [300, 300, 0, 0, 100, 100], rest=OTHER_FINGER))
    assert results[215]["status"] == "calibrating"
    assert results[-1]["pressure_kpa"] == pytest.approx(100 * 0.0365, abs=0.15)


def test_a_restart_under_a_grip_is_noticed_on_any_finger_and_tare_overrules_it():
    before, after = pipeline(), pipeline()
    run(signal([0, 1], [0, 0], rest=OTHER_FINGER), before)
    after.restore(after.snapshot() | {key: before.snapshot()[key] for key in ForcePipeline.persistent})
    gripped = signal([0, 2], [300, 300], rest=OTHER_FINGER)
    assert "send tare" in run(gripped[:100], after)[-1]["detail"]
    after.tare(Empty())
    assert run(gripped[100:], after)[-1]["contact"] is False


def test_a_long_silence_makes_it_zero_again():
    results = run(signal([0, 1], [0, 0]) + signal([0, 1], [0, 0], rest=OTHER_FINGER, start_s=60))
    assert statuses(results[100:150]) == {"calibrating"}
    assert results[-1]["contact"] is False


@pytest.mark.parametrize(("value", "words"), [(0, "electrode E7 is dead"), (4095, "electrode E7 is saturated")])
def test_a_broken_electrode_is_named_and_stays_out_of_the_zero(value, words):
    frames = signal([0, 3, 3.2, 4], [0, 0, 300, 300])
    results = run(frames[:100] + with_electrode(frames[100:290], 7, value) + frames[290:])
    assert all(result["status"] == "fault" and words in result["detail"] for result in results[100:290])
    assert degrees(results[-1]["direction"], run(frames)[-1]["direction"]) < 0.5


def test_after_a_long_fault_the_zero_is_taken_again():
    frames = signal([0, 1, 8, 10], [0, 0, 40, 40])  # what the pressure did meanwhile was not seen
    results = run(frames[:100] + with_electrode(frames[100:800], 7, 0) + frames[800:])
    assert statuses(results[800:850]) == {"calibrating"}
    assert results[-1]["contact"] is False


@pytest.mark.parametrize("resumed_s", [2, 60])
def test_a_tare_does_not_vouch_for_the_finger_after_a_silence(resumed_s):
    force = pipeline()
    run(signal([0, 1], [0, 0]), force)
    force.tare(Empty())
    assert "release it" in run(signal([0, 2], [300, 300], start_s=resumed_s), force)[-1]["detail"]


def test_a_tare_does_not_vouch_for_a_grip_that_steadies_later():
    force = pipeline()
    run(signal([0, 1], [0, 0]), force)
    force.tare(Empty())
    assert "release it" in run(signal([0, 1, 3], [0, 300, 300], start_s=1), force)[-1]["detail"]


def test_live_frames_with_their_rest_level_subtracted_get_one_cause():
    assert "raw counts are needed" in run(signal([0, 1], [0, 0], rest=np.ones(20)))[-1]["detail"]


def test_the_network_runs_as_the_onnx_table_says(monkeypatch):
    threads, start = [], onnxruntime.InferenceSession

    def note_threads(weights, options, **keywords):
        threads.append(options.intra_op_num_threads)
        return start(weights, options, **keywords)

    monkeypatch.setattr(onnxruntime, "InferenceSession", note_threads)
    force = ForcePipeline(Model.find("biotac", "force", Runtime(threads=2)), ForceSettings())
    assert threads == [2]
    assert degrees(run(signal([0, 1, 1.2, 2], [0, 0, 400, 400]), force)[-1]["direction"], FIRM.direction) < 10


def test_the_19_electrode_model_refuses_an_sp():
    results = run(islice(touches(0, electrodes=24), 100))
    assert statuses(results) == {"fault"}
    assert "has 24 electrodes, but the model biotac takes 19" in results[-1]["detail"]


@pytest.mark.parametrize("cut", [0, 27, 133, 305])
def test_a_snapshot_carries_on_exactly(cut):
    first, second = pipeline(), pipeline()
    run(FRAMES[:cut], first)
    snapshot = first.snapshot()
    expected = run(FRAMES[cut:800], first)
    second.restore(json.loads(json.dumps(snapshot)))
    assert run(FRAMES[cut:800], second) == expected


@pytest.mark.parametrize("takes_batches", [True, False])
def test_a_block_gives_what_its_frames_give_one_by_one(tmp_path, takes_batches):
    shutil.copytree(pipeline().model.folder, tmp_path, dirs_exist_ok=True)
    if not takes_batches:
        network = onnx.load(tmp_path / "direction.onnx")
        network.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
        onnx.save(network, tmp_path / "direction.onnx")
    force = ForcePipeline(Model.load(tmp_path, "force"), ForceSettings())
    frames = FRAMES[:300] + with_electrode(FRAMES[300:310], 7, 0) + FRAMES[310:800]
    for found, expected in zip(
        force.process_block(frames[:100]) + force.process_block(frames[100:]), run(frames), strict=True
    ):
        assert found.pop("direction", None) == pytest.approx(expected.pop("direction", None), abs=1e-6)
        assert found == expected


def test_it_tells_whether_the_model_was_fitted_to_this_finger():
    def fitted(frames, force):
        run(frames, force)
        return force.report().fitted

    assert fitted([], pipeline()) is None
    assert fitted(signal([0, 1], [0, 0], warming=(60, 60)), pipeline()) is True
    assert fitted(signal([0, 1], [0, 0], rest=OTHER_FINGER), pipeline()) is False
    by_serial = pipeline()
    by_serial.known.serial = "BT-1"
    assert fitted([replace(frame, serial="BT-2") for frame in FRAMES[:100]], by_serial) is False


def test_a_card_that_disagrees_with_its_network_is_refused(tmp_path):
    shutil.copy(pipeline().model.folder / "direction.onnx", tmp_path)
    (tmp_path / "card.json").write_text('{"pipeline": "force", "parameters": {"electrodes": 24}}')
    with pytest.raises(InputError, match=r"'counts' has shape .* expected \[1, 2, 25\]"):
        ForcePipeline(Model.load(tmp_path, "force"), ForceSettings())


def test_contacts_counts_each_touch_once_and_carries_on_from_a_snapshot():
    frames = signal([0, 1, 1.01, 1.03, 1.04, 1.5, 1.6, 3], [0, 0, 200, 200, 0, 0, 200, 200])
    first, second = pipeline(), pipeline()
    results = run(frames[:200], first)
    second.restore(first.snapshot())
    counts = [result["contacts"] for result in results[50:] + run(frames[200:], second)]
    assert counts == sorted(counts) and (counts[0], counts[70], counts[-1]) == (0, 1, 2)


@pytest.mark.parametrize("hz", [20, 250, 900])
def test_the_vibration_is_the_root_mean_square_in_pascals_whatever_the_rest_level(hz, tmp_path):
    frames = signal([0, 3], [0, 0])
    wave = 1900 + 100 * np.sin(2 * np.pi * hz * np.arange(300 * 22) / 2200) * (np.arange(300 * 22) < 200 * 22)
    rows = [[f.t_s, f.pdc, *f.electrodes, *pac] for f, pac in zip(frames, wave.round().reshape(300, 22), strict=True)]
    header = ["t_s", "pdc", *(f"e{n}" for n in range(1, 20)), *(f"pac_{n}" for n in range(22))]
    np.savetxt(tmp_path / "finger.csv", rows, "%g", ",", header=",".join(header), comments="")
    results = run(pipeline().read(tmp_path / "finger.csv"))
    assert results[199]["vibration_pa"] == pytest.approx(100 * 0.37 / 2**0.5, rel=0.1)
    assert results[-1]["vibration_pa"] < 1
