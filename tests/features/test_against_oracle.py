"""Every feature type equals the oracle, however a short history is shuffled, repeated and corrected."""

import datetime as dt
import tomllib

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.features.oracle import recorded, time_of
from tests.features.paths import (
    FEATURES,
    START,
    WORK_ORDERS,
    LiveFleet,
    assert_as_oracle,
    day,
    fleet_toml,
    offline,
    register,
    telemetry,
    work,
)
from wagonwatch.core.events.rows import APPLIED, CANNOT_UNDO, REPEAT
from wagonwatch.core.features.catalogue import FEATURE_TYPES
from wagonwatch_schemas.events import KINDS

# Few days and few times of day, so that ties and the edges of buckets and windows are common.
times = st.builds(
    lambda days, seconds: START + dt.timedelta(days=days, seconds=seconds),
    st.sampled_from([0, 1, 2, 3, 4, 5, 8, 31, 33, 200]),
    st.sampled_from([0, 0, 30, 3599, 3600, 43_200, 45_000, 86_399]),
)
delays = st.sampled_from([0, 0.01, 1, 3, 40, 100]).map(lambda days: dt.timedelta(days=days))
SECOND = dt.timedelta(seconds=1)
kinds = st.sampled_from(KINDS)
numbers = st.integers(-400, 1200).map(lambda tenths: tenths / 10)
# An odometer is sound, off by a little, on another device, or stuck.
odometer_faults = st.sampled_from([0, 0, 0, 0, 0, -250.5, 4000, -50_000, 700_000, None])


def some(**fields):
    return st.fixed_dictionaries({}, optional=fields)


trips = st.one_of(numbers.map(abs), numbers.map(abs), st.sampled_from([5000.0, 99_999.0]))
readings = some(heat=numbers, shock=numbers, load=numbers, unused=numbers)
telemetry_fields = some(odometer_km=odometer_faults, distance_km=trips, readings=readings)
work_fields = some(
    component=st.sampled_from(["brake", "wheel"]),
    code=st.sampled_from(["A", "B", "1.3.2", "1.4"]),
    odometer_km=odometer_faults,
    details=some(cost=numbers, shop=st.sampled_from(["North", "South"]), note=st.sampled_from("xy")),
)
attributes = some(tare=numbers, built=st.sampled_from(["1987-06-05", "2011-12-31T23:00:00"]))
tomls = st.builds(
    fleet_toml,
    st.sampled_from(["1d", "1h"]),
    st.sampled_from(["UTC", "Pacific/Auckland"]),
    st.sampled_from([WORK_ORDERS, WORK_ORDERS, ""]),
)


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
        row["attributes"]["owner"] = f"keeper {number}"
        return [row | draw(some(retired=st.sampled_from([False, False, True])))]
    if topic == "telemetry":
        return draw(_telemetry_versions(time, common))
    if "event_id" in common:
        return draw(_order_versions(time, common))
    # Another time each, so that a cancellation meets only its own event.
    first = _with_odometer(work(time + number * SECOND, draw(kinds), **common, **draw(work_fields)))
    first["recorded_at"] += number * SECOND
    bare = {key: value for key, value in first.items() if key != "details"}
    twin = first | {"details": {"cost": 1e4}}
    cancelled = first | {"recorded_at": first["recorded_at"] + draw(delays) / 4, "cancelled": True}
    return [first, *draw(st.sampled_from([[], [], [bare], [twin], [bare, twin], [cancelled]]))]


@st.composite
def _telemetry_versions(draw, time, common):
    event = _with_odometer(telemetry(time, **common, **draw(telemetry_fields)))
    versions = [event]
    for delay in draw(st.lists(delays, max_size=2)):
        later = {"recorded_at": versions[-1]["recorded_at"] + delay / 4 + SECOND}
        if "event_id" in common and draw(st.booleans()):
            other_time = draw(st.sampled_from([time, time, draw(times)]))
            versions.append(_with_odometer(telemetry(other_time, **common, **draw(telemetry_fields))) | later)
        else:
            versions.append(
                versions[-1] | later | {"cancelled": "event_id" in common and draw(st.booleans())}
            )
    return versions


