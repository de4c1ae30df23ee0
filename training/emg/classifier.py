"""The intent network for anyone: it knows every turn of the band, on either arm."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cellsense.inference.emg.classifiers import CLASSIFIER_FILE
from cellsense.inference.emg.features import Features
from cellsense.inference.emg.intents import RELAX, USUAL_INTENTS
from cellsense.inference.emg.running_means import HISTORIES
from cellsense.inference.emg.signal import CHANNELS, LEVELS, NOISE_FLOOR, PLACEMENTS, Rows, Values
from cellsense.training.emg.optimise import forgiving_loss, optimise
from cellsense.training.emg.running_means import history, running_means
from cellsense.training.emg.sessions import STEPS_PER_S, Arm, Take, Takes, play, reordered
from cellsense.training.emg.windows import drift
from cellsense.training.export import export_onnx
from cellsense.training.report import Steps

WIDTH = 48
BATCH = 192
SESSIONS_PER_STEP, MOMENTS = 2, 64
STRENGTH_SPREAD, CHANNEL_SPREAD = 0.22, 0.3  # of log gains
ALIGNING_PASSES = 5
CROSSTALK_SHARE = 0.25  # of arms, on which every electrode hears every muscle
MAX_SLIP = 0.3  # of the way to the next electrode
RESTING_SHARE = 0.3  # of sessions are one long rest
REST_SPREAD = 0.6  # of the log power, from rest to rest
LOUDEST_REST = 4.1  # in mean log level
LOUDEST_FIDGET = 0.33  # as a share of a gesture
EARLY_S, EARLY_WEIGHT = 0.2, 3.0  # the moments just after a change count for more, so that it is followed quickly
CONFIDENCE = 2.5  # `Decision` is tuned to logits that are too sure of themselves
CAUTION = 0.5  # added to the logit of rest, since a false grip is worse than a late one


class IntentNetwork(nn.Module):
    """Two small networks look at the pattern round the arm from each of the sixteen placements.

    One tells the gesture and the placement from the pattern alone. The other only tells a gesture from rest, and also
    sees how far the arm is above its quietest and below its loudest, which sets a tense rest apart from a grip.
    """

    def __init__(self) -> None:
        super().__init__()
        self.which = nn.Sequential(nn.Linear(CHANNELS + 1, WIDTH), nn.ReLU(), nn.Linear(WIDTH, len(USUAL_INTENTS)))
        self.patterns = nn.Linear(4 * CHANNELS, WIDTH, bias=False)
        self.strengths = nn.Linear(2 * (1 + HISTORIES), WIDTH)
        self.whether = nn.Sequential(nn.ReLU(), nn.Linear(WIDTH, WIDTH // 2), nn.ReLU(), nn.Linear(WIDTH // 2, 1))

    def forward(self, levels: Tensor, history: Tensor) -> Tensor:
        """The first network's logits, with rest moved to the odds that the second one gives it."""
        logits = self.placed(levels)
        rest, gestures = logits[..., :1], logits[..., 1:]
        wanted = gestures.flatten(1).logsumexp(1) - CONFIDENCE * self.gesture_odds(levels, history) + CAUTION
        return torch.cat([rest.log_softmax(1) + wanted[:, None, None], gestures], 2)

    def placed(self, levels: Tensor) -> Tensor:
        features = torch.cat([levels.softmax(1) * CHANNELS - 1, levels.logsumexp(1, keepdim=True) - 6], 1)
        views = np.pad(PLACEMENTS, ((0, 0), (0, 1)), constant_values=CHANNELS)  # strength is the same in all
        logits: Tensor = self.which(features[:, torch.tensor(views)])
        return logits

    def gesture_odds(self, levels: Tensor, history: Tensor) -> Tensor:
        """The log odds of a gesture against rest."""
        spans = torch.cat([levels[:, None], history], 1)
        loudness = spans.mean(2, keepdim=True)
        now, brief, _, quietest, _ = (spans - loudness).unbind(1)
        patterns = torch.cat([now, levels.softmax(1) * CHANNELS / 2 - 0.5, brief, quietest], 1)
        views = torch.tensor(np.hstack([PLACEMENTS + kind * CHANNELS for kind in range(4)]))
        strengths = torch.cat([loudness[..., 0] - 4, spans.logsumexp(2) - 6.5], 1)
        odds: Tensor = self.whether(self.patterns(patterns[:, views]) + self.strengths(strengths)[:, None]).mean((1, 2))
        return odds


def fit_classifier(wearers: Sequence[Takes], steps: Steps, folder: Path, seed: int) -> None:
    # Sets of many gestures have a raised wrist for open, so those that were cued with an open hand count twice.
    wearers = [*wearers, *(takes for takes in wearers if len(takes) == len(USUAL_INTENTS))]
    aligned = [
        reordered({name: takes[name] for name in USUAL_INTENTS}, order)
        for takes, order in zip(wearers, _placements(wearers), strict=True)
    ]
    random = np.random.default_rng(seed)
    drawn = [_session(aligned[n % len(aligned)], random) for n in range(int(SESSIONS_PER_STEP * steps.total) + 1)]
    levels, histories, cued = (torch.tensor(np.concatenate(each)) for each in zip(*drawn, strict=True))
    chances = (1 / cued.bincount().double())[cued].cumsum(0)  # so that each intent is as likely
    torch.manual_seed(seed)
    network = IntentNetwork()

    def batch_loss() -> Tensor:
        chosen = torch.randint(len(cued), (BATCH,))
        odds = network.gesture_odds(levels[chosen], histories[chosen])
        whether = forgiving_loss(torch.stack([0 * odds, odds], 1), cued[chosen].clamp(max=1)).mean()
        chosen = torch.searchsorted(chances, torch.rand(BATCH, dtype=torch.float64) * chances[-1])
        logits, intents = network.placed(levels[chosen]), cued[chosen]
        # The intent together with the placement, which is now the first; and the intent whatever the placement.
        return whether + cross_entropy(logits.flatten(1), intents) + cross_entropy(logits.logsumexp(1), intents)

    optimise(network, batch_loss, steps, rate=1.5e-2, decay=0.05)
    inputs = {"levels": levels[:MOMENTS], "history": histories[:MOMENTS]}
    export_onnx(
        network, folder / CLASSIFIER_FILE, inputs, ["logits"], {name: {0: "batch"} for name in [*inputs, "logits"]}
    )


