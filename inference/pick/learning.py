"""What is learned from outcomes without a training run: a part's own head, and where the cup really lands."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from cellsense.inference.pick.scorer import Head, Scorer, probability
from cellsense.inference.pick.tiles import Attempts

PRIOR = 5.0  # how firmly a head is held to the scores so far, in attempts' worth of evidence
FOLDS = 5
BETTER_NATS = 3.0
SEARCH_PX = 14  # in the network's pixels: about half a part
MIN_OF_EACH = 8
CONVINCING_NATS = 8.0  # a search over offsets finds about 3 by chance
REPEATS = 2  # a robot tries the same spots again, so its outcomes are worth about half their number
UPSAMPLING = 5


@dataclass(frozen=True, slots=True)
class Landing:
    offset_px: tuple[float, float]
    spread_px: float  # how far from that the truth may lie
    evidence_nats: float  # how much better the best offset explains the outcomes than none

    @property
    def convincing(self) -> bool:
        """That the cup lands elsewhere, and where: a correction by a rough guess can double the error."""
        return bool(self.evidence_nats >= CONVINCING_NATS and self.spread_px < np.hypot(*self.offset_px) / 2)


def teachable(success: NDArray[np.bool_]) -> bool:
    return bool(min(success.sum(), (~success).sum()) >= MIN_OF_EACH)


def better_head(scorer: Scorer, attempts: Attempts) -> Head | None:
    """A logistic regression on the frozen features, if it explains held-out attempts better than the scorer does.

    Where the scorer is right, the failures left are those that no picture shows, and fitting them only adds noise.
    The fit starts from the scorer's own head, so what it has learned outlasts the attempts behind it. Every tile counts
    in all its turns, so a head is the same in every direction.
    """
    encoded, success = scorer.encode(scorer.views(attempts.tiles))[:, :, 0, 0].astype(float), attempts.success
    mean = encoded.mean(0)
    views = np.c_[encoded - mean, np.ones(len(encoded))].reshape(len(success), 8, -1)
    prior = np.eye(len(mean) + 1)[0] if scorer.head is None else scorer.head.astype(float)
    prior[-1] += prior[:-1] @ mean
    penalty = np.r_[PRIOR, np.full(len(mean) - 1, PRIOR * encoded[:, 1:].var(0).mean() + 1e-6), 0.5]

    def fit(chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
        return _regress(np.concatenate(views[chosen]), success[chosen].repeat(8), prior, 8 * penalty)

    inputs, folds = views.mean(1), np.arange(len(success)) % FOLDS
    held_out = sum(_log_likelihood(inputs[folds == n] @ fit(folds != n), success[folds == n]) for n in range(FOLDS))
    if held_out < _likelihood(inputs @ prior, success) + BETTER_NATS:
        return None
    weights = fit(np.ones_like(success))
    return Head(network=scorer.network, weights=[*weights[:-1], weights[-1] - weights[:-1] @ mean])


def find_landing(scorer: Scorer, attempts: Attempts) -> Landing:
    """The mean of the offsets from the aim, weighed by how well the scores there explain the outcomes.

    The network was trained on tiles turned every way, so it cannot have absorbed an offset itself.
    """
    half = scorer.parameters.stride // 2
    steps = -(-SEARCH_PX // scorer.parameters.stride) * 2
    side = scorer.parameters.window + 2 * steps * half
    windows = scorer.windows(attempts.tiles, (0, 0), side + 2 * half)[:, half:, half:]
    logits = np.empty((len(windows), 2 * steps + 2, 2 * steps + 2))
    for dy, dx in np.ndindex(2, 2):  # four shifted passes halve the grid step
        logits[:, dy::2, dx::2] = scorer.logits(windows[:, dy * half : dy * half + side, dx * half : dx * half + side])
    fit = np.apply_along_axis(_likelihood, 0, logits[:, :-1, :-1], attempts.success)
    fine = cv2.resize(fit, None, fx=UPSAMPLING, fy=UPSAMPLING, interpolation=cv2.INTER_CUBIC)
    offsets = (np.indices(fine.shape)[::-1].reshape(2, -1).T - len(fine) // 2) * half / UPSAMPLING
    log_posterior = fine.ravel() / REPEATS - 2 * (offsets**2).sum(1) / SEARCH_PX**2  # small drifts are the commoner
    weights, offsets = np.exp(log_posterior - log_posterior.max()), offsets * scorer.shrinkage
    x, y = mean = np.average(offsets, 0, weights)
    spread = np.sqrt(np.average(((offsets - mean) ** 2).sum(1), 0, weights))
    return Landing((float(x), float(y)), float(spread), float(fit.max() - fit[steps, steps]))


def _likelihood(logits: NDArray[np.float64], success: NDArray[np.bool_]) -> float:
    """Of the outcomes given these scores, after the best scaling that does not turn them upside down."""
    inputs = np.c_[logits - logits.mean(), np.ones(len(logits))]
    weights = _regress(inputs, success, np.zeros(2), np.full(2, 0.02))
    if weights[0] < 0:  # no better than the same score for all
        return _likelihood(np.zeros_like(logits), success)
    return _log_likelihood(inputs @ weights, success)


def _log_likelihood(logits: NDArray[np.float64], success: NDArray[np.bool_]) -> float:
    return float(-np.logaddexp(0, np.where(success, -logits, logits)).sum())


def _regress(
    inputs: NDArray[np.float64], success: NDArray[np.bool_], prior: NDArray[np.float64], penalty: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Newton's method from zero, where the curvature is greatest, so that its steps never overshoot."""
    weights = np.zeros(len(prior))
    for _ in range(25):
        chance = probability(inputs @ weights)
        curvature = (inputs.T * (chance * (1 - chance))) @ inputs + np.diag(penalty)
        step = np.linalg.solve(curvature, inputs.T @ (success - chance) - penalty * (weights - prior))
        weights += step
        if abs(step).max() < 1e-3:
            break
    return weights
