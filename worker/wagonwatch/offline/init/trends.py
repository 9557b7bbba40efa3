"""How a value moves from each of a wagon's reports to the next, and which work sets it back."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wagonwatch.offline.init.proposals import Proposals

WORK_KINDS = ("preventive", "repair")

_YEAR = 365
_LEAST_STEPS = 20
# The share of steps that must agree, for a value to move one way or for work to set it back.
_AGREEING = 0.75


@dataclass(frozen=True)
class Pace:
    """`feature` gives how far a wagon runs in a day."""

    feature: str
    fleet_km_a_day: float


def steps_of(events: pl.DataFrame, value: pl.Expr | pl.Series) -> pl.DataFrame:
    """A row for each report but a wagon's first: its `value`, and the `change` and `days` since the last."""
    reports = (
        events.select("wagon_id", "time", "recorded_at", value=value)
        .drop_nulls("value")
        .sort("wagon_id", "time", "recorded_at")
        .unique(["wagon_id", "time"], keep="last", maintain_order=True)
    )
    steps = reports.with_columns(
        since=pl.col("time").shift(),
        days=pl.col("time").diff().dt.total_days(fractional=True),
        change=pl.col("value").diff(),
    )
    return steps.filter(pl.col("wagon_id") == pl.col("wagon_id").shift())


def usual_gap_days(steps: pl.DataFrame) -> float:
    return float(steps.select(pl.col("days").median()).item() or 0)


def daily_drift(steps: pl.DataFrame) -> float | None:
    """The usual change in a day, if the value moves steadily one way."""
    if steps.height < _LEAST_STEPS:
        return None
    rates = steps.select(rate=pl.col("change") / pl.col("days"))
    drift: float = rates.select(pl.col("rate").median()).item()
    agreeing = rates.select((pl.col("rate") * drift > 0).mean()).item()
    return drift if agreeing >= _AGREEING else None


def order_pace(proposals: Proposals, orders: pl.DataFrame) -> Pace | None:
    """Propose each wagon's km a day, if the odometers on its work orders tell that."""
    steps = steps_of(orders, pl.col("odometer_km"))
    fleet_km_a_day = daily_drift(steps)
    gap = usual_gap_days(steps)
    if fleet_km_a_day is None or fleet_km_a_day < 0 or gap > _YEAR / 3:
        return None
    last = proposals.add("last_odometer_km", "last", detail="odometer_km")
    first = proposals.add("odometer_km_min_365d", "min", detail="odometer_km", days=_YEAR)
    age = proposals.add("days_since_visit", "days_since")
    # The year's first visit comes about one gap after its start, and its last was `age` days ago.
    days = f"max({_YEAR - gap:.0f} - {age}, {_YEAR // 4})"
    return Pace(proposals.add("km_a_day", "formula", formula=f"({last} - {first}) / {days}"), fleet_km_a_day)


def carry_forward(proposals: Proposals, feature: str, drift: float, age: str, pace: Pace | None) -> None:
    """Propose what a value would be today, if it has gone on moving for the `age` days since it was read."""
    start = f"{feature} {'-' if drift < 0 else '+'}"
    proposals.add(f"{feature}_by_today", "formula", formula=f"{start} {_rounded(abs(drift))} * {age}")
    if pace:
        per_km = _rounded(abs(drift) / pace.fleet_km_a_day)
        formula = f"{start} {per_km} * {pace.feature} * {age}"
        proposals.add(f"{feature}_after_km_run", "formula", formula=formula)


def _rounded(number: float) -> str:
    return np.format_float_positional(number, precision=2, fractional=False, trim="-")


def renewing_component(steps: pl.DataFrame, orders: pl.DataFrame, drift: float) -> str | None:
    """Of the components whose work mostly sets the value back, the one that does so most often."""
    steps = steps.with_columns(set_back=pl.col("change") * drift < 0).with_row_index("step")
    work = orders.filter(pl.col("kind").is_in(WORK_KINDS), pl.col("component").is_not_null())
    work = work.select("wagon_id", pl.col("component").str.to_lowercase(), worked="time").sort("worked")
    during = work.join_asof(
        steps.sort("time"),
        left_on="worked",
        right_on="time",
        by="wagon_id",
        strategy="forward",
        check_sortedness=False,
    ).filter(pl.col("worked") > pl.col("since"))
    components = (
        during.unique(["step", "component"])
        .group_by("component")
        .agg(
            times=pl.col("set_back").sum(),
            share=pl.col("set_back").mean(),
        )
        .filter(pl.col("times") >= _LEAST_STEPS, pl.col("share") >= _AGREEING)
        .sort("times", "component", descending=True)
    )
    return next(iter(components["component"]), None)
