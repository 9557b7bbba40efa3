"""Finding the events of which a live record holds a later version than an export and Kafka do.

A record has the last version of each line of maintenance and of its newest telemetry, with the time of its
recording. Of older telemetry, its memory of repeats may still tell which versions were replaced.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from wagonwatch.admin.rebuild.kept_rows import details, telemetry_in_full
from wagonwatch.core.compiled.jit import kernel
from wagonwatch.core.events.batch import Events, Floats, Ints
from wagonwatch.core.events.rows import EVENT, FIRST_LINE, MAINTENANCE, TELEMETRY
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.dedup import fingerprint_of
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.record import Record, Rows, read_rows
from wagonwatch.core.times import NEVER, SECOND

# A fingerprint has an event's key above these bits, and its version in them.
VERSION_BITS = 20
BY_KEY = ["wagon", "stream", "key"]

_VERSION_MASK = (1 << VERSION_BITS) - 1
_BY_LINE = [*BY_KEY, "line"]
# `wording` is a hash of all that a version says, and `gist` of what records keep of that.
_VERSION = pl.Schema(
    dict.fromkeys((*_BY_LINE, "rank", "wording", "gist"), pl.Int64()) | {"cancelled": pl.Boolean()}
)
_GIVEN = pl.Schema(_VERSION | {"stamped": pl.Boolean(), "whole": pl.Boolean()})
_REPLACED = pl.Schema(dict.fromkeys((*BY_KEY, "wording"), pl.Int64()))


@dataclass(frozen=True)
class Layouts:
    """Versions are compared by the readings and details that both layouts keep."""

    live: Layout
    new: Layout

    def gists(self, events: Events) -> Ints:
        """For events in the new layout."""
        rows = events.rows
        of_telemetry = _telemetry_gists(rows, events.values[:, self.shared_readings(self.new)])
        of_works = _work_gists(rows, events.values[:, self.shared_details(self.new)])
        return np.where(rows["stream"] == TELEMETRY, of_telemetry, of_works)

    def shared_readings(self, layout: Layout) -> list[int]:
        """Their columns in `layout`."""
        names = [name for name in self.live.reading_columns if name in self.new.reading_columns]
        return [layout.reading_columns[name] for name in names]

    def shared_details(self, layout: Layout) -> list[int]:
        return [layout.details.index(need) for need in self.live.details if need in self.new.details]


@dataclass(frozen=True)
class Corrections:
    """The events whose version is still in question, and the versions that have been given of them."""

    held: pl.DataFrame
    replaced: pl.DataFrame
    given: pl.DataFrame

    @classmethod
    def of(cls, records: Sequence[tuple[int, Record]], layouts: Layouts) -> "Corrections":
        """Each record comes with its wagon's number."""
        held = [_held_telemetry(records, layouts), _held_works(records, layouts)]
        stated = pl.concat(held).filter((pl.col("rank") > NEVER).any().over(BY_KEY))
        replaced = _replaced_versions(records).join(held[0], on=BY_KEY, how="anti")
        return cls(stated, replaced, _GIVEN.to_frame())

    @classmethod
    def joined(cls, parts: Sequence["Corrections"]) -> "Corrections":
        return cls(
            pl.concat([_VERSION.to_frame(), *(part.held for part in parts)]),
            pl.concat([_REPLACED.to_frame(), *(part.replaced for part in parts)]),
            pl.concat([_GIVEN.to_frame(), *(part.given for part in parts)]),
        )

    def is_empty(self) -> bool:
        return self.held.is_empty() and self.replaced.is_empty()

    def checked_off(self, versions: pl.DataFrame) -> "Corrections":
        """Drop each event of which the record's version, or a later one, has now been given."""
        given = pl.concat([self.given, _of_keys(versions.select(_GIVEN.names()), self.held, self.replaced)])
        given = given.unique()
        # A cancelled event may be left out, unless an earlier version of it turns up.
        unmet = self.held.filter(pl.col("rank") > NEVER).join(given, on=_BY_LINE, how="anti")
        held = _of_keys(self.held, unmet, _outdated(given, self.held))
        other_versions = given.join(self.replaced, on=_REPLACED.names(), how="anti")
        replaced = self.replaced.join(other_versions, on=BY_KEY, how="anti")
        return Corrections(held, replaced, _of_keys(given, held, replaced))

    def undone(self) -> pl.DataFrame:
        """The keys of the events that would go back to an earlier version."""
        only_replaced = _of_keys(self.given, self.replaced).select(BY_KEY)
        return pl.concat([_outdated(self.given, self.held).select(BY_KEY), only_replaced])


def describe_versions(rows: Rows, gists: Ints) -> dict[str, Rows]:
    """The columns that `checked_off` needs of some events, besides their keys."""
    is_work = rows["stream"] == MAINTENANCE
    fingerprints = np.empty(len(rows), np.int64)
    _set_fingerprints(rows, fingerprints)
    return {
        "line": np.maximum(rows["line"], FIRST_LINE).astype(np.int64),
        "rank": _rank(rows["recorded"], rows["cancelled"]),
        "wording": np.where(is_work, rows["content"] + rows["details"], fingerprints & _VERSION_MASK),
        "gist": gists,
        "cancelled": np.ascontiguousarray(rows["cancelled"]),
        "stamped": np.ascontiguousarray(rows["stamped"]),
        "whole": (rows["line"] < FIRST_LINE) & rows["named"] & (rows["stamped"] | rows["cancelled"]),
    }


def _of_keys(rows: pl.DataFrame, *others: pl.DataFrame) -> pl.DataFrame:
    """The rows whose event is in any of the others."""
    return rows.join(pl.concat(other.select(BY_KEY) for other in others), on=BY_KEY, how="semi")


