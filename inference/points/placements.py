"""Which placements of the points the subject allows, learned from the labels.

Write each point as a complex number. Wherever a rigid part lies and however it is turned or scaled, its points obey
the same linear equations, and so do two parts that share a joint. One complex Gaussian learns those equations and how
tightly each holds. It needs no skeleton, and any subset of the points has a Gaussian of its own.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellsense.inference.points.maps import Flags, Floats

Complex = NDArray[np.complexfloating[Any, Any]]

MIN_POINTS = 3  # any placement of two points is a move, rotation and scaling of any other
LABEL_NOISE = 0.008  # as a share of the subject's size
POSITION_VARIANCE = 100.0  # in subject sizes squared; so large that the subject may be anywhere
MAX_FRAMES = 500  # to learn from
MIN_LIMIT = 3.0  # standard deviations
MARGIN = 1.4  # the limit is this times the misfit that 95% of labelled placements stay within


def as_complex(points: Floats) -> Complex:
    return points[..., 0] + 1j * points[..., 1]


@dataclass(frozen=True, slots=True)
class Subset:
    """The Gaussian of some of the points."""

    precision: Complex
    spread: float  # their variance about their own centre, for a subject of size 1
    others: Complex  # the matrix that predicts all points from these


class Placements:
    def __init__(self, covariance: Complex, limit: float) -> None:
        self.covariance = covariance
        self.limit = limit
        self._subsets = lru_cache(maxsize=1024)(self._subset)

    @classmethod
    def anything(cls, count: int) -> "Placements":
        return cls(np.eye(count, dtype=complex), limit=1e6)

    @classmethod
    def learn(cls, points: Floats) -> "Placements":
        """From frames by points by (x, y), with NaN where a point has no position."""
        labelled = np.isfinite(points[..., 0])
        enough = labelled.sum(axis=1) >= MIN_POINTS
        points, labelled = points[enough][:MAX_FRAMES], labelled[enough][:MAX_FRAMES]
        if len(points) < 2:
            return cls.anything(points.shape[1])
        # The limit comes from placements that the Gaussian was not fitted to, so it is wide when labels are few.
        misfits = []
        for fold in np.array_split(np.arange(len(points)), min(len(points), 10)):
            rest = cls(_covariance(np.delete(points, fold, axis=0)), 0.0)
            misfits += [rest.misfits(points[frame], labelled[frame]).max() for frame in fold]
        return cls(_covariance(points), max(MARGIN * float(np.quantile(misfits, 0.95)), MIN_LIMIT))

    def subset(self, seen: Flags) -> Subset:
        return self._subsets(seen.tobytes())

    def misfits(self, points: Floats, seen: Flags) -> Floats:
        """How far each seen point lies from where the others put it, in standard deviations. Takes batches too."""
        misfits = np.zeros(points.shape[:-1])
        if seen.sum() >= MIN_POINTS:
            subset = self.subset(seen)
            z = as_complex(points[..., seen, :])
            z = z - z.mean(axis=-1, keepdims=True)
            size = np.sqrt(z.var(axis=-1, keepdims=True) / subset.spread) + 1e-9
            misfits[..., seen] = np.abs(z @ subset.precision.T) / np.sqrt(subset.precision.diagonal().real) / size
        return misfits

    def allows(self, points: Floats, seen: Flags) -> bool:
        return bool(self.misfits(points, seen).max() <= self.limit)

    def complete(self, points: Floats, seen: Flags) -> Floats:
        """Predict the positions of the points that are not seen from those that are."""
        if seen.sum() < 2:
            return points
        z = as_complex(points[seen])
        guess = self.subset(seen).others @ (z - z.mean()) + z.mean()
        return np.where(seen[:, None], points, np.column_stack([guess.real, guess.imag]))

    def _subset(self, key: bytes) -> Subset:
        seen = np.frombuffer(key, bool)
        own = self.covariance[seen][:, seen]
        precision = np.linalg.inv(own + POSITION_VARIANCE)
        spread = float((own.diagonal().mean() - own.mean()).real)
        return Subset(precision, spread, (self.covariance[:, seen] + POSITION_VARIANCE) @ precision)


def _covariance(points: Floats) -> Complex:
    """Expectation-maximisation: guess the points that have no label, fit to those guesses, and repeat."""
    count, labelled = points.shape[1], np.isfinite(points[..., 0])
    covariance: Complex = np.eye(count, dtype=complex)
    for _ in range(1 if labelled.all() else 12):
        model, total = Placements(covariance, 0.0), np.zeros_like(covariance)
        precision = model.subset(np.ones(count, bool)).precision
        for placement, seen in zip(points, labelled, strict=True):
            z = as_complex(model.complete(placement, seen))
            z = (z - z.mean()) / (z.std() + 1e-9)
            total += np.outer(z, z.conj())
            total[np.ix_(~seen, ~seen)] += np.linalg.inv(precision[np.ix_(~seen, ~seen)])  # the guesses' variance
        covariance = (total + total.conj().T) / (2 * len(points)) + 1e-5 * np.eye(count)
    return covariance + LABEL_NOISE**2 * np.eye(count, dtype=complex)
