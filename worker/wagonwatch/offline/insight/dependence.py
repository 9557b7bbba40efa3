"""Partial dependence (PDP) and individual conditional expectation (ICE)."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from wagonwatch.core.events.batch import Floats

# From rows of features to one number each, such as `RiskModel.risk` or `RiskModel.log_odds`.
Predict = Callable[[Floats], Floats]

_CHUNK_CELLS = 200_000
_TAIL = 0.01


def value_grid(column: Floats, points: int = 20, *, categorical: bool = False) -> Floats:
    """Values that occur: the commonest categories (NaN among them), or quantiles less the far tails."""
    if categorical:
        keys, counts = np.unique(column, return_counts=True)
        return keys[np.argsort(-counts, kind="stable")[:points]]
    given = column[~np.isnan(column)]
    distinct = np.unique(given)
    if len(distinct) <= points:
        return distinct
    shares = np.linspace(_TAIL, 1 - _TAIL, points)
    grid = np.unique(np.quantile(given, shares, method="nearest"))
    if len(grid) <= points // 2:
        # One value fills most of the quantiles, so the other values get some of their own.
        others = given[given != np.quantile(given, 0.5, method="nearest")]
        shares = np.linspace(_TAIL, 1 - _TAIL, points - len(grid))
        grid = np.union1d(grid, np.quantile(others, shares, method="nearest"))
    return grid


def ice(predict: Predict, rows: Floats, column: int, grid: ArrayLike) -> Floats:
    """A curve for each row, as `column` takes each value of `grid`. Their mean is the PDP."""
    return _sweep(predict, np.atleast_2d(rows), [column], np.asarray(grid, float)[:, None])


def pair_dependence(
    predict: Predict, rows: Floats, columns: Sequence[int], grids: Sequence[Floats]
) -> Floats:
    """The PDP of two features, with a row for each value of the first."""
    settings = np.stack(np.meshgrid(*grids, indexing="ij"), axis=-1)
    means: Floats = _sweep(predict, rows, columns, settings.reshape(-1, 2)).mean(axis=0)
    return means.reshape(settings.shape[:2])


def predict_with(predict: Predict, rows: Floats, columns: Sequence[int], given: Sequence[Floats]) -> Floats:
    """Predictions with each row's own new value in each of `columns`."""
    _, width = rows.shape
    out = np.empty(len(rows))
    step = _CHUNK_CELLS // width + 1
    for start in range(0, len(rows), step):
        chunk = slice(start, start + step)
        changed = rows[chunk].copy()
        for column, values in zip(columns, given, strict=True):
            changed[:, column] = values[chunk]
        out[chunk] = predict(changed)
    return out


def _sweep(predict: Predict, rows: Floats, columns: Sequence[int], settings: Floats) -> Floats:
    """A prediction for every row under every line of `settings`, which gives the values of `columns`."""
    _, width = rows.shape
    out = np.empty((len(rows), len(settings)))
    step = _CHUNK_CELLS // max(rows.size, 1) + 1
    for start in range(0, len(settings), step):
        some = settings[start : start + step]
        changed = np.repeat(rows[:, None], len(some), axis=1)
        changed[:, :, list(columns)] = some
        out[:, start : start + step] = predict(changed.reshape(-1, width)).reshape(-1, len(some))
    return out
