"""A feed that changes its unit. In training, `heat` was from 20 to 105 °C."""

import json
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.alerts.engine_harness import REAL_NOW, Linear, Record, day
from wagonwatch.adapters.redis.checkpoint import Checkpoint
from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.engine import Engine
from wagonwatch.core.events.rows import MAINTENANCE
from wagonwatch.core.model.backfill import load_history
from wagonwatch.core.model.card import FeedProfile, InputProfile, ModelCard, Thresholds
from wagonwatch.core.model.feeds import feed_census
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.times import to_micros
from wagonwatch.core.units.runs import UnitEvidence
from wagonwatch.offline.replay import replay
from wagonwatch.stream.input.decode import Decoder
from wagonwatch_schemas.alerts import Alert

FLEET = """
[features]
heat = { type = "max", reading = "heat", days = 7, unit = "°C" }
mean = { type = "mean", reading = "heat", days = 3 }
spread = { type = "std", reading = "heat", days = 3 }
trend = { type = "slope", reading = "heat", days = 3 }

[work_orders.bearing]
component = "bearing"
cost = 1000
renews = ["heat"]
"""
RULE = '[rules.hot]\nwhen = "heat >= 90"\nseverity = "critical"\nwork_order = "bearing"\n'
WAGONS = 40
MINUTE = 1 / (24 * 60)


def celsius(value):
    return value


def fahrenheit(value):
    return value * 1.8 + 32


CONVERSIONS = {
    "°F": fahrenheit,
    "K": lambda value: value + 273.15,
    "×10": lambda value: value * 10,
    "÷10": lambda value: value / 10,
}


def runtime_in(unit=celsius, rule=RULE, coldest=20, hottest=105, swing=(30, 75)):
    """The model alerts from about 92 °C, and has learnt the temperature in this unit."""
    fleet = parse_fleet(FLEET + rule)
    level = InputProfile(missing_share=0.5, low=unit(coldest), median=unit(45), high=unit(hottest))
    inputs = dict.fromkeys(fleet.features, InputProfile(missing_share=0.5, low=-50, median=0, high=50))
    swing = swing and (unit(swing[0]), unit(swing[1]))
    card = ModelCard(
        thresholds=Thresholds(raise_at=0.3, clear_at=0.01, critical_at=0.6),
        fleet_risk=0.005,
        inputs=inputs | {"heat": level, "mean": level},
        feeds={"heat": FeedProfile(stale_days=30, low=level.low, high=level.high, swing=swing)},
    )
    weight = 0.1 / (unit(1) - unit(0))
    scorer = Linear([weight, 0, 0, 0], [weight * unit(45), 0, 0, 0], -weight * unit(100))
    return ModelRuntime(RiskModel("linear", fleet, card, scorer))


RUNTIME = runtime_in()


def usual(wagon, at):
    return 40 + wagon % 20 + (wagon * at) % 5


def reports(days, unit=celsius, hot=None, wagons=range(WAGONS), gap=15 * MINUTE):
    """Each wagon reports once a day. `hot` has the true temperature of some."""
    return [
        (f"W{wagon}", at + 0.25 + wagon * gap, unit((hot or {}).get(wagon, usual(wagon, at))))
        for at in days
        for wagon in wagons
    ]


def encode(rows):
    bodies = (
        json.dumps({"wagon_id": id_, "time": day(at), "readings": {"heat": heat}}, default=datetime.isoformat)
        for id_, at, heat in rows
    )
    decoder = Decoder(RUNTIME.scoring.encoder, 0, 1, ())
    return decoder.decode(1, [Record(body.encode()) for body in bodies], REAL_NOW).events


def send(engine, rows):
    engine.process(encode(rows))
    messages = engine.take().messages
    for message in messages:
        Alert.model_validate_json(message.body)
    return [message.data for message in messages]


def alerted(engine):
    return {wagon_id for wagon_id, alert in engine.alert_states.items() if alert.is_open}


def judged_on(engine):
    return engine.rescore(np.arange(len(engine.states)), 0).inputs.effective


