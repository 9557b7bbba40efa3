"""The row of an event, and what can become of it."""

import numpy as np

REGISTER, TELEMETRY, MAINTENANCE = range(3)
RENEWING_KINDS = ("preventive", "repair")

EVENT = np.dtype(
    [
        ("time", "i8"),
        ("recorded", "i8"),
        ("known", "i8"),  # The later of the two: from then on the event counts.
        ("identity", "i8"),
        ("content", "i8"),
        ("odometer", "f8"),
        ("trip", "f8"),
        ("filters", "i8"),
        ("orders", "u4"),  # A bit for each work order that this work amounts to.
        ("wagon", "i4"),
        ("label", "i4"),
        ("stream", "u1"),
        ("kind", "u1"),
        ("named", "?"),  # It has an event id.
        ("cancelled", "?"),
        ("failure", "?"),  # It matches the label.
        ("checked", "?"),  # The caller has removed all repeats.
    ],
    align=True,
)

APPLIED, REPEAT, UNCHECKABLE, TOO_LATE, TOO_MANY = range(5)
MAX_MAINTENANCE_ROWS = 4096

REFUSALS = {
    UNCHECKABLE: "It is older than the telemetry events remembered for this wagon, so it may be a repeat "
    "that would count twice. Load it with `wagonwatch backfill`, or raise `--remember`.",
    TOO_LATE: "It is more than a year late, and the history that it would change has been summed up. "
    "Load it with `wagonwatch backfill`.",
    TOO_MANY: f"The wagon already has {MAX_MAINTENANCE_ROWS} recent maintenance events. "
    "Check that its source does not send the same work again under new ids.",
}
