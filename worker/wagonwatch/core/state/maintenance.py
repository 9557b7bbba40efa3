"""Applying a maintenance event. The record keeps the latest version of each line, in time order.

Rows with one `identity` are the lines of one order or, with no id, events that differ only in their details.
"""

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.constants import int64
from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.events.rows import (
    APPLIED,
    CONFLICT,
    FIRST_LINE,
    MAX_MAINTENANCE_ROWS,
    NO_DETAILS,
    NO_LINE,
    REPEAT,
    TOO_LATE,
    TOO_MANY,
)
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.history import timed_span, works_of
from wagonwatch.core.state.record import Record, Row, Rows
from wagonwatch.core.state.tables import grid, head, insert, remove, touch
from wagonwatch.core.state.versions import NEWER, OLDER, UNDECIDED, compare_versions, is_undated_cancellation
from wagonwatch.core.times import NEVER

# A short history is never thinned out, and a long one keeps its first rows, which tell the wagon's age.
_KEPT_WHOLE = 10
_FIRST_KEPT = 2


@helper()
def add_maintenance(
    record: Record,
    layout: Row,
    event: Row,
    details: NDArray[np.float64],
    label: NDArray[np.uint8],
    clock: int,
) -> int:
    works = works_of(record)
    if is_undated_cancellation(event) and _would_leave_standing(works, event):
        return CONFLICT
    own, siblings, old_floor = _find_order(works, event)
    if event.recorded < old_floor:
        return REPEAT
    version = NEWER if own < 0 else _compare(event, works[own])
    if version == UNDECIDED:
        return REPEAT if _has_copy(works, event) else CONFLICT
    floor = max(old_floor, _floor_set_by(event))
    oldest_kept = clock - layout.maintenance_span
    if own < 0 and not event.checked and _is_full(works, oldest_kept):
        return TOO_MANY
    if version == NEWER and _is_too_late(record, layout, event, own):
        return TOO_LATE
    if siblings and _would_uncover_any(record, event, own, floor):
        return TOO_LATE
    withdrew = _update_order(record, event, own, floor) if siblings or own >= 0 else False
    if version == OLDER:
        if _says_the_same(event, works[own]) and event.recorded > works[own].recorded:
            works[own].recorded = event.recorded
            works[own].stamped = event.stamped
        return APPLIED if withdrew else REPEAT
    work = _put(record, layout, event, details, label, own)
    work.order_floor = floor
    work.has_siblings = siblings > 0
    _forget(record, oldest_kept)
    return APPLIED


# Which rows an event speaks of


@helper()
def _line(event: Row) -> int:
    return int64(FIRST_LINE if event.line == NO_LINE else event.line)


@helper()
def _is_same_line(event: Row, work: Row) -> bool:
    if event.named:
        return bool(_line(event) == work.line)
    return bool(event.details == work.details or event.details == NO_DETAILS or work.details == NO_DETAILS)


@helper()
def _find_order(works: Rows, event: Row) -> tuple[int, int, int]:
    """The row of the event's own line or -1, how many other lines its order has, and the order's floor."""
    own = -1
    siblings = 0
    floor = NEVER
    for i in range(len(works) - 1, -1, -1):
        if works[i].identity == event.identity:
            floor = max(floor, works[i].order_floor)
            if own < 0 and _is_same_line(event, works[i]):
                own = i
            else:
                siblings += 1
        elif works[i].time < event.time and not event.named:
            break
    return own, siblings, floor


@helper()
def _is_whole_order(event: Row) -> bool:
    return bool(event.line == NO_LINE if event.named else event.details == NO_DETAILS)


@helper()
def _would_leave_standing(works: Rows, cancellation: Row) -> bool:
    """Whether any of the lines that it names was recorded after it."""
    for i in range(len(works)):
        work = works[i]
        if work.identity != cancellation.identity or work.cancelled or work.recorded <= cancellation.recorded:
            continue
        if _is_whole_order(cancellation) or _is_same_line(cancellation, work):
            return True
    return False


@helper()
def _floor_set_by(event: Row) -> int:
    """An event that names no line replaces all lines recorded before it. A cancellation wins a tie too."""
    whole_order = _is_whole_order(event)
    if whole_order and event.cancelled:
        return int64(event.recorded + 1)
    return int64(event.recorded if whole_order and event.named and event.stamped else NEVER)


@helper()
def _says_the_same(event: Row, work: Row) -> bool:
    same_details = event.details == work.details
    return bool(event.content == work.content and same_details and event.cancelled == (work.cancelled == 1))


@helper()
def _compare(event: Row, work: Row) -> int:
    if _says_the_same(event, work):
        return OLDER
    # An export and a topic may hold one event, with its details and without.
    one_is_bare = (event.details == NO_DETAILS) != (work.details == NO_DETAILS)
    if one_is_bare and event.content == work.content:
        if not event.named and event.details != NO_DETAILS:
            return NEWER
        if not event.cancelled and (
            not event.named or (event.recorded == work.recorded and not work.cancelled)
        ):
            return OLDER if event.details == NO_DETAILS else NEWER
    return compare_versions(event, work)


@helper()
def _has_copy(works: Rows, event: Row) -> bool:
    """Two sources may number the lines of one order differently."""
    for i in range(len(works)):
        work = works[i]
        same_details = event.details == work.details or event.details == NO_DETAILS
        if work.identity == event.identity and work.content == event.content and same_details:
            return True
    return False


# What a bounded record cannot do


@helper()
def _is_recent(work: Row, oldest_kept: int) -> bool:
    return bool(max(work.time, work.recorded) >= oldest_kept)


