"""Which of two differing versions of an event stands. The rule is the same for telemetry and maintenance."""

from wagonwatch.core.compiled.jit import helper
from wagonwatch.core.state.record import Row

NEWER, OLDER, UNDECIDED = range(3)


@helper()
def compare_versions(event: Row, held: Row) -> int:
    """Whether `event` is newer than the version that the record holds.

    A later time alone makes no correction, since it may be further work under the same id.
    """
    if event.recorded > held.recorded:
        return NEWER if event.stamped or event.cancelled or event.checked else UNDECIDED
    if event.recorded < held.recorded:
        if is_undated_cancellation(event) and not held.cancelled:
            return UNDECIDED
        return OLDER if held.stamped or held.cancelled or event.checked else UNDECIDED
    if held.cancelled:
        return OLDER
    return NEWER if event.cancelled else UNDECIDED


@helper()
def is_undated_cancellation(event: Row) -> bool:
    """A message that cancels, and does not say when. It cannot be ordered against a later version."""
    return bool(event.cancelled and not (event.stamped or event.checked))
