"""One completion, prompt included: ChatEMG's uncached loop in PyTorch against our cached export of the same weights.

Both run on one thread, and times are CPU seconds. The uncached loop takes two minutes at the original's size, so
`--every 15` times only every fifteenth of its rows and scales the sum.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import torch

from cellsense.core.console import emit
from cellsense.inference.emg.generator import Generator, Sampling, draw
from cellsense.inference.emg.signal import CHANNELS, NEW_ROWS, PROMPT_ROWS, ROTATIONS, ROWS_PER_S, WINDOW_ROWS
from cellsense.inference.model import Model
from cellsense.simulator.emg.dataset import cued_hold
from cellsense.simulator.emg.signal import Wearer
from cellsense.training.emg.transformer import ORIGINAL_SIZE, SHIPPED_SIZE, Transformer, export_generator

WINDOW = cued_hold(Wearer(0), "open", 4).steady_rows()[:WINDOW_ROWS]


@torch.no_grad()
def uncached_s(network, every):
    """For each row, each channel is turned into first place and the whole window is computed again."""
    window, random = torch.tensor(WINDOW), np.random.default_rng(0)
    rows = range(PROMPT_ROWS + every // 2, WINDOW_ROWS, every)
    started = time.process_time()
    for row in rows:
        for channel in range(CHANNELS):
            cumulative = network(window[None, :row, ROTATIONS[channel]], torch.tensor([1]))
            window[row, channel] = draw(cumulative.numpy(), random.random(1), Sampling()).item()
    return (time.process_time() - started) * NEW_ROWS / len(rows)


def cached_s(generator, count=1, repeats=5):
    times = []
    for _ in range(repeats):
        started = time.process_time()
        list(generator.complete(WINDOW[:PROMPT_ROWS], "open", count, Sampling()))
        times.append((time.process_time() - started) / count)
    return median(times)


def exported(network, int8, shipped):
    card = shipped.card.model_copy(update={"parameters": shipped.card.parameters | {"generator": network.size}})
    with tempfile.TemporaryDirectory() as folder:
        export_generator(network, Path(folder), torch.tensor(WINDOW[:20]), int8)
        return Generator(Model(Path(folder), "benchmark", card))


@torch.no_grad()
def largest_difference(network, generator):
    """Between the two ways' cumulative probabilities, ten cached rows after the prompt."""
    decoder = generator.start("open")
    for row in range(PROMPT_ROWS, PROMPT_ROWS + 11):
        cached = decoder.predict(WINDOW[None, :row])[0]
    uncached = network(torch.tensor(WINDOW[:row, ROTATIONS]).transpose(0, 1), torch.tensor([1]))
    return float(np.abs(cached - uncached.numpy()).max())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1)
    every = parser.parse_args().every
    torch.set_num_threads(1)
    shipped = Model.find("armband", "emg")
    for count in (1, 16):
        seconds = cached_s(Generator(shipped), count, repeats=3)
        emit({"model": "armband", "count": count, "each_s": seconds, "x_real_time": NEW_ROWS / ROWS_PER_S / seconds})
    for size, formats, repeats in (SHIPPED_SIZE, [False], 9), (ORIGINAL_SIZE, [False, True], 3):
        torch.manual_seed(0)
        network = Transformer(size).eval()  # untrained: no step's work depends on the weights' values
        slow_s = uncached_s(network, every)
        for int8 in formats:
            generator = exported(network, int8, shipped)
            fast_s = cached_s(generator, repeats=repeats)
            figures = {"uncached_s": slow_s, "cached_s": fast_s, "x_faster": slow_s / fast_s}
            emit({**dict(size), "int8": int8, **figures, "difference": largest_difference(network, generator)})


if __name__ == "__main__":
    main()
