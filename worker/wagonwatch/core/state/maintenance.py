"""A wagon's maintenance events, in time order, each in its latest version."""

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.events.rows import APPLIED, MAX_MAINTENANCE_ROWS, REPEAT, TOO_LATE, TOO_MANY
from wagonwatch.core.state.record import (
    LABEL_BYTES,
    MAINTENANCE_ROW,
    MAINTENANCE_ROWS,
    ONE,
    ZERO,
    Record,
    Row,
    Rows,
    head,
    insert,
    remove,
    rows,
    touch,
)

_KEPT_WHOLE = 10
_FIRST_KEPT = 2


@helper()
def last_match(works: Rows, filters: int) -> int:
    """The newest row that stands and matches one of `filters`, or -1."""
    for i in range(len(works) - 1, -1, -1):
        if works[i].filters & filters and not works[i].cancelled:
            return i
    return -1


@helper()
def _unmatched_after(works: Rows, time: int, filters: int, pinned: int) -> int:
    """Those of `filters` that no later row matches. With `pinned`, only rows that will stay count."""
    for i in range(len(works) - 1, -1, -1):
        if works[i].time <= time or not filters:
            break
        if not works[i].cancelled and works[i].pinned >= pinned:
            filters &= ~works[i].filters
    return filters


@helper()
def _follows(work: Row, event: Row) -> bool:
    """Ties are broken by content, never by arrival."""
    if work.time != event.time:
        return bool(work.time > event.time)
    held = -1.0 if np.isnan(work.odometer) else work.odometer
    given = -1.0 if np.isnan(event.odometer) else event.odometer
    return bool(held > given if held != given else work.content > event.content)


@helper()
def _replaces(event: Row, work: Row) -> bool:
    if event.recorded != work.recorded:
        return bool(event.recorded > work.recorded)
    if event.cancelled != (work.cancelled == 1):
        return bool(event.cancelled)
    return bool(event.content > work.content)


@helper()
def _find(works: Rows, event: Row) -> int:
    for i in range(len(works) - 1, -1, -1):
        if works[i].identity == event.identity:
            return i
        if works[i].time < event.time and not event.named:
            break
    return -1


@helper()
def _is_recent(work: Row, before: int) -> bool:
    return bool(max(work.time, work.recorded) >= before)


@helper()
def _is_full(works: Rows, before: int) -> bool:
    recent = 0
    if len(works) >= MAX_MAINTENANCE_ROWS:
        for i in range(len(works)):
            recent += _is_recent(works[i], before)
    return recent >= MAX_MAINTENANCE_ROWS


@helper()
def add_maintenance(record: Record, layout: Row, event: Row, label: NDArray[np.uint8], clock: int) -> int:
    top, works = head(record), rows(record, MAINTENANCE_ROWS, MAINTENANCE_ROW)
    known, before = _find(works, event), clock - layout.work_span
    standing = 0 if event.cancelled else event.filters
    touched, pinned = event.filters, False
    if known >= 0:
        old = works[known]
        if not _replaces(event, old):
            return REPEAT
        if event.content == old.content and event.cancelled == (old.cancelled == 1):
            old.recorded = event.recorded
            touch(record, MAINTENANCE_ROWS, known)
            return REPEAT
        pinned = old.pinned and old.filters & top.forgotten != 0
        if pinned and (old.filters & top.forgotten & ~standing or event.time < old.time):
            return TOO_LATE  # It would uncover a match that has been forgotten.
        touched |= old.touched
    elif not event.checked and _is_full(works, before):
        return TOO_MANY
    # It may be an old version of a forgotten event, or lie where distances are summed up. Then it is
    # safe only if later ones hide it from every feature.
    off_route = event.time < top.route_floor
    if event.known < top.work_floor and not event.cancelled:
        ages_wagon = event.time < timed_span(record)[0]
        if ages_wagon or _unmatched_after(works, event.time, standing, ONE):
            return TOO_LATE
    if off_route and _unmatched_after(works, event.time, standing & layout.route_filters, ZERO):
        return TOO_LATE
    if known >= 0:
        remove(record, MAINTENANCE_ROWS, known, ONE)
        works = rows(record, MAINTENANCE_ROWS, MAINTENANCE_ROW)
    at = len(works)
    while at and _follows(works[at - 1], event):
        at -= 1
    insert(record, MAINTENANCE_ROWS, at)
    work = rows(record, MAINTENANCE_ROWS, MAINTENANCE_ROW)[at]
    work.time, work.recorded, work.odometer = event.time, event.recorded, event.odometer
    work.identity, work.content, work.serial = event.identity, event.content, top.serial + 1
    work.kind, work.filters, work.touched = event.kind, event.filters, touched
    work.cancelled, work.pinned, work.frozen, work.position = event.cancelled, pinned, off_route, np.nan
    for i in range(LABEL_BYTES):
        work.label[i] = label[i]
    _forget(record, before)
    return APPLIED


@helper()
def _forget(record: Record, before: int) -> None:
    """Of old rows, only the last match of each filter and the wagon's first events can still matter."""
    top, works = head(record), rows(record, MAINTENANCE_ROWS, MAINTENANCE_ROW)
    if len(works) <= _KEPT_WHOLE:
        return
    old = matched = 0
    while old < len(works) and works[old].time < before:
        old += 1
    for i in range(old - 1, -1, -1):
        work = rows(record, MAINTENANCE_ROWS, MAINTENANCE_ROW)[i]
        if _is_recent(work, before):
            continue
        if not work.cancelled and work.filters & ~matched:
            matched |= work.filters
            if not work.pinned:
                work.pinned = 1
                touch(record, MAINTENANCE_ROWS, i)
        elif i >= _FIRST_KEPT or work.time >= top.first_time:
            if not work.cancelled:
                top.forgotten |= work.filters
                top.first_time, top.last_time = min(top.first_time, work.time), max(top.last_time, work.time)
            if work.cancelled or work.recorded != work.time or work.touched != work.filters:
                top.work_floor = max(top.work_floor, max(work.time, work.recorded) + 1)
            remove(record, MAINTENANCE_ROWS, i, ONE)


@helper()
def timed_span(record: Record) -> tuple[int, int]:
    """The times of the wagon's first and last timed events."""
    top, works = head(record), rows(record, MAINTENANCE_ROWS, MAINTENANCE_ROW)
    first, last = 0, len(works) - 1
    while first <= last and works[first].cancelled:
        first += 1
    while first <= last and works[last].cancelled:
        last -= 1
    if first > last:
        return top.first_time, top.last_time
    return min(top.first_time, works[first].time), max(top.last_time, works[last].time)
