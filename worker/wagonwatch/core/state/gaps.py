"""Gaps in a wagon's telemetry, in which an event is new however late it comes.

The memory of repeats forgets its oldest events, and keeps only the second up to which it has. GAPS lists the
stretches before that second in which it has forgotten nothing, such as the days on which a box had no signal.
Dropping a gap is always safe: an event that falls in it is then refused, and never counted twice.
"""

from wagonwatch.core.compiled.constants import int64
from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.record import Record, Row
from wagonwatch.core.state.tables import entry, head, insert, remove, rows, touch
from wagonwatch.core.times import SECOND

MAX_GAPS = 64
NO_GAP = -1


@helper()
def find_gap(record: Record, table: int, second: int) -> int:
    """The row of the gap in this DEDUP table that holds the second, or NO_GAP."""
    gaps = rows(record, rec.GAPS, rec.GAP)
    for row in range(len(gaps)):
        if gaps[row].table == table and gaps[row].first <= second <= gaps[row].last:
            return row
    return NO_GAP


@helper()
def has_room_for_gap(record: Record) -> bool:
    extent = entry(record, rec.GAPS)
    return bool(extent.start + extent.count < extent.capacity)


@helper()
def note_forgotten(record: Record, layout: Row, table: int, second: int, shortest: int) -> None:
    """An event is forgotten. The silence before it is kept if it has `shortest` seconds or more."""
    floors = head(record).dedup_floor
    floor = floors[table - rec.DEDUP]
    if second > floor:
        floors[table - rec.DEDUP] = second
        first = max(floor + 1, 0)
    else:
        row = find_gap(record, table, second)
        if row == NO_GAP:
            return
        gap = rows(record, rec.GAPS, rec.GAP)[row]
        first = int64(gap.first)
        # What follows stays however short it is, since an upload may be working through it.
        if second < gap.last:
            gap.first = second + 1
            touch(record, rec.GAPS, row)
        else:
            remove(record, rec.GAPS, row, rec.ONE)
    if second - first >= shortest and layout.remembered:
        _add_gap(record, layout, table, first, second - 1)


@helper()
def _counts_since(record: Record, layout: Row, table: int) -> int:
    """The second before which an event of this table adds to no sum, and so needs no gap."""
    span = 0
    if table == rec.DEDUP_TRIPS and layout.keeps_distance:
        span = layout.distance_span
    for column in range(layout.readings):
        span = max(span, layout.reading_span[column] + layout.bucket)
    return int64((head(record).clock - span) // SECOND)


@helper()
def _worth(record: Record, first: int, last: int) -> float:
    """A gap's length over its age. By length alone, the nights of past months would crowd out today's gap."""
    age = max(int64(head(record).clock // SECOND) - last, 1)
    return (last - first + 1) / age


@helper()
def _add_gap(record: Record, layout: Row, table: int, first: int, last: int) -> None:
    """It takes the place of one that no longer matters or, if the table is full, of the one worth least."""
    counts_since = _counts_since(record, layout, table)
    if last < counts_since or table == rec.DEDUP_REGISTER:
        return
    gaps = rows(record, rec.GAPS, rec.GAP)
    row = NO_GAP
    least = _worth(record, first, last) if len(gaps) >= MAX_GAPS else 0.0
    for other in range(len(gaps)):
        if gaps[other].table == table and gaps[other].last < counts_since:
            row = other
            break
        worth = _worth(record, int64(gaps[other].first), int64(gaps[other].last))
        if worth < least:
            row = other
            least = worth
    if row == NO_GAP:
        if len(gaps) >= MAX_GAPS:
            return
        row = len(gaps)
        insert(record, rec.GAPS, row)
    gap = rows(record, rec.GAPS, rec.GAP)[row]
    gap.first = first
    gap.last = last
    gap.table = table
    touch(record, rec.GAPS, row)
