"""Exact path-dependent TreeSHAP by quadrature, for several rows and points in each instruction.

Let each feature be known with probability t. A row then leaves a split by a given child with probability

    chance = share + pull · known(t)

where `share` is that child's part of the training rows, and `known` the probability that the split's feature
is known, given the path so far. `pull` is 1 − share if the row's value leads there, −share if not, and 0 if
the value already left the path at an earlier split on that feature. The split adds to the feature's Shapley
value

    pull · ∫₀¹ reach · known'(t) · (mean of that child − mean of the other) dt

`reach` is the product of the chances above the split, and a child's mean is its expected leaf value. Reaches
flow down a tree and means flow up it, at all quadrature points at once. Three things shorten the work:

- At a feature's first split on a path, known(t) is t, and its slope is 1.
- One quadrature point is t = 0, where nothing is known. Its part of the integral is the same for all rows.
- Means are measured from the leaf of the nearest split above that has one. For that split, the mean of its
  other child is then already the difference between the two.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.jit import helper, kernel
from wagonwatch.core.model.trees.grids import (
    TABLE_WIDTH,
    at_points,
    grid_muladd,
    grid_pointer,
    sum_of_products,
)
from wagonwatch.core.model.trees.predict_kernel import goes_left, read_rows
from wagonwatch.core.model.trees.simd import (
    ALIGNMENT,
    MEDIUM,
    NARROW,
    align_stack,
    floats,
    lane_pointer,
    muladd,
    where,
    width_of,
)

# A tree's splits are in depth-first order, and a leaf is never the first child unless both are leaves. The
# pulls and `share` are those of the first child. A split of two leaves has them scaled and shifted, so that
# the formula for a chance gives its mean.
NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("pull_left", "f8"),
        ("pull_right", "f8"),
        ("share", "f8"),
        ("second_share", "f8"),
        ("leaf", "f8"),  # The second child's value.
        ("area_at_zero", "f8"),  # What t = 0 adds to the integral.
        ("column", "u4"),
        ("bitset", "u4"),
        ("feature", "u4"),
        ("earlier_level", "u4"),  # Of the nearest split above on the same feature, or 0. The root's is 1.
        ("curve", "u4"),  # Its first row among the walk's curves: 0 if there is no earlier split.
        ("parent", "u4"),
        ("leaves", "u4"),  # How many of its children are leaves.
        ("finishes", "u4"),  # How many splits above have this as the last split under them.
    ],
    align=True,
)

FEWEST_POINTS = 3
MOST_POINTS = 7  # With more, a wide grid and what it is combined with no longer fit the registers.
# One pass over a tree, at so many of its points. `weights` and `curves` are rows of the table.
WALK = np.dtype([("root", "u4"), ("points", "u4"), ("weights", "u4"), ("curves", "u4")])

# A curve's rows in the table: known(t) and known'(t).
CURVE_ROWS = 2
_KNOWN, _SLOPE = range(CURVE_ROWS)
# The grids that the stack keeps for each split on the path. Reaches include the quadrature weights.
_FRAME = 3
_REACH, _SLOPED_REACH, _FIRST_MEAN = range(_FRAME)


class ShapPlan(NamedTuple):
    """The model, as `explain_rows` takes it."""

    columns: NDArray[Any]
    bitsets: NDArray[np.uint32]
    walks: NDArray[Any]
    first_walks: NDArray[np.int64]  # Those of n points are walks[first_walks[n]:first_walks[n + 1]].
    nodes: NDArray[Any]
    table: NDArray[np.float64]
    features: int
    levels: int  # One more than the splits on the longest path.
    rows_at_once: int
    base_value: float


@helper(_nrt=False, forceinline=True)
def _may_repeat(node: Any, lanes: Any) -> Any:
    """Whether to allow for an earlier split on the feature. Where there is none, that changes no bit.

    For one row it costs less than a branch that the processor may guess wrong.
    """
    return width_of(lanes) == 1 or node.curve != 0


@helper(_nrt=False, inline="always")
def _walk(plan: Any, walk: Any, values: Any, sums: Any, pulls: Any, stack: Any) -> None:
    """Add one walk's contributions to the sums of one block of rows."""
    nodes = plan.nodes
    table = plan.table
    known = walk.curves + _KNOWN
    slope = walk.curves + _SLOPE
    frame = stack
    level = 1
    index = np.intp(walk.root)
    reach = at_points(stack, table, walk.weights)
    while True:
        node = nodes[np.uintp(index)]
        index += 1
        pull = where(goes_left(values, node, plan.bitsets), node.pull_left, node.pull_right)
        if _may_repeat(node, pulls):
            pull = where(pulls[node.earlier_level] > 0.0, pull, 0.0)
            frame[_SLOPED_REACH] = reach * at_points(stack, table, slope + node.curve)

        # Go down to the first child.
        if node.leaves < 2:
            pulls[level] = pull
            frame[_REACH] = reach
            reach = reach * grid_muladd(at_points(stack, table, known + node.curve), pull, node.share)
            frame = frame + _FRAME
            level += 1
            continue

        # Finish this split of two leaves.
        if _may_repeat(node, pulls):
            area = sum_of_products(frame[_SLOPED_REACH], 1.0)
        else:
            area = sum_of_products(reach, 1.0)
        sums[node.feature] = muladd(pull, area + node.area_at_zero, sums[node.feature])
        mean = grid_muladd(at_points(stack, table, known + node.curve), pull, node.share)

        # Go up, and finish each split that has nothing more under it.
        for _ in range(node.finishes):
            node = nodes[node.parent]
            frame = frame + -_FRAME
            level -= 1
            pull = pulls[level]
            sloped = _SLOPED_REACH if _may_repeat(node, pulls) else _REACH
            if node.leaves:
                area = sum_of_products(mean, frame[sloped])
                chance = grid_muladd(at_points(stack, table, known + node.curve), pull, node.share)
                mean = grid_muladd(mean, chance, node.leaf)
            else:
                gap = mean - frame[_FIRST_MEAN]
                area = sum_of_products(gap, frame[sloped])
                chance = grid_muladd(at_points(stack, table, known + node.curve), pull, node.second_share)
                mean = grid_muladd(gap, chance, frame[_FIRST_MEAN])
            sums[node.feature] = muladd(pull, area + node.area_at_zero, sums[node.feature])
        if level == 1:
            break

        # Go across to the second child of the split above, whose pull is the opposite of the first's.
        node = nodes[node.parent]
        above = frame + -_FRAME
        above[_FIRST_MEAN] = mean
        pull = pulls[level - 1] * -1.0
        pulls[level - 1] = pull
        chance = grid_muladd(at_points(stack, table, known + node.curve), pull, node.second_share)
        reach = above[_REACH] * chance


