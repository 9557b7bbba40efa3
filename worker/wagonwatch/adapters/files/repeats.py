"""The repeats and corrections in whole histories of wagons.

A record remembers only so many events. A whole history is at hand, so its repeats are dropped here, and the
telemetry that will be corrected is marked to be kept until then. Which version stands is left to the kernel.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.core.events.batch import Events, Ints
from wagonwatch.core.events.rows import FIRST_LINE, MAINTENANCE, NO_LINE, REGISTER, TELEMETRY
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.record import Rows
from wagonwatch.core.times import FOREVER, MINUTE, NEVER, to_iso

_EVENT = ("wagon", "identity")
_VERSION = ("content", "line", "details", "cancelled")
_MERGED = "exact repeats merged"
_CORRECTIONS = "rows that correct an earlier one with their event_id"
_OVERRULED = "cancellations that lack a recorded_at, and so leave a row recorded later standing"


@dataclass(frozen=True)
class Oddities:
    """What to tell the user about a history's events. Those of its shares add up."""

    # By stream and by what is counted.
    counts: Counter[tuple[int, str]] = field(default_factory=Counter)
    in_future: int = 0
    # When the first of those became known, and its wagon.
    first_in_future: tuple[int, str] = (FOREVER, "")

    @classmethod
    def of_future(cls, events: Events) -> Self:
        if not len(events):
            return cls()
        known = int(events.rows["known"][0])
        wagon = events.rows["wagon"][events.rows["known"] == known].min()
        return cls(in_future=len(events), first_in_future=(known, events.wagon_ids[wagon]))

    def __add__(self, other: Self) -> Self:
        first = min(self.first_in_future, other.first_in_future)
        return type(self)(self.counts + other.counts, self.in_future + other.in_future, first)

    def report(self) -> None:
        if self.in_future:
            known, wagon_id = self.first_in_future
            notice(
                f"Left out {self.in_future:,} events dated more than a day in the future, "
                f"such as one of wagon {wagon_id} at {to_iso(known)}."
            )
        for stream, table in ((REGISTER, "wagons"), (TELEMETRY, "telemetry"), (MAINTENANCE, "maintenance")):
            counts = {what: self.counts[stream, what] for what in (_MERGED, _CORRECTIONS, _OVERRULED)}
            if found := [f"{what}: {count:,}" for what, count in counts.items() if count]:
                notice(f"In {table}, {'; '.join(found)}.")


class Repeats:
    """`events` are all those of some wagons, in the order in which they became known."""

    def __init__(self, events: Events) -> None:
        self.events = events
        shared = _sharing_an_identity(events.rows)
        self._repeats = shared.filter(_is_repeat())
        self._versions = shared.remove(_is_repeat())

    def removed(self, layout: Layout) -> Events:
        """The other events. This marks the rows of `events`, which are then no longer fit for an engine."""
        rows = self.events.rows
        _keep_until_corrected(rows, self._versions.filter(stream=TELEMETRY), layout)
        rows["checked"] = True
        if self._repeats.is_empty():
            return self.events
        return self.events.take(np.delete(np.arange(len(rows)), self._repeats["row"].to_numpy()))

    def patience(self) -> int:
        """How long after its time, or that of another version of it, any event became known."""
        rows = self.events.rows
        delays = np.where(rows["stream"] == REGISTER, 0, rows["known"] - rows["time"])
        versions = self._versions.remove(stream=REGISTER)
        of_versions = versions.select(pl.col("known") - pl.col("time").min().over(_EVENT))
        return int(max(delays.max(initial=0), of_versions.to_numpy().max(initial=0)))

    def oddities(self) -> Oddities:
        recorded = pl.col("recorded")
        line = (*_EVENT, pl.col("line").clip(FIRST_LINE))
        corrections = self._versions.filter(pl.col("named") & (recorded > recorded.min().over(line)))
        last_standing = recorded.filter(~pl.col("cancelled")).max()
        last_in_scope = (
            pl.when(pl.col("line") == NO_LINE)
            .then(last_standing.over(_EVENT))
            .otherwise(last_standing.over(line))
        )
        overruled = self._versions.filter("cancelled", ~pl.col("stamped"), recorded < last_in_scope)
        counts: Counter[tuple[int, str]] = Counter()
        for what, rows in ((_MERGED, self._repeats), (_CORRECTIONS, corrections), (_OVERRULED, overruled)):
            for stream, count in rows["stream"].value_counts().iter_rows():
                counts[stream, what] = count
        return Oddities(counts)


