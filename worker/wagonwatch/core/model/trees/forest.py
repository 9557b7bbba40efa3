"""LightGBM's model text as flat arrays.

The kernels check no bounds, so every index in the text is checked here.
"""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.model.trees.predict_kernel import COLUMN, SPLIT
from wagonwatch.core.model.trees.simd import BITSET_COLUMNS

_Fields = dict[str, str]

_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_MISSING_SHIFT = 2  # The bits of `decision_type` from here up give the rule for missing values.
_MISSING_ZERO, _MISSING_NAN = 1, 2
_DECISION_TYPES = 16
_LARGEST_LEAF = 1e150  # Beyond this, sums of leaves could overflow.


@dataclass(frozen=True)
class Forest:
    """Trees whose leaves, with `constant`, add up to log-odds. A split comes before its children."""

    feature_names: tuple[str, ...]
    pandas_categories: list[list[Any]]
    sigmoid: float
    constant: float  # The trees that are a single leaf.
    columns: NDArray[Any]
    splits: NDArray[Any]
    roots: NDArray[np.int64]  # Tree i is splits[roots[i]:roots[i + 1]].
    bitsets: NDArray[np.uint32]
    leaf_counts: NDArray[np.float64]  # Training rows in each split's left and right leaf; 0 for no leaf.


def read_forest(text: str, sigmoid: float | None = None) -> Forest:
    """Parse what `Booster.model_to_string` wrote. `sigmoid` replaces the rounded one in the text."""
    if not isinstance(text, str):
        raise ValueError(f"Expected the text of a LightGBM model, not {type(text).__name__}.")
    body, end, tail = text.removeprefix("\ufeff").replace("\r\n", "\n").partition("\nend of trees")
    _require(body.startswith("tree\n"), "it does not start with the line 'tree'")
    _require(end, "it is cut short")
    header, *trees = (_fields(part) for part in body.split("\nTree="))
    try:
        names = tuple(header["feature_names"].split(" "))
        _require(header["version"] in ("v2", "v3", "v4"), f"its version, {header['version']}, is unknown")
        _require(len(names) == _numbers([header], "max_feature_idx", [1])[0] + 1, "features are miscounted")
        if "tree_sizes" in header:
            _require(len(header["tree_sizes"].split()) == len(trees), "trees are miscounted")
        stated = _sigmoid(header)
        sigmoid = stated if sigmoid is None else sigmoid
        scale = sigmoid / max(len(trees), 1) if "average_output" in header else sigmoid
        return Forest(names, _pandas_categories(tail), sigmoid, *_read_trees(trees, len(names), scale))
    except KeyError as missing:
        raise _damaged(f"a line {missing} is missing") from None


def _damaged(fault: str) -> ValueError:
    return ValueError(f"This is not a sound LightGBM model text: {fault}. Save the model again.")


def _require(condition: Any, fault: str) -> None:
    if not np.all(condition):
        raise _damaged(fault)


def _fields(part: str) -> _Fields:
    lines = [line.partition("=") for line in part.split("\n") if line]
    fields = {key: value for key, _, value in lines}
    _require(len(fields) == len(lines), "a line is repeated")
    return fields


def _numbers(parts: list[_Fields], key: str, sizes: Any, dtype: Any = np.int64) -> NDArray[Any]:
    """One line of every tree, end to end."""
    lines = [part[key].split() for part in parts]
    _require([len(line) for line in lines] == list(sizes), f"a line '{key}' has the wrong length")
    try:
        return np.array([number for line in lines for number in line], dtype)
    except (ValueError, OverflowError):
        raise _damaged(f"a line '{key}' holds something other than its numbers") from None


def _sigmoid(header: _Fields) -> float:
    name, _, options = header.get("objective", "custom").partition(" ")
    if name not in ("binary", "cross_entropy"):
        raise ValueError(
            f"The model's objective is '{name}', which does not give a binary probability. "
            "Train it with objective='binary' or 'cross_entropy'."
        )
    _require(header["num_class"] == header["num_tree_per_iteration"] == "1", "it has several classes")
    if name == "cross_entropy":
        return 1.0
    sigmoid = float(_numbers([{"sigmoid": options.removeprefix("sigmoid:")}], "sigmoid", [1], float)[0])
    _require(0 < sigmoid < _LARGEST_LEAF, "its sigmoid is out of range")
    return sigmoid


def _pandas_categories(tail: str) -> list[list[Any]]:
    found = re.search(r"^pandas_categorical:(.*)", tail, re.MULTILINE)
    try:
        categories = (json.loads(found[1]) if found else None) or []
    except (ValueError, RecursionError):
        categories = None
    if not isinstance(categories, list) or not all(isinstance(each, list) for each in categories):
        raise _damaged("its pandas categories cannot be read")
    return categories


