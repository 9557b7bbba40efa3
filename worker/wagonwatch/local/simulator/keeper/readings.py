"""Wheel measurements as a workshop types them, and messages as telematics boxes upload them."""

from datetime import UTC, date, datetime, time

import numpy as np
import polars as pl

from wagonwatch.local.simulator.keeper.life import WHEELS

_GAUGE_ERROR_MM = 0.2
_MISTYPED_SHARE = 0.03
_CORRECTION_DAYS = (1, 8)

_REPORT_MINUTES = 5
_KM_A_REPORT = 6.0
_COVERAGE_LOST_SHARE = 0.04
_UPLOAD_DAYS = (2, 10)
_MINUTES_A_DAY = 1440


def wheel_measurements(
    measured: pl.DataFrame, ids: pl.Series, start: date, days: int, random: np.random.Generator
) -> pl.DataFrame:
    """One row for all eight wheels. A slipped decimal point is corrected days later, under the same id."""
    measured = measured.unique(["wagon", "day"], keep="last", maintain_order=True)
    flanges = random.normal(measured.select(WHEELS).to_numpy(), _GAUGE_ERROR_MM).round(1)
    mistyped = np.flatnonzero(random.random(measured.height) < _MISTYPED_SHARE)
    typed = flanges.copy()
    typed[mistyped, random.integers(0, len(WHEELS), len(mistyped))] /= 10

    sheets = measured.select("day", wagon_id=ids.gather(measured["wagon"]))
    first_entries = sheets.with_columns(entered="day").hstack(_wheel_columns(typed))
    delay = pl.Series(random.integers(*_CORRECTION_DAYS, len(mistyped)))
    corrections = sheets[mistyped].with_columns(entered=pl.col("day") + delay)
    corrections = corrections.hstack(_wheel_columns(flanges[mistyped])).filter(pl.col("entered") < days)
    rows = pl.concat([first_entries, corrections]).sort("entered", maintain_order=True)
    return rows.select(
        "wagon_id",
        (pl.lit(start) + pl.duration(days="day")).alias("time"),
        (pl.lit(start) + pl.duration(days="entered")).alias("recorded_at"),
        pl.format("M{}-{}", pl.col("wagon_id").str.tail(7), "day").alias("event_id"),
        *WHEELS,
    )


def _wheel_columns(flanges: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(WHEELS, flanges.round(2).T, strict=True)))


def box_messages(
    box_days: pl.DataFrame, ids: pl.Series, start: date, days: int, random: np.random.Generator
) -> pl.DataFrame:
    """A message every few minutes of running. Out of coverage, a box keeps them and uploads them later."""
    lost = random.random(box_days.height) < _COVERAGE_LOST_SHARE
    back_on = box_days["day"] + pl.Series(lost * random.integers(*_UPLOAD_DAYS, box_days.height))
    most_reports = _MINUTES_A_DAY // _REPORT_MINUTES // 2
    trips = (
        box_days.with_columns(upload_day=back_on)
        .with_columns(
            upload_day=pl.col("upload_day").cum_max().over("wagon"),
            departure=pl.Series(random.integers(0, _MINUTES_A_DAY // 2, box_days.height)),
            reports=(pl.col("km") / _KM_A_REPORT).ceil().cast(pl.Int64).clip(upper_bound=most_reports),
        )
        .filter(pl.col("reports") > 0, pl.col("upload_day") < days)
    )
    trip_of_message = np.repeat(np.arange(trips.height), trips["reports"].to_numpy())
    messages = trips[trip_of_message].with_columns(report=pl.int_range(pl.len()).over("wagon", "day"))

    midnight = pl.lit(datetime.combine(start, time(), UTC))
    minute = pl.col("departure") + pl.col("report") * _REPORT_MINUTES
    sent = midnight + pl.duration(days="day", minutes=minute)
    share_run = (pl.col("report") + 1) / pl.col("reports")
    noise = pl.Series(random.normal(0, 4, messages.height))
    return messages.select(
        wagon_id=ids.gather(messages["wagon"]),
        time=sent,
        recorded_at=pl.max_horizontal(sent, midnight + pl.duration(days="upload_day")),
        odometer_km=(pl.col("odometer") + share_run * pl.col("km")).round(1),
        bearing_temp_c=(40 + 15 * pl.col("bearing_wear") + noise).round(1),
    ).sort("recorded_at", maintain_order=True)
