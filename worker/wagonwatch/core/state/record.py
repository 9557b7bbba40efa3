"""A wagon's record: one block of bytes that holds a head, a directory and a few sorted tables.

The same bytes sit in memory and in Redis, so any change to these types needs a new `RECORD_FORMAT`,
and a migration in `migrate.py`.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.constants import int64

RECORD_FORMAT = 2

Record = NDArray[np.uint8]
Rows = NDArray[Any]
Row = Any

LABEL_BYTES = 56

# The tables. Those before FIRST_GROWING have a fixed number of rows.
(
    CELLS,  # The latest value of each attribute and reading.
    SETTLED,  # The same, over the telemetry that can no longer be undone.
    MEMORY,  # For each feature, its last good value and two earlier values.
    DEDUP,  # The telemetry seen lately, to tell repeats.
    DEDUP_TRIPS,
    DEDUP_REGISTER,
    ODOMETER,
    TRIPS,
    MAINTENANCE_ROWS,
    TRAIL,  # The risk at the end of each of the last days.
    DETAILS,  # For each of MAINTENANCE_ROWS, the details that features read.
    GAPS,  # Where the DEDUP tables have forgotten nothing.
    UNDO_FREQUENT,  # Recent telemetry in full, so that it can be corrected.
    UNDO_RARE,
    WINDOWS,  # The buckets of the first reading. Those of the others follow, and then any sums by day.
) = map(int64, range(15))
FIRST_GROWING = DEDUP
ZERO, ONE = map(int64, range(2))

# The first cells. Attributes follow, and then readings.
RETIRED_CELL, TELEMETRY_CELL, DISTANCE_CELL, FIRST_CELL = range(4)

HEAD = np.dtype(
    [
        ("clock", "<i8"),
        ("first_time", "<i8"),  # Of the timed events that can no longer be cancelled.
        ("last_time", "<i8"),
        ("maintenance_floor", "<i8"),  # Corrections recorded before this may have been forgotten.
        ("forgotten", "<i8"),  # A bit for each filter that forgotten maintenance matched.
        ("distance_floor", "<i8"),  # Distances before this have been summed up.
        ("distance_base", "<i8"),  # Metres run before the first row of ODOMETER.
        ("dedup_floor", "<i8", 3),  # For each DEDUP table: events up to this second may be forgotten.
        ("serial", "<i8"),  # How many events have been applied.
        ("reference_at", "<i8", 2),  # The two earlier scores that `why_now` compares with, older first.
        ("reference_serial", "<i8", 2),
        ("reference_log_odds", "<f8", 2),
        ("risk_day", "<i4"),
        ("risk", "<f4"),
        ("tables", "<i4"),
        ("moved", "<i2"),  # Laid out afresh since it was last saved.
        ("part", "<i2"),  # The number under which its next changes are saved: see `record_list.py`.
    ]
)
# A directory entry. Rows `start` to `start + count` are in use, and those from `dirty` on are not yet saved.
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
SETTLED_CELL = np.dtype([("time", "<i8"), ("value", "<f8")])
MEMO = np.dtype([("last_good", "<f8"), ("reference", "<f8", 2)])
DEDUP_ENTRY = np.dtype([("second", "<u4"), ("fingerprint", "<i8")])
GAP = np.dtype([("first", "<u4"), ("last", "<u4"), ("table", "<i4")])
MAINTENANCE_ROW = np.dtype(
    [
        ("time", "<i8"),
        ("recorded", "<i8"),
        ("identity", "<i8"),  # The lines of one order share it.
        ("content", "<i8"),
        ("filters", "<i8"),  # A bit for each filter that it matches.
        ("touched", "<i8"),  # The same over all its versions.
        ("odometer", "<f8"),
        ("position", "<f8"),  # The metres run when it was done, once `frozen`.
        ("serial", "<u4"),
        ("kind", "u1"),
        ("cancelled", "u1"),
        ("frozen", "u1"),
        ("pinned", "u1"),  # Earlier matches were forgotten in its favour.
        ("label", "u1", LABEL_BYTES),
        ("order_floor", "<i8"),  # Lines recorded before this were replaced together with their order.
        ("line", "<i4"),
        ("details", "<i4"),
        ("stamped", "u1"),
        ("has_siblings", "u1"),  # Its order has other lines.
        ("failure", "u1"),  # It matched the label when it was applied.
    ]
)
# The start of a row of the two UNDO tables. A float for each reading follows.
UNDO_ROW = np.dtype(
    [
        ("time", "<i8"),
        ("recorded", "<i8"),
        ("identity", "<i8"),
        ("content", "<i8"),
        ("keep_until", "<i8"),
        ("odometer", "<f8"),
        ("trip", "<f8"),
        ("stamped", "<u4"),
        ("cancelled", "<u4"),
    ]
)
DAILY_RISK = np.dtype([("day", "<i4"), ("risk", "<f4")])
# A row of ODOMETER or TRIPS: see `distance.py`.
PACKED_DISTANCE = np.dtype("<i8")
# These two are not stored: see `cache.py`.
CACHE_HEAD = np.dtype([(name, "<i8") for name in ("sums", "steady_from", "steady_until")])
CLOSED_SUMS = np.dtype(
    [
        ("first", "<i8"),
        ("column", "<i4"),
        ("width", "<i4"),
        *((name, "<f8") for name in ("count", "total", "low", "high")),
        *((name, "<f8") for name in ("spread", "time_spread", "trend", "time_total")),
    ]
)

HEAD_BYTES = HEAD.itemsize
TABLE_BYTES = TABLE.itemsize


def cut(packed: Record, ends: NDArray[np.int64]) -> list[memoryview]:
    """Split what a kernel has laid end to end, with no copy."""
    view = packed.data
    return [view[start:end] for start, end in pairwise([0, *ends.tolist()])]


def join_rows(parts: Sequence[Rows]) -> Rows:
    """As plain bytes, since NumPy would spend longer comparing the parts' fields than copying them."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def read_head(record: Record) -> Row:
    return np.frombuffer(record, HEAD, 1)[0]


def read_directory(record: Record) -> Rows:
    return np.frombuffer(record, TABLE, read_head(record)["tables"], HEAD_BYTES)


def read_rows(record: Record, table: int | np.integer, dtype: np.dtype[Any]) -> Rows:
    """A view of one table, for Python. Kernels use `tables.py`."""
    entry = np.frombuffer(record, np.int32, TABLE_BYTES // 4, HEAD_BYTES + int(table) * TABLE_BYTES)
    offset, width, _capacity, start, count, _dirty = entry.tolist()
    return np.frombuffer(record, dtype, count, offset + start * width)