def _outdated(given: pl.DataFrame, held: pl.DataFrame) -> pl.DataFrame:
    """The lines whose last given version is earlier than the record's, and says something else."""
    rank = pl.col("rank")
    floor = rank.filter("whole").max().over(BY_KEY).fill_null(NEVER)
    last = given.filter(rank == rank.max().over(_BY_LINE), rank >= floor)
    last = last.unique([*_BY_LINE, "wording"]).with_row_index()
    last = last.with_columns(copies=pl.len().over(*BY_KEY, "wording"))
    # Sources may number an order's lines differently, so any standing line may be the same.
    pairs = last.remove("cancelled").join(held.remove("cancelled"), on=BY_KEY, suffix="_held")
    same = pairs.filter(
        (pl.col("wording") == pl.col("wording_held")) | (pl.col("gist") == pl.col("gist_held"))
    )
    agreeing = same.filter(pl.len().over("index") >= pl.col("copies"))
    differing = last.join(agreeing, on="index", how="anti").join(held, on=_BY_LINE, suffix="_held")
    # A cancellation with no time of its own may well be the later.
    may_stand = pl.col("cancelled") & (pl.col("cancelled_held") | ~pl.col("stamped"))
    return differing.filter(rank < pl.col("rank_held"), ~may_stand)


def _rank(recorded: Rows, cancelled: Rows) -> Ints:
    """The order of versions. It goes by seconds, as an export may, and a cancellation wins a tie."""
    ranks: Ints = recorded // SECOND * 2 + cancelled
    return ranks


# What records hold


def _held_telemetry(records: Sequence[tuple[int, Record]], layouts: Layouts) -> pl.DataFrame:
    wagons, kept = _gathered(records, [telemetry_in_full(record, layouts.live) for _, record in records])
    events = np.zeros(len(kept), EVENT)
    for name in ("identity", "content", "recorded", "stamped", "cancelled"):
        events[name] = kept[name]
    events["stream"] = TELEMETRY
    events["named"] = True
    gists = _telemetry_gists(kept, kept["values"][:, layouts.shared_readings(layouts.live)])
    return _held(wagons, events, gists, np.full(len(kept), NEVER))


def _held_works(records: Sequence[tuple[int, Record]], layouts: Layouts) -> pl.DataFrame:
    tables = [read_rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW) for _, record in records]
    wagons, works = _gathered(records, tables)
    events = np.zeros(len(works), EVENT)
    for name in ("identity", "content", "details", "line", "recorded", "stamped", "cancelled"):
        events[name] = works[name]
    events["stream"] = MAINTENANCE
    # With no id, it can be cancelled but not corrected.
    events["stamped"] &= works["identity"] != works["content"] + MAINTENANCE
    values = np.concatenate([details(record, layouts.live) for _, record in records])
    gists = _work_gists(works, values[:, layouts.shared_details(layouts.live)])
    return _held(wagons, events, gists, works["order_floor"])


def _held(wagons: Ints, events: Rows, gists: Ints, floors: Ints) -> pl.DataFrame:
    """A version ranks NEVER if it cannot have replaced another. `floors`: when its order was replaced."""
    versions = describe_versions(events, gists)
    ranks = np.maximum(versions["rank"], _rank(floors, np.zeros(len(floors), bool)))
    versions["rank"] = np.where(events["stamped"] | events["cancelled"], ranks, NEVER)
    keys = {
        "wagon": wagons,
        "stream": events["stream"].astype(np.int64),
        "key": events["identity"] >> VERSION_BITS,
    }
    return pl.DataFrame(keys | versions).select(_VERSION.names())


def _replaced_versions(records: Sequence[tuple[int, Record]]) -> pl.DataFrame:
    """Entries of one second are in the order in which they were applied. Others cannot be ordered."""
    parts = []
    for table in (rec.DEDUP, rec.DEDUP_TRIPS):
        wagons, seen = _gathered(
            records, [read_rows(record, table, rec.DEDUP_ENTRY) for _, record in records]
        )
        entries = {
            "wagon": wagons,
            "key": seen["fingerprint"] >> VERSION_BITS,
            "wording": seen["fingerprint"] & _VERSION_MASK,
            "second": np.ascontiguousarray(seen["second"]),
        }
        # A version that stands again has several entries.
        versions = pl.DataFrame(entries).unique(keep="last", maintain_order=True)
        parts.append(versions.remove(pl.struct("wagon", "key", "second").is_last_distinct()))
    return pl.concat(parts).with_columns(stream=pl.lit(TELEMETRY, pl.Int64)).select(_REPLACED.names())


def _gathered(records: Sequence[tuple[int, Record]], tables: list[Rows]) -> tuple[Ints, Rows]:
    """The rows of each record's table, and the wagon of each row."""
    wagons = np.repeat([wagon for wagon, _ in records], [len(table) for table in tables])
    return wagons, rec.join_rows(tables)


# Hashes


def _telemetry_gists(rows: Rows, readings: Floats) -> Ints:
    return _hashed(rows["time"] // SECOND, np.column_stack([rows["odometer"], rows["trip"], readings]))


def _work_gists(rows: Rows, values: Floats) -> Ints:
    return _hashed(rows["content"], values)


def _hashed(numbers: Ints, values: Floats) -> Ints:
    # An export may hold its values in single precision.
    columns = {str(i): np.ascontiguousarray(column, np.float32) for i, column in enumerate(values.T)}
    table = pl.DataFrame(columns | {"number": np.ascontiguousarray(numbers)})
    return table.hash_rows().to_numpy().view(np.int64)


@kernel()
def _set_fingerprints(rows: Rows, fingerprints: Ints) -> None:
    for i in range(len(rows)):
        fingerprints[i] = fingerprint_of(rows[i])
