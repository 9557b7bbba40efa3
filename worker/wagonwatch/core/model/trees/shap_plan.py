"""Everything about a forest's TreeSHAP that does not depend on the row, worked out once.

The work goes a level at a time through all trees, without recursion: a tree may be thousands of splits deep.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.model.trees.forest import Forest
from wagonwatch.core.model.trees.grids import TABLE_WIDTH
from wagonwatch.core.model.trees.shap_kernel import (
    CURVE_ROWS,
    FEWEST_POINTS,
    MOST_POINTS,
    NODE,
    WALK,
    ShapPlan,
)
from wagonwatch.core.model.trees.simd import MEDIUM

# The kernel reads which way a row went from the sign of its pull, so an empty leaf keeps a trace of a share.
_LEAST_SHARE = 1e-30
# The values and sums of the rows that are explained together should stay in the second-level cache.
_FLOATS_AT_ONCE = 60_000
_MOST_ROWS_AT_ONCE = 256
_NONE = -1

_Floats = NDArray[np.float64]
_Integers = NDArray[np.int64]


@dataclass(frozen=True)
class _Children:
    """Each split's two children, the one with more splits first."""

    swapped: NDArray[np.bool_]  # Whether the first is the right one.
    splits: _Integers  # `_NONE` for a leaf.
    sizes: _Integers  # The splits in each.
    shares: _Floats  # Each one's part of the training rows; half, if there were none.
    means: _Floats


@dataclass(frozen=True)
class _Paths:
    """What each split gets from those above it."""

    parent: _Integers  # `_NONE` for a root.
    level: _Integers
    place: _Integers  # In depth-first order.
    finishes: _Integers  # The splits above that have nothing under them after this one's subtree.
    share: _Floats  # Its part of its parent's training rows.
    log_reach: _Floats  # Of its part of all training rows.
    origin: _Floats  # The leaf of the nearest split above that has one, or 0.


@dataclass(frozen=True)
class _Repeats:
    """How each split's feature, and the others, were used above it."""

    earlier_level: _Integers
    log_cover: _Floats  # Of the product of the shares that the path took at splits on this feature.
    distinct: _Integers  # The features on the path, this one's included.


