"""The intent network for a wearer with a profile. It is trained once, on how wearers stray from their own cues."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cellsense.inference.emg.classifiers import MATCHER_FILE
from cellsense.inference.emg.intents import RELAX
from cellsense.inference.emg.profile import centres_and_covariance
from cellsense.inference.emg.running_means import SPANS
from cellsense.inference.emg.signal import CHANNELS, Values
from cellsense.training.emg.optimise import forgiving_loss, optimise
from cellsense.training.emg.running_means import running_means
from cellsense.training.emg.sessions import Arm, Takes, play, reordered
from cellsense.training.export import export_onnx
from cellsense.training.report import Steps

WIDTH = 40
BATCH = 256
SESSIONS_PER_STEP, MOMENTS, USED_HOLDS = 1.5, 80, 10
CONFIDENCE = 2.0  # `Decision` is tuned to logits that are about this much too sure of themselves
EAGERNESS = 3.0  # taken from the logit of rest, so that a very weak grip is not read as an unknown gesture
# Shares of the sessions, and then of the holds in use.
ENVELOPE_SHARE, IMPAIRED_SHARE, RECORDED_SHARE, MOVED_SHARE = 0.3, 0.15, 0.6, 0.4
REST_SHARE, UNKNOWN_SHARE = 0.25, 0.15
UNKNOWN_WEIGHT = 0.35  # more would reject more unknown gestures, and more known ones


class Session(NamedTuple):
    """The matcher's inputs."""

    levels: Tensor  # moment, span, feature
    centres: Tensor  # 1, intent, feature
    precision: Tensor
    doubt: Tensor  # 1, intent: the variance of each centre's error, as a share of the covariance


class Matcher(nn.Module):
    """Starts from the nearest centre, and corrects that from where the signal lies among them and where it came from.

    It sees only distances and strengths, and treats every gesture alike, so it holds for any placement of the band,
    any gestures and any number of them. It has learned to answer relax to a gesture that the profile lacks.
    """

    def __init__(self) -> None:
        super().__init__()
        self.alone = nn.Sequential(nn.Linear(7 * SPANS + 6, WIDTH), nn.SiLU())
        self.own, self.others = nn.Linear(WIDTH, WIDTH), nn.Linear(2 * WIDTH, WIDTH, bias=False)
        self.head = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, 1))

    def forward(self, levels: Tensor, centres: Tensor, precision: Tensor, doubt: Tensor) -> Tensor:
        logits = CONFIDENCE * self.decide(describe(Session(levels, centres, precision, doubt)))
        return torch.cat([logits[:, :1] - EAGERNESS, logits[:, 1:]], 1)[:, None]

    def decide(self, described: Tensor) -> Tensor:
        alone = self.alone(described)
        others = self.others(torch.cat([alone[:, 0], alone[:, 1:].amax(1)], 1))
        logits: Tensor = self.head(self.own(alone) + others[:, None])[..., 0] - 2 * described[..., 0]
        return logits


def describe(session: Session) -> Tensor:
    """How the signal stands to each intent, by moment, intent and feature. The first is its log distance now."""
    levels, centres, precision, doubt = session.levels, session.centres[0], session.precision[0], session.doubt[0]
    width = torch.ones_like(precision[0]).sum()
    offsets, axes = levels[:, None] - centres[:, None], (centres - centres[:1])[:, None]
    weighed = offsets @ precision / width
    squares = (weighed * offsets).sum(3)  # moment, intent, span
    apart = (axes @ precision * axes).sum(2) / width + 0.1
    along = (weighed * axes).sum(3) / apart  # -1 at rest, and 0 at the gesture's centre
    distance, across = torch.log(squares + 0.2), torch.log((squares - along**2 * apart).abs() + 0.2)
    louder = offsets[..., :CHANNELS].mean(3)
    pattern = torch.log((offsets[..., :CHANNELS] - louder[..., None]).square().mean(3) + 0.01) / 2 + 1
    lead = torch.tanh(3 * (distance - distance.amin(1, keepdim=True)))
    by_span = [distance, across, along.clamp(-2, 2), louder, pattern, lead, across - across.amin(1, keepdim=True)]
    strength = centres[:, :CHANNELS].mean(1)
    is_rest = (torch.ones_like(doubt).cumsum(0) < 1.5).float()
    constant = [
        apart[:, 0].log() / 2,
        strength - 4,
        strength - strength[0],
        doubt.sqrt(),
        is_rest,
        0 * doubt + width / 48,
    ]
    return torch.cat([*by_span, torch.stack(constant, 1) + 0 * distance[..., :1]], 2)