def _session(takes: Takes, random: np.random.Generator) -> tuple[Features, Features, Rows]:
    """Some moments of a stream: their levels, their history and their intents' indices."""
    resting = random.random() < RESTING_SHARE
    if resting:
        longest = max(len(take.features) for take in takes[RELAX])
        takes = takes | {RELAX: [take for take in takes[RELAX] if len(take.features) > longest / 2]}
        cues, seconds = np.array([0]), random.uniform(5, 40, 1)
    else:
        cues = random.choice(len(USUAL_INTENTS), random.integers(2, 14), p=[0.36, 0.32, 0.32])
        seconds = random.uniform(1, 4, len(cues))
    arm = Arm(response_s=random.uniform(0.02, 0.06), rest_spread=random.uniform(0, REST_SPREAD))
    stream = play(takes, [USUAL_INTENTS[cue] for cue in cues], seconds, arm, random)
    levels = _varied(_fidgeting(stream.features, takes, random) if resting else stream.features, random)
    chances = stream.followed * np.where(stream.since_s < EARLY_S, EARLY_WEIGHT, 1.0)
    moments = random.choice(len(chances), MOMENTS, p=chances / chances.sum())
    return levels[moments], history(running_means(levels))[moments], cues[stream.cue[moments]]


def _placements(wearers: Sequence[Takes]) -> list[Rows]:
    """For each wearer, the order of channels in which their gestures look most like most wearers'."""
    patterns = [{name: _pattern(each) for name, each in takes.items() if name != RELAX} for takes in wearers]
    orders = [PLACEMENTS[0]] * len(wearers)
    for _ in range(ALIGNING_PASSES):
        placed = defaultdict(list)
        for wearer, order in zip(patterns, orders, strict=True):
            for name, pattern in wearer.items():
                placed[name].append(pattern[order])
        usual = {name: np.mean(each, axis=0) for name, each in placed.items()}
        misfits = (
            sum(np.square(each[PLACEMENTS] - usual[name]) for name, each in wearer.items()) for wearer in patterns
        )
        orders = [PLACEMENTS[np.sum(misfit, axis=1).argmin()] for misfit in misfits]
    return orders


def _pattern(takes: list[Take]) -> Values:
    levels = np.concatenate([take.features[take.reaction :, :CHANNELS] for take in takes])
    pattern: Values = levels.mean(axis=0) - levels.mean()
    return pattern


def _fidgeting(levels: Features, takes: Takes, random: np.random.Generator) -> Features:
    """A rest whose tension comes and goes, with faint gestures in it that the wearer does not mean."""
    slow, quick = (drift(len(levels), 1, seconds * STEPS_PER_S, random) for seconds in (10, 1))
    power = (np.exp(2 * levels) - NOISE_FLOOR**2) * np.exp(random.uniform(0, 1) * slow)
    take = takes[USUAL_INTENTS[random.integers(1, 3)]][0]
    gesture = take.features[take.reaction :].take(range(len(levels)), axis=0, mode="wrap")
    share = random.uniform(0, LOUDEST_FIDGET) * np.clip(0.6 + 0.4 * slow + 0.3 * quick, 0, 1.3)
    power += np.square(share * np.exp(np.roll(gesture, random.integers(CHANNELS), axis=1)))
    fidgeting: Features = np.log(power + NOISE_FLOOR**2) / 2
    # It stays below a weak grip, unless the recorded rest itself was as loud.
    loudest = np.maximum(levels.mean(axis=1, keepdims=True), LOUDEST_REST)
    fidgeting -= np.maximum(fidgeting.mean(axis=1, keepdims=True) - loudest, 0)
    return fidgeting


def _varied(levels: Features, random: np.random.Generator) -> Features:
    """As another arm might give them: stronger or weaker, with electrodes that sit a little otherwise."""
    muscle = np.sqrt(np.maximum(np.exp(2 * levels) - NOISE_FLOOR**2, 1))
    muscle += random.uniform(0, MAX_SLIP) * (np.roll(muscle, random.choice([-1, 1]), axis=1) - muscle)
    if random.random() < CROSSTALK_SHARE:
        muscle += random.uniform(0, 0.7) * (muscle.mean(axis=1, keepdims=True) - muscle)
    muscle *= np.exp(random.normal(0, STRENGTH_SPREAD) + random.normal(0, CHANNEL_SPREAD, CHANNELS))
    varied: Features = np.log(np.minimum(np.hypot(muscle, NOISE_FLOOR), LEVELS - 1), dtype=np.float32)
    return varied
