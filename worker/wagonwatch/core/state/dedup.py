"""The memory of recent telemetry and register rows, by which a repeat is known.

An entry's fingerprint has the event's identity in its high bits, and tells its version by the low ones.
"""

from wagonwatch.core.compiled.constants import int64
from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.events.identity import mix
from wagonwatch.core.events.rows import TELEMETRY
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.gaps import NO_GAP, find_gap, has_room_for_gap, note_forgotten
from wagonwatch.core.state.record import Record, Row, Rows
from wagonwatch.core.state.tables import head, insert, remove, rows
from wagonwatch.core.times import SECOND

# What the memory knows of an event, from least to most.
UNSEEN, OTHER_VERSION, SEEN = range(3)

# While a wagon's events come out of order, it remembers this many times as many.
UNORDERED_FACTOR = 128

# A wagon's rate of reporting is judged by this many of its events.
_RATE_EVENTS = 4
_VERSION_BITS = (1 << 20) - 1
_LAST_SECOND = 2**32 - 1


@helper()
def _second(event: Row) -> int:
    return int64(min(max(event.time // SECOND, 0), _LAST_SECOND))


@helper()
def fingerprint_of(event: Row) -> int:
    if event.stream != TELEMETRY or not (event.named or event.cancelled):
        return int64(event.identity)
    version = mix(event.content + event.cancelled) & _VERSION_BITS
    return int64(event.identity & ~_VERSION_BITS | version)


@helper()
def _count_before(entries: Rows, second: int) -> int:
    low = 0
    high = len(entries)
    if not high or entries[high - 1].second < second:
        return high
    while low < high:
        middle = (low + high) // 2
        if entries[middle].second < second:
            low = middle + 1
        else:
            high = middle
    return low


@helper()
def recall(record: Record, table: int, event: Row) -> int:
    entries = rows(record, table, rec.DEDUP_ENTRY)
    # The same content means the same time, but the same id may come again with another.
    candidates = entries
    if not event.named:
        second = _second(event)
        candidates = entries[_count_before(entries, second) : _count_before(entries, second + 1)]
    fingerprint = fingerprint_of(event)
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
def _is_past_memory(record: Record, table: int, second: int) -> bool:
    return bool(second <= head(record).dedup_floor[table - rec.DEDUP])


@helper()
def may_be_forgotten(record: Record, table: int, event: Row) -> bool:
    second = _second(event)
    if not _is_past_memory(record, table, second):
        return False
    # A cancellation need not give the time of what it cancels, so a gap proves nothing.
    return bool(event.cancelled or find_gap(record, table, second) == NO_GAP)


@helper()
def remember(record: Record, layout: Row, table: int, event: Row) -> None:
    second = _second(event)
    at = _count_before(rows(record, table, rec.DEDUP_ENTRY), second + 1)
    insert(record, table, at)
    entries = rows(record, table, rec.DEDUP_ENTRY)
    entries[at].second = second
    entries[at].fingerprint = fingerprint_of(event)
    # An upload into a gap may come in any order, and may be repeated.
    fills_gap = _is_past_memory(record, table, second) and find_gap(record, table, second) != NO_GAP
    kept = layout.remembered
    if event.unordered or fills_gap:
        kept *= UNORDERED_FACTOR
    forgotten = 0
    # If there is no room for another gap, the rest are forgotten with the next event.
    while len(entries) - forgotten > kept and has_room_for_gap(record):
        oldest = int64(entries[forgotten].second)
        note_forgotten(record, layout, table, oldest, _shortest_gap(entries, forgotten))
        forgotten += 1
    if forgotten:
        remove(record, table, rec.ZERO, forgotten)


@helper()
def _shortest_gap(entries: Rows, first: int) -> int:
    """The seconds of silence that could hide a report, at the rate of the entries from `first` on."""
    step = _LAST_SECOND
    for i in range(first + 1, min(first + _RATE_EVENTS, len(entries))):
        step = min(step, int64(entries[i].second) - int64(entries[i - 1].second))
    return max(step + step // 2, 1) if step < _LAST_SECOND else 1
