"""Looking up an EBM's terms, row by row."""

import numpy as np

from wagonwatch.core.compiled.jit import kernel
from wagonwatch.core.events.batch import Floats, Ints

# The fields of a row of `axes`: a column, and the span of its cuts.
_COLUMN, _FIRST_CUT, _END_CUT = range(3)
# The fields of a row of `terms`. A term of a single feature names the same axis twice.
_FIRST_AXIS, _SECOND_AXIS, _FIRST_STRIDE, _SECOND_STRIDE, _FIRST_SCORE = range(5)


@kernel()
def look_up(rows: Floats, axes: Ints, cuts: Floats, terms: Ints, scores: Floats, out: Floats) -> None:
    """Add each term to its features' columns of `out`, or to its only column if it has just one."""
    bins = np.empty(len(axes), np.int64)
    by_feature = out.shape[1] > 1
    for i in range(len(rows)):
        for axis in range(len(axes)):
            value = rows[i, axes[axis, _COLUMN]]
            # A binary search with no branch to mispredict.
            low = axes[axis, _FIRST_CUT]
            size = axes[axis, _END_CUT] - low
            while size > 1:
                half = size >> 1
                low += half * (cuts[low + half - 1] <= value)
                size -= half
            if size:
                low += cuts[low] <= value
            bins[axis] = 0 if np.isnan(value) else 1 + low - axes[axis, _FIRST_CUT]
        total = 0.0
        for term in range(len(terms)):
            first, second = terms[term, _FIRST_AXIS], terms[term, _SECOND_AXIS]
            offset = bins[first] * terms[term, _FIRST_STRIDE] + bins[second] * terms[term, _SECOND_STRIDE]
            score = scores[terms[term, _FIRST_SCORE] + offset]
            if by_feature:
                out[i, axes[first, _COLUMN]] += score / 2
                out[i, axes[second, _COLUMN]] += score / 2
            total += score
        if not by_feature:
            out[i, 0] = total
