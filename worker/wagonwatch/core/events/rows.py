"""The row of an event, and what can become of it."""

import numpy as np

from wagonwatch_schemas.dead_letters import Category

REGISTER, TELEMETRY, MAINTENANCE = range(3)
RENEWING_KINDS = ("preventive", "repair")

EVENT = np.dtype(
    [
        ("time", "i8"),
        ("recorded", "i8"),
        ("known", "i8"),  # The later of the two: from then on the event counts.
        ("sent", "i8"),  # When Kafka got a register row. It dates one that has no time of its own.
        ("keep_until", "i8"),  # In a history: until then, a correction needs this telemetry in full.
        ("identity", "i8"),  # A hash of its id or, if it has none, of its content.
        ("content", "i8"),
        ("odometer", "f8"),
        ("trip", "f8"),
        ("filters", "i8"),
        ("orders", "u4"),  # A bit for each work order that this work amounts to.
        ("wagon", "i4"),
        ("label", "i4"),
        ("line", "i4"),  # Which line of its order it is, or NO_LINE.
        ("details", "i4"),  # A hash of its details, or NO_DETAILS.
        ("stream", "u1"),
        ("kind", "u1"),
        ("named", "?"),  # It has an event id.
        ("stamped", "?"),  # It has a `recorded_at` of its own.
        ("cancelled", "?"),
        ("failure", "?"),  # It matches the label.
        ("unordered", "?"),  # Older events of its wagon may still be on their way, so none is forgotten.
        ("checked", "?"),  # It is part of a whole history, from which the caller has removed all repeats.
    ],
    align=True,
)
NO_LINE, FIRST_LINE = 0, 1
NO_DETAILS = 0

APPLIED, REPEAT, UNCHECKABLE, TOO_LATE, TOO_MANY, CONFLICT, CANNOT_UNDO = range(7)
MAX_MAINTENANCE_ROWS = 4096

# For each outcome that is a dead letter: its category and its cause.
REFUSALS: dict[int, tuple[Category, str]] = {
    UNCHECKABLE: (
        "too_late",
        "It falls among telemetry events of this wagon that are no longer remembered, so it may be a repeat "
        "that would count twice. Load it with `wagonwatch backfill`, or raise `--remember`.",
    ),
    TOO_LATE: (
        "too_late",
        "It is more than a year late, and the history that it would change has been summed up. "
        "Load it with `wagonwatch backfill`.",
    ),
    TOO_MANY: (
        "too_many",
        f"The wagon already has {MAX_MAINTENANCE_ROWS} recent maintenance events. "
        "Check that its source does not send the same work again under new ids.",
    ),
    CONFLICT: (
        "conflict",
        "The wagon has another event under this event_id, and nothing tells how the two are related. "
        "If this one corrects it, give a later recorded_at. If it is a further line of a work order, "
        "give a line; further telemetry needs an event_id of its own.",
    ),
    CANNOT_UNDO: (
        "too_late",
        "It corrects or cancels telemetry that the worker has already summed up, and cannot take back. "
        "Run `wagonwatch backfill` with an export that has this correction.",
    ),
}
