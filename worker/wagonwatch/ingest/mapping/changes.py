"""Changes to the rows of a database, as corrections and cancellations."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from wagonwatch.core.config.files import Table
from wagonwatch.ingest.mapping.part import Event

_ROWS_REMEMBERED = 10_000


def _row_of(event: Event) -> tuple[Any, ...]:
    return event["wagon_id"], event.get("event_id"), event.get("line")


def withdrawal(table: Table, old: Event | None, new: Event | None) -> Event | None:
    """What withdraws the old row, if it was deleted, filtered out, or moved to another wagon or id."""
    if old is None or (new is not None and _row_of(old) == _row_of(new)):
        return None
    if table != "wagons":
        return old | {"cancelled": True}
    if new is not None and new["wagon_id"] == old["wagon_id"]:
        return None
    # The wagon leaves when the change was made, and not when its row came true.
    return {name: old[name] for name in ("wagon_id", "recorded_at") if name in old} | {"retired": True}


class _Version(NamedTuple):
    event: Event
    sent_as: datetime


class ChangeOrder:
    """A database stamps all the changes of a transaction alike, but a correction needs a later time."""

    def __init__(self) -> None:
        self._last: dict[tuple[Any, ...], _Version] = {}

    def in_order(self, event: Event) -> Event:
        """The event, recorded a microsecond after its row's last change if that had the same stamp."""
        stamp = event.get("recorded_at")
        if stamp is None:
            return event
        row = _row_of(event)
        last = self._last.pop(row, None)
        if last is not None and last.event["recorded_at"] == stamp:
            stamp = last.sent_as + timedelta(microseconds=int(last.event != event))
        self._last[row] = _Version(event, stamp)
        if len(self._last) > _ROWS_REMEMBERED:
            del self._last[next(iter(self._last))]
        return event | {"recorded_at": stamp}
