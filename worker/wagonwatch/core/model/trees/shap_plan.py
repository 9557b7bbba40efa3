"""Everything about a forest's TreeSHAP that does not depend on the row, worked out once."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.typing import NDArray

from wagonwatch.core.model.trees.forest import Forest
from wagonwatch.core.model.trees.shap_kernel import (
    ACROSS,
    ACTION_BITS,
    DOWN,
    NODE,
    TREE,
    TWO_LEAVES,
    UP_NO_LEAF,
    UP_ONE_LEAF,
)

# The kernel reads which way a row went from the sign of its pull, so an empty leaf keeps a trace of a share.
_LEAST_SHARE = 1e-30
# In a feature's last split on a path, the index of the product of its shares.
_COVER = 2


class ShapPlan(NamedTuple):
    """The model arguments of `explain_rows`."""

    columns: NDArray[Any]
    bitsets: NDArray[np.uint32]
    trees: NDArray[Any]
    steps: NDArray[np.int64]
    nodes: NDArray[Any]
    curves: NDArray[np.float64]
    levels: int
    stack: int  # Entries that the stack of reaches needs, and that of means.
    base_value: float


@dataclass
class _Traversal:
    """The trees in depth-first order. A visit is a split, its level, and its feature's previous split."""

    steps: list[int] = field(default_factory=list)
    trees: list[tuple[int, int, int]] = field(default_factory=list)
    visits: list[tuple[int, int, int, float, float]] = field(default_factory=list)


def plan(forest: Forest) -> ShapPlan:
    splits = forest.splits
    sizes = np.diff(forest.roots)
    children, values = splits["children"], splits["values"]
    children = np.where(children > 0, children + np.repeat(forest.roots[:-1], sizes)[:, None], 0)
    shares, means = _shares_and_means(children, forest.leaf_counts, values)
    swapped = children[:, 0] == 0
    children, shares, values = (np.where(swapped[:, None], a[:, ::-1], a) for a in (children, shares, values))
    features = forest.columns["feature"][splits["column"]]

    traversal = _traverse(forest.roots[:-1].tolist(), children, shares, features.tolist())
    trees = np.array(traversal.trees, TREE)
    order, level, earlier_level, earlier_sign, cover = np.array(traversal.visits).reshape(-1, 5).T
    nodes = np.zeros(len(splits), NODE)
    for name in ("threshold", "column", "bitset_start", "bitset_end"):
        nodes[name] = splits[name]
    nodes["feature"] = features
    nodes["share"] = shares[:, 0]
    nodes["first_value"], nodes["second_value"] = values.T
    nodes["pull_left"] = np.where(swapped, -shares[:, 0], shares[:, 1])
    nodes["pull_right"] = np.where(swapped, shares[:, 1], -shares[:, 0])
    nodes = nodes[order.astype(int)]
    nodes["level"] = level
    nodes["earlier_level"] = earlier_level
    nodes["earlier_sign"] = earlier_sign
    points = np.repeat(trees["points"], sizes)
    curves, nodes["curve"] = _curves(points, cover)
    return ShapPlan(
        forest.columns,
        forest.bitsets,
        trees,
        np.array(traversal.steps, np.int64),
        nodes,
        curves,
        levels=int(level.max(initial=0)),
        stack=int(((level + 1) * points).max(initial=0)),
        base_value=math.fsum([forest.constant, *(means[root] for root in forest.roots[:-1])]),
    )


def _shares_and_means(
    children: Any, leaf_counts: Any, values: Any
) -> tuple[NDArray[np.float64], list[float]]:
    """Each child's part of its split's training rows (half, if there were none), and each split's mean."""
    lefts, rights = children.T.tolist()
    left_counts, right_counts = leaf_counts.T.tolist()
    left_values, right_values = values.T.tolist()
    counts, means = [0.0] * len(lefts), [0.0] * len(lefts)  # Entry 0 stands in for leaves: it is set last.
    for node in reversed(range(len(lefts))):
        left = left_counts[node] = left_counts[node] + counts[lefts[node]]
        right = right_counts[node] = right_counts[node] + counts[rights[node]]
        counts[node] = left + right
        share = left / (left + right) if left + right else 0.5
        left, right = left_values[node] + means[lefts[node]], right_values[node] + means[rights[node]]
        means[node] = right + share * (left - right)
    sides = np.array([left_counts, right_counts]).T
    sides[~sides.any(axis=1)] = 1
    return np.maximum(sides / sides.sum(axis=1, keepdims=True), _LEAST_SHARE), means


def _traverse(roots: list[int], children: Any, shares: Any, features: list[int]) -> _Traversal:
    """Walk the trees without recursion, since one may be thousands of splits deep."""
    firsts, seconds = children.T.tolist()
    first_shares, second_shares = shares.T.tolist()
    traversal = _Traversal()
    steps, visits = traversal.steps, traversal.visits
    unsplit = (0, 1.0, 1.0)
    # For each feature, its last split on the path: level, side, and the product of the feature's shares.
    last = dict.fromkeys(features, unsplit)
    for root in roots:
        first_step = len(steps)
        most_distinct = 0
        path: list[tuple[int, int, int, tuple[int, float, float], int]] = []
        node = root
        distinct = 0
        while True:
            earlier = last[features[node]]
            step = len(visits) << ACTION_BITS
            level = len(path) + 1
            visits.append((node, level, *earlier))
            distinct += earlier is unsplit
            if firsts[node]:
                steps.append(step | DOWN)
                path.append((ACROSS if seconds[node] else UP_ONE_LEAF, node, step, earlier, distinct))
                last[features[node]] = (level, 1.0, earlier[_COVER] * first_shares[node])
                node = firsts[node]
                continue
            steps.append(step | TWO_LEAVES)
            most_distinct = max(most_distinct, distinct)
            while path:
                action, node, step, earlier, distinct = path.pop()
                steps.append(step | action)
                if action == ACROSS:
                    path.append((UP_NO_LEAF, node, step, earlier, distinct))
                    last[features[node]] = (len(path), -1.0, earlier[_COVER] * second_shares[node])
                    node = seconds[node]
                    break
                last[features[node]] = earlier
            else:
                break
        # With d features on a path the integrand has degree d − 1, which ⌈d/2⌉ points integrate exactly.
        traversal.trees.append((first_step, len(steps), (most_distinct + 1) // 2))
    return traversal


def _curves(points: NDArray[np.int64], cover: Any) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Tabulate known(t) = t / (t + cover · (1 − t)) and its weighted slope, and say where each node's start.

    `cover` is the product of the shares of the node's feature above it. Most are 1, and share one curve.
    """
    tables = [np.zeros((0, 2))]
    starts = np.zeros(len(points), np.int64)
    size = 0
    for count in np.unique(points).tolist():
        mine = np.flatnonzero(points == count)
        own = cover[mine] < 1
        covers = np.concatenate([[1.0], cover[mine][own]])[:, None]
        abscissae, weights = leggauss(count)
        t = (abscissae + 1) / 2
        whole = t + covers * (1 - t)
        tables.append(np.stack([t / whole, weights / 2 * covers / whole**2], axis=2).reshape(-1, 2))
        starts[mine] = size + count * np.cumsum(own) * own
        size += len(tables[-1])
    return np.concatenate(tables), starts
