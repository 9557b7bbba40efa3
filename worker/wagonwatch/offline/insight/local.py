"""One row explained against a background sample, through predictions alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.events.batch import Floats
from wagonwatch.offline.insight.dependence import Predict

_NEIGHBOURS = 8000
_SWAPPED = 0.25
_RIDGE = 1e-3


class LocalFit(NamedTuple):
    """A linear model near one row: `base` for the average background row, plus `effects` for this one."""

    base: float
    effects: Floats
    # Weighted R², on neighbours that were not fitted.
    fit: float


def differs(row: Floats, others: Floats) -> NDArray[np.bool_]:
    return np.asarray((others != row) & ~(np.isnan(others) & np.isnan(row)))


def mean_with(predict: Predict, row: Floats, background: Floats, kept: NDArray[np.bool_]) -> Floats:
    """For each line of `kept`, the background's mean prediction with those features set to the row's."""
    return np.array([predict(np.where(line, row, background)).mean() for line in kept])


def lime(predict: Predict, row: Floats, background: Floats) -> LocalFit:
    """Neighbours take a few values each from the background, and count for more the fewer they take.

    No value is ever computed, so categories and missing values need no special care.
    """
    random = np.random.default_rng(0)
    drawn = np.take_along_axis(background, random.integers(len(background), size=(_NEIGHBOURS, len(row))), 0)
    swapped = (random.random(drawn.shape) < _SWAPPED) & differs(row, drawn)
    scores = predict(np.where(swapped, drawn, row))
    nearness = np.exp(-swapped.mean(axis=1) / _SWAPPED)
    design = np.column_stack([np.ones(_NEIGHBOURS), -1.0 * swapped])
    fitted = np.arange(_NEIGHBOURS) % 4 > 0
    weighted = design[fitted].T * nearness[fitted]
    penalty = np.diag(np.append(0, np.full(len(row), _RIDGE)))
    solution = np.linalg.solve(weighted @ design[fitted] + penalty, weighted @ scores[fitted])
    scores = scores[~fitted]
    guesses = design[~fitted] @ solution
    nearness = nearness[~fitted]
    spread = np.average((scores - np.average(scores, weights=nearness)) ** 2, weights=nearness)
    error = np.average((scores - guesses) ** 2, weights=nearness)
    fit = 1 - error / spread if spread > 1e-20 else 1.0
    # A value that nearly every wagon shares sets this one apart very little, whatever its weight.
    effects = solution[1:] * differs(row, background).mean(axis=0)
    return LocalFit(float(solution[0] - effects.sum()), effects, float(fit))
