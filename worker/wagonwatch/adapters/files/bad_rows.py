"""Telling the user about the rows that are not events."""

import copy
from collections import Counter

import polars as pl

from wagonwatch.adapters.files.cells import tidy
from wagonwatch.adapters.files.fields import UNKNOWN_FLAG, UNKNOWN_KIND
from wagonwatch.adapters.files.history import BadRow
from wagonwatch.adapters.files.table import EventTable
from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.core.counts import counted
from wagonwatch.core.errors import UserError

_SHOWN_ROWS = 5
_SHOWN_WORDS = 200


class BadRows:
    """With `skip` they are counted in a notice, and with `keep` put in `rows`. Otherwise they fail."""

    def __init__(self, *, skip: bool, keep: bool = False) -> None:
        self._keep = skip and keep
        self.rows: list[BadRow] = []
        self._skip = skip
        self._count = 0
        # The rows of each unknown word, by the header and the cause, and where the first such row is.
        self._words: dict[tuple[str, str], Counter[str]] = {}
        self._places: dict[tuple[str, str], str] = {}
        self._examples: list[BadRow] = []

    def copy(self) -> "BadRows":
        # The rows themselves never change, and there may be very many.
        return copy.deepcopy(self, {id(self.rows): list(self.rows)})

    def add(self, table: EventTable) -> None:
        self._count += table.faults.height
        if self._keep:
            self.rows += table.bad_rows(table.faults)
        is_word = pl.col("cause").is_in([UNKNOWN_KIND, UNKNOWN_FLAG])
        others = table.faults.filter(~is_word)
        self._examples += table.bad_rows(others.head(_SHOWN_ROWS - len(self._examples)))
        for faults in table.faults.filter(is_word).partition_by("column"):
            name = faults["column"][0]
            key = (table.records.headers[name], faults["cause"][0])
            words = tidy(table.records.cells[name].gather(faults["row"]), (), words=True)
            self._words.setdefault(key, Counter()).update(words)
            if key not in self._places:
                self._places[key] = table.bad_rows(faults.head(1))[0].place

    def report(self) -> None:
        if not self._count:
            return
        words = [self._list_words(*key) for key in self._words]
        if self._skip:
            first = [f"The first is {row.place}: {row.cause}." for row in self._examples[:1]]
            notice(" ".join([f"Left out {counted(self._count, 'bad row')}.", *words, *first]))
            return
        lines = [f"{counted(self._count, 'bad row')}:"]
        lines += [f"  {line}" for line in words]
        lines += [f"  {row.place}: {row.cause}." for row in self._examples]
        unnamed = self._count - len(self._examples) - sum(counts.total() for counts in self._words.values())
        if unnamed:
            lines.append(f"  ... and {unnamed:,} more.")
        lines.append(
            "Mend the data, or leave bad rows out with skip_bad_rows = true under [files] in fleet.toml."
        )
        raise UserError("\n".join(lines))

    def _list_words(self, header: str, cause: str) -> str:
        counts = self._words[header, cause]
        listed = [
            f"{word[:60]!r} ({counted(rows, 'row')})" for word, rows in counts.most_common(_SHOWN_WORDS)
        ]
        if len(counts) > _SHOWN_WORDS:
            listed.append(f"and {len(counts) - _SHOWN_WORDS:,} more")
        others = ' There, ignore = ["*"] leaves out all other kinds.' if cause == UNKNOWN_KIND else ""
        place = self._places[header, cause]
        return f"From {place} on, {header} has unknown words: {', '.join(listed)}. Each {cause}.{others}"
