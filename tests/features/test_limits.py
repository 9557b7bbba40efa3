"""At and past each limit, an event is applied rightly or refused with the cause."""

import datetime as dt
import random

import pytest

from tests.features.paths import (
    LiveFleet,
    assert_as_oracle,
    day,
    fleet_toml,
    offline,
    register,
    telemetry,
    work,
)
from wagonwatch.core.events.rows import APPLIED, MAX_MAINTENANCE_ROWS, REPEAT, TOO_LATE, TOO_MANY, UNCHECKABLE
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.gaps import MAX_GAPS

TOML = fleet_toml()
NINETY_DAYS = '\n[features.shocks_90d]\ntype = "sum"\nreading = "shock"\ndays = 90\n'
INSPECTIONS = [work(day(1000 + i), "inspection") for i in range(12)]


def outcomes(events, at, toml=TOML):
    """Applies the events in order, and checks the features of those that were not refused."""
    live = LiveFleet(toml, events)
    found = live.apply()
    taken = [event for event, outcome in zip(events, found, strict=True) if outcome in (APPLIED, REPEAT)]
    assert_as_oracle(live.features(at), toml, taken, at)
    return found


def cancelled(event, when):
    return event | {"cancelled": True, "recorded_at": day(when)}


def test_the_newest_512_events_are_recognised_and_an_older_one_is_refused():
    events = [telemetry(day(i / 1000), readings={"shock": 1.0}) for i in range(513)]
    assert outcomes(events + events, day(1))[513:] == [UNCHECKABLE] + [REPEAT] * 512


def reports(first_day, last_day, per_day=720, **fields):
    numbers = range(round(first_day * per_day), round(last_day * per_day))
    return [telemetry(day(n / per_day), readings={"shock": 1.0}, **fields) for n in numbers]


@pytest.mark.parametrize("fields", [{}, {"distance_km": 1.0}], ids=["readings", "trips"])
@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
def test_an_upload_into_a_gap_is_whole_and_counts_once(order, fields):
    upload = reports(1, 3, **fields)[:: -1 if order == "newest first" else 1]
    if order == "shuffled":
        random.Random(0).shuffle(upload)
    once = reports(0, 1, **fields) + reports(3, 4, **fields) + upload
    found = outcomes(once + upload, day(4))
    assert found == [APPLIED] * len(once) + [REPEAT] * len(upload)


def test_an_upload_between_live_reports_is_whole_and_leaves_the_record_small():
    upload, live = reports(1, 4), reports(5, 5.5)
    mixed = [event for i, report in enumerate(live) for event in (*upload[6 * i : 6 * i + 6], report)]
    assert set(outcomes(reports(0, 1) + reports(4, 5) + mixed, day(6))) == {APPLIED}

    at_once = LiveFleet(TOML, reports(0, 1) + reports(4, 5) + upload + live)
    in_order = LiveFleet(TOML, reports(0, 5.5))
    at_once.apply()
    in_order.apply()
    assert at_once.size < in_order.size + 300


@pytest.mark.parametrize("seed", range(4))
def test_no_order_of_uploads_and_repeats_counts_an_event_twice(seed):
    chance = random.Random(seed)
    times = sorted(chance.uniform(0, 2) for _ in range(3000))
    events = [telemetry(day(time), readings={"shock": 1.0}) for time in times]
    live, applied = LiveFleet(TOML, events, remembered=4), []
    for _ in range(400):
        first = chance.randrange(len(events))
        places = list(range(first, min(first + chance.randrange(1, 30), len(events))))[
            :: chance.choice((1, -1))
        ]
        applied += [i for i, outcome in zip(places, live.apply(places), strict=True) if outcome == APPLIED]
        assert len(rec.read_rows(live.states[0], rec.GAPS, rec.GAP)) <= MAX_GAPS
    assert len(applied) == len(set(applied)) > len(events) / 2
    assert_as_oracle(live.features(day(2)), TOML, [events[i] for i in applied], day(2))


def test_a_short_upload_is_taken_from_a_box_that_is_silent_every_night():
    def shift(number):
        return reports(number, number + 0.25, per_day=96)

    today = reports(80, 81)
    upload = today[30:90]
    events = [event for number in range(80) for event in shift(number)] + today[:30] + today[90:] + upload
    assert set(outcomes(events, day(81), fleet_toml() + NINETY_DAYS)) == {APPLIED}


def test_a_wagon_that_reports_twice_a_day_keeps_no_gap():
    events = [event for i, event in enumerate(reports(0, 900, per_day=2)) if i % 40 > 5]
    live = LiveFleet(TOML, events)
    live.apply()
    assert not len(rec.read_rows(live.states[0], rec.GAPS, rec.GAP))


