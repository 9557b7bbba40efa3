"""An event's content as one number, by which a repeat with no id is known. Records store these numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.compiled.jit import helper, kernel
from wagonwatch.core.state.record import Rows
from wagonwatch.core.times import NEVER

_ODOMETER, _TRIP = np.int64(1), np.int64(2)


@helper()
def _mix(word: Any) -> Any:
    """SplitMix64's finaliser."""
    mixed = np.uint64(word)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(mixed ^ (mixed >> np.uint64(31)))


@helper()
def _fact(name: Any, value: float) -> Any:
    """Facts are summed into an event's content, so their order does not matter."""
    return 0 if np.isnan(value) else _mix(_mix(np.float64(value + 0.0).view(np.int64)) + name)


@kernel()
def add_readings(
    events: Rows,
    values: NDArray[np.float64],
    at: NDArray[np.int64],
    names: NDArray[np.int64],
    given: NDArray[np.float64],
) -> None:
    """`names` has, for each column of `given`, its column in `values` or -1, and its digest."""
    for i in range(len(at)):
        for j in range(len(names)):
            events[at[i]].content += _fact(names[j, 1], given[i, j])
            if names[j, 0] >= 0:
                values[at[i], names[j, 0]] = given[i, j]


@kernel()
def seal(events: Rows) -> None:
    """Derive what is left. Before this, `recorded` is NEVER and `identity` 0 where not given."""
    for i in range(len(events)):
        event = events[i]
        if event.recorded == NEVER:
            event.recorded = event.time
        event.known = max(event.time, event.recorded)
        facts = _fact(_ODOMETER, event.odometer) + _fact(_TRIP, event.trip) + _mix(event.time)
        event.content = _mix(event.content + facts)
        event.named = event.identity != 0
        event.identity = (event.identity if event.named else event.content) + event.stream
        if not np.isnan(event.odometer):
            event.trip = np.nan
