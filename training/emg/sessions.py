"""Made-up sessions for the intent networks: one wearer's real holds, joined in a new order and varied.

In use a grip may be weak or slow to build up, a resting arm restless, and an impaired one never slack. Muscles' powers
add, so each of those is a weighted sum of real holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from cellsense.inference.emg.features import EVERY_ROWS, KINDS, Features
from cellsense.inference.emg.files import Hold
from cellsense.inference.emg.intents import RELAX, in_order
from cellsense.inference.emg.profile import smoothed
from cellsense.inference.emg.signal import CHANNELS, LEVELS, NOISE_FLOOR, ROTATIONS, ROWS_PER_S, Rows, Values
from cellsense.training.emg.windows import drift

STEPS_PER_S = ROWS_PER_S // EVERY_ROWS
SETTLING_S = 0.1
REAL_START_SHARE = 0.3  # of stretches begin at their cue, with the wearer's own reaction to it
SLOW_SHARE, TENSE_SHARE = 0.15, 0.15  # of grips, and of rests


class Take(NamedTuple):
    """A hold's features, and how many of them are the reaction to its cue."""

    features: Features
    reaction: int


Takes = dict[str, list[Take]]  # one wearer's, by intent


class Stream(NamedTuple):
    features: Features
    cue: Rows  # at each step, the number of the stretch
    since_s: Values  # since that cue
    followed: NDArray[np.bool_]  # whether the hand has surely followed it

    @property
    def settled(self) -> NDArray[np.bool_]:
        return self.followed & (self.since_s >= SETTLING_S)


