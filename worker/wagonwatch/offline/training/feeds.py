"""Describing the feeds of the training data, so that a silent or absurd one can be told."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from wagonwatch.adapters.shares.timelines import Timelines
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import Events, Floats, Ints
from wagonwatch.core.events.rows import TELEMETRY
from wagonwatch.core.features.feature import ANY_TELEMETRY, DISTANCE, Feature
from wagonwatch.core.features.snapshots import Snapshots, Timeline, take_snapshots
from wagonwatch.core.features.types.sensors import DaysSilent
from wagonwatch.core.model.card import FeedProfile
from wagonwatch.core.model.profile import scattered
from wagonwatch.core.state.plausibility import SENTINELS
from wagonwatch.offline.swing import ranges_by_wagon, swing_of

_LOOKS = 24


@dataclass(frozen=True)
class _Seen:
    """What one share shows."""

    # Days of silence: a row for each wagon at each look, and a column for each feed.
    silences: Floats
    # What `_ranges` gives, for each feed that is a reading.
    ranges: dict[str, Floats]
    # Likewise, each wagon's own range.
    wagon_ranges: dict[str, Floats]


def profile_feeds(fleet: FleetConfig, timelines: Timelines, rows: Snapshots) -> dict[str, FeedProfile]:
    """A feed is stale after twice the silence that 19 wagons in 20 stay under, and two buckets at least.

    `timelines` has the wagons of which `rows` were taken.
    """
    feeds = sorted({feature.feed for feature in fleet.columns.all if feature.feed})
    if not feeds:
        return {}
    # Uneven steps, so that the looks do not all fall just after a daily or monthly report.
    looks = rows.as_of.min() + (np.ptp(rows.as_of) * scattered(_LOOKS)).astype(int)
    look = partial(_look, fleet, feeds, looks, int(rows.as_of.max()))
    shares = list(timelines.map(look, "Describing the feeds", brief=True))
    silences = np.concatenate([seen.silences for seen in shares])
    least = 2 if fleet.conventions.bucket == "1d" else 2 / 24
    profiles = {}
    for feed, silence in zip(feeds, silences.T, strict=True):
        if np.isnan(silence).all():
            continue
        bounds = _bounds([seen.ranges[feed] for seen in shares if feed in seen.ranges])
        stale_days = max(least, round(2 * float(np.nanquantile(silence, 0.95)), 2))
        wagon_ranges = [seen.wagon_ranges[feed] for seen in shares if len(seen.wagon_ranges.get(feed, ()))]
        swing = swing_of(np.concatenate(wagon_ranges)) if wagon_ranges else None
        profiles[feed] = FeedProfile(stale_days=stale_days, swing=swing, **bounds)
    return profiles


def _look(fleet: FleetConfig, feeds: list[str], looks: Ints, until: int, share: Timeline) -> _Seen:
    readings = {ANY_TELEMETRY: None, DISTANCE: "odometer_km"}
    probes: dict[str, Feature] = {
        feed: DaysSilent(type="days_silent", reading=readings.get(feed, feed)) for feed in feeds
    }
    probing = FleetConfig(fleet=fleet.conventions, features=probes)
    silences = take_snapshots(probing, share, looks, fleet.training.active_days).values
    events = share.until(until).events
    columns = share.layout.reading_columns
    own = {feed: columns[feed] for feed in feeds if feed in columns}
    ranges = {feed: _ranges(events, column) for feed, column in own.items()}
    return _Seen(silences, ranges, {feed: _wagon_ranges(events, column) for feed, column in own.items()})


def _wagon_ranges(events: Events, column: int) -> Floats:
    values = events.values[:, column]
    is_measured = (events.rows["stream"] == TELEMETRY) & ~np.isnan(values) & ~np.isin(values, SENTINELS)
    return ranges_by_wagon(events.rows["wagon"][is_measured].astype(np.int64), values[is_measured])


def _ranges(events: Events, column: int) -> Floats:
    """The lowest and highest of four ever wider sets of a reading's values. An empty set's are infinite."""
    given = np.flatnonzero((events.rows["stream"] == TELEMETRY) & ~np.isnan(events.values[:, column]))
    values = events.values[given, column]
    cancelled, keep_until, known = (events.rows[name][given] for name in ("cancelled", "keep_until", "known"))
    # A mistyped value that is corrected later must not widen the range. Nor must a sensor's error codes.
    is_final = ~cancelled & (keep_until <= known.clip(0))
    is_measured = ~np.isin(values, SENTINELS)
    sets = (values[is_final & is_measured], values[is_final], values[is_measured], values)
    return np.array([(own.min(initial=np.inf), own.max(initial=-np.inf)) for own in sets])


def _bounds(shares: list[Floats]) -> dict[str, float]:
    """The range of the narrowest set in which any share has a value."""
    for ranges in zip(*shares, strict=True):
        lows, highs = np.array(ranges).T
        if lows.min() <= highs.max():
            # Adding zero makes -0.0 into 0.0, whichever came first.
            return {"low": float(lows.min()) + 0.0, "high": float(highs.max()) + 0.0}
    return {}
