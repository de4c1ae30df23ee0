"""How well scores rank attempts."""

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from cellsense.core.errors import InputError


def ranking(scores: NDArray[np.float64], success: NDArray[np.bool_]) -> dict[str, float]:
    """`best_tenth` is the success rate among the best-scored tenth."""
    if success.all() or not success.any():
        raise InputError(f"{success.sum()} of the {len(success)} attempts to score succeeded; expected both outcomes")
    best = np.argsort(-scores, kind="stable")[: max(1, len(scores) // 10)]
    return {"auc": round(float(roc_auc_score(success, scores)), 4), "best_tenth": round(float(success[best].mean()), 4)}