def takes_of(holds: Sequence[Hold]) -> Takes:
    takes: Takes = {intent: [] for intent in in_order(hold.intent for hold in holds)}
    raw = not any(hold.signal.envelope for hold in holds)
    for hold in holds:
        features = hold.signal.features()
        takes[hold.intent].append(Take(features if raw else features[:, :CHANNELS], hold.reaction_rows() // EVERY_ROWS))
    return takes


def reordered(takes: Takes, order: Rows) -> Takes:
    """With only these features, in this order."""
    return {name: [Take(take.features[:, order], take.reaction) for take in each] for name, each in takes.items()}


def measure_variation(wearers: Sequence[Takes]) -> tuple[Values, Values]:
    """How a gesture strays from its wearer's mean for it, by distance round the arm.

    Gives that of the levels row by row, and that of all features over 0.3 s by kind and kind.
    """
    levels, features = [], []
    for takes in wearers:
        for runs in ([take.features[take.reaction :] for take in takes[name]] for name in takes if name != RELAX):
            levels.append(np.cov(np.concatenate(runs)[:, :CHANNELS].T))
            steady = np.concatenate([smoothed(run) for run in runs])
            if steady.shape[1] > CHANNELS:
                features.append(np.cov(steady.T))
    if not features:  # nobody's texture is known, so each kind is taken to vary alone, and about as real ones do
        features = [np.kron(np.diag([1] + [0.2] * (KINDS - 1)), np.mean(levels, axis=0))]
    return _by_distance(np.mean(levels, axis=0))[0, 0], _by_distance(np.mean(features, axis=0))


def _by_distance(covariance: Values) -> Values:
    kinds = len(covariance) // CHANNELS
    blocks = (covariance + 1e-4 * np.eye(len(covariance))).reshape(kinds, CHANNELS, kinds, CHANNELS).swapaxes(1, 2)
    by_distance: Values = blocks[:, :, np.arange(CHANNELS)[:, None], ROTATIONS].mean(axis=2).round(6)
    return by_distance


@dataclass(frozen=True)
class Arm:
    """How a made-up arm differs from the recorded one."""

    strength: float = 1.0
    effort_spread: float = 0.0  # of its log, from hold to hold
    rest_spread: float = 0.0
    response_s: float = 0.04
    tone: tuple[str, int, float] | None = None  # a gesture that never lets go: which, how far turned, how strong

    @classmethod
    def healthy(cls, random: np.random.Generator) -> "Arm":
        return cls(random.uniform(0.7, 1.1), random.uniform(0, 0.4), random.uniform(0, 0.5), random.uniform(0.02, 0.08))

    @classmethod
    def impaired(cls, gesture: str, random: np.random.Generator) -> "Arm":
        tone = gesture, int(random.integers(CHANNELS)), random.uniform(0.1, 0.45)
        spreads = random.uniform(0, 0.5), random.uniform(0, 0.6)
        return cls(random.uniform(0.3, 0.8), *spreads, random.uniform(0.08, 0.36), tone)


def play(takes: Takes, cues: Sequence[str], seconds: Values, arm: Arm, random: np.random.Generator) -> Stream:
    """What `arm` gives when it follows the cues for these times."""
    lengths = (STEPS_PER_S * seconds).astype(int)
    cue = np.arange(len(cues)).repeat(lengths)
    since_s = np.concatenate([np.arange(length) for length in lengths]) / STEPS_PER_S
    gripping = np.array(cues) != RELAX
    varied = arm.effort_spread > 0

    slow = varied * (random.random(len(cues)) < SLOW_SHARE) * random.uniform(-1.5, 0, len(cues))
    effort = random.normal(0, arm.effort_spread, len(cues))[cue]
    effort += slow[cue] * np.maximum(1 - since_s / random.uniform(0.6, 2), 0)
    effort += varied * random.exponential(0.08) * drift(len(cue), 1, 2 * STEPS_PER_S, random)[:, 0]
    effort = arm.strength * np.exp(effort) * gripping[cue]

    # A gesture fades during the next stretch, so the even and the odd stretches each have a track of their own.
    rests, own = (
        [_stretch(takes[name], length, random) for name, length in zip(names, lengths, strict=True)]
        for names in ([RELAX] * len(cues), cues)
    )
    keep, sources = np.exp(-1 / STEPS_PER_S / arm.response_s), []
    for parity in (0, 1):
        mine = cue % 2 == parity
        parts = [_bounced(own[n - (n % 2 != parity)].features, n % 2 != parity, size) for n, size in enumerate(lengths)]
        sources.append((np.concatenate(parts), lfilter([1 - keep], [1, -keep], effort * mine) ** 2))
    resting = np.maximum(1 - (sources[0][1] + sources[1][1]) / arm.strength**2, 0)
    restless = np.exp(random.normal(0, arm.rest_spread, len(cues)))[cue]
    sources.append((np.concatenate([take.features for take in rests]), resting * restless))
    if varied:
        sources.append(_tension(takes, arm, cue, random))

    reaction = np.array([(own if gripping[n] else rests)[n].reaction for n in range(len(cues))]) / STEPS_PER_S
    return Stream(_summed(sources), cue, since_s, since_s >= reaction[cue])


def _stretch(takes: list[Take], length: int, random: np.random.Generator) -> Take:
    """Some hold's start, or any of its steady part. Each second of signal is as likely to be drawn as any other."""
    ends = np.cumsum([len(take.features) for take in takes])
    features, reaction = takes[int(np.searchsorted(ends, random.random() * ends[-1]))]
    if random.random() < REAL_START_SHARE and len(features) >= length:
        return Take(features[:length], reaction)
    start = reaction + random.integers(max(len(features) - reaction - length, 0) + 1)
    return Take(_bounced(features[start:], False, length), 0)


def _bounced(features: Features, backwards: bool, length: int) -> Features:
    """Played back and forth for as long as is needed."""
    steps = (np.arange(length) + backwards * len(features)) % (2 * len(features))
    bounced: Features = features[np.minimum(steps, 2 * len(features) - 1 - steps)]
    return bounced


def _tension(takes: Takes, arm: Arm, cue: Rows, random: np.random.Generator) -> tuple[Features, Values]:
    if arm.tone:
        name, turn, strength = arm.tone
        tension = strength * np.exp(0.25 * drift(len(cue), 1, 4 * STEPS_PER_S, random)[:, 0])
    else:
        name, turn = random.choice([name for name in takes if name != RELAX]), 0
        tension = ((random.random(cue[-1] + 1) < TENSE_SHARE) * random.uniform(0, 0.1, cue[-1] + 1))[cue]
    take = takes[name][0]
    features = _bounced(take.features[take.reaction :], False, len(cue))
    return np.roll(features.reshape(len(cue), -1, CHANNELS), turn, axis=2).reshape(features.shape), tension**2


def _summed(sources: Sequence[tuple[Features, Values]]) -> Features:
    """Each source has a weight for its power at each step. A channel's texture is that of its loud sources."""
    by_kind = np.stack([features.reshape(len(features), -1, CHANNELS) for features, _ in sources])
    weights = np.array([weight for _, weight in sources], np.float32)[..., None]
    floor = NOISE_FLOOR**2
    powers = weights * (np.exp(2 * by_kind[:, :, 0]) - floor + 1)
    shares = (powers + weights * floor + 1e-6)[:, :, None]
    summed = (shares * by_kind).sum(axis=0) / shares.sum(axis=0)
    summed[:, 0] = np.log(np.minimum(floor + powers.sum(axis=0), (LEVELS - 1) ** 2)) / 2
    features: Features = summed.reshape(len(summed), -1)
    return features
