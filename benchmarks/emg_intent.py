"""What a sample costs the intent pipeline, and how long `cellsense adapt` takes from start to finish."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from cellsense.core.console import emit
from cellsense.inference.emg.cues import csv_lines
from cellsense.inference.emg.files import Signal
from cellsense.inference.emg.intents import USUAL_INTENTS
from cellsense.inference.emg.pipeline import EmgPipeline
from cellsense.inference.emg.settings import EmgSettings
from cellsense.inference.model import Model
from cellsense.simulator.emg.dataset import cued_hold
from cellsense.simulator.emg.signal import Wearer


def sample_us(model, samples):
    pipeline, started = EmgPipeline(model, EmgSettings()), time.process_time()
    for sample in samples:
        pipeline.process(sample)
    return round((time.process_time() - started) / len(samples) * 1e6, 1)


def main():
    wearer = Wearer(0)
    holds = [cued_hold(wearer, intent, 3) for intent in USUAL_INTENTS * 3]
    counts = np.concatenate([hold.signal.counts for hold in holds] * 4)
    samples = list(Signal(np.arange(len(counts)) / 200, counts, envelope=False).samples())
    with tempfile.TemporaryDirectory() as scratch:
        cues, out = Path(scratch) / "cues.csv", Path(scratch) / "profile"
        cues.write_text("".join(csv_lines(holds)))
        for extension in ("none", "generated"):
            command = [Path(sys.executable).with_name("cellsense"), "adapt", cues, "--out", out, "--extend", extension]
            started = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            emit({"adapt": extension, "seconds": round(time.perf_counter() - started, 2)})
        for model in (Model.find("armband", "emg"), Model.load(out, "emg")):
            emit({"model": model.name, "raw_sample_us": sample_us(model, samples)})


if __name__ == "__main__":
    main()
