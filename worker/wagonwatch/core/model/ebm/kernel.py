"""Looking up an EBM's terms, row by row."""

import numpy as np

from wagonwatch.core.compiled.jit import kernel
from wagonwatch.core.events.batch import Floats, Ints


@kernel()
def look_up(rows: Floats, axes: Ints, cuts: Floats, terms: Ints, scores: Floats, out: Floats) -> None:
    """Add each term to its features' columns of `out`, or to its only column if it has just one.

    An axis is a column and the span of its cuts. A term is two axes (the same twice for a single feature),
    the stride of the first and of the second, and where its scores start.
    """
    bins = np.empty(len(axes), np.int64)
    shared = out.shape[1] > 1
    for i in range(len(rows)):
        for a in range(len(axes)):
            value, low, size = rows[i, axes[a, 0]], axes[a, 1], axes[a, 2] - axes[a, 1]
            while size > 1:
                half = size >> 1
                low += half * (cuts[low + half - 1] <= value)
                size -= half
            if size:
                low += cuts[low] <= value
            bins[a] = 0 if np.isnan(value) else 1 + low - axes[a, 1]
        total = 0.0
        for t in range(len(terms)):
            first, second = terms[t, 0], terms[t, 1]
            score = scores[terms[t, 4] + bins[first] * terms[t, 2] + bins[second] * terms[t, 3]]
            if shared:
                out[i, axes[first, 0]] += score / 2
                out[i, axes[second, 0]] += score / 2
            total += score
        if not shared:
            out[i, 0] = total
