"""The shipped model holds its figures on wearers that it has never seen."""

from statistics import fmean

import numpy as np

from cellsense.inference.emg.adaptation import adapt
from cellsense.inference.emg.contact import Contact
from cellsense.inference.emg.files import Hold, Signal, read_holds
from cellsense.inference.emg.generator import Generator
from cellsense.inference.emg.scoring import score_holds
from cellsense.inference.emg.signal import PLACEMENTS
from cellsense.inference.model import Model
from cellsense.training.emg.forecasts import generated, real_windows, score_forecast, smoothed_noise
from cellsense.training.emg.wearers import load_wearers, shuffled
from tests.emg.rig import SHIPPED, changed, pipeline


def adapted_accuracy(folder, cues, later):
    adapt(cues, SHIPPED, folder, "someone", "none", "")
    return score_holds(pipeline(Model.load(folder, "emg")), later).accuracy


def test_real_bands_that_hum_on_the_arm_raise_no_fault(real_data):
    for path in real_data.glob("emg/everyday/train/wearer18_*.npz"):
        for recording in np.load(path).values():
            contact = Contact()
            for channels in recording[:, :8].tolist():
                contact.push(channels)
            assert set(contact.problems(range(100, len(recording) + 1, 100), envelope=False)) == {None}


def test_new_wearers_are_understood_with_the_band_turned(real_data):
    wearers = load_wearers(sorted((real_data / "emg/armband/test").glob("*_round0[1-6].csv"))).values()
    turned = [changed(holds, lambda counts: counts[:, PLACEMENTS[11]]) for holds in wearers]
    assert fmean(score_holds(pipeline(), shuffled(holds)).accuracy for holds in turned) > 0.9


def test_fidgeting_arms_seldom_give_a_gesture(real_data):
    shares = []
    for path in (real_data / "emg/everyday/test").glob("*_session1.npz"):
        rest = Signal.raw(np.load(path)["relax"][:, :8].astype(int))
        shares.append(fmean(r.get("intent") not in ("relax", None) for r in map(pipeline().process, rest.samples())))
    assert fmean(shares) <= 0.015
    assert max(shares) <= 0.1


def test_a_profile_from_another_makers_band_is_over_twice_chance_in_the_next_session(real_data, tmp_path):
    first, second = map(read_holds, sorted((real_data / "emg/mindrove").glob("*.csv")))
    assert adapted_accuracy(tmp_path, first, second) > 0.45  # of five intents


def test_a_second_and_a_half_of_each_intent_fits_a_wearer(real_data, tmp_path):
    accuracies = [
        adapted_accuracy(tmp_path, [Hold(hold.intent, hold.signal[100:400]) for hold in holds[:3]], holds[3:])
        for holds in load_wearers([real_data / "emg/shift"]).values()
    ]
    assert fmean(accuracies) > 0.985
    assert min(accuracies) > 0.91


def test_a_stroke_survivor_is_fitted(real_data, tmp_path):
    holds = read_holds(real_data / "emg/p7_131.csv")
    assert adapted_accuracy(tmp_path, holds[:5], holds[5:]) > 0.98


def test_a_stroke_survivor_is_continued(real_data):
    holds = read_holds(real_data / "emg/p7_131.csv")
    windows = real_windows(holds, len(holds))
    ours, noise = (score_forecast(each, windows) for each in (generated(Generator(SHIPPED), 4), smoothed_noise))
    assert ours["crps_ratio"] < noise["crps_ratio"]
    assert 0.7 < ours["roughness_ratio"] < 1.4