def test_register_rows_and_sensors_crowd_nothing_out_of_memory():
    trip = telemetry(day(0), distance_km=5.0)
    sensors = [telemetry(day(i / 1000), readings={"shock": 1.0}) for i in range(512)]
    rows = [register(day(1), event_id=f"r{i}") for i in range(5)]
    assert outcomes([trip, *sensors, *rows, trip, sensors[0]], day(1))[-2:] == [REPEAT, REPEAT]


def test_an_id_is_recognised_whatever_its_time():
    events = [telemetry(day(n), event_id="a", recorded_at=day(n), readings={"shock": 1.0}) for n in (1, 0)]
    assert LiveFleet(TOML, events).apply() == [APPLIED, REPEAT]


def test_an_old_event_that_cannot_count_twice_is_applied():
    sensors = [telemetry(day(100 + i / 1000), readings={"shock": 1.0}) for i in range(600)]
    late = [telemetry(day(0), readings={"shock": 1.0, "load": 2.0}), telemetry(day(99), odometer_km=7.0)]
    assert outcomes(sensors + late, day(101))[-2:] == [APPLIED, APPLIED]


def test_a_wagon_full_of_maintenance_takes_more_once_it_is_old():
    events = [work(day(i / 100)) for i in range(MAX_MAINTENANCE_ROWS + 1)] + [work(day(500))]
    assert outcomes(events, day(500))[-3:] == [APPLIED, TOO_MANY, APPLIED]


def test_a_year_corrected_to_the_past_is_not_undone_by_a_replay():
    typed = work(day(1020), event_id="a", recorded_at=day(1020))
    corrected = typed | {"time": day(290), "recorded_at": day(1021)}
    earlier = [work(day(n)) for n in (0, 1, 300)]
    assert outcomes([*earlier, *INSPECTIONS, typed, corrected, typed], day(1030))[-1] == REPEAT


def test_a_mistyped_year_can_be_corrected_to_the_present():
    typed = work(day(290), event_id="a", recorded_at=day(1020))
    corrected = typed | {"time": day(1020), "recorded_at": day(1021)}
    events = [*(work(day(n)) for n in range(6)), *INSPECTIONS, typed, corrected]
    assert set(outcomes(events, day(1030))) == {APPLIED}


@pytest.mark.parametrize("later_days", [0, 100])
def test_a_history_whose_first_reading_is_cancelled_starts_at_the_second(later_days):
    first = telemetry(day(0), odometer_km=100.0, event_id="first")
    rest = [telemetry(day(1 + i / 4), odometer_km=200.0 + 50 * i) for i in range(4 + 4 * later_days)]
    at = day(2 + later_days)
    repair = work(day(1), odometer_km=150.0)
    events = [first, repair, *rest, first | {"cancelled": True, "recorded_at": at}]
    assert_as_oracle(offline(TOML, events, [at])[at], TOML, [repair, *rest], at)


def test_a_reading_that_is_summed_up_does_not_come_back_at_a_correction():
    first = telemetry(day(0), odometer_km=0.0, event_id="first", readings={"load": 1.0})
    rest = [telemetry(day(n), odometer_km=100.0 * n) for n in range(1, 500)]
    last = telemetry(day(500), odometer_km=50_000.0, event_id="last")
    events = [first, work(day(3)), *rest, last, cancelled(last, 501)]
    assert set(outcomes(events, day(501))) == {APPLIED}


@pytest.mark.parametrize("later_days", range(12))
def test_a_first_reading_that_comes_back_stays_inside_its_table(later_days):
    """Once the first reading is cancelled, the next day's first takes its place."""
    first = telemetry(day(0), odometer_km=100.0, event_id="first")
    next_day = [telemetry(day(1 + i / 10), odometer_km=200.0 + 50 * i, event_id=f"b{i}") for i in range(4)]
    events = [telemetry(day(-3), distance_km=7.0), first, *next_day]
    events.append(first | {"cancelled": True, "recorded_at": day(1.5)})
    events += [telemetry(day(2 + i), odometer_km=500.0 + 50 * i, event_id=f"c{i}") for i in range(later_days)]
    events.append(next_day[1] | {"time": day(15), "odometer_km": 1300.0, "recorded_at": day(20)})
    live = LiveFleet(fleet_toml(), events)
    assert set(live.apply()) == {APPLIED}
    assert live.features(day(21))["w"]["km_365d"] == 7 + 1300 - 200


