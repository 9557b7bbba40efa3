"""Opening records of format 1. They are saved in today's format when they next change.

Format 1 had fewer tables and a shorter maintenance row, and it told categories apart by case and spacing.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.constants import int64
from wagonwatch.core.compiled.intrinsics import address, move_bytes
from wagonwatch.core.compiled.jit import helper, kernel
from wagonwatch.core.events.rows import FIRST_LINE
from wagonwatch.core.spelling import category_key
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.record import HEAD_BYTES, TABLE_BYTES, Record, Row, Rows
from wagonwatch.core.state.tables import entry, head, relaid, row_offset, rows
from wagonwatch.core.state.windows import sum_all_days
from wagonwatch.core.times import NEVER
from wagonwatch_schemas.events import KINDS

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

FORMAT_1_FIRST_GROWING = 2

_ADDED_TABLES = [rec.SETTLED, rec.DETAILS, rec.GAPS, rec.UNDO_FREQUENT, rec.UNDO_RARE]
_MAINTENANCE_ROW_BYTES = 128
_FAILURE = KINDS.index("failure")


def _added_tables(layout: Layout, tables: int) -> list[int]:
    sums_by_day = range(rec.WINDOWS + len(layout.readings), tables)
    return [*_ADDED_TABLES, *sums_by_day]


def format_1_directory(directory: Rows, layout: Layout) -> Rows:
    """A blank record's directory, as format 1 had it."""
    old = directory.copy()
    old["width"][rec.MAINTENANCE_ROWS] = _MAINTENANCE_ROW_BYTES
    return np.delete(old, _added_tables(layout, len(old)))


def upgrade(
    records: Any, slots: Ints, layout: Layout, blank: Record, saved_categories: Mapping[float, str]
) -> None:
    """Replace the format 1 records in these slots."""
    tables = np.arange(rec.read_head(blank)["tables"])
    sources = np.full(len(tables), -1)
    kept = np.delete(tables, _added_tables(layout, len(tables)))
    sources[kept] = np.arange(len(kept))
    old_keys = sorted(saved_categories)
    new_keys = [category_key(saved_categories[key]) for key in old_keys]
    spec = layout.layout_spec()
    _upgrade(records, slots, spec, blank, sources, np.array(old_keys, float), np.array(new_keys, float))


@kernel()
def _upgrade(
    records: Any, slots: Ints, layout: Rows, blank: Record, sources: Ints, old_keys: Floats, new_keys: Floats
) -> None:
    for slot in slots:
        record = _with_new_tables(records[slot], layout[0], blank, sources)
        sum_all_days(record, layout[0])
        works = rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)
        for i in range(len(works)):
            works[i].order_floor = NEVER
            works[i].line = FIRST_LINE
            works[i].failure = works[i].kind == _FAILURE
            works[i].stamped = works[i].recorded != works[i].time
        cells = rows(record, rec.CELLS, rec.CELL)
        for i in range(len(cells)):
            cells[i].value = _rekeyed(cells[i].value, old_keys, new_keys)
        memory = rows(record, rec.MEMORY, rec.MEMO)
        for i in range(len(memory)):
            memory[i].last_good = _rekeyed(memory[i].last_good, old_keys, new_keys)
            for j in range(2):
                memory[i].reference[j] = _rekeyed(memory[i].reference[j], old_keys, new_keys)
        records[slot] = relaid(record, len(memory))


@helper()
def _rekeyed(value: float, old_keys: Floats, new_keys: Floats) -> float:
    """A key is a 53-bit hash, which no other value will equal."""
    at = np.searchsorted(old_keys, value)
    return float(new_keys[at]) if at < len(old_keys) and old_keys[at] == value else value


@helper()
def _row_count(old: Record, layout: Row, blank: Record, sources: Ints, table: int) -> int:
    """For sums by day, as many as there may be."""
    if table >= rec.WINDOWS + layout.readings:
        return int64(entry(old, sources[table - layout.readings]).count)
    source = sources[rec.MAINTENANCE_ROWS if table == rec.DETAILS else table]
    return int64(entry(blank, table).count if source < 0 else entry(old, source).count)


@helper()
def _with_new_tables(old: Record, layout: Row, blank: Record, sources: Ints) -> Record:
    """The old rows at today's widths, with no room to grow. `sources` has each table's old number, or -1."""
    offset = HEAD_BYTES + len(sources) * TABLE_BYTES
    size = offset
    for table in range(len(sources)):
        size += _row_count(old, layout, blank, sources, table) * entry(blank, table).width
    record = np.zeros(size, np.uint8)
    move_bytes(address(record, 0), address(old, 0), HEAD_BYTES)
    head(record).tables = len(sources)
    for table in range(len(sources)):
        extent = entry(record, table)
        extent.offset = offset
        extent.width = entry(blank, table).width
        extent.count = _row_count(old, layout, blank, sources, table)
        offset += extent.count * extent.width
        if table >= rec.WINDOWS + layout.readings:
            extent.count = 0
        source = sources[table]
        for row in range(extent.count if source >= 0 else 0):
            target = address(record, row_offset(record, table, row))
            move_bytes(target, address(old, row_offset(old, source, row)), int64(entry(old, source).width))
    return record
