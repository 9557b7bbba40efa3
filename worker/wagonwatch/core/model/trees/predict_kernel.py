"""LightGBM's split rules, and the sum of the leaves that a row reaches."""

import math
from typing import Any

import numpy as np

from wagonwatch.core.compiled.jit import helper, kernel
from wagonwatch.core.model.trees.simd import (
    WIDE,
    first_lane,
    floats,
    in_set,
    integers,
    shelf,
    where,
    zeros,
)

# A column is a feature with one rule for missing values already applied, so that a numeric split is a bare
# `value <= threshold`: what must go left reads -inf, and what must go right reads NaN.
COLUMN = np.dtype([("feature", "i4"), ("categorical", "i4"), ("if_nan", "f8"), ("if_zero", "f8")])

# Children, left then right, count from the tree's root; 0 stands for a leaf. An inner child's value is 0.
# A categorical split owns the rows `first_word:last_word` of the forest's bit sets, and at least one.
SPLIT = np.dtype(
    [
        ("threshold", "f8"),
        ("values", "f8", 2),
        ("children", "i4", 2),
        ("column", "i4"),
        ("first_word", "i4"),
        ("last_word", "i4"),
    ],
    align=True,
)

_ZERO = float(np.float32(1e-35))  # LightGBM reads anything up to this size as 0.
_NO_CATEGORY = -1.0
_BELOW_ZERO, _LAST_CODE = math.nextafter(-_ZERO, -1), math.nextafter(2.0**31, 0)


@helper(_nrt=False)
def read_rows(values: Any, columns: Any, rows: Any, start: int, count: int) -> None:
    """Put `count` rows into the lanes of `values`, which has one entry for each column."""
    for index in range(len(columns)):
        lanes, feature = floats(values + index), np.uintp(columns[index].feature)
        values[index] = 0.0
        for lane in range(count):
            lanes[lane] = rows[np.uintp(start + lane), feature]
    # NaN fails every comparison.
    for index in range(len(columns)):
        column, value = columns[index], values[index]
        if column.categorical:
            values[index] = where(value > -1.0, where(value <= _LAST_CODE, value, _NO_CATEGORY), _NO_CATEGORY)
        else:
            small = where(value <= _BELOW_ZERO, value, where(value <= _ZERO, column.if_zero, column.if_nan))
            values[index] = where(value > _ZERO, value, small)


@helper(_nrt=False, inline="always")
def goes_left(values: Any, split: Any, words: Any) -> Any:
    value = values[split.column]
    if split.last_word:  # Joining the branches on floats is faster than joining them on masks.
        value = where(in_set(value, words, split.first_word, split.last_word), -np.inf, np.nan)
    return value <= split.threshold


@helper(_nrt=False)
def _sweep(values: Any, below: Any, splits: Any, roots: Any, words: Any) -> None:
    """Decide every split for all lanes, from the leaves up. The sums end in `below[0]`."""
    total = zeros(values)
    for tree in range(len(roots) - 1):
        root = roots[tree]
        below[0] = 0.0  # What a leaf child reads, until the root takes its place.
        for node in range(roots[tree + 1] - root - 1, -1, -1):
            split = splits[np.uintp(root + node)]
            left = below[split.children[0]] + split.values[0]
            right = below[split.children[1]] + split.values[1]
            below[node] = where(goes_left(values, split, words), left, right)
        total = total + below[0]
    below[0] = total


@helper(_nrt=False)
def _walk(values: Any, leaves: Any, splits: Any, roots: Any, words: Any) -> float:
    """Follow one row down all trees, a level at a time, so that no tree waits for another's loads."""
    trees = len(roots) - 1
    open_trees, open_splits = integers(leaves + trees), integers(leaves + 2 * trees)
    for tree in range(trees):
        open_trees[tree], open_splits[tree] = tree, roots[tree]
    remaining = trees
    while remaining:
        kept = 0
        for index in range(remaining):
            tree, split = open_trees[index], splits[np.uintp(open_splits[index])]
            side = np.uintp(not first_lane(goes_left(values, split, words)))
            child = split.children[side]
            leaves[tree] = split.values[side]
            open_trees[kept], open_splits[kept] = tree, roots[np.uintp(tree)] + child
            kept += child != 0
        remaining = kept
    total = 0.0
    for tree in range(trees):
        total += floats(leaves)[tree]
    return total


@kernel(_nrt=False)
def sum_leaves(
    rows: Any,
    columns: Any,
    splits: Any,
    roots: Any,
    words: Any,
    constant: float,
    sweep_from: int,
    scratch: Any,
    out: Any,
) -> None:
    """Both ways add the same leaves in the same order, so the choice between them changes no bit."""
    start = 0
    while start < len(rows):
        count = min(len(rows) - start, WIDE)
        if count >= sweep_from:
            values = shelf(scratch, WIDE)
            below = values + len(columns)
            read_rows(values, columns, rows, start, count)
            _sweep(values, below, splits, roots, words)
            for lane in range(count):
                out[start + lane] = floats(below)[lane] + constant
        else:
            count = 1
            row = shelf(scratch, 1)
            read_rows(row, columns, rows, start, count)
            out[start] = _walk(row, row + len(columns), splits, roots, words) + constant
        start += count
