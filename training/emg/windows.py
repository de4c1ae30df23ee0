"""Training windows for the generator, varied as wearers, placements and bands vary."""

import numpy as np
from scipy.signal import lfilter

from cellsense.inference.emg.files import Hold
from cellsense.inference.emg.generator import intent_index
from cellsense.inference.emg.intents import RELAX
from cellsense.inference.emg.signal import (
    CHANNELS,
    PLACEMENTS,
    RECTIFIED_SAMPLES,
    WINDOW_ROWS,
    Rows,
    Values,
    condition,
)

LEAD_ROWS = 36  # for the filters to settle
NEEDED_ROWS = LEAD_ROWS + WINDOW_ROWS
RAW_OFFSET, RAW_FLOOR, ENVELOPE_FLOOR = -1.0, 0.8, 19.0  # what a Myo reads from a silent muscle
TONE_SHARE = 0.5  # of windows get a second set of muscles that tense by themselves, as in a spastic arm
RECORDED_SHARE = 0.5  # of windows are left as they were recorded, but for the band's placement


def long_enough(holds: list[Hold]) -> list[Hold]:
    return [hold for hold in holds if len(hold.signal.counts) >= NEEDED_ROWS * (1 if hold.signal.envelope else 2)]


def draw_windows(groups: list[list[Hold]], count: int, random: np.random.Generator) -> tuple[Rows, Rows]:
    """Windows and their intents' indices. Each group of holds is as likely as another. No window spans two holds."""
    drawn = [groups[index] for index in random.integers(len(groups), size=2 * count)]
    holds = [group[random.integers(len(group))] for group in drawn]
    chosen = holds[:count]
    windows = [
        _as_recorded(hold, random) if random.random() < RECORDED_SHARE else _varied(hold, other, random)
        for hold, other in zip(chosen, holds[count:], strict=True)
    ]
    return np.stack(windows), np.array([intent_index(hold.intent) for hold in chosen])


def drift(steps: int, count: int, memory: float, random: np.random.Generator) -> Values:
    """`count` series of unit spread, each of which forgets its past in about `memory` steps."""
    keep, kicks = np.exp(-1 / memory), random.normal(size=(steps, count))
    kicks[1:] *= np.sqrt(1 - keep**2)
    series: Values = lfilter([1], [1, -keep], kicks, axis=0)
    return series


def _as_recorded(hold: Hold, random: np.random.Generator) -> Rows:
    envelope = hold.signal.envelope
    counts = _stretch(hold, NEEDED_ROWS * (1 if envelope else 2), random) + (ENVELOPE_FLOOR if envelope else RAW_OFFSET)
    return condition(counts.astype(np.int64), envelope)[LEAD_ROWS:]


def _varied(hold: Hold, other: Hold, random: np.random.Generator) -> Rows:
    resting, envelope = hold.intent == RELAX, hold.signal.envelope
    strength = random.uniform(-0.3, 1.3) if resting else random.uniform(-1.2, 0.4)  # restless arms, and weak grips
    sources = [(hold, strength + _onset(resting, random))]
    if other.signal.envelope == envelope and random.random() < TONE_SHARE:
        sources.append((other, random.uniform(-2, -0.3)))
    gains = [np.exp(log_gain + _wandering(random)).repeat(1 if envelope else 2, axis=0) for _, log_gain in sources]
    muscles = sum(_stretch(source, len(gain), random) * gain for (source, _), gain in zip(sources, gains, strict=True))
    if envelope:
        levels = ENVELOPE_FLOOR + muscles
    else:
        floor = random.normal(size=gains[0].shape) * RAW_FLOOR * np.sqrt(np.maximum(1 - gains[0] ** 2, 0))
        levels = _as_a_band_might(np.abs(np.rint(muscles + floor + RAW_OFFSET).clip(-128, 127)), random)
    return condition(np.rint(levels).astype(np.int64), envelope=True)[LEAD_ROWS:]


def _stretch(hold: Hold, samples: int, random: np.random.Generator) -> Values:
    """From anywhere in the hold, with the band placed anyhow, and without what a silent muscle reads."""
    start = random.integers(len(hold.signal.counts) - samples + 1)
    counts = hold.signal.counts[start : start + samples, random.choice(PLACEMENTS)]
    return counts.astype(np.float64) - (ENVELOPE_FLOOR if hold.signal.envelope else RAW_OFFSET)


def _onset(resting: bool, random: np.random.Generator) -> Values | float:
    """A live prompt often begins before the hand has got there, which no recorded hold does."""
    if random.random() > 0.3:
        return 0.0
    since = np.arange(NEEDED_ROWS) - LEAD_ROWS - random.uniform(-20, 120)
    remaining = (1 - np.tanh(since / np.exp(random.uniform(np.log(5), np.log(60))))) / 2
    return np.outer(remaining, random.uniform(0.2, 1.8) * (random.normal(0, 0.4, CHANNELS) + (1 if resting else -1)))


def _wandering(random: np.random.Generator) -> Values:
    """Slow changes of effort, in all muscles together and in neighbouring ones: the recordings hold very still."""
    wander = drift(NEEDED_ROWS, 1 + CHANNELS, np.exp(random.uniform(np.log(15), np.log(300))), random)
    local = (wander[:, 1:] + np.roll(wander[:, 1:], 1, axis=1)) / np.sqrt(2)
    log_gain: Values = random.exponential(0.14) * wander[:, :1] + random.exponential(0.07) * local
    return log_gain


def _as_a_band_might(rectified: Values, random: np.random.Generator) -> Values:
    """Our envelope, or a guess at the band's own. Its filter is unpublished, so the network reads it off the prompt."""
    if random.random() < 0.3:
        kernel, rows = np.ones(RECTIFIED_SAMPLES), np.arange(NEEDED_ROWS)
    else:
        length = np.exp(random.uniform(np.log(10), np.log(50)))
        age = np.arange(2 * LEAD_ROWS) / length
        kernel = [1.0 * (age < 1), np.exp(-2 * age), age * np.exp(-4 * age)][random.integers(3)]
        # The band sends 50 values a second, and each stands until the next arrives.
        arrivals = np.arange(0, NEEDED_ROWS, 2.04) + random.uniform(
            0, random.uniform(0, 1.8), NEEDED_ROWS * 100 // 204 + 1
        )
        rows = (2.04 * (np.searchsorted(arrivals, np.arange(NEEDED_ROWS)) - 1).clip(0)).astype(int)
    levels: Values = lfilter(kernel * RECTIFIED_SAMPLES / kernel.sum(), [1], rectified, axis=0)[2 * rows]
    return levels