def plan(forest: Forest) -> ShapPlan:
    roots = forest.roots[:-1]
    tree = np.repeat(np.arange(len(roots)), np.diff(forest.roots))
    below = forest.splits["children"]
    below = np.where(below > 0, below + roots[tree, None], _NONE)
    features = forest.columns["feature"][forest.splits["column"]]
    levels = _levels(roots, below)
    children = _children(forest, below, levels)
    paths = _paths(children, levels)
    repeats = _repeats(features, paths, levels)

    # With d features on a path the integrand has degree d − 1, which 0 and ⌊d/2⌋ points integrate exactly.
    points = np.maximum(np.maximum.reduceat(repeats.distinct, roots) // 2, FEWEST_POINTS)
    walks, table, curves = _walks(roots, points, tree, repeats)
    nodes = _nodes(forest, children, paths, repeats)
    nodes["feature"] = features
    nodes["curve"] = curves
    nodes["area_at_zero"] *= (_weight_at_zero(points) / _walk_count(points))[tree]

    feature_count = len(forest.feature_names)
    fitting = _FLOATS_AT_ONCE // (len(forest.columns) + feature_count)
    root_means = (children.shares * children.means)[roots].ravel()
    return ShapPlan(
        forest.columns,
        forest.bitsets,
        walks,
        np.searchsorted(walks["points"], np.arange(MOST_POINTS + 2)),
        nodes.take(np.argsort(paths.place)),
        table,
        feature_count,
        levels=len(levels) + 1,
        rows_at_once=min(MEDIUM * max(fitting // MEDIUM, 1), _MOST_ROWS_AT_ONCE),
        base_value=math.fsum([forest.constant, *root_means]),
    )


def _levels(roots: _Integers, below: _Integers) -> list[_Integers]:
    """The roots, then the splits that are their children, and so on."""
    levels = []
    splits = roots
    while len(splits):
        levels.append(splits)
        splits = below[splits]
        splits = splits[splits != _NONE]
    return levels


def _children(forest: Forest, below: _Integers, levels: list[_Integers]) -> _Children:
    counts = forest.leaf_counts.copy()
    means = forest.splits["values"].copy()
    sizes = np.zeros_like(below)
    shares = np.empty(below.shape)
    for splits in reversed(levels):
        rows, sides = np.nonzero(below[splits] != _NONE)
        inner = (splits[rows], sides)
        child = below[inner]
        counts[inner] = _both(counts[child])
        sizes[inner] = _both(sizes[child]) + 1
        means[inner] = _both(shares[child] * means[child])
        total = _both(counts[splits])[:, None]
        shares[splits] = np.where(total > 0, counts[splits] / np.maximum(total, 1), 0.5)
    shares = np.maximum(shares, _LEAST_SHARE)
    swapped = sizes[:, 0] < sizes[:, 1]
    in_order = [np.where(swapped[:, None], pairs[:, ::-1], pairs) for pairs in (below, sizes, shares, means)]
    return _Children(swapped, *in_order)


def _both(pairs: NDArray[Any]) -> Any:
    return pairs[:, 0] + pairs[:, 1]


def _paths(children: _Children, levels: list[_Integers]) -> _Paths:
    count = len(children.splits)
    paths = _Paths(
        parent=np.full(count, _NONE),
        level=np.ones(count, np.int64),
        place=np.arange(count),  # Right for the roots.
        finishes=np.zeros(count, np.int64),
        share=np.ones(count),
        log_reach=np.zeros(count),
        origin=np.zeros(count),
    )
    for splits in levels:
        rows, side = np.nonzero(children.splits[splits] != _NONE)
        parent = splits[rows]
        child = children.splits[parent, side]
        beside_leaf = children.splits[parent, 1] == _NONE
        is_second = side == 1
        paths.parent[child] = parent
        paths.level[child] = paths.level[parent] + 1
        paths.place[child] = paths.place[parent] + 1 + np.where(is_second, children.sizes[parent, 0], 0)
        paths.finishes[child] = np.where(is_second | beside_leaf, paths.finishes[parent] + 1, 0)
        paths.share[child] = children.shares[parent, side]
        paths.log_reach[child] = paths.log_reach[parent] + np.log(paths.share[child])
        paths.origin[child] = np.where(beside_leaf, children.means[parent, 1], paths.origin[parent])
    return paths


def _repeats(features: NDArray[Any], paths: _Paths, levels: list[_Integers]) -> _Repeats:
    # For each split, the child of the earlier split on its feature that the path goes through.
    through = np.full(len(features), _NONE)
    searching = climbed = np.flatnonzero(paths.parent != _NONE)
    while len(searching):
        above = paths.parent[climbed]
        found = features[above] == features[searching]
        through[searching[found]] = climbed[found]
        goes_on = ~found & (paths.parent[above] != _NONE)
        searching = searching[goes_on]
        climbed = above[goes_on]

    repeats = _Repeats(
        earlier_level=np.where(through == _NONE, 0, paths.level[through] - 1),
        log_cover=np.zeros(len(features)),
        distinct=np.ones(len(features), np.int64),
    )
    for splits in levels[1:]:
        is_new = through[splits] == _NONE
        repeats.distinct[splits] = repeats.distinct[paths.parent[splits]] + is_new
        repeated = splits[~is_new]
        child = through[repeated]
        repeats.log_cover[repeated] = repeats.log_cover[paths.parent[child]] + np.log(paths.share[child])
    return repeats


def _nodes(forest: Forest, children: _Children, paths: _Paths, repeats: _Repeats) -> NDArray[Any]:
    """The kernel's records, in the forest's order and without what depends on the quadrature points."""
    nodes = np.zeros(len(forest.splits), NODE)
    for name in ("threshold", "column", "bitset"):
        nodes[name] = forest.splits[name]
    leaves = np.count_nonzero(children.splits == _NONE, axis=1)
    first_share, second_share = children.shares.T
    first_mean, second_mean = children.means.T
    gap = first_mean - second_mean
    leaf = second_mean - paths.origin
    scale = np.where(leaves == 2, gap, 1.0)
    nodes["pull_left"] = scale * np.where(children.swapped, -first_share, second_share)
    nodes["pull_right"] = scale * np.where(children.swapped, second_share, -first_share)
    nodes["share"] = np.where(leaves == 2, leaf + first_share * gap, first_share)
    nodes["second_share"] = second_share
    nodes["leaf"] = leaf
    # The kernel finishes a split with the pull of its last inner child. That of two leaves holds the gap.
    gap_at_finish = np.choose(leaves, [-gap, gap, 1.0])
    # known'(0) is 1 / cover. Logarithms keep the ratio right where both its terms would underflow.
    nodes["area_at_zero"] = gap_at_finish * np.exp(paths.log_reach - repeats.log_cover)
    nodes["earlier_level"] = repeats.earlier_level
    nodes["parent"] = paths.place[paths.parent]
    nodes["leaves"] = leaves
    nodes["finishes"] = paths.finishes
    return nodes


def _walks(
    roots: _Integers, points: _Integers, tree: _Integers, repeats: _Repeats
) -> tuple[NDArray[Any], _Floats, _Integers]:
    """The walks by their points, the table of weights and curves, and each split's row among its curves.

    A curve is known(t) = t / (t + cover · (1 − t)) and its slope. A tree's first curve has a cover of 1.
    """
    is_repeat = repeats.earlier_level > 0
    has_curve = is_repeat.copy()
    has_curve[roots] = True
    curve = np.cumsum(has_curve) - 1
    walks = [np.zeros(0, WALK)]
    tables = [np.zeros((0, TABLE_WIDTH))]
    size = 0
    for count in np.unique(points).tolist():
        owners = np.flatnonzero(has_curve & (points[tree] == count))
        cover = np.exp(repeats.log_cover[owners])[:, None]
        its_roots = roots[points == count]
        for part in np.array_split(_radau_rule(count), _walk_count(count), axis=1):
            # Spare points have no weight.
            t = np.resize(part[0], TABLE_WIDTH)
            weights = np.pad(part[1], (0, TABLE_WIDTH - part.shape[1]))
            whole = cover + (1 - cover) * t
            curves = np.stack([t / whole, cover / whole**2], axis=1).reshape(-1, TABLE_WIDTH)
            some = np.zeros(len(its_roots), WALK)
            some["root"] = its_roots
            some["points"] = part.shape[1]
            some["weights"] = size
            some["curves"] = size + 1 + CURVE_ROWS * np.searchsorted(owners, its_roots)
            walks.append(some)
            tables += [weights[None], curves]
            size += 1 + len(curves)
    rows = CURVE_ROWS * np.where(is_repeat, curve - curve[roots[tree]], 0)
    return np.sort(np.concatenate(walks), order="points"), np.concatenate(tables), rows


def _walk_count(points: Any) -> Any:
    return (points + MOST_POINTS - 1) // MOST_POINTS


def _weight_at_zero(points: _Integers) -> _Floats:
    return 1 / (points + 1.0) ** 2


def _radau_rule(count: int) -> _Floats:
    """The points other than 0 of the Gauss-Radau rule on [0, 1], and their weights, as two rows.

    They are the Gauss points for the weight function t, which the Golub-Welsch method finds as eigenvalues.
    """
    k = np.arange(count)
    diagonal = (1 + 1 / ((2 * k + 1) * (2 * k + 3))) / 2
    beside = np.sqrt(k * (k + 1)) / (2 * k + 1) / 2
    t, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside[1:], -1))
    return np.array([t, vectors[0] ** 2 / (2 * t)])
