"""LightGBM's split rules, and the sum of the leaves that a row reaches."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.jit import helper, kernel
from wagonwatch.core.model.trees.simd import (
    ALIGNMENT,
    MEDIUM,
    WIDE,
    first_lane,
    floats,
    integers,
    lane_pointer,
    outside_set,
    where,
    width_of,
    zeros,
)

# A column is a feature with one rule for missing values already applied, so that a numeric split is a bare
# `value <= threshold`: what must go left reads -inf, and what must go right reads NaN.
COLUMN = np.dtype([("feature", "i4"), ("categorical", "i4"), ("if_nan", "f8"), ("if_zero", "f8")])

# Children, left then right, count from the tree's root; 0 stands for a leaf. An inner child's value is 0.
# A categorical split's `bitset` is its first row in the forest's bit sets, and its threshold is 0.
# A numeric split's `bitset` is 0.
SPLIT = np.dtype(
    [
        ("threshold", "f8"),
        ("values", "f8", 2),
        ("children", "i4", 2),
        ("column", "i4"),
        ("bitset", "u4"),
    ],
    align=True,
)


class SumPlan(NamedTuple):
    """The model, as `sum_leaves` takes it."""

    columns: NDArray[Any]
    splits: NDArray[Any]
    roots: NDArray[np.int64]
    bitsets: NDArray[np.uint32]
    constant: float
    all_splits_from: int  # The fewest rows for which `_decide_all_splits` beats `_walk`.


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
    if split.bitset:  # Joining the branches on floats is faster than joining them on masks.
        value = outside_set(value, bitsets, split.bitset)
    return value <= split.threshold


@helper(_nrt=False)
def _decide_all_splits(values: Any, plan: Any, rows: Any, start: int, count: int, out: Any) -> None:
    """Decide every split for all lanes, from the leaves up."""
    columns, splits, roots, bitsets, constant, _ = plan
    read_rows(values, columns, rows, start, count)
    below = values + len(columns)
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
    below[0] = total + constant
    for lane in range(count):
        out[start + lane] = floats(below)[lane]


@helper(_nrt=False)
def _walk(values: Any, plan: Any, rows: Any, row: int) -> float:
    """Follow one row down all trees, a level at a time, so that no tree waits for another's loads."""
    columns, splits, roots, bitsets, constant, _ = plan
    read_rows(values, columns, rows, row, width_of(values))
    leaves = values + len(columns)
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
    return float(total + constant)


def sum_scratch_size(plan: SumPlan) -> int:
    """The floats that `sum_leaves` needs: the values, and a tree's splits or three numbers for each tree."""
    largest_tree = int(np.diff(plan.roots).max(initial=1))
    return WIDE * len(plan.columns) + max(WIDE * largest_tree, 3 * len(plan.roots)) + ALIGNMENT


@kernel(_nrt=False)
def sum_leaves(plan: Any, rows: Any, scratch: Any, out: Any) -> None:
    """Both ways add the same leaves in the same order, so the choice between them changes no bit."""
    for start in range(0, len(rows), WIDE):
        count = min(len(rows) - start, WIDE)
        if count < plan.all_splits_from:
            for row in range(start, start + count):
                out[row] = _walk(lane_pointer(scratch, 1), plan, rows, row)
        elif count <= MEDIUM:
            _decide_all_splits(lane_pointer(scratch, MEDIUM), plan, rows, start, count, out)
        else:
            _decide_all_splits(lane_pointer(scratch, WIDE), plan, rows, start, count, out)
