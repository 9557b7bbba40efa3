"""A wagon's visits since its alert, and whether it is in the register."""

from wagonwatch.core.alerts.reasons import Json, describe_maintenance
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.record import Record

_MOST_VISITS = 10
_MOST_LINES = 20


def visits_since(record: Record, time: int) -> list[Json]:
    """The last visits from `time` on, oldest first. A visit is the lines at one time, or under one id."""
    works = rec.read_rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)
    visits: list[list[rec.Row]] = []
    by_time: dict[int, list[rec.Row]] = {}
    by_identity: dict[int, list[rec.Row]] = {}
    for work in works[(works["time"] >= time) & (works["cancelled"] == 0)]:
        visit = by_identity.get(work["identity"]) or by_time.get(work["time"]) or []
        if not visit:
            visits.append(visit)
        visit.append(work)
        by_time[work["time"]] = by_identity[work["identity"]] = visit
    described = (
        [describe_maintenance(work) for work in visit[:_MOST_LINES]] for visit in visits[-_MOST_VISITS:]
    )
    return [{"time": lines[0]["time"], "lines": lines} for lines in described]


def is_in_register(record: Record, layout: Layout) -> bool | None:
    """None for a fleet that reads no attribute, and so may have no register at all."""
    if not layout.attributes:
        return None
    serials = rec.read_rows(record, rec.CELLS, rec.CELL)["serial"]
    has_attributes = serials[rec.FIRST_CELL : rec.FIRST_CELL + len(layout.attributes)].any()
    has_rows = len(rec.read_rows(record, rec.DEDUP_REGISTER, rec.DEDUP_ENTRY))
    return bool(has_attributes or has_rows or serials[rec.RETIRED_CELL])