def _read_trees(trees: list[_Fields], features: int, scale: float) -> tuple[float, Any, Any, Any, Any, Any]:
    if any(tree.get("is_linear", "0") != "0" for tree in trees):
        raise ValueError("TreeSHAP is not exact for linear trees. Train the model without linear_tree.")
    leaves = _numbers(trees, "num_leaves", [1] * len(trees))
    _require(leaves >= 1, "a tree has no leaf")
    values = _numbers(trees, "leaf_value", leaves, float)
    _require(np.abs(values) < _LARGEST_LEAF, "a leaf's value is out of range")
    values *= scale
    alone = np.repeat(leaves == 1, leaves)
    constant = math.fsum(values[alone])
    values = values[~alone]
    trees = [tree for tree, size in zip(trees, leaves, strict=True) if size > 1]
    leaves = leaves[leaves > 1]
    counts = _numbers(trees, "leaf_count", leaves)
    _require(counts >= 0, "a leaf's count is negative")

    sizes = leaves - 1
    roots = np.concatenate([[0], np.cumsum(sizes)])
    children = np.stack([_numbers(trees, key, sizes) for key in ("left_child", "right_child")], axis=1)
    leaf = _leaf_numbers(children, roots)
    splits = np.zeros(roots[-1], SPLIT)
    splits["children"] = np.maximum(children, 0)
    splits["values"] = np.where(children < 0, values[leaf], 0.0)
    splits["threshold"] = _numbers(trees, "threshold", sizes, float)
    _require(~np.isnan(splits["threshold"]), "a threshold is not a number")

    feature = _numbers(trees, "split_feature", sizes)
    decision = _numbers(trees, "decision_type", sizes)
    _require((feature >= 0) & (feature < features), "a split names an unknown feature")
    _require((decision >= 0) & (decision >> _MISSING_SHIFT <= _MISSING_NAN), "a split is of an unknown type")
    columns, splits["column"] = _columns(feature, decision)
    bitsets = _read_bitsets(trees, roots, splits, np.flatnonzero(decision & _CATEGORICAL))
    return constant, columns, splits, roots, bitsets, np.where(children < 0, counts[leaf], 0.0)


def _leaf_numbers(children: NDArray[np.int64], roots: NDArray[np.int64]) -> NDArray[np.int64]:
    """Check that the splits form trees, and number each leaf child across the forest."""
    sizes = np.diff(roots)
    tree = np.repeat(np.arange(len(sizes)), sizes)[:, None]
    root = roots[tree]
    size = sizes[tree]
    is_leaf = children < 0
    own = np.arange(len(children))[:, None] - root
    fault = "the splits of a tree do not form a tree"
    _require(np.where(is_leaf, ~children <= size, (children > own) & (children < size)), fault)
    leaf = np.where(is_leaf, root + tree + ~children, 0)
    _require(np.bincount(leaf[is_leaf]) <= 1, fault)
    _require(np.bincount((root + children)[~is_leaf]) <= 1, fault)
    return leaf


def _columns(feature: NDArray[np.int64], decision: NDArray[np.int64]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each pair of a feature and a rule for missing values that the splits use, and each split's pair."""
    rule = np.where(decision & _CATEGORICAL, _CATEGORICAL, np.where(decision >> _MISSING_SHIFT, decision, 0))
    pairs, column = np.unique(feature * _DECISION_TYPES + rule, return_inverse=True)
    columns = np.zeros(len(pairs), COLUMN)
    columns["feature"], rule = np.divmod(pairs, _DECISION_TYPES)
    default = np.where(rule & _DEFAULT_LEFT, -np.inf, np.nan)
    columns["categorical"] = rule & _CATEGORICAL
    columns["if_nan"] = np.where(rule >> _MISSING_SHIFT, default, 0.0)
    columns["if_zero"] = np.where(rule >> _MISSING_SHIFT == _MISSING_ZERO, default, 0.0)
    return columns, column


def _read_bitsets(trees: list[_Fields], roots: Any, splits: Any, categorical: Any) -> NDArray[np.uint32]:
    """Give each categorical split its rows of (lowest code, 32 bits, whether more rows follow).

    Empty rows are left out, so that large codes cost nothing.
    """
    bitsets = [(0, 0, False)]  # No set begins here: 0 marks a numeric split.
    owners = np.searchsorted(roots, categorical, side="right") - 1
    for owner, nodes in zip(*_groups(owners, categorical), strict=True):
        tree = [trees[owner]]
        sets = int(_numbers(tree, "num_cat", [1])[0])
        _require(sets > 0, "a split names an unknown set of categories")
        bounds = _numbers(tree, "cat_boundaries", [sets + 1])
        _require(bounds[0] == 0 and all(bounds[1:] >= bounds[:-1]), "sets of categories overlap")
        bits = _numbers(tree, "cat_threshold", [bounds[-1]], np.uint32)
        _require(
            np.isin(splits["threshold"][nodes], range(sets)), "a split names an unknown set of categories"
        )
        used = np.flatnonzero(bits)
        starts = []
        ends = np.searchsorted(used, bounds).tolist()
        for index in range(sets):
            mine = used[ends[index] : ends[index + 1]]
            found = list(zip(((mine - bounds[index]) * 32).tolist(), bits[mine].tolist(), strict=True))
            *others, last = found or [(0, 0)]
            starts.append(len(bitsets))
            bitsets += [(*row, True) for row in others]
            bitsets.append((*last, False))
        splits["bitset"][nodes] = np.array(starts)[splits["threshold"][nodes].astype(int)]
    splits["threshold"][categorical] = 0.0
    return np.array(bitsets, np.uint32).reshape(-1, BITSET_COLUMNS)


def _groups(keys: NDArray[Any], items: NDArray[Any]) -> tuple[NDArray[Any], list[NDArray[Any]]]:
    distinct, starts = np.unique(keys, return_index=True)
    return distinct, np.split(items, starts)[1:]
