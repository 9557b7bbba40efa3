"""Which features move together."""

from collections.abc import Sequence

import numpy as np

from wagonwatch.core.events.batch import Floats
from wagonwatch.offline.insight.dependence import value_grid

_CATEGORIES = 8
_LEAST_ROWS = 30


def ranks(rows: Floats) -> Floats:
    """Each value's place in its column, from -0.5 to 0.5. Equal values share one, and NaN stays."""
    places = np.full(rows.shape, np.nan)
    for j, column in enumerate(rows.T):
        there = ~np.isnan(column)
        _, which, counts = np.unique(column[there], return_inverse=True, return_counts=True)
        places[there, j] = (counts.cumsum() - counts / 2)[which] / max(len(which), 1) - 0.5
    return places


def associations(rows: Floats, categorical: Sequence[bool]) -> Floats:
    """The size of each pair's rank correlation, over the rows that have both, and 0 on the diagonal.

    A categorical feature counts by whichever of its commonest categories is the most correlated.
    """
    parts = [
        column[:, None] == value_grid(column, _CATEGORIES, categorical=True) if category else column[:, None]
        for column, category in zip(rows.T, categorical, strict=True)
    ]
    places = ranks(np.hstack(parts, dtype=float))
    there = (~np.isnan(places)).astype(float)
    places = np.nan_to_num(places)
    count = there.T @ there
    with np.errstate(all="ignore"):
        mean = places.T @ there / count
        variance = (places**2).T @ there / count - mean**2
        size = np.abs(places.T @ places / count - mean * mean.T) / np.sqrt(variance * variance.T)
    size = np.where((count >= _LEAST_ROWS) & (np.minimum(variance, variance.T) > 1e-12), size, 0)
    widths = [part.shape[-1] for part in parts]
    starts = np.cumsum([0, *widths[:-1]])
    largest: Floats = np.maximum.reduceat(np.maximum.reduceat(size, starts, axis=0), starts, axis=1)
    np.fill_diagonal(largest, 0)
    return largest