def shared_identities(rows: Rows) -> Ints:
    """The rows that may be repeats, versions or lines of another. In most histories they are few."""
    # Identities are hashes, so the sum is one too.
    keys = rows["identity"] + rows["wagon"]
    ordered = np.sort(keys)
    shared = pl.Series(ordered[1:][ordered[1:] == ordered[:-1]])
    return np.flatnonzero(pl.Series(keys).is_in(shared.implode()).to_numpy())


def _sharing_an_identity(rows: Rows) -> pl.DataFrame:
    indices = shared_identities(rows)
    shared = rows.take(indices)
    names = (*_EVENT, *_VERSION, "stream", "named", "stamped", "time", "recorded", "known")
    frame = pl.DataFrame({"row": indices} | {name: np.ascontiguousarray(shared[name]) for name in names})
    # An undated register row that comes again may be an update.
    return frame.remove((pl.col("stream") == REGISTER) & ~pl.col("named") & (pl.col("recorded") == NEVER))


def _is_repeat() -> pl.Expr:
    """When it was recorded matters only for an event that has other versions to be ordered against."""
    has_versions = pl.struct(_VERSION).n_unique().over(_EVENT) > 1
    recorded = pl.when(has_versions).then("recorded").alias("recorded")
    return ~pl.struct(*_EVENT, *_VERSION, recorded).is_first_distinct()


def _keep_until_corrected(rows: Rows, versions: pl.DataFrame, layout: Layout) -> None:
    """To take a value back, the kernel needs all the telemetry of its bucket in full.

    It also needs the odometer reading that may then become the wagon's first.
    """
    corrected = versions.filter(pl.len().over(_EVENT) > 1)
    if corrected.is_empty():
        return
    bucket = (pl.col("time") // layout.bucket_span).alias("bucket")
    last_version = pl.col("known").max().over(_EVENT).alias("until")
    buckets = corrected.select("wagon", bucket, last_version).group_by("wagon", "bucket").max()
    indices = np.flatnonzero((rows["stream"] == TELEMETRY) & np.isin(rows["wagon"], buckets["wagon"]))
    telemetry = pl.DataFrame({"row": indices, "wagon": rows["wagon"][indices], "time": rows["time"][indices]})
    telemetry = telemetry.with_columns(bucket)
    readings = telemetry.filter(~np.isnan(rows["odometer"][indices]) & ~rows["cancelled"][indices])
    lasting = readings.remove(pl.col("row").is_in(corrected["row"].implode()))
    neighbours = telemetry.join(buckets, on=["wagon", "bucket"])
    kept = pl.concat([neighbours, _next_in_line(lasting, buckets)]).group_by("row").agg(pl.max("until"))
    # Zero stands for an event that need not be kept.
    rows["keep_until"][kept["row"].to_numpy()] = kept["until"].replace(0, 1).to_numpy()


def _next_in_line(readings: pl.DataFrame, buckets: pl.DataFrame) -> pl.DataFrame:
    """Each reading that was the earliest when it came, `until` the last correction of a bucket before it."""
    minute = pl.col("time") // MINUTE
    earliest = readings.filter(minute == minute.cum_min().over("wagon")).sort("bucket")
    so_far = buckets.sort("bucket").with_columns(pl.col("until").cum_max().over("wagon"))
    return earliest.join_asof(so_far, on="bucket", by="wagon", check_sortedness=False).drop_nulls("until")
