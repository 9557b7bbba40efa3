"""Which feeds have gone silent or wrong across the fleet."""

from typing import Any

import numpy as np

from wagonwatch.core.compiled.jit import kernel
from wagonwatch.core.events.batch import Floats, Ints
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state.record import CELL, CELLS
from wagonwatch.core.state.record_list import CLOCK, FIRST_TIME, IN_SERVICE, read_times
from wagonwatch.core.state.tables import rows
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import NEVER

# An outage, and no longer a few broken devices.
_OUTAGE_SHARE = 0.25
_OUTAGE_WAGONS = 5


def feed_census(scoring: Scoring, states: WagonStates, now: int) -> dict[str, list[int]]:
    """For each feed: the wagons in service that have it, those on which it is stale, and those on which its
    latest reading is an error code, in another unit, or otherwise outside the training range.
    """
    columns = zip(scoring.model.fleet.columns.all, scoring.bounded_specs, strict=True)
    # A feature on the reading's values comes last, since it has the reading's range.
    by_level = sorted(columns, key=lambda column: column[0].is_level)
    specs = {feature.feed: spec for feature, spec in by_level if feature.feed}
    cells = np.array([spec["feed"] for spec in specs.values()], np.int64)
    times = read_times(states.records, cells)
    in_service = times[:, IN_SERVICE] == 1
    times = times[in_service]
    values = _read_values(states.records, cells)[in_service]
    clocks = np.maximum(times[:, CLOCK], now)
    census = {}
    for (feed, spec), heard, latest in zip(specs.items(), times[:, FIRST_TIME:].T, values.T, strict=True):
        fitted = heard != NEVER
        silent = fitted & (clocks - heard > spec["stale_after"])
        abnormal = ~silent & ((latest < spec["seen_low"]) | (latest > spec["seen_high"]))
        census[feed.strip("()")] = [int(fitted.sum()), int(silent.sum()), int(abnormal.sum())]
    return census


def is_feed_outage(fitted: int, silent: int, abnormal: int) -> bool:
    return silent + abnormal >= max(_OUTAGE_WAGONS, _OUTAGE_SHARE * fitted)


@kernel()
def _read_values(records: Any, cells: Ints) -> Floats:
    values = np.empty((len(records), len(cells)))
    for slot in range(len(records)):
        held = rows(records[slot], CELLS, CELL)
        for j in range(len(cells)):
            values[slot, j] = held[cells[j]].value
    return values
