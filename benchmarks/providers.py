"""Every shipped model on the CPU and on another provider: `python -m benchmarks.providers CUDAExecutionProvider`.

Both get the same simulated input, through the model's own pipeline. A line for each model gives the largest
difference in each number of its results, how many other values differ, and the time for a sample.
"""

import sys
import time
from collections import Counter
from itertools import islice

import numpy as np

from cellsense.core.assets import MODELS
from cellsense.core.console import emit
from cellsense.drivers.samples import Frame
from cellsense.inference.emg.adaptation import examples, with_profile
from cellsense.inference.emg.generator import Generator, Sampling
from cellsense.inference.emg.intents import USUAL_INTENTS
from cellsense.inference.emg.signal import PROMPT_ROWS, WINDOW_ROWS
from cellsense.inference.model import CPU, Model, Runtime
from cellsense.inference.registry import pipeline_class
from cellsense.inference.stage import Stage
from cellsense.simulator.cursor.signal import strokes
from cellsense.simulator.emg.dataset import cued_hold
from cellsense.simulator.emg.signal import Wearer, gestures
from cellsense.simulator.force.signal import touches
from cellsense.simulator.pick.scene import BinScene
from cellsense.simulator.points.scene import ArmScene

SEED, ROWS, PICTURES = 23, 4000, 30


def heaps():
    scene = BinScene(SEED)
    for index in range(PICTURES):
        scene.fill()
        yield Frame(float(index), index, scene.picture(0))


def arms():
    scene = ArmScene(SEED)
    return (Frame(index / 30, index, scene.picture(index / 30)) for index in range(PICTURES))


INPUTS = {
    "force": lambda: islice(touches(SEED), ROWS),
    "cursor": lambda: (sample for sample, _ in islice(strokes(SEED), ROWS)),
    "emg": lambda: (sample for sample, _ in islice(gestures(SEED), ROWS)),
    "pick": heaps,
    "points": arms,
}


def results_of(model, samples):
    cls = pipeline_class(model.card.pipeline)
    stage = Stage(cls.kind, cls, cls.Settings())
    stage.load(model)
    for sample in samples:
        yield stage.process(sample)


def results_with_profile(model, samples):
    holds = [cued_hold(Wearer(SEED), intent, 4) for intent in USUAL_INTENTS]
    return results_of(with_profile(model, "wearer", examples(holds, "none", model)), samples)


def distributions(model, window):
    """Along a given window, since one different draw would send two completions apart."""
    decoder = Generator(model).start("open")
    for row in range(PROMPT_ROWS, WINDOW_ROWS):
        yield {"status": "ok", "cumulative": decoder.predict(window[None, :row]).copy()}


def timed(results):
    """The results, and the median milliseconds for one of them."""
    kept, times_s = [], [time.perf_counter()]
    for result in results:
        kept.append(result)
        times_s.append(time.perf_counter())
    return kept, round(1000 * float(np.median(np.diff(times_s))), 3)


def pairs(name, ours, theirs):
    """The values at the same place in two results, under the name of their field."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in ours:
            yield from pairs(key, ours[key], theirs.get(key))
    elif isinstance(ours, list | tuple) and isinstance(theirs, list | tuple) and len(ours) == len(theirs):
        for both in zip(ours, theirs, strict=True):
            yield from pairs(name, *both)
    else:
        yield name, ours, theirs


def compare(what, run, folder, samples, provider):
    models = [Model.load(folder, folder.parent.name, Runtime(providers=(each,))) for each in (CPU, provider)]
    (expected, cpu_ms), (found, other_ms) = (timed(run(model, samples)) for model in models)
    largest, unequal = Counter(), Counter()
    for name, ours, theirs in pairs("results", expected, found):
        if not isinstance(ours, float | np.ndarray) or theirs is None:
            unequal[name] += ours != theirs
        elif np.isfinite(difference := float(np.abs(ours - theirs).max())):
            largest[name] = max(largest[name], float(f"{difference:.2g}"))
        else:
            unequal[name] += 1
    counts = {"results": len(found), "ok": sum(result["status"] == "ok" for result in found)}
    emit({"model": what, **counts, "largest": +largest, "unequal": +unequal, "ms": {CPU: cpu_ms, provider: other_ms}})


def main(provider):
    for kind, make in INPUTS.items():
        samples = list(make())
        for folder in sorted((MODELS / kind).iterdir()):
            compare(f"{kind}/{folder.name}", results_of, folder, samples, provider)
            if kind == "emg":
                compare("a profile", results_with_profile, folder, samples, provider)
                prompt = cued_hold(Wearer(SEED), "open", 4).steady_rows()[:PROMPT_ROWS]
                [window] = Generator(Model.load(folder, kind)).complete(prompt, "open", 1, Sampling())
                compare("the generator", distributions, folder, window, provider)


if __name__ == "__main__":
    main(sys.argv[1])