def abnormal(engine):
    return feed_census(engine.runtime.scoring, engine.states, 0, engine.units)["heat"][2]


@pytest.fixture
def engine():
    engine = Engine(RUNTIME)
    assert send(engine, reports(range(3))) == []
    return engine


@pytest.mark.parametrize("unit", CONVERSIONS)
def test_a_changed_feed_is_judged_as_converted_until_it_is_mended(engine, unit):
    messages = send(engine, reports(range(3, 12), CONVERSIONS[unit]))
    assert len({data["wagon_id"] for data in messages}) <= 3
    assert (alerted(engine), abnormal(engine)) == (set(), WAGONS)
    assert [history.unit for history in engine.units] == [unit]
    unchanged = Engine(RUNTIME)
    send(unchanged, reports(range(12)))
    assert judged_on(engine) == pytest.approx(judged_on(unchanged), abs=1e-6)

    (raised,) = send(engine, reports([12], CONVERSIONS[unit], hot={7: 90}))
    assert (raised["wagon_id"], raised["severity"]) == ("W7", "critical")
    assert (raised["reasons"][0]["value"], raised["actions"][0]["clears"]) == (90, True)

    send(engine, reports([13, 14]))
    assert (alerted(engine), abnormal(engine)) == ({"W7"}, 0)
    send(engine, reports([15], hot={9: 110}))
    assert alerted(engine) == {"W7", "W9"}


