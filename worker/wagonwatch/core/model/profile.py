"""Describing the training data, so that live inputs can be told from it."""

import numpy as np

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.events.rows import TELEMETRY
from wagonwatch.core.features.feature import ANY_TELEMETRY, DISTANCE, Feature
from wagonwatch.core.features.snapshots import Snapshots, Timeline, take_snapshots
from wagonwatch.core.features.types.distance import KmSince
from wagonwatch.core.features.types.maintenance import DaysSince
from wagonwatch.core.features.types.register import Age
from wagonwatch.core.features.types.sensors import DaysSilent
from wagonwatch.core.model.card import FeedProfile, InputProfile
from wagonwatch.core.state.plausibility import SENTINELS

_LOOKS = 24


def scattered(count: int) -> Floats:
    """Fractions that cover 0 to 1 evenly and keep step with no cycle: multiples of the golden ratio."""
    return np.asarray(np.arange(1, count + 1) * 0.6180339887498949 % 1, np.float64)


def profile_inputs(fleet: FleetConfig, rows: Snapshots) -> dict[str, InputProfile]:
    profiles = {}
    for j, (name, feature) in enumerate(fleet.features.items()):
        column = rows.values[:, j]
        given = column[~np.isnan(column)]
        missing_share = 1 - len(given) / len(column)
        if not len(given):
            profiles[name] = InputProfile(missing_share=missing_share)
        elif feature.is_category:
            keys, counts = np.unique(given, return_counts=True)
            words = [rows.categories[key] for key in keys[np.argsort(-counts, kind="stable")]]
            profiles[name] = InputProfile(missing_share=missing_share, categories=words, commonest=words[0])
        else:
            low, median, high = np.quantile(given, [0, 0.5, 1], method="lower").tolist()
            # A live score often comes at the very moment of an event, which a snapshot seldom does.
            low = min(low, 0) if isinstance(feature, Age | DaysSilent | DaysSince | KmSince) else low
            profiles[name] = InputProfile(missing_share=missing_share, low=low, median=median, high=high)
    return profiles


def profile_feeds(fleet: FleetConfig, timeline: Timeline, rows: Snapshots) -> dict[str, FeedProfile]:
    """A feed is stale after twice the silence that 19 wagons in 20 stay under, and two buckets at least."""
    feeds = sorted({feature.feed for feature in fleet.columns.all if feature.feed})
    if not feeds:
        return {}
    readings = {ANY_TELEMETRY: None, DISTANCE: "odometer_km"}
    probes: dict[str, Feature] = {
        f: DaysSilent(type="days_silent", reading=readings.get(f, f)) for f in feeds
    }
    # Uneven steps, so that the looks do not all fall just after a daily or monthly report.
    looks = rows.as_of.min() + (np.ptp(rows.as_of) * scattered(_LOOKS)).astype(int)
    probing = FleetConfig(fleet=fleet.conventions, features=probes)
    silences = take_snapshots(probing, timeline, looks, fleet.training.active_days).values
    events = timeline.until(int(rows.as_of.max())).events
    is_telemetry = events.rows["stream"] == TELEMETRY
    # A mistyped value that is corrected later must not widen the range.
    is_final = (
        is_telemetry & ~events.rows["cancelled"] & (events.rows["keep_until"] <= events.rows["known"].clip(0))
    )
    least = 2 if fleet.conventions.bucket == "1d" else 2 / 24
    profiles = {}
    for feed, silence in zip(feeds, silences.T, strict=True):
        if np.isnan(silence).all():
            continue
        bounds = {}
        column = timeline.layout.reading_columns.get(feed)
        if column is not None:
            values = events.values[is_final, column]
            values = events.values[is_telemetry, column] if np.isnan(values).all() else values
            # Nor must a sensor's error codes.
            measured = values[~np.isin(values, SENTINELS)]
            values = values if np.isnan(measured).all() else measured
            bounds = {"low": float(np.nanmin(values)), "high": float(np.nanmax(values))}
        stale_days = max(least, round(2 * float(np.nanquantile(silence, 0.95)), 2))
        profiles[feed] = FeedProfile(stale_days=stale_days, **bounds)
    return profiles
