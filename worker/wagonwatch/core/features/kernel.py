"""The kernel that every command drives: apply events to records, and read features from them."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.jit import kernel
from wagonwatch.core.events.rows import APPLIED
from wagonwatch.core.features.compile import value_of
from wagonwatch.core.features.quality import keep_reference, repair_inputs, widen_memory
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.apply import apply_event
from wagonwatch.core.state.distance import POINT, cumulative_distance
from wagonwatch.core.state.maintenance import timed_span
from wagonwatch.core.state.record import Rows, address, entry, head, rebuild, rows, tidy
from wagonwatch.core.times import DAY, FOREVER, NEVER

TICK = -1
TRAIL_DAYS = 90

# One thing to do: apply event number `event` to a wagon, or with TICK just move its clock to `now`.
STEP = np.dtype(
    [("now", "i8"), ("slot", "i4"), ("event", "i4"), ("scored", "?"), ("outcome", "u1")], align=True
)
SCORE = np.dtype(
    [("as_of", "i8"), ("serial", "i8"), ("step", "i4"), ("slot", "i4"), ("retired", "?"), ("reference", "?")],
    align=True,
)


@kernel()
def apply_and_read(
    records: Any,
    layout_spec: Rows,
    specs: Rows,
    bounded_specs: Rows,
    known: NDArray[np.float64],
    steps: Rows,
    events: Rows,
    values: NDArray[np.float64],
    labels: NDArray[np.uint8],
    scores: Rows,
    reported: NDArray[np.float64],
    effective: NDArray[np.float64],
    doubts: NDArray[np.uint8],
) -> int:
    """Fills in each step's outcome and the last four arrays, and returns how many scores there are.

    With no guards, `judged` and `doubts` are left alone.
    """
    layout = layout_spec[0]
    space = np.empty(64, POINT)
    count = memos = 0
    for j in range(len(bounded_specs)):
        memos = max(memos, bounded_specs[j].memo + 1)
    for i in range(len(steps)):
        step = steps[i]
        if i + 2 < len(steps) and steps[i + 2].slot != steps[i + 1].slot:
            rec.prefetch_front(records[steps[i + 2].slot])
        if i + 1 < len(steps) and steps[i + 1].scored and steps[i + 1].slot != step.slot:
            rec.prefetch_tables(records[steps[i + 1].slot])
        owner = records[step.slot]
        if entry(owner, rec.MEMORY).count < memos:
            owner = records[step.slot] = widen_memory(owner, memos)
        record = numba.carray(address(owner, 0), len(owner), np.uint8)
        top = head(record)
        needed = entry(record, rec.ODOMETER).capacity + entry(record, rec.TRIPS).capacity
        if needed > len(space):
            space = np.empty(2 * needed, POINT)
        scratch = numba.carray(address(space, 0), len(space), POINT)
        clock, orders = max(top.clock, step.now), 0
        if step.event != TICK:
            event = events[step.event]
            clock = max(clock, event.known)
            step.outcome = apply_event(
                record, layout, event, values[step.event], labels[event.label], clock, scratch
            )
            orders = 0 if event.cancelled else rec.int64(event.orders)
        retired = rows(record, rec.CELLS, rec.CELL)[rec.RETIRED].value == 1
        if step.event != TICK:
            due = step.outcome == APPLIED
        else:
            due = top.serial > 0 and not retired
            if due and layout.active_span != FOREVER:
                due = timed_span(record)[1] > clock - layout.active_span
        if due:
            top.clock = clock
        if due and step.scored and clock != NEVER:
            points = cumulative_distance(record, layout, scratch)
            for j in range(len(specs)):
                reported[count, j] = value_of(specs[j].type, record, layout, specs[j], clock, points)
            score = scores[count]
            score.as_of, score.serial, score.step, score.slot = clock, top.serial, i, step.slot
            score.retired, score.reference = retired, False
            if len(bounded_specs):
                repair_inputs(
                    record,
                    layout,
                    bounded_specs,
                    known,
                    clock,
                    points,
                    orders,
                    reported[count],
                    effective[count],
                    doubts[count],
                )
                score.reference = keep_reference(record, bounded_specs, clock, effective[count])
            count += 1
        if step.event != TICK and not tidy(record):
            records[step.slot] = rebuild(owner, rec.int64(entry(record, rec.MEMORY).count))
    return count


@kernel()
def note_risks(
    records: Any, scores: Rows, risks: NDArray[np.float64], effective_log_odds: NDArray[np.float64]
) -> None:
    """Write down what the model made of each score."""
    for i in range(len(scores)):
        record = records[scores[i].slot]
        top, day = head(record), scores[i].as_of // DAY
        if scores[i].reference:
            top.reference_log_odds[0], top.reference_log_odds[1] = (
                top.reference_log_odds[1],
                effective_log_odds[i],
            )
        if day > top.risk_day and not np.isnan(top.risk):
            end = rec.int64(entry(record, rec.TRAIL).count)
            rec.insert(record, rec.TRAIL, end)
            closed = rows(record, rec.TRAIL, rec.DAILY_RISK)[end]
            closed.day, closed.risk = top.risk_day, top.risk
            if end >= TRAIL_DAYS:
                rec.remove(record, rec.TRAIL, rec.ZERO, rec.ONE)
        top.risk_day, top.risk = day, risks[i]
        if not tidy(record):
            records[scores[i].slot] = rebuild(record, rec.int64(entry(record, rec.MEMORY).count))
