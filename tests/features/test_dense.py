"""Boxes that report several times an hour, whose windows are read by the day."""

import datetime as dt
import gzip
import random
from pathlib import Path

import numpy as np
import pytest

from tests.features.paths import LiveFleet, assert_as_oracle, day, fleet_toml, telemetry, work
from wagonwatch.adapters.redis import records
from wagonwatch.core.events.rows import APPLIED
from wagonwatch.core.features.reader import make_steps
from wagonwatch.core.rewind import cut_to_spare_copies
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.wagon_states import WagonStates

TOML = fleet_toml("1h")
# Wagon w's record as format 1 stored it, after the events of `reports(0, 12)`.
FORMAT_1 = Path(__file__).with_name("hourly-format-1.gz")
FORMAT_1_TOML = """
fleet.bucket = "1h"
[features]
km = { type = "km", days = 7 }
last = { type = "last", reading = "load" }
sum = { type = "sum", reading = "shock", days = 7 }
std = { type = "std", reading = "heat", days = 7 }
slope = { type = "slope", reading = "heat", days = 10 }
"""


def reports(first_day, days):
    rng = random.Random(first_day)
    events = []
    for step in range(days * 72):
        time = day(first_day) + dt.timedelta(minutes=20 * step + rng.randrange(15))
        readings = {"heat": rng.randrange(200, 900) / 10, "shock": float(rng.randrange(9))}
        km = 1000.0 + 500 * first_day + 4 * step + rng.randrange(4)
        events.append(telemetry(time, odometer_km=km, readings=readings))
    return events


@pytest.mark.parametrize("seed", range(3))
def test_late_and_corrected_reports_give_the_features_of_the_whole_history(seed):
    rng = random.Random(seed)
    events = [event | {"event_id": f"t{i}"} for i, event in enumerate(reports(0, 75))]
    for first in rng.sample(range(len(events)), 5):
        del events[first : first + rng.choice([3, 70, 200])]
    arrivals = [(event["time"] + dt.timedelta(hours=rng.choice([0, 0, 0, 2])), event) for event in events]
    for event in rng.sample(events, 150):
        recorded = event["time"] + dt.timedelta(hours=3)
        change = rng.choice([{"cancelled": True}, {"readings": {"heat": 30.0}}])
        arrivals.append((recorded, event | {"recorded_at": recorded} | change))
    for number in (9.3, 21.9, 22.5, 58.1):
        arrivals.append((day(number + 8), work(day(number), component="wheel", recorded_at=day(number + 8))))
    arrivals.sort(key=lambda pair: pair[0])
    events = [event for _, event in arrivals]
    live = LiveFleet(TOML, events)
    for start in range(0, len(events), 700):
        places = range(start, min(start + 700, len(events)))
        assert set(live.apply(places)) == {APPLIED}
        now = arrivals[places[-1]][0]
        assert_as_oracle(live.features(now), TOML, events[: places.stop], now)
    assert rec.read_directory(live.states[0])["count"][rec.ODOMETER] > 1200


def test_distances_are_right_where_most_of_a_steady_odometer_is_passed_over():
    # With no long window, only the last days' readings and those near maintenance are looked at.
    toml = TOML.replace('{ type = "km", days = 365 }', '{ type = "km", days = 5 }')
    assert toml != TOML
    steady = reports(0, 45)
    works = [
        work(day(3.4), component="wheel", odometer_km=steady[245]["odometer_km"] + 1),
        work(day(20.6), "preventive"),
    ]
    events = steady + works
    live = LiveFleet(toml, events)
    live.apply()
    for now in (day(45), day(47.5)):
        assert_as_oracle(live.features(now), toml, events, now)


def cache_of(record):
    offset, width, capacity, *_ = rec.read_directory(record)[-1].tolist()
    return record[offset + width * capacity :]


@pytest.mark.parametrize("seed", range(3))
def test_a_large_records_cache_never_changes_a_feature(seed):
    rng = random.Random(seed)
    events = [event | {"event_id": f"t{i}"} for i, event in enumerate(reports(0, 40))]
    arrivals = []
    for event in events:
        if event["time"] > day(30) and rng.random() < 0.05:
            event["odometer_km"] = rng.choice([0.0, 9e6])
        hours = rng.choice([0] * 20 + [1, 3, 30, 200])
        arrivals.append((event["time"] + dt.timedelta(hours=hours), event))
    for event in rng.sample(events, 200):
        recorded = event["time"] + dt.timedelta(hours=3)
        change = rng.choice([{"cancelled": True}, {"odometer_km": 5.0, "readings": {"heat": 30.0}}])
        arrivals.append((recorded, event | {"recorded_at": recorded} | change))
    arrivals.sort(key=lambda pair: pair[0])
    cached = LiveFleet(TOML, [event for _, event in arrivals])
    uncached = LiveFleet(TOML, [event for _, event in arrivals])
    filled = 0
    for place, (now, _) in enumerate(arrivals):
        assert cached.apply([place]) == uncached.apply([place])
        cache_of(uncached.states[0])[:] = 0
        filled += cache_of(cached.states[0]).any()
        assert cached.features(now) == uncached.features(now)
    assert filled > len(arrivals) / 2


def test_a_large_record_comes_back_from_redis_as_it_was_and_is_stored_in_half_its_size():
    live = LiveFleet(TOML, reports(0, 75))
    live.apply()
    features = live.features(day(75))
    fields = records.record_fields(live.states, live.slots)
    whole, *parts = fields[1::2]
    assert len(whole) < len(live.states[0]) / 2

    original = live.states[0].copy()
    live.states = WagonStates(live.fleet.layout)
    records.restore(live.states, ["w"], [whole, *parts])
    assert np.array_equal(live.states[0], original)
    assert live.features(day(75)) == features
    with pytest.raises(ValueError, match="the record of wagon w is missing or damaged"):
        records.restore(WagonStates(live.fleet.layout), ["w"], [whole[:-9], *parts])


def test_a_batch_is_cut_where_that_spares_copying_many_large_records():
    live = LiveFleet(TOML, reports(0, 40))
    live.apply()
    states = WagonStates(live.fleet.layout)
    states.restore([f"w{i}" for i in range(100)], [live.states[0].tobytes()] * 100)

    def sizes(slots):
        return [len(part) for part in cut_to_spare_copies(states.records, make_steps(slots, 0, 0))]

    assert sizes([*range(100), *range(90), 5, 95]) == [100, 90, 2]
    assert sizes([*range(100)]) == [100]
    assert sizes([*range(100), *[7] * 50]) == [150]


def test_an_hourly_record_of_format_1_opens_and_goes_on():
    events = reports(0, 12) + reports(12, 2)
    live = LiveFleet(FORMAT_1_TOML, events)
    live.states = WagonStates(live.fleet.layout)
    live.states.restore(["w"], [gzip.decompress(FORMAT_1.read_bytes())])
    assert_as_oracle(live.features(day(12)), FORMAT_1_TOML, events[: 12 * 72], day(12))
    live.apply(range(12 * 72, len(events)))
    assert_as_oracle(live.features(day(14)), FORMAT_1_TOML, events, day(14))
