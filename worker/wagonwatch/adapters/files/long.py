"""Long telemetry, with one reading a row, as wide records: one for each wagon and time."""

import re
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from wagonwatch.adapters.files.cells import tidy, translated
from wagonwatch.adapters.files.columns import Columns, squeezed
from wagonwatch.adapters.files.evidence import Shown
from wagonwatch.adapters.files.mapped import mapped
from wagonwatch.adapters.files.records import Records
from wagonwatch.adapters.files.sheet import FAULTS, Sheet
from wagonwatch.core.config.mapping import LongReadings
from wagonwatch.core.counts import counted
from wagonwatch.core.errors import UserError

# Rows that agree in these are one event.
_KEYS = ("wagon_id", "time", "event_id", "recorded_at", "cancelled")
_MAX_SIGNALS = 2000


@dataclass(frozen=True)
class _Reading:
    header: str
    # Its different values at each event: `row`, `value`, `event`, and `turn`, which numbers them from 0.
    values: pl.DataFrame


def widen(long: Records, sheet: Sheet, layout: Columns, settings: LongReadings) -> Records:
    """A second value of one reading at one event goes into a second record, so that none is lost."""
    origin = pl.int_range(sheet.cells.height, dtype=pl.UInt32, eager=True)
    frame = sheet.cells
    if long.origin is not None:
        origin = long.origin
        frame = frame[origin]
    values, *names = (frame.to_series(at) for at in layout.long_positions(sheet.headers, sheet.name))
    if values.dtype == pl.String:
        values = tidy(values, layout.source.missing)
    signals = translated(mapped(names, settings.name, frame.height), _spelling)

    unnamed = (signals.is_null() & values.is_not_null()).arg_true().to_frame("row")
    cause = f"it has a value but no {' or '.join(settings.name.path)}"
    broken = pl.concat([long.broken, unnamed.with_columns(cause=pl.lit(cause)).cast(FAULTS)])
    keys = pl.DataFrame({name: long.cells[name] for name in _KEYS if name in long.cells})
    events = _events(keys, broken["row"])

    readings = _columns_beside(long, events, sheet, layout)
    for name, reading in _signals(signals, values, events, sheet, layout).items():
        if name in readings or name in _KEYS:
            raise UserError(
                f"{sheet.name}: the signal {reading.header!r} has the name of the column {name}. Rename it "
                "with words under files.telemetry.long.name in fleet.toml."
            )
        readings[name] = reading

    first_turns = events.unique().to_frame("event").with_columns(turn=pl.lit(0, pl.UInt32))
    later_turns = (r.values.select("event", "turn").filter(pl.col("turn") > 0) for r in readings.values())
    wide = pl.concat([first_turns, *later_turns]).unique().sort("event", "turn")
    cells = keys[wide["event"]].to_dict()
    cell_origins = {}
    for name, reading in readings.items():
        records = wide["event"].search_sorted(reading.values["event"], "left") + reading.values["turn"]
        # For each record, the position of its value among this reading's.
        positions = pl.repeat(None, wide.height, dtype=pl.UInt32, eager=True)
        positions.scatter(records, pl.int_range(len(records), dtype=pl.UInt32, eager=True))
        cells[name] = reading.values["value"].gather(positions)
        cell_origins[name] = origin.gather(reading.values["row"].gather(positions))
    return Records(
        cells,
        long.headers | {name: reading.header for name, reading in readings.items()},
        origin.gather(wide["event"]),
        broken.with_columns(row=wide["event"].search_sorted(broken["row"], "left")),
        cell_origins,
    )


def _spelling(signal: str) -> str | None:
    return re.sub(r"[\s_]+", "_", signal.casefold()) or None


def _events(keys: pl.DataFrame, broken: pl.Series) -> pl.Series:
    """For each row, the first row of its event. A broken row stands alone."""
    row = pl.col("row")
    alone = pl.when(row.is_in(broken.implode())).then(row).alias("alone")
    groups = [*keys.columns, alone] if len(broken) else keys.columns
    return keys.with_row_index("row").select(event=row.first().over(groups)).to_series()


def _different_values(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.drop_nulls("value").select("row", "value", "event")
    if rows["event"].n_unique() == rows.height:
        return rows.with_columns(turn=pl.lit(0, pl.UInt32))
    different = rows.unique(["event", "value"], keep="first", maintain_order=True)
    return different.with_columns(turn=pl.int_range(pl.len(), dtype=pl.UInt32).over("event"))


def _columns_beside(long: Records, events: pl.Series, sheet: Sheet, layout: Columns) -> dict[str, _Reading]:
    """Further columns are readings too, unless they describe single values, as a unit does."""
    readings = {}
    for name, column in long.cells.items():
        if name in _KEYS:
            continue
        values = _different_values(pl.DataFrame({"value": column, "event": events}).with_row_index("row"))
        varies = (values["turn"] > 0).any()
        varying = sheet.evidence.of(name).fact("varies", partial(list, [varies]))
        if layout.is_needed(name) or not varying.has(True):
            readings[name] = _Reading(long.headers[name], values)
        else:
            varying.say(
                f"{sheet.name}: left out the column {long.headers[name]!r}, which differs between rows of "
                "one wagon and time. If it tells readings apart, add it to long.name under [files.telemetry] "
                "in fleet.toml. If not, list it in ignore_columns."
            )
    return readings


def _signals(
    signals: pl.Series, values: pl.Series, events: pl.Series, sheet: Sheet, layout: Columns
) -> dict[str, _Reading]:
    """Each signal is named, renamed and ignored as a column with that header would be."""
    own_signals = signals.drop_nulls().unique()
    headers = sheet.evidence.fact("signals", lambda: own_signals).decide(sorted)
    if len(headers) > _MAX_SIGNALS:
        raise UserError(
            f"{sheet.name} names {len(headers):,} different readings, and the limit is {_MAX_SIGNALS:,}. "
            "Check long.name under [files.telemetry] in fleet.toml."
        )
    present = set(map(squeezed, headers))
    renamed = {
        name: mapping
        for name, mapping in layout.source.columns.items()
        if name not in _KEYS and len(mapping.path) == 1 and squeezed(mapping.path[0]) in present
    }
    wide = replace(layout, source=layout.source.model_copy(update={"columns": renamed, "long": None}))
    rows = pl.DataFrame({"signal": signals, "value": values, "event": events}).with_row_index("row")
    by_signal = rows.partition_by("signal", as_dict=True)
    readings = {}
    repeats = 0
    for name, (position,) in wide.assign(headers, sheet.name).items():
        own = by_signal.get((headers[position],), rows.clear())
        own = own.with_columns(value=mapped([own["value"]], wide.mapping(name), own.height))
        readings[name] = _Reading(headers[position], _different_values(own))
        repeats += own["value"].count() - readings[name].values.height
    sheet.evidence.fact("repeats", lambda: {"readings": repeats}).tell(partial(_merged_repeats, sheet.name))
    return readings


def _merged_repeats(file: str, shown: Shown) -> str | None:
    count = shown.total()
    return f"{file}: merged {counted(count, 'exact repeat')} of a reading." if count else None
