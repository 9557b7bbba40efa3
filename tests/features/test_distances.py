"""The odometer rules, each with its answer worked out by hand."""

import pytest

from tests.features.paths import LiveFleet, assert_as_oracle, day, fleet_toml, offline, telemetry, work
from tests.public_data import public_data
from wagonwatch.core.events.rows import APPLIED

KM_PER_MILE = 1.609344


def readings(*kms, every=1):
    return [telemetry(day(i * every), odometer_km=float(km)) for i, km in enumerate(kms)]


def last_features(events):
    end = max(event["time"] for event in events)
    live = LiveFleet(fleet_toml(), events[::-1])
    assert set(live.apply()) == {APPLIED}
    assert live.features(end) == offline(fleet_toml(), events, [end])[end]
    assert_as_oracle(live.features(end), fleet_toml(), events, end)
    return live.features(end)["w"]


@pytest.mark.parametrize(
    ("events", "km"),
    [
        pytest.param(readings(90_000), 0, id="one reading"),
        pytest.param(readings(90_000, 90_100, 90_350), 350, id="steady"),
        pytest.param(readings(90_000, 90_100, 20, 120), 200, id="reset"),
        pytest.param(readings(90_000, 90_100, 700_000, 700_100), 200, id="swap"),
        pytest.param(readings(90_000, 0, 90_200), 200, id="wild low"),
        pytest.param(readings(90_000, 1e30, 90_200), 200, id="wild high"),
        pytest.param(readings(90_000, 92_000, 90_200), 200, id="wild but within reach"),
        pytest.param(readings(9_000_000, 90_000, 90_200), 200, id="wild first"),
        pytest.param(readings(90_000, 90_200, 9_000_000), 200, id="wild last"),
        pytest.param(readings(90_000, 0, 0, 0, 90_400), 400, id="stuck at 0"),
        pytest.param(readings(60_000, 0, 0, 75_000, every=30), 15_000, id="monthly, stuck at 0"),
        pytest.param(readings(90_000, 0, 0, 0, 100), 100, id="reset, then parked"),
        pytest.param(readings(0, 6000), 6000, id="as far as can be run"),
        pytest.param(readings(0, 6000.001), 0, id="further than can be run"),
    ],
)
def test_distance_from_an_odometer(events, km):
    assert last_features(events)["km_365d"] == km


def test_a_feed_of_both_trips_and_odometers_counts_each_distance_once():
    trips = [telemetry(day(i + 0.5), distance_km=100.0) for i in range(4)]
    assert last_features(readings(5000, 5100, 5200, 5300) + trips)["km_365d"] == 400


def test_trips_bridge_a_reset():
    trips = [telemetry(day(i + 0.5), distance_km=100.0) for i in range(3)]
    assert last_features(readings(90_000, 90_100, 30, 130) + trips)["km_365d"] == 300


def test_trips_place_the_distance_between_two_rare_readings():
    trips = [telemetry(day(i + 0.5), distance_km=100.0) for i in range(30)]
    assert last_features(readings(5000, 8000, every=30) + trips)["km_2d"] == 200


def test_a_window_with_no_distance_record_is_missing():
    assert last_features([*readings(5000, 5100), work(day(9))])["km_2d"] is None


@pytest.mark.parametrize(
    ("repair", "km"),
    [
        pytest.param(work(day(15)), 2000, id="from the last reading before"),
        pytest.param(work(day(15), odometer_km=91_400.0), 1600, id="from its own odometer"),
        pytest.param(work(day(29), odometer_km=93_400.0), 0, id="never negative"),
        pytest.param(work(day(15), odometer_km=0.0), 2000, id="its own odometer is absurd"),
        pytest.param(work(day(-300), odometer_km=60_000.0), 33_000, id="before the feed, with an odometer"),
        pytest.param(work(day(-300)), None, id="before the feed, without one"),
    ],
)
def test_distance_since_a_repair(repair, km):
    assert last_features([*readings(90_000, 91_000, 92_000, 93_000, every=10), repair])["km_since_work"] == km


def test_distance_since_a_repair_outlasts_a_reset():
    events = [*readings(90_000, 90_100, 90_200, 10, 110), work(day(0.5), odometer_km=90_050.0)]
    assert last_features(events)["km_since_work"] == 250


@pytest.mark.parametrize("stuck_days", [60, 150])
def test_summing_up_does_not_settle_a_stuck_odometer_too_soon(stuck_days):
    """The reading that ends the fault comes a year late."""
    events = [work(day(1)), *readings(*range(900_000, 920_000, 100), *[0] * stuck_days)]
    events.append(telemetry(day(566 + stuck_days), distance_km=1.0))
    events.append(telemetry(day(200 + stuck_days), odometer_km=940_000.0))
    live = LiveFleet(fleet_toml(), events)
    assert set(live.apply()) == {APPLIED}
    assert_as_oracle(live.features(day(800)), fleet_toml(), events, day(800))


def test_madison_buses_show_the_miles_since_their_new_engine():
    numbers = [
        int(n) for n in (public_data("madison-bus") / "a530875.asc").read_text().strip("\x1a \r\n").split()
    ]
    events, expected = [], {}
    for bus, _, _, *facts in (numbers[i : i + 128] for i in range(0, len(numbers), 128)):
        engines = [(_month(facts[i], facts[i + 1]), facts[i + 2]) for i in (0, 3) if facts[i]]
        events += [work(t, wagon_id=str(bus), odometer_km=miles * KM_PER_MILE) for t, miles in engines]
        for i, miles in enumerate(facts[8:]):
            time = _month(facts[6] + i, facts[7])
            events.append(telemetry(time, wagon_id=str(bus), odometer_km=miles * KM_PER_MILE))
            fitted = [odometer for t, odometer in engines if t <= time]
            expected[time, str(bus)] = max(0, miles - fitted[-1]) * KM_PER_MILE if fitted else None
    tables = offline(fleet_toml(), events, sorted({time for time, _ in expected}))
    found = {(time, bus): tables[time][bus]["km_since_work"] for time, bus in expected}
    assert found == pytest.approx(expected, abs=0.002)
    assert 0 in found.values()


def _month(month, year):
    return day(0).replace(year=1900 + year + (month - 1) // 12, month=(month - 1) % 12 + 1, day=1)
