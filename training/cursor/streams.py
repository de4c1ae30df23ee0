"""Trials as the network meets them: steps, in many parallel lanes that carry on from one batch to the next."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.fft import next_fast_len
from scipy.ndimage import gaussian_filter1d, minimum_filter1d
from scipy.signal import butter, lfilter
from torch import Tensor

from cellsense.drivers.samples import ImuSample
from cellsense.inference.cursor.inertia import DURATION, LENGTHS, SPIN, STEP_SIZE, Integrator
from cellsense.training.cursor.data import Trial
from cellsense.training.cursor.network import TURNING_RAD_S
from cellsense.training.cursor.world import Floats

REST_KEPT = 60  # steps kept at either end of a long rest; its middle teaches nothing new
BACKWARD_SHARE = 0.3
WANDER_SHARE = 0.8
# Flaws are kept rare: a network that always expects them trusts a good sensor too little.
NOISY_SHARE, LOSSY_SHARE, UNCALIBRATED_SHARE = 0.2, 0.2, 0.06
COLD_START_SHARE = 0.3  # of the trials, entered in the middle of their motion
RESTART_SHARE = 0.07  # of the lanes, each batch: setting off from rest is rare in the recordings, and common in use


class Batch(NamedTuple):
    """Time first, then lanes. Truths are NaN where unseen."""

    steps: Tensor
    position_m: Tensor
    velocity_m_s: Tensor
    still: Tensor
    fresh: Tensor  # the lanes that start another trial


def augmented_steps(trial: Trial, rng: np.random.Generator) -> Tensor:
    """A trial played at another pace or backward, by a worse sensor, over a link that loses samples.

    Each row is a step, and then the truth at its end.
    """
    if rng.random() < BACKWARD_SHARE:
        backward = [replace(sample, gyro_rad_s=[-rate for rate in sample.gyro_rad_s]) for sample in trial.samples[::-1]]
        trial = Trial(trial.name, backward, -trial.times[::-1], trial.truth[::-1])
    slowness, count = np.exp(rng.uniform(-0.3, 0.3)), len(trial.samples)
    times = (trial.times - trial.times[0]) * slowness
    truth = trial.truth * slowness**2 / 1000  # the accelerations stay as they were
    velocity = np.gradient(truth) / np.gradient(times).clip(1e-3)
    linear = np.array([sample.linear_m_s2 for sample in trial.samples])
    gyro = np.array([sample.gyro_rad_s for sample in trial.samples]) / slowness
    for start in np.flatnonzero(rng.random(count - 10) < 0.0003):  # knocks on the table, which go nowhere
        shaken = np.pad(rng.normal(0, rng.uniform(0, 0.08), (8, 3)), ((2, 2), (0, 0)))
        linear[start : start + 10] += np.diff(shaken, 2, axis=0)
    if rng.random() < NOISY_SHARE:
        linear += rng.normal(0, rng.choice([0.03, 0.15]), 3) + rng.normal(0, rng.uniform(0, 0.015), linear.shape)
        gyro += rng.normal(0, rng.uniform(0, 0.003), gyro.shape)
    if rng.random() < UNCALIBRATED_SHARE:
        gyro += rng.normal(0, rng.uniform(0, 0.02), 3)
    stamps, arrived = _link(times, rng)

    integrator, rows, ends = Integrator(), [], []
    for at, t_s, acceleration, rate in zip(range(count), stamps.tolist(), linear.tolist(), gyro.tolist(), strict=True):
        if not arrived[at]:
            continue
        sample = ImuSample(t_s, acceleration, rate, trial.samples[at].quaternion)
        if step := integrator.take(sample).step:
            rows.append(step.row)
            ends.append(at)
    labels = np.stack([truth.real, truth.imag, velocity.real, velocity.imag, trial.stillness()], 1)[ends]
    deep_in_rest = minimum_filter1d(labels[:, -1] == 1, 2 * REST_KEPT, mode="constant")
    return torch.tensor(np.hstack([rows, labels])[~deep_in_rest], dtype=torch.float32)


def _link(times: Floats, rng: np.random.Generator) -> tuple[Floats, list[bool]]:
    """When each sample is stamped, and whether it arrives."""
    arrived = np.ones(len(times), bool)
    if rng.random() > LOSSY_SHARE:
        return times, arrived.tolist()
    arrived[::2] = rng.random() > 0.25
    arrived &= rng.random(len(times)) > rng.uniform(0, 0.06)
    for start in np.flatnonzero(rng.random(len(times)) < 0.0003):
        arrived[start : start + rng.integers(5, 30)] = False
    return times + rng.uniform(-1, 1, len(times)) * rng.uniform(0, 0.003), arrived.tolist()


class Lanes:
    def __init__(self, groups: list[list[Tensor]], count: int, length: int, rng: np.random.Generator) -> None:
        """Each group of trials gets an equal share of the lanes, however long its trials are."""
        self.groups, self.length, self.rng = groups, length, rng
        self.left = [torch.zeros(0) for _ in range(count)]

    def next(self) -> Batch:
        fresh = [len(left) < self.length or self.rng.random() < RESTART_SHARE for left in self.left]
        self.left = [self._draw(lane) if fresh[lane] else left for lane, left in enumerate(self.left)]
        rows = torch.stack([left[: self.length] for left in self.left], 1)
        self.left = [left[self.length :] for left in self.left]
        steps, position, velocity, still = rows.split_with_sizes([STEP_SIZE, 2, 2, 1], 2)
        return Batch(steps, position, velocity, still[..., 0], torch.tensor(fresh))

    def _draw(self, lane: int) -> Tensor:
        group = self.groups[lane % len(self.groups)]
        rows = group[self.rng.integers(len(group))]
        if self.rng.random() < WANDER_SHARE:
            rows = _wandered(rows, self.rng)
        rows = _drifted(rows, self.rng)
        latest = max(len(rows) - self.length, 1) if self.rng.random() < COLD_START_SHARE else min(len(rows), 30)
        rows = rows[self.rng.integers(latest) :]
        size = np.exp(self.rng.uniform(-0.5, 0.35))
        rows[:, :LENGTHS] *= size
        rows[:, STEP_SIZE:-1] *= size
        padding = rows[-1].repeat(max(self.length - len(rows), 0), 1)
        padding[:, STEP_SIZE:] = torch.nan
        return torch.cat([rows, padding])


def _wandered(steps: Tensor, rng: np.random.Generator) -> Tensor:
    """The trial with its slow motion turned and scaled. Otherwise the network learns that by heart."""
    rows = steps.numpy().copy()
    mean, travel, last, jerk, *_, position, velocity = rows[:, :-1].view(np.complex64).T
    seen, index, duration = np.isfinite(position), np.arange(len(rows)), rows[:, DURATION]
    if seen.sum() < 2:
        return steps
    own = np.gradient(np.interp(index, index[seen], position[seen])) / duration.mean()
    size = next_fast_len(len(rows) + 200)  # so that the end does not wrap round into the start
    slow = np.exp(-0.5 * (2 * np.pi * np.fft.fftfreq(size, duration.mean()) * rng.uniform(0.7, 2)) ** 2)
    change = np.exp(slow * complex(rng.normal(0, 0.25), rng.uniform(-np.pi, np.pi))) - 1
    aloft = gaussian_filter1d(1.0 * minimum_filter1d(rows[:, -1] != 1, 50, mode="constant"), 6)
    added = np.fft.ifft(np.fft.fft(own, size) * change)[: len(rows)] * aloft
    push = np.diff(added, prepend=0) / duration
    mean += push
    last += push
    travel += push * duration**2 / 2
    jerk += np.diff(push, prepend=0)
    velocity += added
    position += np.cumsum((added - push * duration / 2) * duration)
    return torch.from_numpy(rows)


def _drifted(steps: Tensor, rng: np.random.Generator) -> Tensor:
    """The trial by a gyro that drifts while it turns: mostly a little, and now and then as if never calibrated."""
    rows = steps.numpy().copy()
    mean, travel, last, _, tilt, *_ = rows[:, :-1].view(np.complex64).T
    duration, size_m_s3 = rows[:, DURATION], 0.006 * np.exp(rng.normal(0, 1))
    knots = np.arange(-rng.integers(600), len(rows) + 600, 600)
    rates = rng.normal(0, size_m_s3, 2) + rng.normal(0, size_m_s3 / 2, (len(knots), 2))
    rate = np.interp(np.arange(len(rows)), knots, rates @ np.array([1, 1j]))
    drift = np.cumsum(rate * np.tanh(rows[:, SPIN] / TURNING_RAD_S) * duration)
    levelled = lfilter(*butter(2, 0.075, fs=1 / duration.mean()), drift)  # what the fusion takes back
    tilt -= np.diff(levelled, prepend=0)
    mean += drift - levelled
    last += drift - levelled
    travel += (drift - levelled) * duration**2 / 2
    return torch.from_numpy(rows)
