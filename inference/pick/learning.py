"""What outcomes teach without a training run: a part's own head, and where the cup really lands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inference.pick.scorer import Head, Scorer, probability, refine
from inference.pick.tiles import Attempts

# How firmly a head is held to the network's own answer, in attempts' worth of evidence.
FEATURE_PRIOR = 100.0
SCALE_PRIOR = 5.0
SEARCH_PX = 14  # in the network's pixels: about half a part
MIN_OF_EACH = 8
CONVINCING_NATS = 8.0  # a search over offsets finds about 3 by chance


@dataclass(frozen=True, slots=True)
class Landing:
    offset_px: tuple[float, float]
    evidence_nats: float  # how much better this offset explains the outcomes than none

    @property
    def convincing(self) -> bool:
        return self.evidence_nats >= CONVINCING_NATS


def teachable(success: NDArray[np.bool_]) -> bool:
    return bool(min(success.sum(), (~success).sum()) >= MIN_OF_EACH)


def fit_head(scorer: Scorer, attempts: Attempts) -> Head:
    """Logistic regression on the frozen features. Every tile counts in all its turns, so a head knows no direction."""
    encoded = scorer.encode(scorer.views(attempts.tiles))[:, :, 0, 0].astype(float)
    mean = encoded.mean(0)
    inputs = np.c_[encoded - mean, np.ones(len(encoded))]
    prior = np.r_[1, np.zeros(len(mean) - 1), mean[0]]
    stiffness = np.r_[SCALE_PRIOR, FEATURE_PRIOR * np.full(len(mean) - 1, encoded[:, 1:].var(0).mean() + 1e-6), 0.5]
    weights = _regress(inputs, attempts.success.repeat(8), prior, 8 * stiffness)
    return Head(network=scorer.network, weights=[*weights[:-1], weights[-1] - weights[:-1] @ mean])


def find_landing(scorer: Scorer, attempts: Attempts, near_px: Sequence[float] = (0, 0)) -> Landing:
    """The offset from the aim at which the scores best explain the outcomes.

    The network was trained on tiles turned every way, so it cannot have absorbed an offset itself.
    """
    half = scorer.parameters.stride // 2
    steps = -(-SEARCH_PX // scorer.parameters.stride) * 2
    side = scorer.parameters.window + 2 * steps * half
    windows = scorer.windows(attempts.tiles, near_px, side + 2 * half)[:, half:, half:]
    logits = np.empty((len(windows), 2 * steps + 2, 2 * steps + 2))
    for dy, dx in np.ndindex(2, 2):  # four shifted passes halve the grid step
        logits[:, dy::2, dx::2] = scorer.logits(windows[:, dy * half : dy * half + side, dx * half : dx * half + side])
    fit = np.apply_along_axis(_likelihood, 0, logits[:, :-1, :-1], attempts.success)
    row, column = np.unravel_index(fit.argmax(), fit.shape)
    x, y = near_px + (refine(fit, np.array([[column, row]]))[0] - steps) * half * scorer.shrinkage
    return Landing((float(x), float(y)), float(fit.max() - fit[steps, steps]))


def _likelihood(logits: NDArray[np.float64], success: NDArray[np.bool_]) -> float:
    """Of the outcomes given these scores, after the best scaling that does not turn them upside down."""
    inputs = np.c_[logits - logits.mean(), np.ones(len(logits))]
    weights = _regress(inputs, success, np.zeros(2), np.full(2, 0.02))
    return _log_likelihood(inputs @ np.maximum(weights, [0, -np.inf]), success)


def _log_likelihood(logits: NDArray[np.float64], success: NDArray[np.bool_]) -> float:
    return float(-np.logaddexp(0, np.where(success, -logits, logits)).sum())


def _regress(
    inputs: NDArray[np.float64], success: NDArray[np.bool_], prior: NDArray[np.float64], stiffness: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Newton's method from zero, where the curvature is greatest, so that its steps never overshoot."""
    weights = np.zeros(len(prior))
    for _ in range(25):
        chance = probability(inputs @ weights)
        curvature = (inputs.T * (chance * (1 - chance))) @ inputs + np.diag(stiffness)
        step = np.linalg.solve(curvature, inputs.T @ (success - chance) - stiffness * (weights - prior))
        weights += step
        if abs(step).max() < 1e-3:
            break
    return weights
