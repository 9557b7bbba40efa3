"""Cells as text, and the words that stand for an empty one."""

from collections.abc import Callable, Iterable

import polars as pl

# What databases, pandas and Excel write for no value.
_NULLS = ("", "NULL", "null", "\\N", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>")
# A spreadsheet's error cells, in English, French and German.
_ERRORS = (
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"),
    *("#VALEUR!", "#NOM?", "#NOMBRE!", "#NUL!"),
    *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!"),
)
# How SAP, MySQL and Excel write a date that was never set.
_ZERO_DAYS = (
    *("00.00.0000", "00/00/0000", "00-00-0000", "0000-00-00", "0000/00/00", "0000.00.00", "00/00/00"),
    *("00.01.1900", "00/01/1900", "1/0/1900", "1900-01-00"),
)
_ZERO_DATES = tuple(day + clock for day in _ZERO_DAYS for clock in ("", " 00:00", " 00:00:00", "T00:00:00"))
_EMPTY = (*_NULLS, *_ERRORS, *_ZERO_DATES)
# These may be real codes, so they are empty only where no text is expected.
_BLANKS = (
    *("NA", "na", "n.a.", "None", "none", "Null", "NAN", "-nan", "-", "--", "\u2013", "\u2014"),
    *("ERR", "Err", "err", "ERROR", "Error", "error"),
)
# Besides white space: the zero-width space, a BOM where files were joined, and the DOS end mark.
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\ufeff\x1a"

_YES = ("true", "1", "1.0", "yes", "y", "t", "x", "oui", "o", "vrai", "ja", "j", "wahr")
_NO = ("false", "0", "0.0", "no", "n", "f", "non", "faux", "nein", "falsch")
FLAGS = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)


def as_text(column: pl.Series) -> pl.Series:
    """Typed cells as they would be in a message: 12.0 is `12`, and a midnight is a date."""
    if column.dtype == pl.String:
        return column
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_decimal():
        return column.cast(pl.String).str.replace(r"(\.\d*[1-9])0+$|\.0+$", "${1}")
    if isinstance(column.dtype, pl.Datetime):
        if column.dtype.time_zone:
            return column.dt.convert_time_zone("UTC").dt.strftime("%Y-%m-%dT%H:%M:%S%.fZ")
        return column.dt.strftime("%Y-%m-%dT%H:%M:%S%.f").str.strip_suffix("T00:00:00")
    if column.dtype.is_nested():
        wrapped = column.alias("v").to_frame().select(pl.struct("v").struct.json_encode()).to_series()
        return (
            wrapped.str.strip_prefix('{"v":')
            .str.strip_suffix("}")
            .set(column.is_null(), None)
            .alias(column.name)
        )
    if column.dtype == pl.Binary:  # Older writers store text so; others keep geometry there.
        try:
            return column.cast(pl.String)
        except pl.exceptions.ComputeError:
            return column.bin.encode("hex")
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    return column.cast(pl.String, strict=False)


def tidy(column: pl.Series, missing: Iterable[str], *, words: bool = False) -> pl.Series:
    """Text without its padding, and null for an empty cell. `words` keeps those that may be codes."""
    text = as_text(column).str.strip_chars(_PADDING)
    if text.str.starts_with('="').any():  # How exports keep Excel from dropping leading zeros.
        text = text.str.replace(r'^="(.*)"$', "${1}")
    empty = text.is_in([*_EMPTY, *missing, *(() if words else _BLANKS)])
    return emptied(text, empty)


def emptied(column: pl.Series, where: pl.Series) -> pl.Series:
    return column.set(where.fill_null(False), None) if where.any() else column


def translated(column: pl.Series, translate: Callable[[str], str | None]) -> pl.Series:
    """Call Python once for each different text. An empty cell is passed as the empty word."""
    text = as_text(column).fill_null("")
    distinct = text.unique()
    words = tidy(distinct, (), words=True).fill_null("")
    return text.replace_strict(distinct, pl.Series(map(translate, words), dtype=pl.String), default=None)
