"""A whole history, made ready for the kernel.

A record remembers only so many events. A whole history is at hand, so its repeats are dropped here, and the
telemetry that will be corrected is marked to be kept until then. Which version stands is left to the kernel.
"""

import numpy as np
import polars as pl

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.files.encode import encode_history
from wagonwatch.adapters.files.history import History
from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import Events, Ints
from wagonwatch.core.events.rows import FIRST_LINE, MAINTENANCE, NO_LINE, REGISTER, TELEMETRY
from wagonwatch.core.features.snapshots import Timeline
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.record import Rows
from wagonwatch.core.times import MAX_AHEAD, NEVER, to_iso

_EVENT = ("wagon", "identity")
_VERSION = ("content", "line", "details", "cancelled")


def to_timeline(history: History, fleet: FleetConfig, layout: Layout | None = None) -> Timeline:
    """The events that count: no repeats, and none from the far future."""
    layout = layout or fleet.layout
    events = _drop_far_future(encode_history(history, fleet, layout))
    if not len(events):
        raise UserError("The data folder holds no events.")
    return without_repeats(events, layout, report=True)


def without_repeats(events: Events, layout: Layout, report: bool = False) -> Timeline:
    """This marks the rows of `events`, which are then no longer fit for an engine."""
    rows = events.rows
    shared = _sharing_an_identity(rows)
    is_repeat = _is_repeat()
    repeats = shared.filter(is_repeat)
    versions = shared.remove(is_repeat)
    if report:
        _report(repeats, versions)
    _keep_until_corrected(rows, versions.filter(stream=TELEMETRY), layout)
    rows["checked"] = True
    patience = _patience(rows, versions)
    if repeats.height:
        events = events.take(np.delete(np.arange(len(rows)), repeats["row"].to_numpy()))
    return Timeline(layout, events, patience)


def all_events(history: History, fleet: FleetConfig) -> Events:
    """With the repeats, for a command that leaves it to the engine to merge them."""
    events = _drop_far_future(encode_history(history, fleet))
    report_repeats(events)
    return events


def report_repeats(events: Events) -> None:
    shared = _sharing_an_identity(events.rows)
    _report(shared.filter(_is_repeat()), shared.remove(_is_repeat()))


def _drop_far_future(events: Events) -> Events:
    end = int(np.searchsorted(events.rows["known"], real_time() + MAX_AHEAD, "right"))
    if end < len(events):
        first = events.rows[end]
        notice(
            f"Left out {len(events) - end:,} events dated more than a day in the future, "
            f"such as one of wagon {events.wagon_ids[first['wagon']]} at {to_iso(first['known'])}."
        )
    return events.take(slice(end))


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
    return frame.remove((pl.col("stream") == REGISTER) & ~pl.col("named") & (pl.col("known") == NEVER))


def _is_repeat() -> pl.Expr:
    """When it was recorded matters only for an event that has other versions to be ordered against."""
    has_versions = pl.struct(_VERSION).n_unique().over(_EVENT) > 1
    recorded = pl.when(has_versions).then("recorded").alias("recorded")
    return ~pl.struct(*_EVENT, *_VERSION, recorded).is_first_distinct()


def _report(repeats: pl.DataFrame, versions: pl.DataFrame) -> None:
    is_later = pl.col("recorded") > pl.col("recorded").min().over(*_EVENT, pl.col("line").clip(FIRST_LINE))
    corrections = versions.filter(pl.col("named") & is_later)
    last_standing = pl.col("recorded").filter(~pl.col("cancelled")).max()
    last_in_scope = (
        pl.when(pl.col("line") == NO_LINE)
        .then(last_standing.over(_EVENT))
        .otherwise(last_standing.over(*_EVENT, pl.col("line").clip(FIRST_LINE)))
    )
    overruled = versions.filter("cancelled", ~pl.col("stamped"), pl.col("recorded") < last_in_scope)
    for stream, table in ((REGISTER, "wagons"), (TELEMETRY, "telemetry"), (MAINTENANCE, "maintenance")):
        found = {
            "exact repeats merged": repeats.filter(stream=stream).height,
            "rows that correct an earlier one with their event_id": corrections.filter(stream=stream).height,
            "cancellations that lack a recorded_at, and so leave a row recorded later standing": (
                overruled.filter(stream=stream).height
            ),
        }
        if any(found.values()):
            notice(
                f"In {table}, {'; '.join(f'{what}: {count:,}' for what, count in found.items() if count)}."
            )


def _keep_until_corrected(rows: Rows, versions: pl.DataFrame, layout: Layout) -> None:
    """To take a value back, the kernel needs all the telemetry of its bucket in full."""
    corrected = versions.filter(pl.len().over(_EVENT) > 1)
    if corrected.is_empty():
        return
    bucket = (pl.col("time") // layout.bucket_span).alias("bucket")
    last_version = pl.col("known").max().over(_EVENT).alias("until")
    buckets = corrected.select("wagon", bucket, last_version).group_by("wagon", "bucket").max()
    indices = np.flatnonzero((rows["stream"] == TELEMETRY) & np.isin(rows["wagon"], buckets["wagon"]))
    telemetry = pl.DataFrame({"row": indices, "wagon": rows["wagon"][indices], "time": rows["time"][indices]})
    kept = telemetry.with_columns(bucket).join(buckets, on=["wagon", "bucket"])
    # Zero stands for an event that need not be kept.
    rows["keep_until"][kept["row"].to_numpy()] = kept["until"].replace(0, 1).to_numpy()


def _patience(rows: Rows, versions: pl.DataFrame) -> int:
    """How long after its time, or that of another version of it, any event became known."""
    delays = np.where(rows["stream"] == REGISTER, 0, rows["known"] - rows["time"])
    of_versions = versions.remove(stream=REGISTER).select(pl.col("known") - pl.col("time").min().over(_EVENT))
    return int(max(delays.max(initial=0), of_versions.to_numpy().max(initial=0)))