def test_cancellations_never_uncover_a_forgotten_match():
    failures = [work(day(n), "failure", event_id=f"f{n}") for n in (0, 1, 100, 200, 1020)]
    events = [*failures, *INSPECTIONS, cancelled(failures[3], 1021), cancelled(failures[4], 1022)]
    assert outcomes(events, day(1030))[-2:] == [TOO_LATE, APPLIED]


def test_a_forgotten_cancellation_is_not_undone_by_a_replay():
    old, recent = work(day(100), "failure", event_id="a"), work(day(1020), "failure", event_id="b")
    events = [work(day(0)), work(day(1)), old, cancelled(old, 101), *INSPECTIONS, recent, old]
    assert outcomes([*events, cancelled(recent, 1021)], day(1030))[-2:] == [TOO_LATE, APPLIED]


def test_age_follows_the_cancellation_of_a_first_event_years_later():
    repairs = [work(day(n), event_id=f"r{n}") for n in (0, 10, 20, 30)]
    assert set(outcomes([*repairs, *INSPECTIONS, cancelled(repairs[0], 1020)], day(1030))) == {APPLIED}


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_years_of_plain_work_orders_are_taken_under_a_wall_clock(order):
    kinds = ("inspection", "repair", "failure")
    events = [work(day(n), kind) for n in range(0, 3000, 30) for kind in kinds[: 1 + n % 7]][::order]
    live = LiveFleet(TOML, events)
    assert set(live.apply(now=day(3000))) == {APPLIED}
    assert_as_oracle(live.features(day(3000)), TOML, events, day(3000))


def test_of_two_untimed_register_rows_the_later_to_come_is_an_update():
    live = LiveFleet(TOML, [register(attributes={"tare": tare}) for tare in (22.0, 21.0)])
    live.apply()
    assert live.features(day(0))["w"]["tare"] == 21


@pytest.mark.parametrize("bucket", ["1d", "1h"])
def test_times_from_1900_and_huge_values(bucket):
    first, toml = dt.datetime(1900, 1, 1, tzinfo=dt.UTC), fleet_toml(bucket)
    events = [
        work(first, odometer_km=5.0),
        register(first, attributes={"tare": -1e30, "built": "1900-01-01"}),
    ]
    for i in range(400):
        time, sign = first + dt.timedelta(days=i * 1.3), (-1) ** (i // 2)
        events.append(telemetry(time, odometer_km=i * 100.0, readings={"heat": sign * 1e30 / (1 + i % 5)}))
        events.append(telemetry(time, distance_km=1e4, readings={"shock": 1e-300, "load": -0.0}))
    for at, table in offline(toml, events, [first + dt.timedelta(days=n) for n in (9, 519, 40_000)]).items():
        assert_as_oracle(table, toml, events, at)
    assert set(outcomes(events, first + dt.timedelta(days=519), toml)) == {APPLIED}


@pytest.mark.parametrize("bucket", ["1d", "1h"])
def test_ten_thousand_readings_newest_first(bucket):
    events = [telemetry(day(-i), odometer_km=2e6 - 100 * i) for i in range(10_000)]
    found = outcomes([work(day(-500)), *events], day(0), fleet_toml(bucket))
    assert found[:8000] == [APPLIED] * 8000
    assert found[-1] == (TOO_LATE if bucket == "1d" else APPLIED)


@pytest.mark.parametrize("second", [8640, 30_011, 60_001, 86_399])
def test_ten_thousand_readings_at_one_instant_have_no_slope(second):
    time = day(0) + dt.timedelta(seconds=second)
    events = [telemetry(time, event_id=str(i), readings={"heat": i % 97 * 1.0}) for i in range(10_000)]
    assert_as_oracle(offline(TOML, events, [day(1)])[day(1)], TOML, events, day(1))


def test_more_events_in_one_second_than_are_remembered():
    events = [telemetry(day(0) + dt.timedelta(microseconds=i), readings={"shock": 1.0}) for i in range(600)]
    found = outcomes(events + events, day(1))
    assert found.count(APPLIED) == 513
    assert found[-1] == UNCHECKABLE


def test_a_replayed_mistake_does_not_age_a_wagon():
    typed = work(day(-50), event_id="a", recorded_at=day(20))
    corrected = typed | {"time": day(20), "recorded_at": day(21)}
    events = [work(day(0)), work(day(1)), typed, corrected, work(day(30)), *INSPECTIONS, typed]
    assert outcomes(events, day(1030))[-1] == TOO_LATE


@pytest.mark.parametrize("order", [1, -1])
def test_a_cancellation_with_no_recorded_time_wins(order):
    repair = work(day(0), event_id="a")
    live = LiveFleet(TOML, [repair, repair | {"cancelled": True}][::order])
    live.apply()
    assert live.features(day(1))["w"]["since_any"] is None
