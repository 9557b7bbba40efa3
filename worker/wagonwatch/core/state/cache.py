"""What has been worked out from a large record's older rows, so that the next event need not read them.

It lies behind the record's last table, and is saved as zeros, which mean that nothing is known. A small
record has no room for it. No result depends on whether it is there.
"""

import numba
import numpy as np

from wagonwatch.core.compiled.intrinsics import address
from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.state.record import CACHE_HEAD, CLOSED_SUMS, Record, Row, Rows
from wagonwatch.core.state.tables import tables_end

_HEAD_BYTES = CACHE_HEAD.itemsize
_ROW_BYTES = CLOSED_SUMS.itemsize


@helper()
def has_cache(record: Record) -> bool:
    return len(record) - tables_end(record) >= _HEAD_BYTES + _ROW_BYTES


@helper()
def _head(record: Record) -> Row:
    return numba.carray(address(record, tables_end(record)), 1, CACHE_HEAD)[0]


@helper()
def _room_for_sums(record: Record) -> Rows:
    start = tables_end(record) + _HEAD_BYTES
    room: Rows = numba.carray(address(record, start), (len(record) - start) // _ROW_BYTES, CLOSED_SUMS)
    return room


@helper()
def clear_cache(record: Record) -> None:
    record[tables_end(record) :] = np.uint8(0)


# The sums of windows' closed buckets


@helper()
def known_sums(record: Record) -> Rows:
    """The record must have a cache."""
    return _room_for_sums(record)[: _head(record).sums]


@helper()
def new_sums(record: Record) -> Row:
    """A row for the caller to fill. The record must have a cache."""
    room = _room_for_sums(record)
    top = _head(record)
    if not 0 <= top.sums < len(room):
        top.sums = 0
    top.sums += 1
    return room[top.sums - 1]


@helper()
def forget_sums(record: Record) -> None:
    """Call it when any bucket but a reading's newest has changed, or a new one has been opened."""
    if has_cache(record):
        _head(record).sums = 0


# The odometer's longest stretch with no reset, jump or wild value


@helper()
def steady_until(record: Record, row: int) -> int:
    """The readings from `row` up to this one are each known to fit the next."""
    if has_cache(record) and _head(record).steady_from <= row:
        return max(row, int(_head(record).steady_until))
    return row


@helper()
def note_steady(record: Record, first: int, last: int) -> None:
    if has_cache(record):
        top = _head(record)
        if last - first > top.steady_until - top.steady_from:
            top.steady_from = first
            top.steady_until = last


@helper()
def forget_steady(record: Record, row: int) -> None:
    """Call it when the readings from `row` on may have changed or moved."""
    if has_cache(record):
        top = _head(record)
        top.steady_until = min(top.steady_until, row - 1)
