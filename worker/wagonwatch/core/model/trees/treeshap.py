"""Exact TreeSHAP and log-odds of a LightGBM model."""

import math
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.model.trees.forest import Forest, read_forest
from wagonwatch.core.model.trees.inputs import as_rows
from wagonwatch.core.model.trees.predict_kernel import sum_leaves
from wagonwatch.core.model.trees.shap_kernel import explain_rows
from wagonwatch.core.model.trees.shap_plan import plan
from wagonwatch.core.model.trees.simd import ALIGNMENT, WIDE

# Rows × splits in one kernel call: under a millisecond, so threads end together and Ctrl-C gets through.
_CHUNK_WORK = 500_000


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
        sizes = np.diff(forest.roots)
        columns = len(forest.columns)
        model = (forest.columns, forest.splits, forest.roots, forest.bitsets, forest.constant)
        self._sum_arguments = (*model, _all_splits_from(forest))
        self._sum_scratch_size = columns + max(int(sizes.max(initial=1)), 3 * len(sizes) // WIDE + 1)
        self._explain_scratch_size = (
            columns + len(forest.feature_names) + self._plan.levels + 1 + 2 * self._plan.stack
        )
        self._chunk = WIDE * (1 + _CHUNK_WORK // (WIDE * (len(forest.splits) + 1)))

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
        sum_leaves(rows, *self._sum_arguments, _scratch(self._sum_scratch_size), out)
        return out

    def explain(self, X: Any, threads: int = 1) -> NDArray[np.float64]:
        """For each row, every feature's contribution and then the base value.

        They sum to the log-odds of `positive_class`.
        """
        if not isinstance(threads, int | np.integer) or threads < 1:
            raise ValueError(f"threads must be a whole number from 1 up, not {threads!r}.")
        rows = as_rows(X, self._forest)
        out = np.empty((len(rows), rows.shape[1] + 1))

        starts = iter(range(0, max(len(rows), 1), self._chunk))

        def explain_chunks() -> None:
            scratch = _scratch(self._explain_scratch_size)
            for start in starts:
                chunk = slice(start, start + self._chunk)
                explain_rows(rows[chunk], scratch, out[chunk], *self._plan)

        other_threads = min(threads - 1, (len(rows) - 1) // self._chunk)
        if other_threads < 1:
            explain_chunks()
            return out
        # This thread works too, and does not wait for the others to start.
        with ThreadPoolExecutor(other_threads) as pool:
            try:
                running = [pool.submit(explain_chunks) for _ in range(other_threads)]
                explain_chunks()
            finally:
                deque(starts, 0)  # After Ctrl-C, leave them nothing more to do.
        for future in running:
            future.result()
        return out


def _scratch(entries: int) -> NDArray[np.float64]:
    return np.empty(entries * WIDE + ALIGNMENT)


def _all_splits_from(forest: Forest) -> int:
    """The batch size from which deciding every split for all rows at once beats walking each row.

    Fitted to measurements: the first costs by a tree's size, the second by its depth and categorical splits.
    """
    if not len(forest.splits):
        return 1
    size = np.diff(forest.roots).mean()
    categorical = (forest.splits["bitset_end"] > 0).mean()
    return int(1.7 * math.sqrt(size) / (1 + 2 * categorical))
