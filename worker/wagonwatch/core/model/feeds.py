"""Which feeds have gone silent across the fleet."""

import numpy as np

from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state.record_list import CLOCK, FIRST_TIME, IN_SERVICE, read_times
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import NEVER

# An outage, and no longer a few broken devices.
_OUTAGE_SHARE = 0.25
_OUTAGE_WAGONS = 5


def feed_census(scoring: Scoring, states: WagonStates, now: int) -> dict[str, list[int]]:
    """For each feed: the wagons in service that have it, and those on which it is stale."""
    columns = zip(scoring.model.fleet.columns.all, scoring.bounded_specs, strict=True)
    specs = {feature.feed: spec for feature, spec in columns if feature.feed}
    times = read_times(states.records, np.array([spec["feed"] for spec in specs.values()], np.int64))
    times = times[times[:, IN_SERVICE] == 1]
    clocks = np.maximum(times[:, CLOCK], now)
    census = {}
    for (feed, spec), heard in zip(specs.items(), times[:, FIRST_TIME:].T, strict=True):
        fitted = heard != NEVER
        silent = fitted & (clocks - heard > spec["stale_after"])
        census[feed.strip("()")] = [int(fitted.sum()), int(silent.sum())]
    return census


def is_feed_outage(fitted: int, silent: int) -> bool:
    return silent >= max(_OUTAGE_WAGONS, _OUTAGE_SHARE * fitted)