@pytest.mark.parametrize(("gap", "most"), [(15 * MINUTE, 3), (0, WAGONS // 4 - 1)])
def test_the_first_alerts_are_withdrawn_with_their_cause_but_a_true_one_stays(engine, gap, most):
    messages = send(engine, reports([3], fahrenheit, hot={20: 95}, gap=gap))
    withdrawn = [data for data in messages if data["status"] == "resolved"]
    assert (len(withdrawn), alerted(engine)) == (most, {"W20"})
    assert withdrawn[0]["unit_change"] == {"reading": "heat", "unit": "°F"}
    assert withdrawn[0]["summary"] == (
        "Wagon W0: the alert is withdrawn. "
        "The feed “heat” has changed its unit (°F), so its readings were judged again."
    )


def test_a_few_hot_bearings_alert_at_once_and_for_good(engine):
    hot = {wagon: fahrenheit(usual(wagon, 2)) for wagon in (4, 5, 6, 8, 9, 10)}
    for row in reports([3], hot=hot):
        assert len(send(engine, [row])) == (int(row[0][1:]) in hot)
    assert (len(alerted(engine)), engine.units) == (6, ())


def test_a_train_with_dragging_brakes_is_no_change_of_unit(engine):
    send(engine, reports([3], fahrenheit, wagons=range(9), gap=MINUTE))
    assert (len(alerted(engine)), engine.units) == (9, ())


def test_a_train_that_is_most_of_the_fleet_alerts_as_soon_as_one_of_its_wagons_has_cooled(engine):
    send(engine, reports([3], fahrenheit, wagons=range(30), gap=MINUTE / 60))
    send(engine, [("W4", 3.3, usual(4, 3))])
    assert (len(alerted(engine)), engine.units) == (30, ())


def test_a_change_that_the_other_wagons_do_not_follow_is_taken_back(engine):
    send(engine, reports([3], fahrenheit, wagons=range(6)))
    assert alerted(engine) == set()
    send(engine, reports([3], wagons=range(6, 10)))
    assert (len(alerted(engine)), engine.units) == (6, ())


def test_a_train_alerts_where_few_wagons_have_the_sensor():
    engine = Engine(RUNTIME)
    few = range(5)
    send(engine, reports(range(3), wagons=few) + reports([3], fahrenheit, wagons=few, gap=MINUTE))
    assert (len(alerted(engine)), engine.units) == (5, ())
    send(engine, reports([4, 5], wagons=few, gap=MINUTE))
    assert (len(alerted(engine)), engine.units) == (5, ())


def test_a_few_wagons_that_jump_at_once_and_stay_there_have_changed():
    engine = Engine(RUNTIME)
    send(engine, reports(range(3), wagons=range(5)) + reports([3, 4], fahrenheit, wagons=range(5), gap=0))
    assert (alerted(engine), engine.units[0].unit) == (set(), "°F")


def mixed(days, unit, changed, hot=None, gap=15 * MINUTE):
    """Only the wagons in `changed` report in this unit."""
    rows = reports(days, hot=hot, gap=gap)
    return [(id_, at, unit(heat) if int(id_[1:]) in changed else heat) for id_, at, heat in rows]


def as_if_unchanged(engine, rows):
    unchanged = Engine(RUNTIME)
    send(unchanged, reports(range(3)) + rows)
    return judged_on(engine) == pytest.approx(judged_on(unchanged), abs=1e-6)


@pytest.mark.parametrize("unit", CONVERSIONS)
@pytest.mark.parametrize("left", [{17}, {2, 17, 24}, {10, 17, 24, 31}])
def test_wagons_that_keep_the_old_unit_are_judged_in_it(engine, unit, left):
    changed = set(range(WAGONS)) - left
    send(engine, mixed(range(3, 6), CONVERSIONS[unit], changed))
    assert (alerted(engine), abnormal(engine)) == (set(), len(changed))
    assert as_if_unchanged(engine, reports(range(3, 6)))
    send(engine, mixed([6], CONVERSIONS[unit], changed, hot={17: fahrenheit(usual(17, 5)), 18: 100}))
    assert alerted(engine) == {"W17", "W18"}


SUPPLIER = range(0, WAGONS, 5)


def test_one_suppliers_fahrenheit_alerts_until_it_has_stayed_and_then_hides_nothing(engine):
    send(engine, mixed([3, 4], fahrenheit, SUPPLIER))
    assert len(alerted(engine)) == len(SUPPLIER)
    send(engine, mixed([5], fahrenheit, SUPPLIER))
    assert (alerted(engine), abnormal(engine)) == (set(), len(SUPPLIER))
    assert as_if_unchanged(engine, reports(range(3, 6)))

    train = {wagon: fahrenheit(usual(wagon, 5)) for wagon in range(36) if wagon not in SUPPLIER}
    send(engine, mixed([6], fahrenheit, SUPPLIER, hot=train | {5: 100}, gap=MINUTE / 60))
    assert alerted(engine) == {f"W{wagon}" for wagon in [5, *train]}


def test_a_wagon_that_has_fallen_silent_since_its_jump_is_converted_too(engine):
    send(engine, mixed([3], fahrenheit, SUPPLIER))
    send(engine, [row for row in mixed([4, 20], fahrenheit, SUPPLIER) if row[0] != "W0"])
    assert (alerted(engine), abnormal(engine)) == (set(), len(SUPPLIER))


def test_more_wagons_than_a_train_has_need_not_stay():
    engine = Engine(RUNTIME)
    fleet = range(400)
    rows = reports([0, 1], wagons=fleet, gap=MINUTE)
    send(
        engine,
        [(id_, at, fahrenheit(heat) if at > 1 and id_[-1] in "05" else heat) for id_, at, heat in rows],
    )
    assert (alerted(engine), abnormal(engine)) == (set(), 80)


def test_bearings_that_run_hot_one_after_another_and_stay_so_alert_for_good(engine):
    hot = {}
    for at in range(3, 14):
        if at < 9:
            hot[at] = fahrenheit(usual(at, at))
        send(engine, reports([at], hot=hot))
    assert (len(alerted(engine)), engine.units) == (6, ())


def test_a_new_wagon_is_taken_to_follow_the_fleet_but_not_one_supplier(engine):
    partly = restarted(engine)
    send(engine, [*reports([3], fahrenheit), ("new", 6, 113), ("cool", 6, 45)])
    send(partly, [*mixed(range(3, 6), fahrenheit, SUPPLIER), ("new", 6, 113), ("cool", 6, 45)])
    assert (alerted(engine), alerted(partly)) == (set(), {"new"})
    assert judged_on(engine)[-2:, 0].tolist() == [45, 45]


def test_one_wagon_that_goes_back_shows_a_hot_bearing_but_a_cooled_one_has_not_gone_back(engine):
    send(engine, reports([3, 4], fahrenheit, hot={8: 88}))
    send(engine, [("W7", 5, 47), ("W8", 5, fahrenheit(40)), ("W7", 6, 110), ("W8", 6, fahrenheit(44))])
    assert alerted(engine) == {"W7"}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_bearing_that_is_renewed_as_the_unit_changes_is_compared_with_the_usual_level(engine, restarts):
    send(engine, [("W39", 2.8, 85)])
    work = {"wagon_id": "W39", "time": day(2.9).isoformat(), "kind": "repair", "component": "bearing"}
    decoder = Decoder(RUNTIME.scoring.encoder, 0, 1, ())
    engine.process(decoder.decode(MAINTENANCE, [Record(json.dumps(work).encode())], REAL_NOW).events)
    if restarts:
        engine = restarted(engine)
    send(engine, reports([3, 4], fahrenheit, hot={39: 36}))
    assert (alerted(engine), judged_on(engine)[39, 0]) == (set(), 36)


def test_readings_from_before_a_wagons_last_two_switches_are_left_out():
    engine = Engine(RUNTIME)
    send(engine, reports([0], hot={7: 70}) + reports([1]) + reports([2], fahrenheit) + reports([3]))
    assert judged_on(engine)[7, 0] == 70
    send(engine, reports([4], fahrenheit))
    assert (alerted(engine), judged_on(engine)[7, 0]) == (set(), max(usual(7, at) for at in (3, 4)))


def test_a_wagons_unit_outlasts_its_reference_scores(engine):
    send(engine, reports(range(3, 25), fahrenheit))
    assert as_if_unchanged(engine, reports(range(3, 25)))


@pytest.mark.parametrize(("gap", "most"), [(15 * MINUTE, 3), (0, 8)])
def test_one_suppliers_kelvin_floods_nothing_and_hides_nothing(engine, gap, most):
    messages = send(engine, mixed(range(3, 9), CONVERSIONS["K"], SUPPLIER, gap=gap))
    assert (len({data["wagon_id"] for data in messages}), alerted(engine)) == (most, set())
    unchanged = Engine(RUNTIME)
    send(unchanged, reports(range(3)) + reports(range(3, 9), gap=gap))
    assert judged_on(engine) == pytest.approx(judged_on(unchanged), abs=1e-6)

    send(engine, mixed([9], CONVERSIONS["K"], SUPPLIER, hot={5: 95, 6: 95, 7: 120, 8: 250}, gap=gap))
    assert alerted(engine) == {"W5", "W6", "W7", "W8"}
    send(engine, reports([10, 11], gap=gap))
    assert engine.units[0].unit == "original"


def test_a_hot_bearing_earlier_on_the_day_of_a_change_to_kelvin_still_counts(engine):
    send(engine, [("W39", 3.1, 100), *mixed([3], CONVERSIONS["K"], range(0, WAGONS, 5))])
    assert (alerted(engine), engine.units[0].unit) == ({"W39"}, "K")


def test_lone_readings_like_kelvin_do_not_add_up(engine):
    for at, wagon in enumerate(range(8), 3):
        send(engine, mixed([at], CONVERSIONS["K"], {wagon}))
    assert engine.units == ()


def test_a_fault_that_looks_usual_in_the_old_unit_alerts(engine):
    send(engine, reports([3], CONVERSIONS["÷10"]) + reports([4], CONVERSIONS["÷10"], hot={7: 250}))
    assert alerted(engine) == {"W7"}


def test_the_change_back_is_found_though_training_has_seen_frost():
    engine = Engine(runtime_in(coldest=-10))
    send(engine, reports([0, 1]) + reports([2, 3], fahrenheit) + reports([4]) + reports([5], hot={7: 100}))
    assert (alerted(engine), engine.units[0].unit) == ({"W7"}, "original")


def test_the_change_back_is_converted_for_a_model_that_has_learnt_the_new_unit(engine):
    send(engine, reports([3, 4], fahrenheit))
    engine.runtime = runtime_in(fahrenheit, rule="")
    send(engine, reports([5]) + reports([6], hot={7: 100, 8: 110}))
    assert alerted(engine) == {"W7", "W8"}


@pytest.mark.parametrize("change", [lambda value: value + 25, lambda _value: 65_535])
def test_neither_a_heat_wave_nor_an_error_code_is_a_change_of_unit(engine, change):
    send(engine, reports([3, 4], change))
    assert engine.units == ()


def test_one_high_value_on_every_wagon_is_no_change_of_unit(engine):
    send(engine, reports([3], lambda _value: 120))
    assert (len(alerted(engine)), engine.units) == (WAGONS, ())


def test_jumps_of_all_sizes_are_no_change_of_unit_though_some_fit_one(engine):
    hot = {wagon: 200 if wagon % 2 else fahrenheit(usual(wagon, 2)) for wagon in range(WAGONS)}
    send(engine, reports([3], hot=hot))
    assert (len(alerted(engine)), engine.units) == (WAGONS, ())


def test_bearings_that_all_warm_up_to_a_usual_heat_are_no_change_of_unit():
    engine = Engine(RUNTIME)
    send(engine, reports([0], lambda _value: 21) + reports([1], lambda _value: fahrenheit(21)))
    assert engine.units == ()


@pytest.mark.parametrize("swing", [(15, 75), None])
def test_a_hot_bearing_alerts_in_a_train_that_warms_up_as_it_sets_off(swing):
    engine = Engine(runtime_in(coldest=10, hottest=80, swing=swing))
    standing = reports([0], lambda value: value / 10 + 15)
    running = reports([1, 2, 3], lambda value: fahrenheit(value / 10 + 15))
    send(engine, [*standing, ("W0", 1.2, 82), *running, ("W7", 4, 97)])
    assert (alerted(engine), engine.units) == ({"W0", "W7"}, ())


def test_the_checkpoint_does_not_grow_with_the_fleet():
    def saved(wagons):
        engine = Engine(RUNTIME)
        fleet = range(wagons)
        send(engine, reports([0], lambda _value: 30, wagons=fleet, gap=0))
        send(engine, reports([1], lambda _value: 86, wagons=fleet, gap=0))
        return len(Checkpoint([], "", unit_evidence=engine.states.unit_evidence).dump())

    assert 1000 < saved(600) < 1.1 * saved(300)


@pytest.mark.parametrize("heat", [300, 320, 370])
def test_one_wagon_that_reads_like_kelvin_is_checked_and_then_believed(engine, heat):
    messages = send(engine, reports([3, 4, 5], hot={7: heat}))
    assert [data["triggers"][0]["type"] for data in messages] == ["check", "rule"]
    assert alerted(engine) == {"W7"}


def test_a_model_that_has_learnt_the_new_unit_ends_it(engine):
    send(engine, reports([3, 4], fahrenheit))
    in_celsius = judged_on(engine)[:, 0]
    engine.runtime = runtime_in(fahrenheit, rule="")
    assert judged_on(engine)[:, 0] == pytest.approx(fahrenheit(in_celsius))
    send(engine, reports([5], fahrenheit, hot={7: 100}))
    assert (alerted(engine), abnormal(engine)) == ({"W7"}, 0)
    engine.runtime = RUNTIME
    assert (judged_on(engine)[7, 0], abnormal(engine)) == (100, WAGONS)


@pytest.mark.parametrize(("unit", "seen"), [("°F", {"hottest": 221}), ("÷10", {"coldest": 2})])
def test_a_model_whose_history_spans_the_change_does_not_end_it(engine, unit, seen):
    send(engine, reports([3, 4], CONVERSIONS[unit]))
    engine.runtime = runtime_in(**seen)
    send(engine, reports([5], CONVERSIONS[unit], hot={7: 100}))
    assert (alerted(engine), abnormal(engine)) == ({"W7"}, WAGONS)


CHANGED_TWICE = encode(
    reports([0, 1])
    + reports([2, 3], fahrenheit, hot={30: 99}, gap=0)
    + reports([4])
    + mixed([5], CONVERSIONS["K"], range(1, WAGONS, 3), hot={1: 101})
    + reports([6])
    + mixed([7, 8, 9], fahrenheit, SUPPLIER)
)


def restarted(engine):
    """From what a commit stores."""
    states = RUNTIME.new_states()
    states.restore(
        engine.states.wagon_ids, [bytes(engine.states[slot]) for slot in range(len(engine.states))]
    )
    saved = Checkpoint([], "", unit_evidence=engine.states.unit_evidence).dump()
    states.unit_evidence = Checkpoint.load(saved).unit_evidence
    return Engine(RUNTIME, states, {id_: replace(alert) for id_, alert in engine.alert_states.items()})


def in_batches(cuts, between=lambda engine: engine):
    engine = Engine(RUNTIME)
    bodies = []
    for start, end in pairwise(sorted({0, *cuts, len(CHANGED_TWICE)})):
        engine = between(engine)
        engine.process(CHANGED_TWICE.take(slice(start, end)))
        bodies += [message.body for message in engine.take().messages]
    assert [change.unit for change in engine.units[0].changes] == ["°F", "original", "K", "original", "°F"]
    return bodies


@settings(max_examples=15)
@given(st.lists(st.integers(1, len(CHANGED_TWICE)), max_size=40))
def test_neither_batch_cuts_nor_restarts_change_a_message(cuts):
    assert in_batches(cuts) == in_batches(cuts, restarted) == in_batches([])


def test_a_restart_after_every_event_changes_no_message():
    assert in_batches(range(len(CHANGED_TWICE)), restarted) == in_batches([])


def test_a_change_in_a_backfill_or_before_the_start_of_a_replay_is_found():
    events = encode(reports([0, 1]) + reports([2, 3], fahrenheit, hot={30: 99}))
    replayed = Engine(RUNTIME)
    list(replay(replayed, events, to_micros(day(4)), to_micros(day(4))))
    backfilled = Engine(RUNTIME)
    load_history(RUNTIME.scoring, backfilled.states, events, range(0))
    judged_on(backfilled)
    assert alerted(replayed) == alerted(backfilled) == {"W30"}


def after_backfill(rows, shares):
    """The wagons' records are built in so many shares, and then live on one partition."""
    ids = sorted({id_ for id_, _, _ in rows})
    built = [RUNTIME.new_states() for _ in range(shares)]
    for number, share in enumerate(built):
        own = [row for row in rows if row[0] in ids[number::shares]]
        load_history(RUNTIME.scoring, share, encode(own), range(0))
    states = RUNTIME.new_states()
    records = [bytes(share[slot]) for share in built for slot in range(len(share))]
    states.restore([id_ for share in built for id_ in share.wagon_ids], records)
    states.unit_evidence = UnitEvidence.of_shares([share.unit_evidence for share in built])
    return Engine(RUNTIME, states)


@pytest.mark.parametrize("shares", [1, 3])
def test_a_change_that_a_backfill_has_not_yet_proved_is_proved_live(shares):
    engine = after_backfill(reports(range(3)) + mixed([3], fahrenheit, SUPPLIER), shares)
    send(engine, mixed([4, 5], fahrenheit, SUPPLIER))
    assert (alerted(engine), abnormal(engine)) == (set(), len(SUPPLIER))


def test_hot_bearings_at_the_end_of_a_backfill_alert_once_the_others_have_not_followed():
    engine = after_backfill(reports(range(3)) + reports([3], fahrenheit, wagons=range(6)), shares=1)
    send(engine, reports([3], wagons=range(6, 10)))
    assert (len(alerted(engine)), engine.units) == (6, ())
