"""Which feeds have gone silent across the fleet."""

import numpy as np

from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state import record_list
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import NEVER

# An outage, and no longer a few broken devices.
_OUTAGE_SHARE, _OUTAGE_WAGONS = 0.25, 5


def feed_census(scoring: Scoring, states: WagonStates, now: int) -> dict[str, list[int]]:
    """For each feed: the wagons in service that have it, and those on which it is stale."""
    features = scoring.model.fleet.features.values()
    bounded_specs = {
        feature.feed: guard
        for feature, guard in zip(features, scoring.bounded_specs, strict=True)
        if feature.feed
    }
    times = record_list.read_times(
        states.records, np.array([guard["feed"] for guard in bounded_specs.values()], np.int64)
    )
    times = times[times[:, 0] == 1]
    clocks, census = np.maximum(times[:, 1], now), {}
    for (feed, guard), heard in zip(bounded_specs.items(), times[:, 2:].T, strict=True):
        fitted = heard != NEVER
        census[feed.strip("()")] = [
            int(fitted.sum()),
            int((fitted & (clocks - heard > guard["stale_after"])).sum()),
        ]
    return census


def is_feed_outage(fitted: int, silent: int) -> bool:
    return silent >= max(_OUTAGE_WAGONS, _OUTAGE_SHARE * fitted)
