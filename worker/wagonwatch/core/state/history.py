"""Questions about a wagon's past that several features ask."""

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.record import Record, Row, Rows
from wagonwatch.core.state.tables import head, rows
from wagonwatch.core.state.undo import widen_span
from wagonwatch.core.times import NEVER


@helper()
def works_of(record: Record) -> Rows:
    """The wagon's maintenance, oldest first, cancelled rows included."""
    return rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)


@helper()
def matches(work: Row, filters: int) -> bool:
    return bool((work.filters & filters != 0) & (work.cancelled == 0))


@helper()
def last_match(works: Rows, filters: int) -> int:
    """The newest row that matches one of `filters`, or -1."""
    for i in range(len(works) - 1, -1, -1):
        if matches(works[i], filters):
            return i
    return -1


@helper()
def last_match_time(record: Record, filters: int) -> int:
    works = works_of(record)
    last = last_match(works, filters) if filters else -1
    return NEVER if last < 0 else works[last].time


@helper()
def timed_span(record: Record) -> tuple[int, int]:
    """The times of the wagon's first and last timed events."""
    top = head(record)
    start, end = widen_span(record, top.first_time, top.last_time)
    works = works_of(record)
    first = 0
    last = len(works) - 1
    while first <= last and works[first].cancelled:
        first += 1
    while first <= last and works[last].cancelled:
        last -= 1
    if first > last:
        return start, end
    return min(start, works[first].time), max(end, works[last].time)
