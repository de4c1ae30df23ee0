"""Signals, models and a cell that the EMG tests share."""

from contextlib import contextmanager

import numpy as np

from cellsense.inference.emg.adaptation import examples, with_profile
from cellsense.inference.emg.cues import csv_lines
from cellsense.inference.emg.files import Hold, Signal
from cellsense.inference.emg.intents import USUAL_INTENTS
from cellsense.inference.emg.pipeline import EmgPipeline
from cellsense.inference.emg.settings import EmgSettings
from cellsense.inference.emg.signal import COLUMNS
from cellsense.inference.model import Model
from cellsense.simulator.emg.dataset import cued_hold
from cellsense.simulator.emg.signal import Wearer
from cellsense.simulator.emulators.myo import MyoEmulator
from tests.harness import in_background

SHIPPED = Model.find("armband", "emg")


def pipeline(model=SHIPPED, **settings):
    return EmgPipeline(model, EmgSettings(**settings))


def fitted(holds, base=SHIPPED):
    return with_profile(base, "Ada", examples(holds, "none", base))


def rounds(count, seconds=3.0, seed=0, intents=USUAL_INTENTS):
    wearer = Wearer(seed)
    return [cued_hold(wearer, intent, seconds) for _ in range(count) for intent in intents]


def changed(holds, change):
    return [Hold(hold.intent, Signal(hold.signal.times, change(hold.signal.counts.copy()), False)) for hold in holds]


def backwards(holds):
    """A wearer whom the model for anyone gets wrong: their open looks like others' close."""
    swapped = {"relax": "relax", "open": "close", "close": "open"}
    return [Hold(swapped[hold.intent], hold.signal) for hold in holds]


def stream(counts, envelope=False, start_s=0.0):
    return list(Signal(start_s + np.arange(len(counts)) / (100 if envelope else 200), counts, envelope).samples())


def write_cues(path, holds):
    path.write_text("".join(csv_lines(holds)))
    return path


def write_prompt(path, rows):
    np.savetxt(path, rows, "%d", ",", header=",".join(COLUMNS), comments="")
    return path


@contextmanager
def armband(folder, wearer):
    """An emulated Myo on the wearer's arm, and a cell.toml for it."""
    with in_background(MyoEmulator(folder / "myo", (sample for sample, _ in wearer.gestures()))) as band:
        device = f'[devices.myo]\ndriver = "myo"\nport = "{band.path}"\n'
        yield band, device + '[pipelines.emg]\ndevice = "myo"\n'
