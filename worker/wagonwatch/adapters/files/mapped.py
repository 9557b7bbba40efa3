"""The cells of each field, as a mapping declares them: constants, joined columns and word tables."""

import polars as pl

from wagonwatch.adapters.files.cells import emptied, tidy, translated
from wagonwatch.core.config.mapping import FieldMapping, WordTable

# Workbooks store a time of day on the last day of 1899.
_DAY_OF_CLOCKS = r"^1899-12-3[01][T ]?"


def mapped(parts: list[pl.Series], mapping: FieldMapping, height: int, *, is_time: bool = False) -> pl.Series:
    """`parts` are the columns that the mapping's path names."""
    if mapping.value is not None:
        return pl.repeat(mapping.value, height, dtype=pl.String, eager=True)
    separator = " " if mapping.join is None else mapping.join
    if len(parts) == 1:
        column = parts[0]
    elif is_time:
        column = _date_and_clock(parts, separator)
    else:
        column = _joined([tidy(part, (), words=True) for part in parts], separator)
    if not mapping.words:
        return column
    table = WordTable(mapping.words)

    def meaning(word: str) -> str | None:
        found = table.meaning(word)
        return (word if found is None else found) or None

    return translated(column, meaning)


def _joined(parts: list[pl.Series], separator: str) -> pl.Series:
    joined = pl.select(pl.concat_str(parts, separator=separator, ignore_nulls=True)).to_series()
    return emptied(joined, joined == "")


def _date_and_clock(parts: list[pl.Series], separator: str) -> pl.Series:
    date = tidy(parts[0], ()).str.replace(r"[T ]00:00(:00)?$", "")
    clocks = [tidy(part, ()).str.replace(_DAY_OF_CLOCKS, "").replace("", None) for part in parts[1:]]
    return emptied(_joined([date, *clocks], separator), date.is_null())
