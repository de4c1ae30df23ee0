"""The cursor's cost a sample, and its error on unseen simulated strokes when the link or the fixes are poor."""

import json
import time
from dataclasses import replace
from itertools import islice

import numpy as np

from cellsense.inference.cursor.messages import CursorSettings, Fix
from cellsense.inference.cursor.pipeline import CursorPipeline
from cellsense.inference.model import Model
from cellsense.simulator.cursor.signal import strokes

SEEDS = range(10**9, 10**9 + 10)
SAMPLES = 6000
CONDITIONS = {
    "clean": {},
    "5% lost, 2 ms jitter": {"lost": 0.05, "jitter_s": 0.002},
    "fixes at 2 Hz": {"fix_every": 50},
    "fixes at 2 Hz, 5% lost, 2 ms jitter": {"fix_every": 50, "lost": 0.05, "jitter_s": 0.002},
    "fixes at 2 Hz, 300 ms late, 5% outliers": {"fix_every": 50, "late": 30, "outliers": 0.05},
    "fixes at 30 Hz, 100 ms late": {"fix_every": 3, "late": 10},
    "fixes every 5 s": {"fix_every": 500},
}


def run(model, take, lost=0.0, jitter_s=0.0, fix_every=0, late=0, outliers=0.0):
    """For each sample: the error, the stated uncertainty and the time taken. The fixes' axes are turned by 2 rad."""
    samples, truth = take
    rng, pipeline = np.random.default_rng(0), CursorPipeline(model, CursorSettings())
    truth = truth * np.exp(2j) if fix_every else truth
    seen = truth + rng.normal(0, 1, (SAMPLES, 2)) @ [1, 1j] + 60 * (rng.random(SAMPLES) < outliers)
    rows, fixes_us = np.full((SAMPLES, 3), np.nan, complex), []
    for at, sample in enumerate(samples):
        if rng.random() >= lost:
            stamped, started = replace(sample, t_s=sample.t_s + rng.normal(0, jitter_s)), time.thread_time()
            result = pipeline.process(stamped)
            taken_us = (time.thread_time() - started) * 1e6
            rows[at] = complex(*result["position_mm"]) - truth[at], result["uncertainty_mm"], taken_us
        if fix_every and at > late and at % fix_every == 1:
            fix = Fix(x_mm=seen[at - late].real, y_mm=seen[at - late].imag, t_s=samples[at - late].t_s)
            started = time.thread_time()
            pipeline.fix(fix)
            fixes_us.append((time.thread_time() - started) * 1e6)
    return rows[200:], fixes_us


def main():
    model = Model.find("handheld", "cursor")
    played = (zip(*islice(strokes(seed), SAMPLES), strict=True) for seed in SEEDS)
    takes = [(samples, np.array(truth) @ [1, 1j]) for samples, truth in played]
    for name, condition in CONDITIONS.items():
        rows, fixes_us = zip(*(run(model, take, **condition) for take in takes), strict=True)
        error, stated, taken_us = np.moveaxis(rows, 2, 0)
        figures = {
            "1s_mm": np.nanmean(abs(error[:, 100:] - error[:, :-100])),
            "10s_mm": np.nanmean(abs(error[:, 1000:] - error[:, :-1000])),
            "position_mm": np.nanmean(abs(error)),
            "stated_mm": np.nanmean(stated.real),
            "mean_us": np.nanmean(taken_us.real),
            "median_us": np.nanmedian(taken_us.real),
            "p99_us": np.nanpercentile(taken_us.real, 99),
        } | ({"fix_us": np.median(fixes_us)} if fixes_us[0] else {})
        print(json.dumps({"simulated": name} | {key: round(value, 2) for key, value in figures.items()}), flush=True)


if __name__ == "__main__":
    main()
