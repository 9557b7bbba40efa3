"""Merging the shares' ordered results into one order, in bounded memory."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from wagonwatch.adapters.shares.runner import Runner, writing_scratch

# The merge holds about this much of all the runs together.
_MERGE_BYTES = 64 << 20
_BATCH_BYTES = 1 << 18
# No column's plain name holds a space.
_RUN = "run number"
_IS_LAST = "last in hand"


@dataclass
class _Run:
    path: Path
    rows: int
    row_bytes: int
    taken: int = 0


class Runs:
    """Tables that are each sorted `by` some columns. Rows of one table that tie keep its order.

    A single table stays in memory, and several go to the runner's scratch folder. Rows of different tables
    that tie come in no certain order.
    """

    def __init__(self, tables: Iterable[pl.DataFrame], by: Sequence[str], runner: Runner) -> None:
        self.rows = 0
        self._by = by
        self._runner = runner
        self._runs: list[_Run] = []
        # The latest table that has rows, or else one that gives the columns.
        self._held = pl.DataFrame()
        for table in tables:
            self.add(table)
        self._pieces = self._merged()
        self._piece: pl.DataFrame | None = None

    def add(self, table: pl.DataFrame) -> None:
        """Call it before any rows are taken."""
        self.rows += table.height
        if table.height and self._held.height:
            self._spill()
        if not self._held.height:
            self._held = table
        if self._runs and self._held.height:
            self._spill()

    def _spill(self) -> None:
        table = self._held
        row_bytes = int(table.estimated_size()) // table.height + 1
        run = _Run(self._runner.scratch / f"run-{uuid.uuid4().hex}.arrow", table.height, row_bytes)
        with writing_scratch(run.path):
            table.write_ipc(run.path, compression="lz4", record_batch_size=_BATCH_BYTES // row_bytes + 1)
        self._runs.append(run)
        self._held = table.clear()

    def take_all(self) -> Iterator[pl.DataFrame]:
        """The rows in order, in one piece or more. Use either this, once, or `take_until`."""
        return self._pieces

    def take_until(self, value: int) -> Iterator[pl.DataFrame]:
        """The next rows in order, as long as the first column of `by` is at most `value`."""
        while True:
            if self._piece is None or self._piece.is_empty():
                self._piece = next(self._pieces, None)
            if self._piece is None:
                return
            count = self._piece[self._by[0]].search_sorted(value, "right")
            if not count:
                return
            taken = self._piece.head(count)
            self._piece = self._piece.slice(count)
            yield taken

    def _merged(self) -> Iterator[pl.DataFrame]:
        if not self._runs:
            yield self._held
        while self._runs:
            yield self._next_piece()

    def _next_piece(self) -> pl.DataFrame:
        """Look at the head of each run, and take the rows that no row further on in a run can precede."""
        heads = []
        for number, run in enumerate(self._runs):
            count = _MERGE_BYTES // len(self._runs) // run.row_bytes + 1
            head = pl.scan_ipc(run.path, glob=False).slice(run.taken, count).collect()
            has_more = run.taken + count < run.rows
            is_last = (pl.int_range(pl.len()) == count - 1) & has_more
            heads.append(head.with_columns(pl.lit(number, pl.UInt32).alias(_RUN), is_last.alias(_IS_LAST)))
        rows = pl.concat(heads).sort(self._by, maintain_order=True)
        limits = rows[_IS_LAST].arg_true()
        if len(limits):
            rows = rows.head(limits[0] + 1)
        for number, count in rows[_RUN].value_counts().iter_rows():
            run = self._runs[number]
            run.taken += count
            if run.taken == run.rows:
                run.path.unlink()
        self._runs = [run for run in self._runs if run.taken < run.rows]
        return rows.drop(_RUN, _IS_LAST)
