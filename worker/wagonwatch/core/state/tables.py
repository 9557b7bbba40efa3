"""Reading and changing a record's tables from inside a kernel.

Every table always has room for what one event can add, so that applying it never moves the record.
"""

from typing import Any

import numba
import numpy as np

from wagonwatch.core.compiled.constants import int64
from wagonwatch.core.compiled.intrinsics import address, move_bytes, prefetch_line
from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.record import HEAD_BYTES, TABLE_BYTES, Record, Row, Rows

_WINDOW_SLACK = 10
# A table with this many rows to spare has shrunk, and gives its room back.
_MOST_SPARE = 1024
_CACHE_LINE = 64
_MOST_PREFETCHED = 4096
# A record of this size has a cache, with room for so many windows for each table of buckets.
_CACHED_FROM = 40 << 10
_CACHED_WINDOWS = 3
_CACHE_HEAD_BYTES = rec.CACHE_HEAD.itemsize
_CLOSED_SUMS_BYTES = rec.CLOSED_SUMS.itemsize


@helper()
def head(record: Record) -> Row:
    return numba.carray(address(record, 0), 1, rec.HEAD)[0]


@helper()
def entry(record: Record, table: int) -> Row:
    """The table's entry in the directory."""
    return numba.carray(address(record, HEAD_BYTES + table * TABLE_BYTES), 1, rec.TABLE)[0]


@helper()
def row_offset(record: Record, table: int, row: int) -> int:
    extent = entry(record, table)
    offset: int = extent.offset + (extent.start + row) * extent.width
    return offset


@helper()
def rows(record: Record, table: int, dtype: Any) -> Rows:
    first = address(record, row_offset(record, table, rec.ZERO))
    found: Rows = numba.carray(first, entry(record, table).count, dtype)
    return found


@helper()
def grid(record: Record, table: int) -> Rows:
    """A table whose rows are plain floats."""
    extent = entry(record, table)
    first = address(record, row_offset(record, table, rec.ZERO))
    found: Rows = numba.carray(first, (np.int64(extent.count), extent.width // 8), np.float64)
    return found


@helper()
def tables_end(record: Record) -> int:
    last = entry(record, head(record).tables - 1)
    return _aligned(last.offset + last.capacity * last.width)


@helper()
def prefetch_front(record: Record) -> None:
    for offset in range(0, HEAD_BYTES + rec.WINDOWS * TABLE_BYTES + 2 * _CACHE_LINE, _CACHE_LINE):
        prefetch_line(address(record, offset))


@helper()
def prefetch_tables(record: Record) -> None:
    """Start to load what a score reads. A large fleet's records are never in the CPU's caches."""
    cache = tables_end(record)
    for offset in range(cache, min(len(record), cache + _MOST_PREFETCHED // 2), _CACHE_LINE):
        prefetch_line(address(record, offset))
    for table in range(head(record).tables):
        extent = entry(record, table)
        if not extent.count or table in (rec.SETTLED, rec.GAPS):
            continue
        end = row_offset(record, table, int64(extent.count))
        only_appended_to = rec.DEDUP <= table <= rec.DEDUP_REGISTER or table == rec.TRAIL
        size = extent.count * extent.width
        is_cached = table >= rec.WINDOWS and cache < len(record)
        if only_appended_to or is_cached or size > _MOST_PREFETCHED:
            size = min(size, _CACHE_LINE)
        for offset in range(end - size, end + _CACHE_LINE, _CACHE_LINE):
            prefetch_line(address(record, offset))


@helper()
def touch(record: Record, table: int, row: int) -> None:
    """Note that a row has changed, and must be saved."""
    extent = entry(record, table)
    extent.dirty = min(extent.dirty, extent.start + row)


@helper()
def insert(record: Record, table: int, row: int) -> None:
    """Open a gap at `row`. The caller fills every field."""
    extent = entry(record, table)
    at = row_offset(record, table, row)
    move_bytes(address(record, at + extent.width), address(record, at), (extent.count - row) * extent.width)
    extent.count += 1
    touch(record, table, row)


@helper()
def remove(record: Record, table: int, row: int, count: int) -> None:
    """Removing from the front moves nothing, and so frees no room until `move_up`."""
    extent = entry(record, table)
    extent.count -= count
    if row == 0:
        extent.start += count
    else:
        at = row_offset(record, table, row)
        rest = address(record, at + count * extent.width)
        move_bytes(address(record, at), rest, (extent.count - row) * extent.width)
        touch(record, table, row)


@helper()
def move_up(record: Record, table: int) -> None:
    """Put a table's rows at its start, and blank those that this frees, so that they compress."""
    extent = entry(record, table)
    if extent.start:
        size = extent.count * extent.width
        freed = extent.start * extent.width
        move_bytes(address(record, extent.offset), address(record, extent.offset + freed), size)
        numba.carray(address(record, extent.offset + size), freed, np.uint8)[:] = 0
        extent.start = 0
        extent.dirty = 0


@helper()
def _most_added(table: int) -> int:
    """The rows that one event can add to a table."""
    # Besides its own reading, a correction may bring back the one that has become the wagon's first.
    return 2 if table == rec.ODOMETER else 1


@helper()
def _slack(table: int, count: int) -> int:
    # A window gains a row a day, and moving its rows up makes the whole record due for saving.
    least = min(count, _WINDOW_SLACK) if table >= rec.UNDO_FREQUENT else 0
    return 1 + _most_added(table) + max(least, min(count // 2, 2 + count // 16))


@helper()
def make_room(record: Record) -> bool:
    """Make room for the next event. False if that cannot be done in place, but needs `relaid`."""
    for table in range(rec.FIRST_GROWING, head(record).tables):
        extent = entry(record, table)
        if extent.capacity > 2 * extent.count + _MOST_SPARE:
            return False
        if extent.start + extent.count + _most_added(table) > extent.capacity:
            if 2 * extent.start < _slack(table, extent.count):
                return False
            move_up(record, table)
    return True


@helper()
def _capacity(table: int, count: int) -> int:
    return count if table < rec.FIRST_GROWING else count + _slack(table, count)


@helper()
def _aligned(size: int) -> int:
    return (size + 7) // 8 * 8


@helper()
def relaid(record: Record, memos: int) -> Record:
    """A copy with room to grow, and with `memos` rows in MEMORY."""
    tables = head(record).tables
    offset = HEAD_BYTES + tables * TABLE_BYTES
    size = offset
    for table in range(tables):
        old = entry(record, table)
        count = memos if table == rec.MEMORY else old.count
        size += _aligned(_capacity(table, count) * old.width)
    if size >= _CACHED_FROM:
        size += _CACHE_HEAD_BYTES + (1 + _CACHED_WINDOWS * (tables - rec.WINDOWS)) * _CLOSED_SUMS_BYTES
    fresh = np.zeros(size, np.uint8)
    move_bytes(address(fresh, 0), address(record, 0), offset)
    for table in range(tables):
        old = entry(record, table)
        new = entry(fresh, table)
        new.count = memos if table == rec.MEMORY else old.count
        new.offset = offset
        new.start = 0
        new.capacity = _capacity(table, new.count)
        used = address(record, row_offset(record, table, rec.ZERO))
        move_bytes(address(fresh, offset), used, min(old.count, new.count) * old.width)
        offset += _aligned(new.capacity * new.width)
    head(fresh).moved = 1
    return fresh