def fit_matcher(wearers: Sequence[Takes], prior: Values, steps: Steps, folder: Path, seed: int) -> None:
    random, most = np.random.default_rng(seed), max(map(len, wearers))
    count = int(SESSIONS_PER_STEP * steps.total) + 1
    described = torch.empty(count, MOMENTS, most, 7 * SPANS + 6)
    cued, sizes = torch.empty(count, MOMENTS, dtype=torch.int64), torch.empty(count, 1)
    for number in range(count):
        session, cued[number] = _session(wearers[number % len(wearers)], prior, random)
        sizes[number] = size = session.centres.shape[1]
        described[number] = describe(session)[:, torch.arange(most).clamp(max=size - 1)]  # a repeat changes no maximum
    torch.manual_seed(seed)
    network = Matcher()

    def batch_loss() -> Tensor:
        sessions = torch.randint(count, (BATCH,))
        moments = sessions, torch.randint(MOMENTS, (BATCH,))
        logits = network.decide(described[moments]).masked_fill(torch.arange(most) >= sizes[sessions], -1e4)
        unknown = cued[moments] < 0
        return (forgiving_loss(logits, cued[moments].clamp(min=0)) * torch.where(unknown, UNKNOWN_WEIGHT, 1)).mean()

    optimise(network, batch_loss, steps, rate=1e-2, decay=0.05)
    axes = {
        "levels": {0: "batch", 2: "features"},
        "centres": {1: "intents", 2: "features"},
        "precision": {1: "features", 2: "features"},
        "doubt": {1: "intents"},
        "logits": {0: "batch", 2: "intents"},
    }
    export_onnx(network, folder / MATCHER_FILE, session._asdict(), ["logits"], axes)


def _session(takes: Takes, prior: Values, random: np.random.Generator) -> tuple[Session, Tensor]:
    """A profile of some of the gestures, and moments of use. Their intents are -1 for a gesture that it lacks."""
    if random.random() < ENVELOPE_SHARE:
        takes = reordered(takes, np.arange(CHANNELS))
    gestures = random.permutation([name for name in takes if name != RELAX]).tolist()
    count = min(random.choice([1, 2, 2, 2, 3, 4, 5, 7, 7, 11]), len(gestures))
    known, unknown = [RELAX, *gestures[:count]], gestures[count:]
    kind = random.random()
    arm = Arm() if kind < RECORDED_SHARE else Arm.healthy(random)
    if kind > 1 - IMPAIRED_SHARE:
        arm, unknown = Arm.impaired(gestures[-1], random), []

    rounds = int(random.integers(1, 3))
    for_cues, for_use = _split(takes, rounds, random)
    cues = known * rounds
    cue_s = np.full(len(cues), random.choice([2.0, 4.5]))
    cueing = play(for_cues, cues, cue_s, arm, random)
    runs = [cueing.features[cueing.settled & (cueing.cue == number)][6:] for number in range(len(cues))]
    centres, covariance = centres_and_covariance([runs[n :: len(known)] for n in range(len(known))], prior)
    doubt = _moved(centres, prior, random)

    pools = [[RELAX], unknown or known[1:], known[1:]]
    chances = [REST_SHARE, UNKNOWN_SHARE, 1 - REST_SHARE - UNKNOWN_SHARE]
    used = [random.choice(pools[pool]) for pool in random.choice(len(pools), USED_HOLDS, p=chances)]
    stream = play(for_use, used, random.uniform(1.2, 4.5, USED_HOLDS), arm, random)
    moments = random.choice(np.flatnonzero(stream.settled), MOMENTS)
    intents = np.array([known.index(name) if name in known else -1 for name in used])
    inputs = running_means(stream.features)[moments], centres[None], np.linalg.inv(covariance)[None], doubt[None]
    return Session(*(torch.tensor(each, dtype=torch.float32) for each in inputs)), torch.tensor(
        intents[stream.cue[moments]]
    )


def _split(takes: Takes, count: int, random: np.random.Generator) -> tuple[Takes, Takes]:
    """`count` neighbouring holds of each intent for the cues, and the others, if there are any, for use."""
    for_cues, for_use = {}, {}
    for name, each in takes.items():
        first = random.integers(max(len(each) - count, 0) + 1)
        for_cues[name], for_use[name] = each[first : first + count], each[:first] + each[first + count :] or each
    return for_cues, for_use


def _moved(centres: Values, prior: Values, random: np.random.Generator) -> Values:
    """Moves the centres as a band that is put back on does, before the tracker has caught up. Gives their doubt."""
    count, width = len(centres), centres.shape[1]
    if random.random() > MOVED_SHARE:
        return random.uniform(0.03, 0.4, count)
    doubt: Values = random.uniform(0.1, 1, count) ** 2 + 0.1
    sizes = np.sqrt(doubt) * np.exp(random.normal(0.1, 0.35, count))
    centres += sizes[:, None] * random.normal(size=centres.shape) @ np.linalg.cholesky(prior[:width, :width]).T
    return doubt
