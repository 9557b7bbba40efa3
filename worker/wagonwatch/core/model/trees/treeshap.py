"""Exact TreeSHAP and log-odds of a LightGBM model."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numba
import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.model.trees.forest import Forest, read_forest
from wagonwatch.core.model.trees.inputs import as_rows
from wagonwatch.core.model.trees.predict_kernel import SumPlan, sum_leaves, sum_scratch_size
from wagonwatch.core.model.trees.shap_kernel import explain_rows, explain_scratch_size
from wagonwatch.core.model.trees.shap_plan import plan

# Rows × splits in one kernel call: about a millisecond, so threads end together and Ctrl-C gets through.
_CHUNK_WORK = 1_000_000
_WHOLE_NUMBER = int | np.integer


def _with_fixed_types(kernel: Any) -> Callable[[Any, Any, Any, Any], None]:
    """Call a kernel without Numba's search for the version that fits, which can take longer than a row.

    Every call must pass the same types as the first. `as_rows` sees to that for the rows.
    """
    compiled: Any = None

    def call(model: Any, rows: Any, scratch: Any, out: Any) -> None:
        nonlocal compiled
        if compiled is None:
            compiled = kernel.compile(tuple(map(numba.typeof, (model, rows, scratch, out))))
        compiled(model, rows, scratch, out)

    return call


_sum_leaves = _with_fixed_types(sum_leaves)
_explain_rows = _with_fixed_types(explain_rows)


class TreeShap:
    """Explains a binary LightGBM model in log-odds.

    A row's results are the same, bit for bit, in any batch and on any number of threads. One instance may be
    used from several threads at once. A model that cannot be explained exactly raises `ValueError`.

    Attributes:
        positive_class: The class whose log-odds all results are. For an `LGBMClassifier` it is `classes_[1]`,
            the label that sorts last: with "failed" and "ok", it is "ok". A booster or a model's text
            knows no names, so there it is the label 1. It is None if a classifier saw only one class.
    """

    positive_class: Any = 1

    def __init__(self, booster: Any) -> None:
        """Take a `lightgbm.Booster` or a fitted `LGBMClassifier`, up to its best iteration."""
        classes = None
        if hasattr(type(booster), "booster_"):
            estimator = booster
            booster = estimator.booster_  # An unfitted model raises a ValueError that says so.
            classes = getattr(estimator, "classes_", None)
        if not hasattr(booster, "model_to_string"):
            raise ValueError(
                f"Expected a lightgbm.Booster or a fitted LGBMClassifier, not {type(booster).__name__}. "
                "For a model's text, use TreeShap.from_text."
            )
        text = booster.model_to_string()
        self._load(read_forest(text))
        sigmoid = self._sigmoid_in_use(booster)
        if sigmoid != self._forest.sigmoid:
            self._load(read_forest(text, sigmoid))
        if classes is not None:
            self.positive_class = classes.tolist()[1] if len(classes) > 1 else None

    @classmethod
    def from_text(cls, model_text: str) -> Self:
        """Load what `Booster.save_model` or `model_to_string` wrote, without importing LightGBM."""
        explainer = cls.__new__(cls)
        explainer._load(read_forest(model_text))
        return explainer

    def _load(self, forest: Forest) -> None:
        self._forest = forest
        self._plan = plan(forest)
        self._explain_scratch_size = explain_scratch_size(self._plan)
        self._sum_plan = SumPlan(
            forest.columns,
            forest.splits,
            forest.roots,
            forest.bitsets,
            forest.constant,
            _all_splits_from(forest),
        )
        self._sum_scratch_size = sum_scratch_size(self._sum_plan)
        at_once = self._plan.rows_at_once
        self._chunk = at_once * (1 + _CHUNK_WORK // (at_once * (len(forest.splits) + 1)))

    def _sigmoid_in_use(self, booster: Any) -> float:
        """The text rounds `sigmoid` to six digits, but a booster that is still training predicts with all."""
        stated = self._forest.sigmoid
        given = float(booster.params.get("sigmoid") or stated)
        if given == stated or not math.isclose(given, stated, rel_tol=1e-5):
            return stated
        probes = np.repeat([[0.0], [-np.inf], [np.inf]], len(self.feature_names), axis=1)
        raw = self.log_odds(probes) / stated
        risk = booster.predict(probes)
        return min(stated, given, key=lambda each: np.abs((1 + np.tanh(each * raw / 2)) / 2 - risk).sum())

    @property
    def feature_names(self) -> list[str]:
        """The model's features, in the order of the columns that go in and come out."""
        return list(self._forest.feature_names)

    @property
    def base_value(self) -> float:
        """The log-odds expected when no feature is known."""
        return self._plan.base_value

    def log_odds(self, X: Any) -> NDArray[np.float64]:
        """The log-odds of the probability that `booster.predict` gives each row."""
        rows = as_rows(X, self._forest)
        out = np.empty(len(rows))
        _sum_leaves(self._sum_plan, rows, np.empty(self._sum_scratch_size), out)
        return out

    def explain(self, X: Any, threads: int = 1) -> NDArray[np.float64]:
        """For each row, every feature's contribution and then the base value.

        They sum to the log-odds of `positive_class`.
        """
        if not isinstance(threads, _WHOLE_NUMBER) or threads < 1:
            raise ValueError(f"threads must be a whole number from 1 up, not {threads!r}.")
        rows = as_rows(X, self._forest)
        out = np.empty((len(rows), rows.shape[1] + 1))
        if len(rows) <= self._chunk:
            _explain_rows(self._plan, rows, np.empty(self._explain_scratch_size), out)
        else:
            self._explain_in_chunks(rows, out, threads)
        return out

    def _explain_in_chunks(self, rows: NDArray[np.float64], out: NDArray[np.float64], threads: int) -> None:
        starts = iter(range(0, len(rows), self._chunk))

        def explain_chunks() -> None:
            scratch = np.empty(self._explain_scratch_size)
            for start in starts:
                chunk = slice(start, start + self._chunk)
                _explain_rows(self._plan, rows[chunk], scratch, out[chunk])

        other_threads = min(threads - 1, (len(rows) - 1) // self._chunk)
        if other_threads < 1:
            explain_chunks()
            return
        # This thread works too, and does not wait for the others to start.
        with ThreadPoolExecutor(other_threads) as pool:
            try:
                running = [pool.submit(explain_chunks) for _ in range(other_threads)]
                explain_chunks()
            finally:
                deque(starts, 0)  # After Ctrl-C, leave them nothing more to do.
        for future in running:
            future.result()


def _all_splits_from(forest: Forest) -> int:
    """The batch size from which deciding every split for all rows at once beats walking each row.

    Fitted to measurements: the first costs by a tree's size, the second by its depth and categorical splits.
    """
    if not len(forest.splits):
        return 1
    size = np.diff(forest.roots).mean()
    categorical = float((forest.splits["bitset"] > 0).mean())
    return round(1.2 * math.sqrt(size) / (1 + 2 * categorical))
