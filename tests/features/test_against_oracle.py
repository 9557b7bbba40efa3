"""Every feature type equals the oracle, however a short history is shuffled, repeated and corrected."""

import datetime as dt
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.features.oracle import recorded, time_of
from tests.features.paths import (
    FEATURES,
    START,
    LiveFleet,
    assert_as_oracle,
    day,
    fleet_toml,
    offline,
    register,
    telemetry,
    work,
)
from wagonwatch.core.events.rows import APPLIED, REPEAT
from wagonwatch.core.features.catalogue import FEATURE_TYPES
from wagonwatch_schemas.events import KINDS

# Few days and few times of day, so that ties and the edges of buckets and windows are common.
times = st.builds(
    lambda days, seconds: START + dt.timedelta(days=days, seconds=seconds),
    st.sampled_from([0, 1, 2, 3, 4, 5, 8, 31, 33, 200]),
    st.sampled_from([0, 0, 30, 3599, 3600, 43_200, 45_000, 86_399]),
)
delays = st.sampled_from([0, 0.01, 1, 3, 40, 100]).map(lambda days: dt.timedelta(days=days))
numbers = st.integers(-400, 1200).map(lambda tenths: tenths / 10)
# An odometer is sound, off by a little, on another device, or stuck.
odometer_faults = st.sampled_from([0, 0, 0, 0, 0, -250.5, 4000, -50_000, 700_000, None])


def some(**fields):
    return st.fixed_dictionaries({}, optional=fields)


readings = some(heat=numbers, shock=numbers, load=numbers, unused=numbers)
telemetry_fields = some(odometer_km=odometer_faults, distance_km=numbers.map(abs), readings=readings)
work_fields = some(
    component=st.sampled_from(["brake", "wheel"]), code=st.sampled_from("AB"), odometer_km=odometer_faults
)
attributes = some(tare=numbers, built=st.sampled_from(["1987-06-05", "2011-12-31T23:00:00"]))
tomls = st.builds(fleet_toml, st.sampled_from(["1d", "1h"]), st.sampled_from(["UTC", "Pacific/Auckland"]))


def _with_odometer(event):
    if "odometer_km" not in event:
        return event
    fault, sound = event["odometer_km"], 50_000 + (event["time"] - START).total_seconds() // 864
    return event | {"odometer_km": 0.0 if fault is None else sound + fault}


@st.composite
def _versions(draw, number):
    """An event with its repeats and corrections."""
    topic, time = draw(st.sampled_from(["telemetry"] * 4 + ["maintenance"] * 2 + ["wagons"])), draw(times)
    common = {"wagon_id": draw(st.sampled_from("aaab")), "recorded_at": time + draw(delays)}
    if draw(st.booleans()):
        common["event_id"] = f"e{number}"
    if topic == "wagons":
        row = register(draw(st.sampled_from([time, time, None])), attributes=draw(attributes), **common)
        row["attributes"]["owner"] = f"keeper {recorded(row)}"  # Which of two tied words wins is arbitrary.
        return [row | draw(some(retired=st.sampled_from([False, False, True])))]
    if topic == "telemetry":
        event = _with_odometer(telemetry(time, **common, **draw(telemetry_fields)))
        return [event, *(event | {"recorded_at": time + d} for d in draw(st.lists(delays, max_size=1)))]
    versions = [_with_odometer(work(time, draw(st.sampled_from(KINDS)), **common, **draw(work_fields)))]
    for delay in draw(st.lists(delays, max_size=2)):
        later = {"recorded_at": versions[-1]["recorded_at"] + delay / 4 + dt.timedelta(seconds=1)}
        if "event_id" in common and draw(st.booleans()):
            corrected = work(draw(times), draw(st.sampled_from(KINDS)), **common, **draw(work_fields))
            versions.append(_with_odometer(corrected) | later)
        else:
            versions.append(versions[-1] | later | {"cancelled": draw(st.booleans())})
    return versions


@st.composite
def histories(draw):
    events = [event for number in range(draw(st.integers(1, 30))) for event in draw(_versions(number))]
    events += draw(st.lists(st.sampled_from(events), max_size=5))
    draw(st.randoms(use_true_random=True)).shuffle(events)
    return events


def test_every_feature_type_is_under_test():
    assert {feature["type"] for feature in tomllib.loads(FEATURES)["features"].values()} == set(FEATURE_TYPES)


@settings(max_examples=120)
@given(tomls, histories(), st.lists(times, min_size=2, max_size=5))
def test_snapshots_equal_the_oracle(toml, events, moments):
    for at, table in offline(toml, events, [*moments, day(400)]).items():
        assert_as_oracle(table, toml, events, at)


@settings(max_examples=120)
@given(tomls, histories(), st.lists(times, min_size=2, max_size=4), st.integers(1, 20), st.booleans())
def test_live_features_equal_the_oracle_in_any_order_of_arrival(toml, events, moments, batch, wall_clock):
    live, waiting = LiveFleet(toml, events), list(range(len(events)))
    for at in [*sorted(moments), day(360)]:
        due = [i for i in waiting if max(time_of(events[i]), recorded(events[i])) <= at]
        waiting = [i for i in waiting if i not in due]
        for start in range(0, len(due), batch):
            assert set(live.apply(due[start : start + batch], at if wall_clock else None)) <= {
                APPLIED,
                REPEAT,
            }
        assert_as_oracle(live.features(at), toml, events, at)


@pytest.mark.parametrize("bucket", ["1d", "1h"])
def test_the_order_of_readings_leaves_no_trace_in_the_last_digit(bucket):
    events = [
        telemetry(day(i / 97), readings={"heat": 40 + i * 37 % 101 / 10, "shock": i / 7}) for i in range(290)
    ]
    forward, backward = LiveFleet(fleet_toml(bucket), events), LiveFleet(fleet_toml(bucket), events[::-1])
    forward.apply()
    backward.apply()
    assert forward.features(day(3)) == backward.features(day(3))
