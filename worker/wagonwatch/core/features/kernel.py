"""The kernel that every command drives: apply events to records, and read features from them."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.constants import int64
from wagonwatch.core.compiled.intrinsics import address
from wagonwatch.core.compiled.jit import helper, kernel
from wagonwatch.core.events.rows import APPLIED
from wagonwatch.core.features.catalogue import call_value_function
from wagonwatch.core.features.quality import (
    CheckedRow,
    Checks,
    keep_reference,
    note_event,
    repair_inputs,
    widen_memory,
)
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.apply import apply_event
from wagonwatch.core.state.distance import POINT, cumulative_distance
from wagonwatch.core.state.history import timed_span
from wagonwatch.core.state.record import Record, Row, Rows
from wagonwatch.core.state.service import note_cause, note_service
from wagonwatch.core.state.tables import (
    entry,
    head,
    insert,
    make_room,
    prefetch_front,
    prefetch_tables,
    relaid,
    remove,
    rows,
)
from wagonwatch.core.times import DAY, FOREVER, MINUTE, NEVER

Floats = NDArray[np.float64]

TICK = -1

# One thing to do: apply event number `event` to a wagon, or with TICK just move its clock to `now`.
STEP = np.dtype(
    [("now", "i8"), ("slot", "i4"), ("event", "i4"), ("scored", "?"), ("outcome", "u1")], align=True
)
SCORE = np.dtype(
    [
        ("as_of", "i8"),
        ("serial", "i8"),
        ("step", "i4"),
        ("slot", "i4"),
        ("retired", "?"),
        ("reference", "?"),
        # The rest is for alerts, and is filled in only if inputs are checked. A time may be NEVER.
        ("in_workshop", "?"),  # The event is a line of a visit that has a failure or work among its lines.
        ("is_backlog", "?"),  # The event is judged after it was known, and is the first of its instant.
        ("work_orders", "u4"),  # A bit for each work order that the event amounts to.
        ("down_since", "i8"),  # The last failure, unless the wagon has been repaired or has run since.
        ("worked_at", "i8"),  # The last repair or preventive work.
        ("failed_at", "i8"),  # The failure of which the event is a line.
        ("visit_serial", "i8"),  # The wagon's count of events at the first line of the event's visit.
    ],
    align=True,
)


class Program(NamedTuple):
    """What to read from a record."""

    # One row of LAYOUT_SPEC.
    layout: Rows
    specs: Rows
    # These have no specs if inputs are not to be checked.
    checks: Checks


class EventArrays(NamedTuple):
    rows: Rows
    values: Floats
    labels: NDArray[np.uint8]


class Results(NamedTuple):
    """A row for each score. Without checks, those after `reported` have no columns."""

    scores: Rows
    reported: Floats
    effective: Floats
    unconfirmed: Floats
    doubts: NDArray[np.uint8]
    unfamiliar: NDArray[np.bool_]


@kernel()
def apply_and_read(records: Any, program: Program, steps: Rows, events: EventArrays, results: Results) -> int:
    """Fills in each step's outcome and the results, and returns how many scores there are."""
    layout = program.layout[0]
    specs = program.specs
    bounded = program.checks.bounded
    scores, reported, effective, unconfirmed, doubts, unfamiliar = results
    space = np.empty(64, POINT)
    count = 0
    memos = 0
    for j in range(len(bounded)):
        memos = max(memos, bounded[j].memo + 1, bounded[j].streak + 1)
    look_back = 0
    for j in range(len(specs)):
        if specs[j].feed == rec.DISTANCE_CELL:
            look_back = max(look_back, specs[j].span + layout.bucket)
    if len(steps) and steps[0].scored:
        prefetch_tables(records[steps[0].slot])
    for i in range(len(steps)):
        step = steps[i]
        if i + 2 < len(steps) and steps[i + 2].slot != steps[i + 1].slot:
            prefetch_front(records[steps[i + 2].slot])
        if i + 1 < len(steps) and steps[i + 1].scored and steps[i + 1].slot != step.slot:
            prefetch_tables(records[steps[i + 1].slot])
        owner = records[step.slot]
        if entry(owner, rec.MEMORY).count < memos:
            owner = records[step.slot] = widen_memory(owner, memos)
        # These two views are not reference-counted, which makes them cheap to pass on.
        record = numba.carray(address(owner, 0), len(owner), np.uint8)
        most_points = entry(record, rec.ODOMETER).capacity + entry(record, rec.TRIPS).capacity
        if most_points > len(space):
            space = np.empty(2 * most_points, POINT)
        scratch = numba.carray(address(space, 0), len(space), POINT)

        top = head(record)
        clock = max(top.clock, step.now)
        last_heard = rows(record, rec.CELLS, rec.CELL)[rec.TELEMETRY_CELL].time
        if step.event == TICK:
            due = _is_in_service(record, layout, clock)
        else:
            event = events.rows[step.event]
            clock = max(clock, event.known)
            values = events.values[step.event]
            step.outcome = apply_event(
                record, layout, event, values, events.labels[event.label], clock, scratch
            )
            due = step.outcome == APPLIED
            if due:
                note_event(record, layout, program.checks.trusting, event, values, clock, scratch)
        if due:
            top.clock = clock

        if due and step.scored and clock != NEVER:
            points = cumulative_distance(record, layout, scratch, (clock - look_back) // MINUTE)
            for j in range(len(specs)):
                reported[count, j] = call_value_function(
                    specs[j].function, record, layout, specs[j], clock, points
                )
            score = scores[count]
            score.as_of = clock
            score.serial = top.serial
            score.step = i
            score.slot = step.slot
            score.retired = _is_retired(record)
            score.reference = False
            if len(bounded):
                note_service(record, points, score)
                if step.event != TICK:
                    note_cause(record, events.rows[step.event], last_heard, score)
                row = CheckedRow(
                    reported[count], effective[count], unconfirmed[count], doubts[count], unfamiliar[count]
                )
                repair_inputs(record, layout, program.checks, clock, points, row)
                score.reference = keep_reference(record, bounded, clock, effective[count])
            count += 1

        if step.event != TICK and not make_room(record):
            records[step.slot] = relaid(owner, int64(entry(record, rec.MEMORY).count))
    return count


@helper()
def _is_retired(record: Record) -> bool:
    return bool(rows(record, rec.CELLS, rec.CELL)[rec.RETIRED_CELL].value == 1)


@helper()
def _is_in_service(record: Record, layout: Row, now: int) -> bool:
    if head(record).serial == 0 or _is_retired(record):
        return False
    return bool(layout.active_span == FOREVER or timed_span(record)[1] > now - layout.active_span)


@kernel()
def note_risks(records: Any, scores: Rows, risks: Floats, effective_log_odds: Floats, kept_days: int) -> None:
    """Write down what the model made of each score."""
    for i in range(len(scores)):
        record = records[scores[i].slot]
        top = head(record)
        if scores[i].reference:
            top.reference_log_odds[0] = top.reference_log_odds[1]
            top.reference_log_odds[1] = effective_log_odds[i]
        day = scores[i].as_of // DAY
        if day > top.risk_day and not np.isnan(top.risk):
            _close_day(record, kept_days)
        top.risk_day = day
        top.risk = risks[i]
        if not make_room(record):
            records[scores[i].slot] = relaid(record, int64(entry(record, rec.MEMORY).count))


@helper()
def _close_day(record: Record, kept_days: int) -> None:
    """Move the last risk to the trail."""
    end = int64(entry(record, rec.TRAIL).count)
    insert(record, rec.TRAIL, end)
    closed = rows(record, rec.TRAIL, rec.DAILY_RISK)[end]
    closed.day = head(record).risk_day
    closed.risk = head(record).risk
    if end >= kept_days:
        remove(record, rec.TRAIL, rec.ZERO, int64(end + 1 - kept_days))
