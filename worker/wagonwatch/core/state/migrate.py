"""Opening records of format 1. They are saved in today's format when they next change.

Format 1 had fewer tables and a shorter maintenance row, and it told categories apart by case and spacing.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.intrinsics import address, int64, move_bytes
from wagonwatch.core.compiled.jit import helper, kernel
from wagonwatch.core.events.rows import FIRST_LINE
from wagonwatch.core.spelling import category_key
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.record import HEAD_BYTES, TABLE_BYTES, Record, Rows
from wagonwatch.core.state.tables import entry, head, relaid, row_offset, rows
from wagonwatch.core.times import NEVER
from wagonwatch_schemas.events import KINDS

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

FORMAT_1_FIRST_GROWING = 2

_ADDED_TABLES = [rec.SETTLED, rec.DETAILS, rec.GAPS, rec.UNDO_FREQUENT, rec.UNDO_RARE]
_MAINTENANCE_ROW_BYTES = 128
_FAILURE = KINDS.index("failure")


def format_1_directory(directory: Rows) -> Rows:
    """A blank record's directory, as format 1 had it."""
    old = directory.copy()
    old["width"][rec.MAINTENANCE_ROWS] = _MAINTENANCE_ROW_BYTES
    return np.delete(old, _ADDED_TABLES)


def upgrade(records: Any, slots: Ints, blank: Record, saved_categories: Mapping[float, str]) -> None:
    """Replace the format 1 records in these slots."""
    tables = np.arange(rec.read_head(blank)["tables"])
    sources = np.full(len(tables), -1)
    kept = np.delete(tables, _ADDED_TABLES)
    sources[kept] = np.arange(len(kept))
    old_keys = sorted(saved_categories)
    new_keys = [category_key(saved_categories[key]) for key in old_keys]
    _upgrade(records, slots, blank, sources, np.array(old_keys, float), np.array(new_keys, float))


@kernel()
def _upgrade(
    records: Any, slots: Ints, blank: Record, sources: Ints, old_keys: Floats, new_keys: Floats
) -> None:
    for slot in slots:
        record = _with_new_tables(records[slot], blank, sources)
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
def _row_count(old: Record, blank: Record, sources: Ints, table: int) -> int:
    source = sources[rec.MAINTENANCE_ROWS if table == rec.DETAILS else table]
    return int64(entry(blank, table).count if source < 0 else entry(old, source).count)


@helper()
def _with_new_tables(old: Record, blank: Record, sources: Ints) -> Record:
    """The old rows at today's widths, with no room to grow. `sources` has each table's old number, or -1."""
    offset = HEAD_BYTES + len(sources) * TABLE_BYTES
    size = offset
    for table in range(len(sources)):
        size += _row_count(old, blank, sources, table) * entry(blank, table).width
    record = np.zeros(size, np.uint8)
    move_bytes(address(record, 0), address(old, 0), HEAD_BYTES)
    head(record).tables = len(sources)
    for table in range(len(sources)):
        extent = entry(record, table)
        extent.offset = offset
        extent.width = entry(blank, table).width
        extent.count = _row_count(old, blank, sources, table)
        offset += extent.count * extent.width
        source = sources[table]
        for row in range(extent.count if source >= 0 else 0):
            target = address(record, row_offset(record, table, row))
            move_bytes(target, address(old, row_offset(old, source, row)), int64(entry(old, source).width))
    return record
