"""Work orders as a keeper's workshop system exports them."""

from datetime import date

import numpy as np
import polars as pl

_WORKSHOPS = ("North", "South", "East", "West", "Mobile team")
_CONTRACTOR_SHARE = 0.15
_REPEATED_SHARE = 0.01
_WARRANTY_DAYS = 60
_INVOICE_DAYS = 45


def work_orders(
    lines: pl.DataFrame, ids: pl.Series, start: date, days: int, random: np.random.Generator
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The keeper's own lines, dated by day, and a contractor's, dated by month alone."""
    visits = _visits(lines, random)
    invoiced = pl.col("day") < days - _INVOICE_DAYS
    amounts = pl.Series(random.lognormal(5.5, 0.8, lines.height)).round(2)
    lines = lines.join(visits, on=["wagon", "day"], maintain_order="left").with_columns(
        pl.col("odometer_km", "loaded_km").round().cast(pl.Int64),
        wagon_id=ids.gather(lines["wagon"]),
        time=pl.lit(start) + pl.duration(days="day"),
        position=pl.Series(random.integers(1, 5, lines.height)),
        amount_eur=pl.when(invoiced).then(amounts),
    )
    work = ("kind", "component", "code")
    own = lines.remove("by_contractor").select(
        "wagon_id",
        "time",
        *work,
        "order_no",
        "position",
        "workshop",
        "odometer_km",
        "loaded_km",
        "amount_eur",
        "charged_to",
    )
    # Exports that overlap hold some rows twice.
    repeats = own.filter(random.random(own.height) < _REPEATED_SHARE)
    month = pl.col("time").dt.strftime("%Y-%m")
    contracted = lines.filter("by_contractor").select("wagon_id", month, *work, "position")
    return pl.concat([own, repeats]).sort("time", "wagon_id", maintain_order=True), contracted


def _visits(lines: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """What the lines of one wagon and day have in common."""
    small_repair = (pl.col("kind") == "repair") & pl.col("component").is_in(["body", "brake"])
    visits = (
        lines.group_by("wagon", "day")
        .agg(small=small_repair.all(), failed=(pl.col("kind") == "failure").any())
        .sort("wagon", "day")
    )
    failure_day = pl.when("failed").then("day")
    next_failure = failure_day.shift(-1).backward_fill().over("wagon")
    # A failure soon after a visit is a warranty case, and the clerk then changes the earlier order.
    under_warranty = next_failure - pl.col("day") <= _WARRANTY_DAYS
    return visits.select(
        "wagon",
        "day",
        by_contractor=pl.col("small") & pl.Series(random.random(visits.height) < _CONTRACTOR_SHARE),
        workshop=pl.Series(random.choice(_WORKSHOPS, visits.height), dtype=pl.String),
        # Each workshop numbers its job cards afresh every day, so the number identifies nothing.
        order_no=pl.Series(random.integers(1, 13, visits.height)),
        charged_to=pl.when(under_warranty).then(pl.lit("workshop")).otherwise(pl.lit("keeper")),
    )
