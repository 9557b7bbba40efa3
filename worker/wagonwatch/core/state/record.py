"""A wagon's record: one block of bytes that holds a head and a few sorted tables.

The same bytes sit in memory and in Redis, so any change to these types needs a new `RECORD_FORMAT`.
Every table always has a free row, so that applying one event never moves the record.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, cast

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from wagonwatch.core.compiled.jit import helper

RECORD_FORMAT = 1

Record = NDArray[np.uint8]
Rows = NDArray[Any]
Row = Any

LABEL_BYTES = 56

HEAD = np.dtype(
    [
        ("clock", "<i8"),
        ("first_time", "<i8"),  # Of all timed events but those in WORKS, which can still be cancelled.
        ("last_time", "<i8"),
        ("work_floor", "<i8"),  # Corrections recorded before this may have been forgotten.
        ("forgotten", "<i8"),  # A bit for each filter that forgotten maintenance matched.
        ("route_floor", "<i8"),  # Distances before this have been summed up.
        ("route_base", "<i8"),  # Metres run before the first row of ODOMETER.
        ("seen_floor", "<i8", 3),  # Events up to this second may have been forgotten.
        ("serial", "<i8"),  # How many events have been applied.
        ("reference_at", "<i8", 2),  # The two reference scores, older first.
        ("reference_serial", "<i8", 2),
        ("reference_log_odds", "<f8", 2),
        ("risk_day", "<i4"),
        ("risk", "<f4"),
        ("tables", "<i4"),
        ("moved", "<i4"),  # Laid out afresh since it was last saved.
    ]
)
# Rows `start` to `start + count` are in use, and those from `dirty` on are not yet saved.
TABLE = np.dtype([(name, "<i4") for name in ("offset", "width", "capacity", "start", "count", "dirty")])
CELL = np.dtype(
    [
        ("time", "<i8"),
        ("recorded", "<i8"),
        ("value", "<f8"),
        ("serial", "<u4"),
        ("low", "<f4"),
        ("high", "<f4"),
    ]
)
MEMO = np.dtype([("held", "<f8"), ("reference", "<f8", 2)])
DEDUP_ENTRY = np.dtype([("second", "<u4"), ("identity", "<i8")])
MAINTENANCE_ROW = np.dtype(
    [
        ("time", "<i8"),
        ("recorded", "<i8"),
        ("identity", "<i8"),
        ("content", "<i8"),
        ("filters", "<i8"),  # A bit for each filter that it matches.
        ("touched", "<i8"),  # The same over all its versions.
        ("odometer", "<f8"),
        ("position", "<f8"),  # Metres along the route, once `frozen`.
        ("serial", "<u4"),
        ("kind", "u1"),
        ("cancelled", "u1"),
        ("frozen", "u1"),
        ("pinned", "u1"),  # Earlier matches were forgotten in its favour.
        ("label", "u1", LABEL_BYTES),
    ]
)
DAILY_RISK = np.dtype([("day", "<i4"), ("risk", "<f4")])
WORD = np.dtype("<i8")

# Numba compiles a helper again for each Python integer constant, but not for a NumPy integer.
int64 = cast(Callable[[float], int], np.int64)
CELLS, MEMORY, DEDUP, DEDUP_TRIPS, DEDUP_REGISTER, ODOMETER, TRIPS, MAINTENANCE_ROWS, TRAIL, WINDOWS = map(
    int64, range(10)
)
ZERO, ONE = map(int64, range(2))
# The first cells; attributes and readings follow.
RETIRED, HEARD, ROUTE, FIRST_CELL = range(4)

_HEAD_BYTES = HEAD.itemsize
_TABLE_BYTES = TABLE.itemsize
_WINDOW_SLACK = 10
_LINE, _MOST_PREFETCHED = 64, 4096


@intrinsic  # type: ignore[untyped-decorator]
def address(_typing: Any, array: Any, offset: Any) -> Any:
    """Views made from an address are not reference-counted, which would cost more than their use."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.gep(builder.bitcast(data, cgutils.voidptr_t), [arguments[1]])

    return types.voidptr(array, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def move_bytes(_typing: Any, _target: Any, _source: Any, _size: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        cgutils.raw_memmove(builder, *arguments, 1)
        return context.get_dummy_value()

    return types.void(types.voidptr, types.voidptr, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_line(_typing: Any, _place: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word = cgutils.int32_t
        form = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        prefetch = cgutils.get_or_insert_function(builder.module, form, "llvm.prefetch.p0")
        builder.call(prefetch, [arguments[0], word(0), word(2), word(1)])  # To read, into L2, as data.
        return context.get_dummy_value()

    return types.void(types.voidptr), generate


@helper()
def head(record: Record) -> Row:
    return numba.carray(address(record, 0), 1, HEAD)[0]


@helper()
def entry(record: Record, table: int) -> Row:
    return numba.carray(address(record, _HEAD_BYTES + table * _TABLE_BYTES), 1, TABLE)[0]


@helper()
def rows(record: Record, table: int, dtype: Any) -> Rows:
    place = entry(record, table)
    found: Rows = numba.carray(address(record, place.offset + place.start * place.width), place.count, dtype)
    return found


@helper()
def grid(record: Record, table: int) -> Rows:
    """A table whose rows are plain floats."""
    place = entry(record, table)
    first = address(record, place.offset + place.start * place.width)
    found: Rows = numba.carray(first, (np.int64(place.count), place.width // 8), np.float64)
    return found


@helper()
def prefetch_front(record: Record) -> None:
    for offset in range(0, _HEAD_BYTES + WINDOWS * _TABLE_BYTES + 2 * _LINE, _LINE):
        _prefetch_line(address(record, offset))


@helper()
def prefetch_tables(record: Record) -> None:
    """Start to load what a score reads. A large fleet's records are never in the CPU's caches."""
    for table in range(head(record).tables):
        place = entry(record, table)
        end = place.offset + (place.start + place.count) * place.width
        most = _LINE if DEDUP <= table <= DEDUP_REGISTER or table == TRAIL else _MOST_PREFETCHED
        for offset in range(end - min(place.count * place.width, most), end + _LINE, _LINE):
            _prefetch_line(address(record, offset))


@helper()
def touch(record: Record, table: int, row: int) -> None:
    place = entry(record, table)
    place.dirty = min(place.dirty, place.start + row)


@helper()
def insert(record: Record, table: int, row: int) -> None:
    """Open a gap at `row`. The caller fills every field."""
    place = entry(record, table)
    at = place.offset + (place.start + row) * place.width
    move_bytes(address(record, at + place.width), address(record, at), (place.count - row) * place.width)
    place.count += 1
    touch(record, table, row)


@helper()
def remove(record: Record, table: int, row: int, count: int) -> None:
    place = entry(record, table)
    place.count -= count
    if row == 0:
        place.start += count
    else:
        at = place.offset + (place.start + row) * place.width
        move_bytes(
            address(record, at), address(record, at + count * place.width), (place.count - row) * place.width
        )
        touch(record, table, row)


@helper()
def _slack(table: int, count: int) -> int:
    # A window gains a row a day, and moving its rows up makes the whole record due for saving.
    least = min(count, _WINDOW_SLACK) if table >= WINDOWS else 0
    return 2 + max(least, min(count // 2, 2 + count // 16))


@helper()
def move_up(record: Record, table: int) -> None:
    """Put a table's rows at its start, and blank those that this frees, so that they compress."""
    place = entry(record, table)
    if place.start:
        size, freed = place.count * place.width, place.start * place.width
        move_bytes(address(record, place.offset), address(record, place.offset + freed), size)
        numba.carray(address(record, place.offset + size), freed, np.uint8)[:] = 0
        place.start = place.dirty = 0


@helper()
def tidy(record: Record) -> bool:
    """Free a row in each table, if that can be done in place."""
    for table in range(DEDUP, head(record).tables):
        place = entry(record, table)
        if place.start + place.count == place.capacity:
            if 2 * place.start < _slack(table, place.count):
                return False
            move_up(record, table)
    return True


@helper()
def _capacity(table: int, count: int) -> int:
    return count if table < DEDUP else count + _slack(table, count)


@helper()
def rebuild(record: Record, memos: int) -> Record:
    """A copy with room to grow, and with `memos` rows in MEMORY."""
    tables = head(record).tables
    front = size = _HEAD_BYTES + tables * _TABLE_BYTES
    for table in range(tables):
        place = entry(record, table)
        size += (_capacity(table, memos if table == MEMORY else place.count) * place.width + 7) // 8 * 8
    fresh = np.zeros(size, np.uint8)
    move_bytes(address(fresh, 0), address(record, 0), front)
    for table in range(tables):
        old, new = entry(record, table), entry(fresh, table)
        new.count = memos if table == MEMORY else old.count
        new.offset, new.start, new.capacity = front, 0, _capacity(table, new.count)
        used = address(record, old.offset + old.start * old.width)
        move_bytes(address(fresh, front), used, min(old.count, new.count) * old.width)
        front += (new.capacity * new.width + 7) // 8 * 8
    head(fresh).moved = 1
    return fresh


def cut(packed: Record, ends: NDArray[np.int64]) -> list[memoryview]:
    """What a kernel has laid end to end, with no copy."""
    view = packed.data
    return [view[start:end] for start, end in pairwise([0, *ends.tolist()])]


def join_rows(parts: Sequence[Rows]) -> Rows:
    """As plain bytes, since NumPy would spend longer comparing the parts' fields than copying them."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def read_head(record: Record) -> Row:
    """`head`, for Python."""
    return np.frombuffer(record, HEAD, 1)[0]


def read_directory(record: Record) -> Rows:
    return np.frombuffer(record, TABLE, read_head(record)["tables"], _HEAD_BYTES)


def read_rows(record: Record, table: int | np.integer, dtype: np.dtype[Any]) -> Rows:
    """`rows`, for Python."""
    place = np.frombuffer(record, np.int32, _TABLE_BYTES // 4, _HEAD_BYTES + int(table) * _TABLE_BYTES)
    offset, width, _, start, count, _ = place.tolist()
    return np.frombuffer(record, dtype, count, offset + start * width)
