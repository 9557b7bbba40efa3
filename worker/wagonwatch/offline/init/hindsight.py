"""Telling the details of work orders that were only known later.

An export shows each order as it stands today. A model that learns from what was added afterwards looks
excellent on that history, and fails on live orders, which do not have it yet.
"""

import re
from datetime import timedelta

import polars as pl

from wagonwatch.offline.init import vocabulary

_LEAST_ROWS = 20
_RECENT = timedelta(days=14)
_HORIZONS_DAYS = (30, 90)
# No honest detail is followed by a failure this surely.
_CERTAIN = 0.9
_NUMBER_BANDS = 20


class Hindsight:
    """`orders` are maintenance events, and `failed` says which of them are failures."""

    def __init__(self, orders: pl.DataFrame, failed: pl.Series, *, dated_when_closed: bool) -> None:
        self._dated_when_closed = dated_when_closed
        self._orders = orders.select(
            "wagon_id",
            "time",
            days_to_failure=_days_to_next(orders, orders.filter(failed)),
            days_to_visit=_days_to_next(orders, orders),
        )

    def suspicion(self, name: str, values: pl.Series) -> str | None:
        """Why a detail seems to have been written later, if it does. `values` has one for each order."""
        rows = self._orders.with_columns(value=values)
        return (
            self._by_name(name)
            or _copied_at_export(name, rows)
            or _follows_the_wait(rows)
            or _blank_when_recent(rows)
            or _foretells_failure(rows)
        )

    def _by_name(self, name: str) -> str | None:
        if re.search(vocabulary.AFTERMATH, name) and not re.search(vocabulary.DUE, name):
            return "its name says that it tells what came after the order"
        if re.search(vocabulary.AT_CLOSING, name) and not self._dated_when_closed:
            return "it is usually known when an order is closed, and the orders count from an earlier date"
        return None


def _days_to_next(orders: pl.DataFrame, events: pl.DataFrame) -> pl.Series:
    later = events.select("wagon_id", next="time").sort("next")
    found = (
        orders.select("wagon_id", "time")
        .with_row_index()
        .sort("time")
        .join_asof(
            later,
            left_on="time",
            right_on="next",
            by="wagon_id",
            strategy="forward",
            allow_exact_matches=False,
            check_sortedness=False,
        )
        .sort("index")
    )
    return (found["next"] - found["time"]).dt.total_days(fractional=True)


def _copied_at_export(name: str, rows: pl.DataFrame) -> str | None:
    if not re.search(vocabulary.HINDSIGHT, name):
        return None
    wagons = rows.drop_nulls("value").group_by("wagon_id").agg(pl.col("time", "value").n_unique())
    revisited = wagons.filter(pl.col("time") > 1)
    if revisited.height >= _LEAST_ROWS and (revisited["value"] == 1).all():
        return "it is the same on all of a wagon's orders, so it is the value on the day of the export"
    return None


def _blank_when_recent(rows: pl.DataFrame) -> str | None:
    age = pl.col("time").max() - pl.col("time")
    filled = pl.col("value").is_not_null()
    recent = rows.filter(age <= _RECENT)
    older = rows.filter(age.is_between(_RECENT, timedelta(days=365), "right"))
    usual = older.select(filled.mean()).item() or 0
    expected = usual * recent.height
    if expected >= _LEAST_ROWS and recent.select(filled.sum()).item() < expected / 3:
        return "it is mostly blank on the newest orders, so it is filled in later"
    return None


def _follows_the_wait(rows: pl.DataFrame) -> str | None:
    if not rows["value"].dtype.is_numeric():
        return None
    for wait, event in (("days_to_failure", "failure"), ("days_to_visit", "visit")):
        pairs = rows.drop_nulls(["value", wait])
        if pairs.height < _LEAST_ROWS:
            continue
        correlation = pairs.select(pl.corr("value", wait, method="spearman").fill_nan(0)).item()
        if abs(correlation) >= _CERTAIN:
            return f"it tells how long it was until the wagon's next {event}"
    return None


def _foretells_failure(rows: pl.DataFrame) -> str | None:
    """Is there a value, a band of numbers or a blank after which the wagon nearly always fails?"""
    value = pl.col("value")
    if rows["value"].dtype.is_numeric():
        value = (value.rank() * _NUMBER_BANDS / value.count()).ceil()
    # The lines of a visit are one piece of evidence.
    visits = rows.unique(["wagon_id", "time", "value"]).with_columns(value)
    for days in _HORIZONS_DAYS:
        finished = visits.filter(pl.col("time") <= pl.col("time").max() - timedelta(days=days))
        failed = (pl.col("days_to_failure") <= days).fill_null(False)
        groups = finished.group_by("value").agg(visits=pl.len(), failed=failed.sum())
        share = pl.col("failed") / pl.col("visits")
        elsewhere = (pl.col("failed").sum() - pl.col("failed")) / (pl.col("visits").sum() - pl.col("visits"))
        telling = groups.filter(pl.col("visits") >= _LEAST_ROWS, share >= _CERTAIN, elsewhere < share / 3)
        if telling.height:
            return f"some of its values are nearly always followed by a failure within {days} days"
    return None
