"""How a value moves from each of a wagon's reports to the next, and which work sets it back."""

from dataclasses import dataclass

import polars as pl

WORK_KINDS = ("preventive", "repair")

_LEAST_STEPS = 20
# The share of steps that must agree, for a value to move one way or for work to set it back.
_AGREEING = 0.75


@dataclass(frozen=True)
class Renewal:
    """Work on `component` sets a reading back to about `fresh_value`."""

    component: str
    fresh_value: float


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


def carried_forward(feature: str, drift: float, days: str) -> str:
    """The formula for a feature's value today, had it moved at the usual pace since it was `days` old."""
    return f"{feature} {'-' if drift < 0 else '+'} {float(f'{abs(drift):.2g}'):g} * {days}"


def find_renewal(steps: pl.DataFrame, orders: pl.DataFrame, drift: float) -> Renewal | None:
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
    days_after = (pl.col("time") - pl.col("worked")).dt.total_days(fractional=True)
    components = (
        during.unique(["step", "component"], keep="last", maintain_order=True)
        .group_by("component")
        .agg(
            times=pl.col("set_back").sum(),
            share=pl.col("set_back").mean(),
            fresh_value=(pl.col("value") - drift * days_after).median(),
        )
        .filter(pl.col("times") >= _LEAST_STEPS, pl.col("share") >= _AGREEING)
        .sort("times", "component", descending=True)
    )
    if components.is_empty():
        return None
    return Renewal(components["component"][0], components["fresh_value"][0])