@st.composite
def _order_versions(draw, time, common):
    """Each version is a whole order of some lines, a correction of one line, or a cancellation."""

    def line(**fields):
        when = draw(st.sampled_from([time, time, draw(times)]))
        return _with_odometer(work(when, draw(kinds), **common, **draw(work_fields))) | fields

    versions = []
    recorded_at = common["recorded_at"]
    for delay in draw(st.lists(delays, min_size=1, max_size=3)):
        recorded_at += delay / 4 + SECOND
        lines = draw(st.sampled_from([[None], [None], [None, "2"], ["1", "2", "3"], ["1"], ["2"]]))
        cancelled = len(lines) == 1 and draw(st.integers(0, 3)) == 0
        for name in lines:
            versions.append(
                line(recorded_at=recorded_at, cancelled=cancelled) | ({"line": name} if name else {})
            )
    return versions


@st.composite
def histories(draw):
    events = [event for number in range(draw(st.integers(1, 30))) for event in draw(_versions(number))]
    events += draw(st.lists(st.sampled_from(events), max_size=5))
    draw(st.randoms(use_true_random=True)).shuffle(events)
    return events


@st.composite
def odometer_histories(draw):
    """A few days of one wagon's readings, so that its first is often cancelled, moved or overtaken."""
    early = st.builds(lambda days, hours: day(days + hours / 24), st.integers(0, 3), st.integers(0, 23))
    events = []
    for number in range(draw(st.integers(2, 12))):
        time = draw(early)
        event = telemetry(time, odometer_km=0, event_id=f"e{number}", recorded_at=time + draw(delays))
        later = event | {"recorded_at": event["recorded_at"] + draw(delays) + SECOND}
        changes = draw(st.sampled_from([[], [{"cancelled": True}], [{"time": draw(early)}]]))
        events += [event, *(later | change for change in changes)]
    return [_with_odometer(event) for event in events]


def _has_unnamed_telemetry(events, wagon_id):
    own = [event for event in events if event["topic"] == "telemetry" and event["wagon_id"] == wagon_id]
    return any("event_id" not in event for event in own)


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
            taken = due[start : start + batch]
            for i, outcome in zip(taken, live.apply(taken, at if wall_clock else None), strict=True):
                # Only a bucket that also has telemetry with no id may be beyond correcting.
                assume(outcome != CANNOT_UNDO or not _has_unnamed_telemetry(events, events[i]["wagon_id"]))
                assert outcome in (APPLIED, REPEAT)
        assert_as_oracle(live.features(at), toml, events, at)


@settings(max_examples=60)
@given(odometer_histories())
def test_distances_equal_the_oracle_when_the_first_reading_is_taken_back(events):
    toml = fleet_toml()
    for at, table in offline(toml, events, [day(2), day(5), day(45), day(105), day(300)]).items():
        assert_as_oracle(table, toml, events, at)
    live = LiveFleet(toml, events)
    assert set(live.apply()) <= {APPLIED, REPEAT}
    assert_as_oracle(live.features(day(300)), toml, events, day(300))


@pytest.mark.parametrize("bucket", ["1d", "1h"])
def test_the_order_of_readings_leaves_no_trace_in_the_last_digit(bucket):
    events = [
        telemetry(day(i / 97), readings={"heat": 40 + i * 37 % 101 / 10, "shock": i / 7}) for i in range(290)
    ]
    forward, backward = LiveFleet(fleet_toml(bucket), events), LiveFleet(fleet_toml(bucket), events[::-1])
    forward.apply()
    backward.apply()
    assert forward.features(day(3)) == backward.features(day(3))
