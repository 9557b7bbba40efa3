"""Finding the events that live records hold, and that neither an export nor Kafka has.

A record names its maintenance and its newest telemetry one by one. Of older telemetry it has a count for
each bucket of its windows, and an order's lines are counted too, since sources may number them differently.
All of those are looked for in the export, and what is left over in Kafka. So are the record's corrections.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from typing import NamedTuple

import numpy as np
import polars as pl

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.kafka.client import Broker
from wagonwatch.adapters.redis.partition_store import PartitionStore
from wagonwatch.admin.rebuild.corrections import BY_KEY, VERSION_BITS, Corrections, Layouts, describe_versions
from wagonwatch.admin.rebuild.kept_rows import row_starts, telemetry_in_full
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import Events, Ints
from wagonwatch.core.events.encoder import Encoder
from wagonwatch.core.events.rows import FIRST_LINE, MAINTENANCE, NO_LINE, REGISTER, TELEMETRY
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.record import Record, Rows, read_head, read_rows
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import FOREVER, SECOND
from wagonwatch.stream.input.decode import EVENT_STREAMS, Decoder

# An event is known by its key or, where an export spells it otherwise than a message did, by its second.
_EVENT = np.dtype([("wagon", "i8"), ("stream", "i8"), ("second", "i8"), ("key", "i8")])
_BY_TIME = ["wagon", "stream", "second"]
# A bucket of telemetry or an order, with the number of its events or lines, and when it was last recorded.
_GROUP = np.dtype([("wagon", "i8"), ("stream", "i8"), ("group", "i8"), ("count", "i8"), ("as_of", "i8")])
_BY_GROUP = ["wagon", "stream", "group"]
_MEMBER = np.dtype([("wagon", "i8"), ("stream", "i8"), ("group", "i8"), ("member", "i8")])
_WINDOW_ROW = np.dtype([("bucket", "f8"), ("count", "f8")])
_WAGONS_AT_ONCE = 500
_EVENTS_AT_ONCE = 200_000


class _Tally(NamedTuple):
    # The groups that are not yet whole, and what has been found of them.
    groups: pl.DataFrame
    members: pl.DataFrame


class Coverage:
    """Call `compare` for each share of the export's wagons, and then `find_lacking` once."""

    def __init__(self, layouts: Layouts, stores: Sequence[PartitionStore]) -> None:
        self._layouts = layouts
        self._layout = layouts.live
        self._stores = stores
        self._live: list[list[str]] = []
        self._numbers: dict[str, int] = {}
        # What the export lacks. The events come with the others of their second.
        self._events = [_frame([], _EVENT).with_columns(found=False)]
        self._tallies = [_new_tally([])]
        self._corrections: list[Corrections] = []

    async def compare(self, exported: Events, gists: Ints) -> None:
        """`exported` has all that the export holds of some wagons. Of its values, only `gists` are read."""
        self._live = self._live or [await store.wagon_ids() for store in self._stores]
        named = {exported.wagon_ids[wagon] for wagon in np.unique(exported.rows["wagon"]).tolist()}
        for store, live in zip(self._stores, self._live, strict=True):
            wagon_ids = [wagon_id for wagon_id in live if wagon_id in named]
            events = []
            groups = []
            corrections = []
            async for records in self._load(store, wagon_ids):
                corrections.append(Corrections.of(records, self._layouts))
                for number, record in records:
                    events.append(_named_events(record, number, self._layout))
                    groups += [
                        _counted_buckets(record, number, self._layout),
                        _counted_orders(record, number),
                    ]
            if events:
                given = self._describe(exported, gists, wagon_ids)
                self._events.append(_strike_off(_frame(events, _EVENT).with_columns(found=False), given))
                self._tallies.append(_count_off(_new_tally(groups), given))
                self._corrections.append(Corrections.joined(corrections).checked_off(given))

    async def find_lacking(self, broker: Broker, encoder: Encoder) -> pl.DataFrame:
        """What neither the export nor Kafka holds: a `wagon_id`, and a number for the event or group."""
        events = pl.concat(self._events)
        tally = _Tally(*map(pl.concat, zip(*self._tallies, strict=True)))
        corrections = Corrections.joined(self._corrections)
        async with aclosing(self._read_kafka(broker, encoder)) as parts:
            while events.height or tally.groups.height or not corrections.is_empty():
                if (given := await anext(parts, None)) is None:
                    break
                events = _strike_off(events, given)
                tally = _count_off(tally, given)
                corrections = corrections.checked_off(given)
        # An order of which no line has been found was judged by its time, as it may have another id.
        groups = [tally.members.filter(stream=MAINTENANCE), tally.groups.filter(stream=TELEMETRY)]
        lacking = [events.remove("found"), corrections.undone()]
        lacking += [part.rename({"group": "key"}) for part in groups]
        keys = pl.concat(part.select(BY_KEY) for part in lacking).unique()
        wagon_ids = pl.Series(list(self._numbers), dtype=pl.String).gather(keys["wagon"])
        return keys.drop("wagon").with_columns(wagon_id=wagon_ids)

    async def _load(
        self, store: PartitionStore, wagon_ids: list[str]
    ) -> AsyncIterator[list[tuple[int, Record]]]:
        """Some at a time, with their wagons' numbers. A damaged one is left out: a backfill is its remedy."""
        for first in range(0, len(wagon_ids), _WAGONS_AT_ONCE):
            some = wagon_ids[first : first + _WAGONS_AT_ONCE]
            states = WagonStates(self._layout)
            try:
                await store.load_records(states, some)
            except UserError:
                middle = len(some) // 2
                for half in (some[:middle], some[middle:]) if middle else ():
                    async for loaded in self._load(store, half):
                        yield loaded
                continue
            numbers = [self._numbers.setdefault(wagon_id, len(self._numbers)) for wagon_id in some]
            yield [(number, states[slot]) for slot, number in enumerate(numbers)]

    async def _read_kafka(self, broker: Broker, encoder: Encoder) -> AsyncGenerator[pl.DataFrame, None]:
        # With one partition, it takes an event wherever that lies.
        decoder = Decoder(encoder, 0, 1, self._numbers)
        parts = []
        for stream in EVENT_STREAMS:
            for topic, number in broker.partitions_of(broker.names.inputs[stream]):
                async with aclosing(broker.read(topic, number)) as batches:
                    async for records in batches:
                        batch = decoder.decode(stream, records, real_time())
                        events = batch.events.take(batch.are_events(FOREVER))
                        parts.append(self._describe(events, self._layouts.gists(events), events.wagon_ids))
                        if sum(part.height for part in parts) >= _EVENTS_AT_ONCE:
                            yield pl.concat(parts)
                            parts = []
        if parts:
            yield pl.concat(parts)

    def _describe(self, events: Events, gists: Ints, wanted: Sequence[str]) -> pl.DataFrame:
        """The events of the `wanted` wagons whose records have been read."""
        numbers = {wagon_id: self._numbers.get(wagon_id, -1) for wagon_id in wanted}
        wagons = np.array([numbers.get(wagon_id, -1) for wagon_id in events.wagon_ids], np.int64)
        wagons = wagons[events.rows["wagon"]]
        rows = events.rows[wagons >= 0]
        given = _events(wagons[wagons >= 0], rows["stream"], rows["time"], rows["identity"])
        is_work = rows["stream"] == MAINTENANCE
        lines = rows["content"] + rows["details"] + np.maximum(rows["line"], FIRST_LINE)
        withdraws_order = rows["cancelled"] & (rows["line"] == NO_LINE)
        return _frame([given], _EVENT).with_columns(
            group=np.where(is_work, given["key"], rows["time"] // self._layout.bucket_span),
            member=np.where(is_work, lines, rows["identity"] + given["second"]),
            recorded=np.where(withdraws_order, FOREVER, rows["recorded"]),
            **describe_versions(rows, gists[wagons >= 0]),
        )


def _new_tally(groups: list[Rows]) -> _Tally:
    return _Tally(_frame(groups, _GROUP), _frame([], _MEMBER))


def _count_off(tally: _Tally, given: pl.DataFrame) -> _Tally:
    """Drop each group that is now whole, or that a later version has replaced. A repeat counts once."""
    relevant = given.join(tally.groups, on=_BY_GROUP)
    members = pl.concat([tally.members, relevant.select(tally.members.columns)]).unique()
    counted = tally.groups.join(members.group_by(_BY_GROUP).len("found"), on=_BY_GROUP, how="left")
    short = counted.filter(pl.col("count") > pl.col("found").fill_null(0)).drop("found")
    later_versions = relevant.filter(pl.col("recorded") > pl.col("as_of"))
    groups = short.join(later_versions, on=_BY_GROUP, how="anti")
    return _Tally(groups, members.join(groups, on=_BY_GROUP, how="semi"))


def _strike_off(held: pl.DataFrame, given: pl.DataFrame) -> pl.DataFrame:
    """Mark what is `found` among the given, and drop each second that has nothing left to find."""
    strangers = given.join(held, on=BY_KEY, how="anti")
    held = held.join(strangers, on=_BY_TIME, how="anti")
    matches = given.select(*BY_KEY, matched=True).unique()
    held = held.join(matches, on=BY_KEY, how="left")
    held = held.with_columns(found=pl.col("found") | pl.col("matched").is_not_null()).drop("matched")
    return held.join(held.remove("found"), on=_BY_TIME, how="semi")


def _named_events(record: Record, wagon: int, layout: Layout) -> Rows:
    """Those that stand. An export need not have one that was cancelled, nor an earlier version."""
    seen = rec.join_rows(
        [read_rows(record, table, rec.DEDUP_ENTRY) for table in (rec.DEDUP, rec.DEDUP_TRIPS)]
    )
    telemetry = _events(wagon, TELEMETRY, seen["second"].astype(np.int64) * SECOND, seen["fingerprint"])
    keys, counts = np.unique(telemetry["key"], return_counts=True)
    kept = telemetry_in_full(record, layout)
    last_versions = _events(wagon, TELEMETRY, kept["time"], kept["identity"])
    stands = kept["cancelled"] == 0
    corrected = keys[counts > 1]
    in_doubt = [corrected, last_versions["key"][~stands]]
    works = read_rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)
    works = works[works["cancelled"] == 0]
    register = read_rows(record, rec.DEDUP_REGISTER, rec.DEDUP_ENTRY)[:1]
    return rec.join_rows(
        [
            telemetry[~np.isin(telemetry["key"], np.concatenate(in_doubt))],
            last_versions[stands & np.isin(last_versions["key"], corrected)],
            _events(wagon, MAINTENANCE, works["time"], works["identity"]),
            _events(wagon, REGISTER, register["second"], register["fingerprint"]),
        ]
    )


