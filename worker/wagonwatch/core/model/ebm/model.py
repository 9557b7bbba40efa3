"""An Explainable Boosting Machine as lookup tables."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.ebm.kernel import look_up

EBM_FORMAT = 1


@dataclass(frozen=True)
class Term:
    """The log-odds that one column, or a pair of them, adds.

    Along each axis of `scores`, bin 0 is for a missing value, bin 1 for values under the first cut, and
    bin `n + 2` for those from cut `n` up. A category's code is cut like any number.
    """

    columns: tuple[int, ...]
    cuts: tuple[Floats, ...]
    scores: Floats

    def at(self, *grids: Floats) -> Floats:
        """The scores for every combination of the given values."""
        bins = [
            np.where(np.isnan(grid), 0, 1 + cuts.searchsorted(grid, "right"))
            for cuts, grid in zip(self.cuts, grids, strict=True)
        ]
        return self.scores[np.ix_(*bins)]

    def compact(self) -> "Term":
        """The same function, less the cuts that change nothing."""
        scores = self.scores
        kept = []
        for axis, cuts in enumerate(self.cuts):
            lines = np.moveaxis(scores, axis, 0).reshape(len(cuts) + 2, -1)
            matters = (lines[2:] != lines[1:-1]).any(axis=1)
            scores = scores.compress([True, True, *matters], axis)
            kept.append(cuts[matters])
        return Term(self.columns, tuple(kept), scores)


class Ebm:
    """A `Scorer`. A feature's contribution is its own term, and half of each pair's that it is in."""

    def __init__(self, width: int, base_value: float, terms: Sequence[Term]) -> None:
        self.width = width
        self.base_value = base_value
        self.terms = list(terms)
        if not np.isfinite(base_value):
            raise ValueError("the EBM's intercept is not a number")
        axes: list[tuple[int, int, int]] = []
        plan = []
        cut_count = 0
        score_count = 0
        for term in self.terms:
            _check(term, width)
            first = len(axes)
            for column, cuts in zip(term.columns, term.cuts, strict=True):
                axes.append((column, cut_count, cut_count + len(cuts)))
                cut_count += len(cuts)
            strides = (term.scores.shape[1], 1) if len(term.columns) == 2 else (1, 0)
            plan.append((first, len(axes) - 1, *strides, score_count))
            score_count += term.scores.size
        self._tables = (
            np.array(axes, np.int64).reshape(-1, 3),
            np.concatenate([[], *(cuts for term in self.terms for cuts in term.cuts)]),
            np.array(plan, np.int64).reshape(-1, 5),
            np.concatenate([[], *(term.scores.ravel() for term in self.terms)]),
        )

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        document = json.loads(stored)
        if document["format"] != EBM_FORMAT:
            raise ValueError(f"its EBM tables have format {document['format']}, and {EBM_FORMAT} is known")
        terms = [
            Term(
                tuple(term["columns"]),
                tuple(np.array(cuts, float) for cuts in term["cuts"]),
                np.array(term["scores"], float),
            )
            for term in document["terms"]
        ]
        return cls(int(document["width"]), float(document["intercept"]), terms)

    def to_bytes(self) -> bytes:
        terms = [
            {"columns": t.columns, "cuts": [cuts.tolist() for cuts in t.cuts], "scores": t.scores.tolist()}
            for t in self.terms
        ]
        document = {"format": EBM_FORMAT, "width": self.width, "intercept": self.base_value, "terms": terms}
        return json.dumps(document, separators=(",", ":")).encode() + b"\n"

    def log_odds(self, columns: Floats, /) -> Floats:
        return self._look_up(columns, 1)[:, 0] + self.base_value

    def explain(self, columns: Floats, /) -> Floats:
        out = self._look_up(columns, self.width + 1)
        out[:, -1] = self.base_value
        return out

    def _look_up(self, columns: Floats, results: int) -> Floats:
        rows = np.require(columns, np.float64, ["C", "W"])
        if rows.ndim != 2 or rows.shape[1] != self.width:
            raise ValueError(f"Expected rows of {self.width} columns, not an array of shape {rows.shape}.")
        out = np.zeros((len(rows), results))
        look_up(rows, *self._tables, out)
        return out


def _check(term: Term, width: int) -> None:
    """The kernel checks no bounds."""
    sound = (
        len(term.columns) == len(term.cuts) in (1, 2)
        and all(isinstance(column, int) and 0 <= column < width for column in term.columns)
        and all(
            cuts.ndim == 1 and not np.isnan(cuts).any() and (np.diff(cuts) > 0).all() for cuts in term.cuts
        )
        and term.scores.shape == tuple(len(cuts) + 2 for cuts in term.cuts)
        and np.isfinite(term.scores).all()
    )
    if not sound:
        raise ValueError(f"the EBM's table for columns {list(term.columns)} does not fit its cuts")
