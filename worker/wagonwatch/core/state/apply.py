"""Applying one event to a record: once, or not at all."""

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.events.rows import APPLIED, MAINTENANCE, TELEMETRY
from wagonwatch.core.state.maintenance import add_maintenance
from wagonwatch.core.state.record import Record, Row, Rows
from wagonwatch.core.state.register import add_register_row
from wagonwatch.core.state.tables import head
from wagonwatch.core.state.telemetry import add_telemetry


@helper()
def apply_event(
    record: Record,
    layout: Row,
    event: Row,
    values: NDArray[np.float64],
    label: NDArray[np.uint8],
    clock: int,
    scratch: Rows,
) -> int:
    """Returns the outcome. Unless it is APPLIED, no feature has changed."""
    if event.stream == TELEMETRY:
        outcome = add_telemetry(record, layout, event, values, clock, scratch)
    elif event.stream == MAINTENANCE:
        outcome = add_maintenance(record, layout, event, values, label, clock)
    else:
        outcome = add_register_row(record, layout, event, values)
    if outcome == APPLIED:
        head(record).serial += 1
    return outcome
