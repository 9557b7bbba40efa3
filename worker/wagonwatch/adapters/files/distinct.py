"""Applying a Python function to a column that has few different values."""

from collections.abc import Callable
from typing import Any

import polars as pl


def map_distinct(column: pl.Series, function: Callable[[Any], Any], dtype: type[pl.DataType]) -> pl.Series:
    """The function runs once for each different value, null included."""
    if column.is_empty():
        return pl.Series(column.name, dtype=dtype)
    distinct = column.unique(maintain_order=True)
    results = pl.Series(list(map(function, distinct.to_list())), dtype=dtype)
    return column.replace_strict(distinct, results, return_dtype=dtype)
