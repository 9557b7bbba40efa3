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
    lane_pointer,
    where,
    zeros,
)

# A column is a feature with one rule for missing values already applied, so that a numeric split is a bare
# `value <= threshold`: what must go left reads -inf, and what must go right reads NaN.
COLUMN = np.dtype([("feature", "i4"), ("categorical", "i4"), ("if_nan", "f8"), ("if_zero", "f8")])

# Children, left then right, count from the tree's root; 0 stands for a leaf. An inner child's value is 0.
# A categorical split owns the rows `bitset_start:bitset_end` of the forest's bit sets, and at least one.
SPLIT = np.dtype(
    [
        ("threshold", "f8"),
        ("values", "f8", 2),
        ("children", "i4", 2),
        ("column", "i4"),
        ("bitset_start", "i4"),
        ("bitset_end", "i4"),
    ],
    align=True,
)

_ZERO = float(np.float32(1e-35))  # LightGBM reads anything up to this size as 0.
_NO_CATEGORY = -1.0
_BELOW_ZERO = math.nextafter(-_ZERO, -1)
_LAST_CODE = math.nextafter(2.0**31, 0)


@helper(_nrt=False)
def read_rows(values: Any, columns: Any, rows: Any, start: int, count: int) -> None:
    """Put `count` rows into the lanes of `values`, which has one entry for each column."""
    for index in range(len(columns)):
        lanes = floats(values + index)
        feature = np.uintp(columns[index].feature)
        values[index] = 0.0
        for lane in range(count):
            lanes[lane] = rows[np.uintp(start + lane), feature]
    # NaN fails every comparison.
    for index in range(len(columns)):
        column = columns[index]
        value = values[index]
        if column.categorical:
            values[index] = where(value > -1.0, where(value <= _LAST_CODE, value, _NO_CATEGORY), _NO_CATEGORY)
        else:
            small = where(value <= _BELOW_ZERO, value, where(value <= _ZERO, column.if_zero, column.if_nan))
            values[index] = where(value > _ZERO, value, small)


@helper(_nrt=False, inline="always")
def goes_left(values: Any, split: Any, bitsets: Any) -> Any:
    value = values[split.column]
    if split.bitset_end:  # Joining the branches on floats is faster than joining them on masks.
        value = where(in_set(value, bitsets, split.bitset_start, split.bitset_end), -np.inf, np.nan)
    return value <= split.threshold


@helper(_nrt=False)
def _decide_all_splits(values: Any, below: Any, splits: Any, roots: Any, bitsets: Any) -> None:
    """Decide every split for all lanes, from the leaves up. The sums end in `below[0]`."""
    total = zeros(values)
    for tree in range(len(roots) - 1):
        root = roots[tree]
        below[0] = 0.0  # What a leaf child reads, until the root takes its place.
        for node in range(roots[tree + 1] - root - 1, -1, -1):
            split = splits[np.uintp(root + node)]
            left = below[split.children[0]] + split.values[0]
            right = below[split.children[1]] + split.values[1]
            below[node] = where(goes_left(values, split, bitsets), left, right)
        total = total + below[0]
    below[0] = total


@helper(_nrt=False)
def _walk(values: Any, leaves: Any, splits: Any, roots: Any, bitsets: Any) -> float:
    """Follow one row down all trees, a level at a time, so that no tree waits for another's loads."""
    trees = len(roots) - 1
    open_trees = integers(leaves + trees)
    open_splits = integers(leaves + 2 * trees)
    for tree in range(trees):
        open_trees[tree] = tree
        open_splits[tree] = roots[tree]
    remaining = trees
    while remaining:
        kept = 0
        for index in range(remaining):
            tree = open_trees[index]
            split = splits[np.uintp(open_splits[index])]
            side = np.uintp(not first_lane(goes_left(values, split, bitsets)))
            child = split.children[side]
            leaves[tree] = split.values[side]
            open_trees[kept] = tree
            open_splits[kept] = roots[np.uintp(tree)] + child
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
    bitsets: Any,
    constant: float,
    all_splits_from: int,
    scratch: Any,
    out: Any,
) -> None:
    """Both ways add the same leaves in the same order, so the choice between them changes no bit."""
    start = 0
    while start < len(rows):
        count = min(len(rows) - start, WIDE)
        if count >= all_splits_from:
            values = lane_pointer(scratch, WIDE)
            below = values + len(columns)
            read_rows(values, columns, rows, start, count)
            _decide_all_splits(values, below, splits, roots, bitsets)
            for lane in range(count):
                out[start + lane] = floats(below)[lane] + constant
        else:
            count = 1
            row = lane_pointer(scratch, 1)
            read_rows(row, columns, rows, start, count)
            out[start] = _walk(row, row + len(columns), splits, roots, bitsets) + constant
        start += count
