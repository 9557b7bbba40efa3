"""The list that holds the records, and what has changed in them since they were saved.

Python touches the list only through these kernels, since Numba would compile its methods at each start.
"""

from typing import Any

import numpy as np
from numba import types
from numba.typed import List
from numpy.typing import NDArray

from wagonwatch.core.compiled.intrinsics import address, move_bytes
from wagonwatch.core.compiled.jit import helper, kernel
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.cache import clear_cache
from wagonwatch.core.state.record import HEAD_BYTES, TABLE_BYTES, Record
from wagonwatch.core.state.tables import entry, head, move_up, relaid, rows

Ints = NDArray[np.int64]

# The columns of `read_times`. The times of the cells follow.
IN_SERVICE, CLOCK, FIRST_TIME = range(3)

_RECORD = types.uint8[::1]
# Stands for the number of a part, where a record is to be saved whole.
WHOLE = -1
# A small record has only part 0, which is not worth the time to compress.
FIRST_COMPRESSED = 1
# A part is complete once the growing tables have changed by more bytes than this.
_MOST_CHANGED = 2048


@kernel()
def new_list() -> Any:
    return List.empty_list(_RECORD)


@kernel()
def fetch(records: Any, slot: int) -> Record:
    return records[slot]  # type: ignore[no-any-return]


@helper()
def _copy(source: Record, start: int, size: int) -> Record:
    record = np.empty(size, np.uint8)
    move_bytes(address(record, 0), address(source, start), size)
    return record


@kernel()
def append_copies(records: Any, packed: Record, starts: Ints, sizes: Ints) -> None:
    for i in range(len(starts)):
        records.append(_copy(packed, starts[i], sizes[i]))


@kernel()
def copy_records(records: Any, slots: Ints) -> Any:
    copies = List.empty_list(_RECORD)
    for slot in slots:
        copies.append(_copy(records[slot], rec.ZERO, len(records[slot])))
    return copies


@kernel()
def with_room(record: Record) -> Record:
    return relaid(record, rec.ZERO)


@kernel()
def read_times(records: Any, cells: Ints) -> Ints:
    """For each wagon: whether it is in service, its clock, then the time of each of these cells."""
    times = np.zeros((len(records), FIRST_TIME + len(cells)), np.int64)
    for slot in range(len(records)):
        record = records[slot]
        held = rows(record, rec.CELLS, rec.CELL)
        times[slot, IN_SERVICE] = head(record).serial > 0 and held[rec.RETIRED_CELL].value != 1
        times[slot, CLOCK] = head(record).clock
        for j in range(len(cells)):
            times[slot, FIRST_TIME + j] = held[cells[j]].time
    return times


@kernel()
def read_values(records: Any, cells: Ints) -> NDArray[np.float64]:
    """For each wagon, the value of each of these cells."""
    values = np.empty((len(records), len(cells)))
    for slot in range(len(records)):
        held = rows(records[slot], rec.CELLS, rec.CELL)
        for j in range(len(cells)):
            values[slot, j] = held[cells[j]].value
    return values


@helper()
def _unsaved(record: Record, table: int) -> tuple[int, int]:
    """The offset and size of the rows that have changed since the last complete part or whole record."""
    extent = entry(record, table)
    first = max(extent.dirty, extent.start)
    return extent.offset + first * extent.width, max(extent.start + extent.count - first, 0) * extent.width


@helper()
def _grown(record: Record) -> int:
    """The unsaved bytes of the tables that grow."""
    size = 0
    for table in range(rec.FIRST_GROWING, head(record).tables):
        size += _unsaved(record, table)[1]
    return size


@helper()
def _is_due_whole(record: Record, grown: int, parts: int) -> bool:
    top = head(record)
    has_room = top.part + 1 < parts and (top.part + 1) * grown < len(record) // 2
    return bool(top.moved or (grown > _MOST_CHANGED and not has_room))


@helper()
def _mark_saved(record: Record) -> None:
    for table in range(head(record).tables):
        entry(record, table).dirty = entry(record, table).capacity


@kernel()
def take_changes(records: Any, slots: Ints, parts: int) -> tuple[Record, Ints, Ints]:
    """What to save of each record, end to end; where each ends; and the number of its part, or WHOLE.

    A part is the head and the directory, then each table's unsaved rows. It stands in for the earlier part of
    that number. Once it has grown, it is kept and the next is begun. When there are `parts` of them, or they
    would be large beside the record, that is saved whole again.
    """
    numbers = np.empty(len(slots), np.int64)
    grown = np.empty(len(slots), np.int64)
    room = 0
    for i in range(len(slots)):
        record = records[slots[i]]
        grown[i] = _grown(record)
        numbers[i] = WHOLE if _is_due_whole(record, grown[i], parts) else head(record).part
        if numbers[i] != WHOLE:
            room += entry(record, rec.FIRST_GROWING).offset + grown[i]
    packed = np.empty(room, np.uint8)
    ends = np.empty(len(slots), np.int64)
    at = 0
    for i in range(len(slots)):
        record = records[slots[i]]
        top = head(record)
        if numbers[i] == WHOLE:
            top.moved = 0
            top.part = FIRST_COMPRESSED if parts > 1 else 0
            for table in range(top.tables):
                move_up(record, table)  # It costs nothing now, and puts off the next whole saving.
            clear_cache(record)
            _mark_saved(record)
        else:
            is_last_version = grown[i] > _MOST_CHANGED
            top.part += is_last_version
            size = HEAD_BYTES + top.tables * TABLE_BYTES
            move_bytes(address(packed, at), address(record, 0), size)
            at += size
            for table in range(top.tables):
                offset, size = _unsaved(record, table)
                move_bytes(address(packed, at), address(record, offset), size)
                at += size
            if is_last_version:
                _mark_saved(record)
        ends[i] = at
    return packed, ends, numbers


@helper()
def _fits(record: Record, changes: Record, first_growing: int) -> bool:
    tables = head(record).tables
    size = HEAD_BYTES + tables * TABLE_BYTES
    if len(changes) < size or head(changes).tables != tables:
        return False
    for table in range(tables):
        old = entry(record, table)
        new = entry(changes, table)
        if old.offset != new.offset or old.width != new.width or old.capacity != new.capacity:
            return False
        if table < first_growing:
            if new.start != 0 or new.count != old.count:
                return False
        elif min(new.start, new.count) < 0 or new.start + new.count >= new.capacity:
            return False
        size += _unsaved(changes, table)[1]
    return bool(size == len(changes))


@kernel()
def apply_changes(records: Any, first_slot: int, packed: Record, ends: Ints, first_growing: Ints) -> int:
    """Bring whole records up to date. `ends` has a row for each record, and a column for each part.

    Returns the index of the first record that one of its parts does not fit, or -1.
    """
    at = 0
    for i in range(len(ends)):
        record = records[first_slot + i]
        for part in range(ends.shape[1]):
            if at == ends[i, part]:
                continue
            if head(record).part != part or not _fits(record, packed[at : ends[i, part]], first_growing[i]):
                return i
            size = HEAD_BYTES + head(record).tables * TABLE_BYTES
            move_bytes(address(record, 0), address(packed, at), size)
            at += size
            for table in range(head(record).tables):
                offset, size = _unsaved(record, table)
                move_bytes(address(record, offset), address(packed, at), size)
                at += size
            if head(record).part != part:
                _mark_saved(record)
    return -1
