"""A history as shares of its wagons. A share is the wagons whose hashes fall in a range."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Protocol, Self

import numpy as np
import polars as pl

from wagonwatch.adapters.files.contents import Contents
from wagonwatch.adapters.files.history import BadRow, History
from wagonwatch.adapters.files.wagon_hash import HASHES, wagon_hashes
from wagonwatch.adapters.shares.runner import Result, Runner
from wagonwatch.core.events.batch import Ints

# A history of up to twice this many rows is one share. A longer one has up to about this many in each.
SHARE_ROWS = 1_000_000
# Shares come in multiples of this, so that on two or four cores none is left to be worked on alone.
_SHARES_A_ROUND = 4
# Shares begin and end where bins do. Bins are equal ranges of hashes.
BINS = 2**14
BIN_WIDTH = len(HASHES) // BINS


class Source(Protocol):
    """Where a history's rows are. It must be picklable."""

    def read(self, hashes: range) -> History:
        """The rows of those wagons. Each wagon's are always in the same order."""

    def only(self, hashes: range) -> "Source":
        """A source with no more in it than another process needs to read those wagons."""


@dataclass(frozen=True)
class InMemory:
    history: History

    def read(self, hashes: range) -> History:
        if hashes == HASHES:
            return self.history
        return self.history.changed(lambda table: table.filter(is_among(table["wagon_id"], hashes)))

    def only(self, hashes: range) -> Source:
        return InMemory(self.read(hashes))


@dataclass(frozen=True)
class Share:
    source: Source
    hashes: range

    def read(self) -> History:
        return self.source.read(self.hashes)


@dataclass(frozen=True)
class Shares:
    """A whole history. `rows` counts its three tables."""

    shares: list[Share]
    rows: int
    runner: Runner = field(default_factory=Runner)
    bad_rows: list[BadRow] = field(default_factory=list)

    @classmethod
    def of(cls, history: History) -> Self:
        """One share, for a history that is in memory already."""
        return cls([Share(InMemory(history), HASHES)], history.rows, bad_rows=history.bad_rows)

    def map(
        self, function: Callable[[History], Result], doing: str, *, brief: bool = False
    ) -> Iterator[Result]:
        """`function` of each share, in the order of their hashes. It must be picklable."""
        return self.runner.map(partial(_of_history, function), self.shares, doing, brief=brief)

    @cached_property
    def contents(self) -> Contents:
        return reduce(Contents.merged, self.map(Contents.of, "Listing the columns", brief=True))

    def among(self, hashes: range) -> Self:
        """The part of the history that those wagons have. `rows` becomes an estimate."""
        overlaps = ((share, overlap(share.hashes, hashes)) for share in self.shares)
        shares = [replace(share, hashes=own) for share, own in overlaps if own]
        return replace(self, shares=shares, rows=self.rows * len(hashes) // len(HASHES))

    def sample(self, rows: int) -> History:
        """The whole history, or that of a fair sample of the wagons with about so many rows, by wagon."""
        drawn = self.among(first_hashes(rows / max(self.rows, 1)))
        first, *others = (share.read() for share in drawn.shares)
        parts = [history.tables for history in (first, *others)]
        wagons, telemetry, maintenance = (pl.concat(own, how="diagonal") for own in zip(*parts, strict=True))
        whole = replace(first, wagons=wagons, telemetry=telemetry, maintenance=maintenance)
        return whole.changed(lambda table: table.sort("wagon_id", maintain_order=True))


def _of_history(function: Callable[[History], Result], share: Share) -> Result:
    return function(share.read())


def is_small(rows: int) -> bool:
    return rows <= 2 * SHARE_ROWS


def cut(source: Source, rows: int, rows_by_bin: Ints | None = None) -> list[Share]:
    """Shares of about equal size. Without `rows_by_bin`, the rows are taken to be spread evenly."""
    count = 1 if is_small(rows) else _SHARES_A_ROUND * math.ceil(rows / SHARE_ROWS / _SHARES_A_ROUND)
    up_to_bin = np.arange(1, BINS + 1) if rows_by_bin is None else rows_by_bin.cumsum()
    inner = up_to_bin.searchsorted(np.arange(1, count) * up_to_bin[-1] / count) + 1
    edges = sorted({0, *inner.tolist(), BINS})
    ranges = (range(first * BIN_WIDTH, end * BIN_WIDTH) for first, end in pairwise(edges))
    return [Share(source.only(hashes), hashes) for hashes in ranges]


def first_hashes(fraction: float) -> range:
    """The hashes of a fair sample of the wagons. It is the same every time, and lies in few shares."""
    return HASHES[: math.ceil(fraction * len(HASHES))]


def hashes_spanning(wagon_ids: list[str]) -> range:
    hashes = wagon_hashes(pl.Series(wagon_ids, dtype=pl.String)).to_list()
    return range(min(hashes), max(hashes) + 1)


def overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


def is_among(wagon_ids: pl.Series, hashes: range) -> pl.Series:
    if wagon_ids.is_empty():
        return pl.Series(dtype=pl.Boolean)
    return wagon_hashes(wagon_ids).is_between(hashes.start, hashes.stop - 1)
