"""Which feeds have gone silent or wrong across the fleet."""

import numpy as np

from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state.record import Row, Rows
from wagonwatch.core.state.record_list import CLOCK, FIRST_TIME, IN_SERVICE, read_times, read_values
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import NEVER
from wagonwatch.core.units.changes import Units
from wagonwatch.core.units.conversions import UNIT_NAMES
from wagonwatch.core.units.in_records import read_units


def feed_census(scoring: Scoring, states: WagonStates, now: int, units: Units = ()) -> dict[str, list[int]]:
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
    values = read_values(states.records, cells)[in_service]
    clocks = np.maximum(times[:, CLOCK], now)
    converted = _converted_wagons(states, specs, units)
    census = {}
    for (feed, spec), heard, latest in zip(specs.items(), times[:, FIRST_TIME:].T, values.T, strict=True):
        fitted = heard != NEVER
        silent = fitted & (clocks - heard > spec["stale_after"])
        is_outside = (latest < spec["seen_low"]) | (latest > spec["seen_high"])
        if feed in converted:
            is_outside |= converted[feed][in_service]
        abnormal = fitted & ~silent & is_outside
        census[feed.strip("()")] = [int(fitted.sum()), int(silent.sum()), int(abnormal.sum())]
    return census


def _converted_wagons(states: WagonStates, specs: dict[str, Row], units: Units) -> dict[str, Rows]:
    """For each feed that has changed its unit, whether each wagon's is another than the model's."""
    converted = {}
    for history in units:
        if history.reading in specs:
            spec = specs[history.reading]
            target = history.unit_of_range(spec["seen_low"], spec["seen_high"])
            present = read_units(states.records, np.array([spec["streak"]]))[:, 0]
            converted[history.reading] = present != UNIT_NAMES.index(target)
    return converted