def _counted_buckets(record: Record, wagon: int, layout: Layout) -> Rows:
    """The least number of events in each bucket whose events are no longer all named."""
    forgotten_until = int(read_head(record)["dedup_floor"][:2].max()) * SECOND
    counts: dict[int, int] = {}
    if forgotten_until > 0:
        for table in range(rec.WINDOWS, rec.WINDOWS + len(layout.readings)):
            for bucket, count in row_starts(record, table, _WINDOW_ROW).tolist():
                if bucket * layout.bucket_span <= forgotten_until:
                    counts[int(bucket)] = max(counts.get(int(bucket), 0), int(count))
    return np.array([(wagon, TELEMETRY, bucket, count, FOREVER) for bucket, count in counts.items()], _GROUP)


def _counted_orders(record: Record, wagon: int) -> Rows:
    """Those that have several lines standing."""
    works = read_rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)
    works = works[works["cancelled"] == 0]
    identities, counts = np.unique(works["identity"], return_counts=True)
    orders = []
    for identity in identities[counts > 1].tolist():
        recorded = works["recorded"][works["identity"] == identity]
        orders.append((wagon, MAINTENANCE, identity >> VERSION_BITS, len(recorded), recorded.max()))
    return np.array(orders, _GROUP)


def _events(wagon: int | Rows, stream: int | Rows, times: Rows, identities: Rows) -> Rows:
    events = np.zeros(len(times), _EVENT)
    events["wagon"] = wagon
    events["stream"] = stream
    # A register's export may give just each wagon's present row, so any row stands for all.
    timed = events["stream"] != REGISTER
    events["second"] = np.maximum(times, 0) // SECOND * timed
    events["key"] = (identities >> VERSION_BITS) * timed
    return events


def _frame(parts: list[Rows], dtype: np.dtype[np.void]) -> pl.DataFrame:
    rows = rec.join_rows(parts) if parts else np.zeros(0, dtype)
    return pl.DataFrame({name: np.ascontiguousarray(rows[name]) for name in dtype.names or ()})