@helper(_nrt=False)
def _walk_all(plan: Any, points: int, stack: Any, pulls: Any, blocks: Any) -> None:
    """Make the walks that have `points` points.

    All blocks take a tree before any takes the next, so that the processor learns the tree's branches.
    """
    align_stack()
    first_block, block_count, block_size = blocks
    for index in range(plan.first_walks[points], plan.first_walks[points + 1]):
        for block in range(block_count):
            values = first_block + block * block_size
            _walk(plan, plan.walks[np.uintp(index)], values, values + len(plan.columns), pulls, stack)


def explain_scratch_size(plan: ShapPlan) -> int:
    """The floats that `explain_rows` needs: the pulls, the stack, and each row's values and sums."""
    path = plan.levels * (1 + _FRAME * TABLE_WIDTH)
    return path * MEDIUM + plan.rows_at_once * (len(plan.columns) + plan.features) + ALIGNMENT


@helper(_nrt=False, inline="always")
def _explain_together(pulls: Any, plan: Any, rows: Any, start: int, stop: int, out: Any) -> None:
    """Explain `rows[start:stop]` in blocks as wide as `pulls`."""
    columns = plan.columns
    features = plan.features
    width = width_of(pulls)
    stack = pulls + plan.levels
    first_block = stack + plan.levels * _FRAME * TABLE_WIDTH
    block_count = (stop - start + width - 1) // width
    block_size = len(columns) + features
    for block in range(block_count):
        values = first_block + block * block_size
        first_row = start + block * width
        read_rows(values, columns, rows, first_row, min(width, stop - first_row))
        for feature in range(features):
            values[len(columns) + feature] = 0.0

    pulls[0] = 1.0
    blocks = (first_block, block_count, block_size)
    # A grid stays in registers only if its size is a constant.
    _walk_all(plan, 3, grid_pointer(stack, 3), pulls, blocks)
    _walk_all(plan, 4, grid_pointer(stack, 4), pulls, blocks)
    _walk_all(plan, 5, grid_pointer(stack, 5), pulls, blocks)
    _walk_all(plan, 6, grid_pointer(stack, 6), pulls, blocks)
    _walk_all(plan, 7, grid_pointer(stack, 7), pulls, blocks)

    for row in range(stop - start):
        block, lane = divmod(row, width)
        sums = first_block + (block * block_size + len(columns))
        for feature in range(features):
            out[start + row, feature] = floats(sums + feature)[lane]
        out[start + row, features] = plan.base_value


@kernel(_nrt=False)
def explain_rows(plan: Any, rows: Any, scratch: Any, out: Any) -> None:
    """Explain the rows in wide blocks, and the last few in the narrowest block that holds them."""
    last_few = len(rows) % MEDIUM
    if last_few > NARROW:
        last_few = 0
    wide = len(rows) - last_few
    for start in range(0, wide, plan.rows_at_once):
        stop = min(start + plan.rows_at_once, wide)
        _explain_together(lane_pointer(scratch, MEDIUM), plan, rows, start, stop, out)
    if last_few > 1:
        _explain_together(lane_pointer(scratch, NARROW), plan, rows, wide, len(rows), out)
    elif last_few:
        _explain_together(lane_pointer(scratch, 1), plan, rows, wide, len(rows), out)
