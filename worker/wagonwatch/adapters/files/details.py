"""The further columns of work orders, when no feature says what they must be. They never make a row bad."""

from collections.abc import Callable

import polars as pl
import xxhash

from wagonwatch.adapters.files.cells import as_text, tidy
from wagonwatch.adapters.files.numbers import Numbers
from wagonwatch.adapters.files.sheet import AmbiguousError

_SAMPLE_ROWS = 50
# 007 and 1E5 are codes, and a number of 16 digits would lose its last ones.
_CODE = r"^0[0-9]+$|^0[0-9]+\.|[0-9][eE][0-9]|[0-9]{16}[^.,]*$|^\+[0-9]{7}|(?i)true|false|inf|nan"
_LONG_FRACTION = r"[.,][0-9]{4,}"


def as_numbers(text: pl.Series) -> Numbers | None:
    """The column's different values, if each is a number with one decimal mark or the other."""
    for cells in (text.drop_nulls().head(_SAMPLE_ROWS), text):
        numbers = Numbers(tidy(cells.unique(), ()).drop_nulls())
        if numbers.text.is_empty() or not numbers.are_all_numbers:
            return None
    return numbers


def respelled(text: pl.Series, read: Callable[[Numbers], pl.Series]) -> pl.Series:
    """A column of numbers as JSON spells them. Codes, and anything doubtful, stay as they are."""
    if as_numbers(text) is None:
        return text
    distinct = text.drop_nulls().unique()
    filled = tidy(distinct, ())
    if filled.str.replace(_LONG_FRACTION, "").str.contains(_CODE).any():
        return text
    try:
        spelled = as_text(read(Numbers(filled)))
    except AmbiguousError:
        return text
    if spelled.drop_nulls().is_duplicated().any() or spelled.null_count() > filled.null_count():
        return text
    return text if spelled.equals(distinct) else text.replace_strict(distinct, spelled, default=None)


def shortened(text: pl.Series, limit: float) -> pl.Series:
    """Long texts cut to fit a message. Each ends in a digest, so that different texts stay different."""
    if not (text.str.len_bytes() > limit).any():
        return text
    long = text.filter(text.str.len_chars() > limit).unique()
    endings = [f"… {xxhash.xxh32_hexdigest(whole.encode())}" for whole in long]
    cut = [whole[: int(limit) - len(ending)] + ending for whole, ending in zip(long, endings, strict=True)]
    return text.replace(long, pl.Series(cut, dtype=pl.String))
