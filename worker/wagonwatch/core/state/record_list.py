"""The list that holds the records, and what has changed in them since they were saved.

Python touches the list only through these kernels, since Numba would compile its methods at each start.
"""

from typing import Any

import numpy as np
from numba import types
from numba.typed import List
from numpy.typing import NDArray

from wagonwatch.core.compiled.jit import helper, kernel
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.record import Record, address, entry, head, move_bytes, rebuild, rows

Ints = NDArray[np.int64]

_RECORD = types.uint8[::1]
_FRONT, _ENTRY = rec.HEAD.itemsize, rec.TABLE.itemsize
# Once the tables have changed by more than this, the record is saved whole again.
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
    return rebuild(record, rec.ZERO)


@kernel()
def read_times(records: Any, cells: Ints) -> Ints:
    """For each wagon: whether it is in service, its clock, then the time of each cell."""
    times = np.zeros((len(records), 2 + len(cells)), np.int64)
    for slot in range(len(records)):
        record = records[slot]
        held = rows(record, rec.CELLS, rec.CELL)
        times[slot, 0] = head(record).serial > 0 and held[rec.RETIRED].value != 1
        times[slot, 1] = head(record).clock
        for j in range(len(cells)):
            times[slot, 2 + j] = held[cells[j]].time
    return times


@helper()
def _unsaved(record: Record, table: int) -> tuple[int, int]:
    """The offset and size of the rows that have changed since the record was saved whole."""
    place = entry(record, table)
    first = max(place.dirty, place.start)
    return place.offset + first * place.width, max(place.start + place.count - first, 0) * place.width


@kernel()
def take_changes(records: Any, slots: Ints) -> tuple[Record, Ints]:
    """What to save of each record, end to end, and where each ends. Nothing means: save it whole.

    The changes are the head and the directory, then each table's unsaved rows. They stand in for all earlier
    ones, so a saved record never has more than two parts.
    """
    room = at = 0
    for slot in slots:
        room += entry(records[slot], rec.DEDUP).offset + _MOST_CHANGED
    packed, ends = np.empty(room, np.uint8), np.empty(len(slots), np.int64)
    for i in range(len(slots)):
        record = records[slots[i]]
        top, changed, changed_in_front = head(record), 0, 0
        for table in range(top.tables):
            changed += _unsaved(record, table)[1]
            if table == rec.MEMORY:
                changed_in_front = changed
        if top.moved or changed - changed_in_front > _MOST_CHANGED:
            top.moved = 0
            for table in range(top.tables):
                rec.move_up(record, table)  # It costs nothing now, and puts off the next whole saving.
                entry(record, table).dirty = entry(record, table).capacity
        else:
            size = _FRONT + top.tables * _ENTRY
            move_bytes(address(packed, at), address(record, 0), size)
            at += size
            for table in range(top.tables):
                offset, size = _unsaved(record, table)
                move_bytes(address(packed, at), address(record, offset), size)
                at += size
        ends[i] = at
    return packed, ends


@kernel()
def apply_changes(records: Any, first_slot: int, packed: Record, ends: Ints) -> int:
    """Bring whole records up to date. Returns the place of the first change that does not fit, or -1."""
    at = 0
    for i in range(len(ends)):
        if at == ends[i]:
            continue
        record = records[first_slot + i]
        tables = head(record).tables
        front = _FRONT + tables * _ENTRY
        changes = packed[at : ends[i]]
        if len(changes) < front or head(changes).tables != tables:
            return i
        size = front
        for table in range(tables):
            old, new = entry(record, table), entry(changes, table)
            same = old.offset == new.offset and old.width == new.width and old.capacity == new.capacity
            if table < rec.DEDUP:
                fits = new.start == 0 and new.count == old.count
            else:
                fits = min(new.start, new.count) >= 0 and new.start + new.count < new.capacity
            if not (same and fits):
                return i
            size += _unsaved(changes, table)[1]
        if size != len(changes):
            return i
        move_bytes(address(record, 0), address(packed, at), front)
        at += front
        for table in range(tables):
            offset, size = _unsaved(record, table)
            move_bytes(address(record, offset), address(packed, at), size)
            at += size
    return -1
