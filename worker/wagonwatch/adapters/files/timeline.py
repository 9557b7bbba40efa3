"""From a history's tables to the arrays that the core reads."""

import numpy as np
import polars as pl

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.files.history import History
from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import Encoder, Events, Ints, digest, work_label
from wagonwatch.core.events.identity import seal
from wagonwatch.core.events.rows import MAINTENANCE, REGISTER, TELEMETRY
from wagonwatch.core.features.snapshots import Timeline
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.record import LABEL_BYTES
from wagonwatch.core.times import MAX_AHEAD, NEVER, to_iso

# Event ids become Python objects only this many at a time.
_CHUNK = 200_000


def known_times(history: History) -> Ints:
    """When each row of the three tables, laid end to end, became known."""
    tables = (history.wagons, history.telemetry, history.maintenance)
    return pl.concat(
        [_micros(table, pl.max_horizontal("time", "recorded_at")) for table in tables]
    ).to_numpy()


def encode_history(history: History, fleet: FleetConfig, layout: Layout | None = None) -> Events:
    """Every row as an event, in the order in which they became known, repeats included."""
    encoder = Encoder(fleet, layout or fleet.layout)
    tables = {REGISTER: history.wagons, TELEMETRY: history.telemetry, MAINTENANCE: history.maintenance}
    wagon_ids = pl.concat([table["wagon_id"].unique() for table in tables.values()]).unique().sort()
    events = encoder.empty(wagon_ids.to_list(), sum(table.height for table in tables.values()))
    start = 0
    for stream, table in tables.items():
        at = np.arange(start, start := start + table.height)
        if table.height:
            rows = events.rows[at[0] : start]
            rows["stream"], rows["identity"] = stream, _identities(table["event_id"])
            rows["wagon"] = table["wagon_id"].cast(pl.Enum(wagon_ids)).to_physical().to_numpy()
            rows["time"] = _micros(table, pl.col("time")).to_numpy()
            rows["recorded"] = _micros(table, pl.col("recorded_at")).to_numpy()
            (_fill_register, _fill_telemetry, _fill_maintenance)[stream](encoder, events, at, history)
    seal(events.rows)
    return events.take(np.argsort(known_times(history), kind="stable"))


def to_timeline(history: History, fleet: FleetConfig, layout: Layout | None = None) -> Timeline:
    """The events that count: no repeats, and none from the far future."""
    events = drop_far_future(encode_history(history, fleet, layout))
    if not len(events):
        raise UserError("The data folder holds no events.")
    frame = pl.DataFrame(
        {name: events.rows[name] for name in ("wagon", "identity", "stream", "time", "known")}
    )
    # A maintenance event may come again as a correction, and the ledger sorts those out.
    is_work, sameness = pl.col("stream") == MAINTENANCE, pl.struct("wagon", "identity")
    unnamed_register = (events.rows["stream"] == REGISTER) & ~events.rows["named"]
    keep = frame.select(is_work | sameness.is_first_distinct()).to_series().to_numpy() | unnamed_register
    works = frame.filter(is_work).select(pl.col("known") - pl.col("time").min().over("wagon", "identity"))
    telemetry = frame.filter(pl.col("stream") == TELEMETRY).select(pl.col("known") - pl.col("time"))
    patience = int(pl.concat([works, telemetry]).to_numpy().max(initial=0))
    events.rows["checked"] = True
    return Timeline(layout or fleet.layout, events if keep.all() else events.take(keep), patience)


def drop_far_future(events: Events) -> Events:
    end = int(np.searchsorted(events.rows["known"], real_time() + MAX_AHEAD, "right"))
    if end < len(events):
        first = events.rows[end]
        notice(
            f"Left out {len(events) - end:,} events dated more than a day in the future, "
            f"such as one of wagon {events.wagon_ids[first['wagon']]} at {to_iso(first['known'])}."
        )
    return events.take(slice(end))


def _micros(table: pl.DataFrame, times: pl.Expr) -> pl.Series:
    return table.select(times.dt.epoch("us").fill_null(NEVER).alias("micros")).to_series()


def _identities(event_ids: pl.Series) -> Ints:
    identities = np.zeros(len(event_ids), np.int64)
    if event_ids.null_count() < len(event_ids):
        for start in range(0, len(event_ids), _CHUNK):
            chunk = event_ids[start : start + _CHUNK].to_list()
            identities[start : start + _CHUNK] = [digest(event_id) if event_id else 0 for event_id in chunk]
    return identities


def _fill_register(encoder: Encoder, events: Events, at: Ints, history: History) -> None:
    used = sorted({need.name for need in encoder.layout.attributes}.intersection(history.attributes))
    rows = history.wagons.select("wagon_id", "retired", *used)
    for index, (wagon_id, retired, *cells) in zip(at, rows.iter_rows(), strict=True):
        try:
            events.values[index] = encoder.register_values(
                retired, dict(zip(used, cells, strict=True)), events.categories
            )
        except ValueError as error:
            raise UserError(f"Wagon {wagon_id}: {error}.") from None


def _fill_telemetry(encoder: Encoder, events: Events, at: Ints, history: History) -> None:
    table = history.telemetry
    events.rows["odometer"][at] = table["odometer_km"].to_numpy()
    events.rows["trip"][at] = table["distance_km"].to_numpy()
    for name in history.readings:
        encoder.set_readings(events, at, (name,), table[name].to_numpy(writable=True).reshape(-1, 1))


def _fill_maintenance(encoder: Encoder, events: Events, at: Ints, history: History) -> None:
    table, words = history.maintenance, ["kind", "component", "code"]
    events.rows["odometer"][at] = table["odometer_km"].to_numpy()
    events.rows["cancelled"][at] = table["cancelled"].fill_null(False).to_numpy()
    sorts = table.select(words).unique().with_row_index("sort")
    classes = np.array([encoder.classify(*sort) for sort in sorts.select(words).iter_rows()], np.int64)
    which = table.join(sorts, on=words, how="left", nulls_equal=True, maintain_order="left")[
        "sort"
    ].to_numpy()
    stems = pl.Series(
        [work_label(part, code, None) for part, code in sorts.select(words[1:]).iter_rows()]
    ).gather(which)
    whole = stems + table["event_id"].fill_null("").cast(pl.Binary)
    labels = whole.zip_with(whole.bin.size() <= LABEL_BYTES, stems)
    encoder.set_maintenance(events, at, classes[which], labels.to_numpy())
