"""What `init` can propose for `fleet.toml`, and how it tells what a column of text holds."""

import re
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from wagonwatch.adapters.files.cells import tidy
from wagonwatch.adapters.files.numbers import Numbers
from wagonwatch.adapters.files.sheet import AmbiguousError
from wagonwatch.adapters.files.times import parse_times
from wagonwatch.core.naming import plain_name
from wagonwatch.offline.init import vocabulary

_MAX_CATEGORIES = 100
# A column is one of numbers or of dates when at least this share of its filled cells are.
_MOST = 0.7
# A model folder keeps its categories, and alerts quote them to every consumer.
PERSONAL = "it seems to be personal data, which the model and its alerts would show"


@dataclass(frozen=True)
class LeftOut:
    """A column from which no feature is made."""

    table: str
    column: str
    reason: str


class Proposals:
    """The features, renewals and left-out columns, each in the order in which they were proposed."""

    def __init__(self) -> None:
        self.features: dict[str, dict[str, Any]] = {}
        # For each component, the readings that start afresh after work on it.
        self.renewals: dict[str, list[str]] = {}
        self.left_out: list[LeftOut] = []

    def add(self, name: str, type: str, **keys: Any) -> str:
        """Propose a feature. Returns its name, which is free and which a formula can use."""
        definition = {"type": type, **keys}
        for known, earlier in self.features.items():
            if earlier == definition:
                return known
        name = plain_name(name)
        if not _is_formula_name(name):
            name = "wagon_" + re.sub(r"\W", "_", name, flags=re.ASCII)
        while name in self.features:
            name += "_2"
        self.features[name] = definition
        return name

    def leave_out(self, table: str, column: str, reason: str) -> None:
        self.left_out.append(LeftOut(table, column, reason))


def _is_formula_name(name: str) -> bool:
    reserved = name in vocabulary.RESERVED_NAMES or name.startswith("shap_")
    return name.isidentifier() and not reserved


def as_numbers(text: pl.Series) -> pl.Series:
    """Null where a cell is no number. It is only for looking at, since `1,234` is read one way unasked."""
    numbers = Numbers(tidy(text, ()))
    return numbers.with_point.fill_null(numbers.with_comma)


def not_numbers(text: pl.Series) -> list[str] | None:
    """The cells that spoil a column of numbers. None if it is no column of numbers."""
    text = tidy(text, ()).drop_nulls()
    return _strays(text, as_numbers(text).is_not_null())


def not_dates(text: pl.Series) -> list[str] | None:
    """The cells that spoil a column of dates. None if it is no column of dates."""
    text = tidy(text, ()).drop_nulls()
    try:
        dates = parse_times(text, None, ZoneInfo("UTC"))
    except AmbiguousError:
        return []
    return _strays(text, dates.is_not_null() | text.str.contains(r"^(19|20)\d\d(-\d\d)?$"))


def _strays(text: pl.Series, good: pl.Series) -> list[str] | None:
    if text.is_empty() or good.sum() < _MOST * len(text):
        return None
    return text.filter(~good).unique(maintain_order=True).to_list()


def is_coded(name: str, text: pl.Series) -> bool:
    """Are its values labels, even if they are written in digits?"""
    return bool(re.search(vocabulary.CODES, name) or text.str.contains(r"^0\d+$").any())


def is_personal(name: str, text: pl.Series) -> bool:
    return bool(re.search(vocabulary.PEOPLE, name) or text.str.contains(vocabulary.EMAIL_ADDRESS).any())


def has_few_values(text: pl.Series) -> bool:
    return text.n_unique() <= min(_MAX_CATEGORIES, max(len(text) // 2, 10))
