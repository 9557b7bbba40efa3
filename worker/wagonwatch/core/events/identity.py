"""The numbers by which an event is known when it comes again. Records store them, so they never change."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.jit import helper, kernel
from wagonwatch.core.events.rows import REGISTER
from wagonwatch.core.state.record import Rows
from wagonwatch.core.times import NEVER

_ODOMETER = np.int64(1)
_TRIP = np.int64(2)
# The columns of `names` in `add_values`.
_COLUMN, _DIGEST = range(2)


@helper()
def mix(number: Any) -> Any:
    """SplitMix64's finaliser."""
    mixed = np.uint64(number)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(mixed ^ (mixed >> np.uint64(31)))


@helper()
def _hash_value(name: Any, value: float) -> Any:
    """These are summed into an event's content, so the order of its values does not matter."""
    return 0 if np.isnan(value) else mix(mix(np.float64(value + 0.0).view(np.int64)) + name)


@kernel()
def add_values(
    events: Rows,
    values: NDArray[np.float64],
    at: NDArray[np.int64],
    names: NDArray[np.int64],
    given: NDArray[np.float64],
) -> None:
    """`names` has, for each column of `given`, its column in `values` or -1, and its digest."""
    for i in range(len(at)):
        for j in range(len(names)):
            events[at[i]].content += _hash_value(names[j, _DIGEST], given[i, j])
            if names[j, _COLUMN] >= 0:
                values[at[i], names[j, _COLUMN]] = given[i, j]


@kernel()
def seal(events: Rows) -> None:
    """Derive what is left. Before this, `recorded` is NEVER and `identity` 0 where not given."""
    for i in range(len(events)):
        event = events[i]
        event.stamped = event.recorded != NEVER
        if not event.stamped:
            event.recorded = event.time
        event.known = max(event.time, event.recorded)
        distances = _hash_value(_ODOMETER, event.odometer) + _hash_value(_TRIP, event.trip)
        event.content = mix(event.content + distances + mix(event.time))
        event.named = event.identity != 0
        if not event.named:
            event.identity = event.content
        if event.stream == REGISTER and (event.named or event.stamped):
            # A register row updates values and replaces no event, so only its exact copy is a repeat.
            event.identity = mix(event.identity + mix(event.content + event.recorded))
        event.identity += event.stream
        if not np.isnan(event.odometer):
            event.trip = np.nan
