"""The memory of recent telemetry and register rows, by which a repeat is known.

An entry's fingerprint has the event's identity in its high bits, and tells its version by the low ones.
"""

from wagonwatch.core.compiled.intrinsics import int64
from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.events.identity import mix
from wagonwatch.core.events.rows import TELEMETRY
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.record import Record, Row
from wagonwatch.core.state.tables import head, insert, remove, rows
from wagonwatch.core.times import SECOND

# What the memory knows of an event, from least to most.
UNSEEN, OTHER_VERSION, SEEN = range(3)

_VERSION_BITS = (1 << 20) - 1
_LAST_SECOND = 2**32 - 1


@helper()
def _second(event: Row) -> int:
    return int64(min(max(event.time // SECOND, 0), _LAST_SECOND))


@helper()
def _fingerprint(event: Row) -> int:
    if event.stream != TELEMETRY or not (event.named or event.cancelled):
        return int64(event.identity)
    version = mix(event.content + event.cancelled) & _VERSION_BITS
    return int64(event.identity & ~_VERSION_BITS | version)


@helper()
def recall(record: Record, table: int, event: Row) -> int:
    entries = rows(record, table, rec.DEDUP_ENTRY)
    # The same content means the same time, but the same id may come again with another.
    first = 0
    if not event.named:
        first = len(entries)
        second = _second(event)
        while first and entries[first - 1].second >= second:
            first -= 1
    candidates = entries[first:]
    fingerprint = _fingerprint(event)
    # Format 1 kept an id without its version. That stands for the first one.
    bare = fingerprint if event.stamped or event.cancelled else event.identity
    same_event = False
    same_version = False
    for i in range(len(candidates)):
        held = candidates[i].fingerprint
        same_event |= (held ^ fingerprint) & ~_VERSION_BITS == 0
        same_version |= (held == fingerprint) | (held == bare)
    if same_version:
        return SEEN
    return OTHER_VERSION if same_event else UNSEEN


@helper()
def may_be_forgotten(record: Record, table: int, event: Row) -> bool:
    return bool(_second(event) <= head(record).dedup_floor[table - rec.DEDUP])


@helper()
def remember(record: Record, layout: Row, table: int, event: Row) -> None:
    entries = rows(record, table, rec.DEDUP_ENTRY)
    second = _second(event)
    at = len(entries)
    while at and entries[at - 1].second > second:
        at -= 1
    insert(record, table, at)
    entries = rows(record, table, rec.DEDUP_ENTRY)
    entries[at].second = second
    entries[at].fingerprint = _fingerprint(event)
    excess = len(entries) - layout.remembered
    if excess > 0:
        floors = head(record).dedup_floor
        floors[table - rec.DEDUP] = max(floors[table - rec.DEDUP], entries[excess - 1].second)
        remove(record, table, rec.ZERO, excess)
