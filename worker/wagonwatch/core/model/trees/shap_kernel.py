"""Exact path-dependent TreeSHAP by quadrature, with a row in each SIMD lane.

Let each feature be known with probability t. A row then leaves a split by its first child with probability

    p = share + pull · known(t)

where `share` is that child's part of the training rows, and `known` the chance that the split's feature is
known, given the path so far. `pull` is 1 − share if the row's value leads there, −share if not, and 0 if the
value already left the path at an earlier split on that feature. The split adds to the feature's Shapley value

    ∫₀¹ reach · pull · known'(t) · (mean of first child − mean of second child) dt

`reach` is the product of the probabilities above the split, and a child's mean is its expected leaf value.
Reaches flow down a tree and means flow up it, at each of the tree's quadrature points.
"""

from typing import Any

import numpy as np

from wagonwatch.core.compiled.jit import helper, kernel
from wagonwatch.core.model.trees.predict_kernel import goes_left, read_rows
from wagonwatch.core.model.trees.simd import (
    MEDIUM,
    NARROW,
    WIDE,
    floats,
    lane_pointer,
    muladd,
    where,
    width_of,
    zeros,
)

# A step of the walk over a tree is one of these actions, with a node's index in the bits above it:
#   TWO_LEAVES   deal with a split whose children are both leaves
#   DOWN         enter a split's first child
#   ACROSS       go from its first child to its second
#   UP_ONE_LEAF  finish a split that has one leaf, which is always its second child
#   UP_NO_LEAF   finish a split that has no leaf
TWO_LEAVES, DOWN, ACROSS, UP_ONE_LEAF, UP_NO_LEAF = range(5)
ACTION_BITS = 3
# The two columns of `curves`: known(t) and weight · known'(t).
_KNOWN, _SLOPE = range(2)

NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("pull_left", "f8"),
        ("pull_right", "f8"),
        ("share", "f8"),
        ("first_value", "f8"),
        ("second_value", "f8"),
        ("column", "i4"),
        ("bitset_start", "i4"),
        ("bitset_end", "i4"),
        ("feature", "i4"),
        ("level", "i4"),  # The root's is 1.
        ("earlier_level", "i4"),  # Of the nearest split above on the same feature, or 0.
        ("earlier_sign", "f4"),  # Of the pull there that leads here.
        ("curve", "u4"),  # Its first row in `curves`.
    ]
)

TREE = np.dtype([("first_step", "i8"), ("last_step", "i8"), ("points", "i8")])


@helper(_nrt=False)
def _explain_block(values: Any, model: Any, rows: Any, start: int, out: Any) -> int:
    """Explain as many rows from `start` on as `values` has lanes, and return where they end."""
    columns, bitsets, trees, steps, nodes, curves, levels, stack_size, base = model
    features = rows.shape[1]
    count = min(len(rows) - start, width_of(values))
    read_rows(values, columns, rows, start, count)
    sums = values + len(columns)
    pulls = sums + features
    reaches = pulls + (levels + 1)
    for feature in range(features):
        sums[feature] = 0.0
    pulls[0] = 1.0

    for index in range(len(trees)):
        tree = trees[index]
        points = tree.points
        reach = reaches  # Both are stacks, with `points` entries for each node.
        means = reaches + stack_size
        for point in range(points):
            reach[point] = 1.0
        for position in range(tree.first_step, tree.last_step):
            step = steps[np.uintp(position)]
            action = step & ((1 << ACTION_BITS) - 1)
            node = nodes[np.uintp(step >> ACTION_BITS)]
            curve = np.uintp(node.curve)
            share = node.share
            second = node.second_value
            area = zeros(values)

            if action <= DOWN:
                pull = where(goes_left(values, node, bitsets), node.pull_left, node.pull_right)
                pull = where(pulls[node.earlier_level] * np.float64(node.earlier_sign) > 0.0, pull, 0.0)
                if action == DOWN:
                    pulls[node.level] = pull
                    for point in range(points):
                        known = curves[curve + np.uintp(point), _KNOWN]
                        reach[points + point] = reach[point] * muladd(pull, known, share)
                    reach = reach + points
                    continue
                gap = node.first_value - second
                pull = pull * gap
                mean = second + share * gap
                means = means + points
                for point in range(points):
                    known = curves[curve + np.uintp(point), _KNOWN]
                    slope = curves[curve + np.uintp(point), _SLOPE]
                    area = muladd(reach[point], slope, area)
                    means[point] = muladd(pull, known, mean)
            elif action == ACROSS:
                for point in range(points):
                    reach[point] = reach[point - points] - reach[point]
                continue
            elif action == UP_ONE_LEAF:
                pull = pulls[node.level]
                reach = reach + -points
                for point in range(points):
                    known = curves[curve + np.uintp(point), _KNOWN]
                    slope = curves[curve + np.uintp(point), _SLOPE]
                    gaps = means[point] - second
                    area = muladd(reach[point] * gaps, slope, area)
                    means[point] = muladd(muladd(pull, known, share), gaps, second)
            else:
                pull = pulls[node.level]
                reach = reach + -points
                means = means + -points
                for point in range(points):
                    known = curves[curve + np.uintp(point), _KNOWN]
                    slope = curves[curve + np.uintp(point), _SLOPE]
                    seconds = means[points + point]
                    gaps = means[point] - seconds
                    area = muladd(reach[point] * gaps, slope, area)
                    means[point] = muladd(muladd(pull, known, share), gaps, seconds)
            sums[node.feature] = muladd(pull, area, sums[node.feature])

    for lane in range(count):
        for feature in range(features):
            out[start + lane, feature] = floats(sums + feature)[lane]
        out[start + lane, features] = base
    return start + count


@kernel(_nrt=False)
def explain_rows(rows: Any, scratch: Any, out: Any, *model: Any) -> None:
    start: Any = np.intp(0)  # A literal 0 would compile each block twice.
    while start < len(rows):
        if len(rows) - start > MEDIUM:
            start = _explain_block(lane_pointer(scratch, WIDE), model, rows, start, out)
        elif len(rows) - start > NARROW:
            start = _explain_block(lane_pointer(scratch, MEDIUM), model, rows, start, out)
        else:
            start = _explain_block(lane_pointer(scratch, NARROW), model, rows, start, out)