@helper()
def _is_full(works: Rows, oldest_kept: int) -> bool:
    recent = 0
    if len(works) >= MAX_MAINTENANCE_ROWS:
        for i in range(len(works)):
            recent += _is_recent(works[i], oldest_kept)
    return recent >= MAX_MAINTENANCE_ROWS


@helper()
def _hidden_filters(record: Record, work: Row) -> int:
    """The filters for which earlier matches were forgotten in favour of this row."""
    return int64(work.filters & head(record).forgotten if work.pinned else 0)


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
def _is_too_late(record: Record, layout: Row, event: Row, own: int) -> bool:
    top = head(record)
    works = works_of(record)
    matched = 0 if event.cancelled else event.filters
    hidden = _hidden_filters(record, works[own]) if own >= 0 else 0
    if hidden and (hidden & ~matched or event.time < works[own].time):
        return True  # It would uncover a match that has been forgotten.
    # It may be an old version of a forgotten event, or lie where distances are summed up. Then it is
    # safe only if later ones hide it from every feature.
    if event.known < top.maintenance_floor and not event.cancelled:
        ages_wagon = event.time < timed_span(record)[0]
        if ages_wagon or _unmatched_after(works, event.time, matched, rec.ONE):
            return True
    if event.time >= top.distance_floor:
        return False
    return _unmatched_after(works, event.time, matched & layout.distance_filters, rec.ZERO) != 0


@helper()
def _is_withdrawn(event: Row, work: Row, floor: int) -> bool:
    return bool(work.identity == event.identity and work.recorded < floor and not work.cancelled)


@helper()
def _would_uncover_any(record: Record, event: Row, own: int, floor: int) -> bool:
    works = works_of(record)
    for i in range(len(works)):
        if i != own and _is_withdrawn(event, works[i], floor) and _hidden_filters(record, works[i]):
            return True
    return False


# Changing the table


@helper()
def _update_order(record: Record, event: Row, own: int, floor: int) -> bool:
    """Give each line the order's floor, and withdraw the other lines below it. Returns whether any were."""
    works = works_of(record)
    withdrew = False
    for i in range(len(works)):
        work = works[i]
        if work.identity != event.identity:
            continue
        work.order_floor = floor
        work.has_siblings |= i != own
        if i != own and _is_withdrawn(event, work, floor):
            work.cancelled = 1
            work.serial = head(record).serial + 1
            withdrew = True
        touch(record, rec.MAINTENANCE_ROWS, i)
    return withdrew


@helper()
def _sorts_after(work: Row, event: Row) -> bool:
    """Ties are broken by content, never by arrival."""
    if work.time != event.time:
        return bool(work.time > event.time)
    held = -1.0 if np.isnan(work.odometer) else work.odometer
    given = -1.0 if np.isnan(event.odometer) else event.odometer
    if held != given:
        return bool(held > given)
    if work.content != event.content:
        return bool(work.content > event.content)
    return bool(work.details > event.details)


@helper()
def _remove(record: Record, row: int) -> None:
    remove(record, rec.MAINTENANCE_ROWS, row, rec.ONE)
    remove(record, rec.DETAILS, row, rec.ONE)


@helper()
def _put(
    record: Record, layout: Row, event: Row, details: NDArray[np.float64], label: NDArray[np.uint8], own: int
) -> Row:
    """Insert the event, in place of the row `own` if there is one."""
    top = head(record)
    touched = event.filters
    pinned = False
    if own >= 0:
        touched |= works_of(record)[own].touched
        pinned = _hidden_filters(record, works_of(record)[own]) != 0
        _remove(record, own)
    works = works_of(record)
    at = len(works)
    while at and _sorts_after(works[at - 1], event):
        at -= 1
    insert(record, rec.MAINTENANCE_ROWS, at)
    insert(record, rec.DETAILS, at)
    for column in range(layout.details):
        grid(record, rec.DETAILS)[at, column] = details[column]
    work = works_of(record)[at]
    work.time = event.time
    work.recorded = event.recorded
    work.stamped = event.stamped
    work.identity = event.identity
    work.line = _line(event)
    work.content = event.content
    work.details = event.details
    work.kind = event.kind
    work.failure = event.failure
    work.odometer = event.odometer
    work.cancelled = event.cancelled
    work.filters = event.filters
    work.touched = touched
    work.pinned = pinned
    work.serial = top.serial + 1
    work.frozen = event.time < top.distance_floor
    work.position = np.nan
    for i in range(rec.LABEL_BYTES):
        work.label[i] = label[i]
    return work


@helper()
def _forget(record: Record, oldest_kept: int) -> None:
    """Of old rows, only the last match of each filter and the wagon's first events can still matter."""
    top = head(record)
    works = works_of(record)
    if len(works) <= _KEPT_WHOLE:
        return
    old = 0
    while old < len(works) and works[old].time < oldest_kept:
        old += 1
    matched = 0
    for i in range(old - 1, -1, -1):
        work = works_of(record)[i]
        if _is_recent(work, oldest_kept):
            continue
        if not work.cancelled and work.filters & ~matched:
            matched |= work.filters
            if not work.pinned:
                work.pinned = 1
                touch(record, rec.MAINTENANCE_ROWS, i)
        elif i >= _FIRST_KEPT or work.time >= top.first_time:
            if not work.cancelled:
                top.forgotten |= work.filters
                top.first_time = min(top.first_time, work.time)
                top.last_time = max(top.last_time, work.time)
            if work.cancelled or work.recorded != work.time or work.touched != work.filters:
                top.maintenance_floor = max(top.maintenance_floor, max(work.time, work.recorded) + 1)
            _remove(record, i)
