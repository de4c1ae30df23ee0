"""Made-up sessions for the matcher: a wearer's real holds, mixed into cues for a profile and then into use.

The recorded holds are steady, and as strong as each other. In use a grip may be weak or slow to build up, a resting arm
restless, and an impaired one never slack. Muscles' powers add, so each of those is a weighted sum of real holds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from cellsense.inference.emg.extension import prompts_of
from cellsense.inference.emg.files import REACTION_S, Hold
from cellsense.inference.emg.profile import Profile, Values
from cellsense.inference.emg.signal import CHANNELS, INTENTS, LEVELS, NOISE_FLOOR, ROWS_PER_S, Levels, Rows, levels_of
from cellsense.training.emg.running_means import running_means
from cellsense.training.emg.windows import drift

EVERY_ROWS = 4
STEPS_PER_S = ROWS_PER_S / EVERY_ROWS
USED_HOLDS, MOMENTS = 6, 96
SHORTEST_CUED_S, SHORTEST_USED_S, LONGEST_S = 2.0, 1.2, 4.7
FILTER_LAG_S = 0.12
IMPAIRED_SHARE, SLOW_SHARE, TENSE_SHARE = 0.3, 0.2, 0.2  # of sessions, of their grips and of their holds

Powers = list[list[Levels]]  # by intent and hold: the squared envelope


class Session(NamedTuple):
    levels: Levels  # moment, span, channel
    centres: Levels
    precision: NDArray[np.float32]
    cued: Rows


def powers_of(holds: Sequence[Hold]) -> Powers:
    return [[np.exp(2 * levels_of(rows, EVERY_ROWS)) for rows in prompts_of(holds, intent)] for intent in INTENTS]


def draw_session(powers: Powers, variation: Sequence[float], random: np.random.Generator) -> Session:
    """The profile from a first round of cues, and some moments of the holds that follow."""
    cues = random.permutation(len(INTENTS)).tolist() if random.random() < 0.5 else [0, 1, 0, 2, 0]
    seconds = [*random.uniform(SHORTEST_CUED_S, LONGEST_S, len(cues))]
    seconds += [*random.uniform(SHORTEST_USED_S, LONGEST_S, USED_HOLDS)]
    for _ in range(USED_HOLDS):
        cues.append((cues[-1] + random.integers(1, len(INTENTS))) % len(INTENTS))
    lengths = (STEPS_PER_S * np.array(seconds)).astype(int)
    cued, since_s = np.repeat(cues, lengths), np.concatenate([np.arange(n) for n in lengths]) / STEPS_PER_S
    in_use = np.arange(len(cued)) >= lengths[:-USED_HOLDS].sum()

    impaired = random.random() < IMPAIRED_SHARE
    slow = (random.random(len(cues)) < SLOW_SHARE) * random.uniform(-2, 0, len(cues))
    effort = random.normal(0, random.uniform(0, 0.5), len(cues)).repeat(lengths)
    effort += random.exponential(0.08) * drift(len(cued), 1, 2 * STEPS_PER_S, random)[:, 0]
    effort += in_use * slow.repeat(lengths) * np.maximum(1 - since_s / random.uniform(0.6, 2), 0)
    levels = _mixed(powers, np.eye(len(INTENTS))[cued, 1:] * np.exp(effort)[:, None], lengths, impaired, random)

    steady = ~in_use & (since_s >= REACTION_S)
    profile = Profile.fit("", [levels[steady & (cued == intent)] for intent in range(len(INTENTS))], variation)
    moments = random.choice(np.flatnonzero(since_s[in_use] >= FILTER_LAG_S), MOMENTS)
    centres = np.array(profile.centres, np.float32)
    return Session(
        running_means(levels[in_use], EVERY_ROWS)[moments], centres, profile.precision(), cued[in_use][moments]
    )


def _mixed(powers: Powers, efforts: Values, lengths: Rows, impaired: bool, random: np.random.Generator) -> Levels:
    """The levels of an arm that tries to open and to close with these efforts, where 1 is as recorded."""
    keep = np.exp(-1 / STEPS_PER_S / (random.uniform(0.08, 0.36) if impaired else random.uniform(0.02, 0.08)))
    strength = random.uniform(0.3, 0.8) if impaired else random.uniform(0.6, 1.1)
    opening, closing = np.square(strength * lfilter([1 - keep], [1, -keep], efforts, axis=0)).T[..., None]
    rest, open_, close, tone = (_joined(powers[i], lengths, random) for i in (0, 1, 2, random.integers(1, 3)))
    restless = np.exp(random.normal(0, random.uniform(0, 0.6), (len(lengths), 1))).repeat(lengths, axis=0)
    rest = NOISE_FLOOR**2 + (rest - NOISE_FLOOR**2) * restless
    if impaired:
        tone = np.roll(tone, random.integers(CHANNELS), axis=1)
        tension = random.uniform(0.1, 0.45) * np.exp(0.25 * drift(len(tone), 1, 4 * STEPS_PER_S, random))
    else:
        tense = random.random((len(lengths), 1)) < TENSE_SHARE
        tension = (tense * random.uniform(0, 0.1, tense.shape)).repeat(lengths, axis=0)
    power = np.maximum(1 - opening - closing, 0) * rest + opening * open_ + closing * close + tension**2 * tone
    levels: Levels = np.log(power.clip(NOISE_FLOOR**2, (LEVELS - 1) ** 2), dtype=np.float32) / 2
    return levels


def _joined(holds: list[Levels], lengths: Rows, random: np.random.Generator) -> Levels:
    """A stretch of some hold for each length: its start, or any part. One that is too short goes round again."""
    stretches = []
    for length, index in zip(lengths, random.integers(len(holds), size=len(lengths)), strict=True):
        start = random.integers(max(len(holds[index]) - length, 0) + 1) * (random.random() < 0.5)
        stretches.append(holds[index].take(np.arange(start, start + length), axis=0, mode="wrap"))
    return np.concatenate(stretches)
