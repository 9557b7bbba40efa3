"""Advice on fleets that can be worked out by hand: it earns its place, and its promise comes true."""

import numpy as np
import pytest

from tests.alerts.engine_harness import FLEET, EngineHarness, Linear, day, linear_model, logit, told
from wagonwatch.core.alerts import work_simulation
from wagonwatch.core.config.fleet import FormatOneFleet, parse_fleet
from wagonwatch.core.errors import UserError
from wagonwatch.core.model.card import FeedProfile, InputProfile, ModelCard, Thresholds
from wagonwatch.core.model.risk_model import RiskModel

HOT_WEEK = FLEET.replace('type = "last"\nreading = "heat"', 'type = "max"\nreading = "heat"\ndays = 7')

WHEELS = """
[features]
thinnest = { type = "last", reading = "axle*_flange", across = "min" }
since_work = { type = "days_since", kind = ["repair"], component = ["wheelset"] }
[work_orders]
axle1 = { component = "wheelset", code = "1", cost = 500, renews = ["axle1_*"] }
axle2 = { component = "wheelset", code = "2", cost = 500, renews = ["axle2_*"] }
axle3 = { component = "wheelset", code = "3", cost = 500, renews = ["axle3_*"] }
""".replace('"axle*_flange"', '["axle1_flange", "axle2_flange", "axle3_flange"]')

MILEAGE = """
[features]
odometer = { type = "last", reading = "odometer_km" }
at_repair = { type = "last", detail = "odometer_km", kind = ["repair"] }
run = { type = "formula", formula = "odometer - at_repair" }
wear = { type = "last", detail = "wear" }
[work_orders]
repair = { cost = 100, details = { wear = 0 } }
"""


def weighted(toml, weights, base, form=None, feeds=()):
    fleet = parse_fleet(toml, form=form) if form else parse_fleet(toml)
    card = ModelCard(
        thresholds=Thresholds(raise_at=0.3, clear_at=0.2, critical_at=0.99),
        fleet_risk=0.1,
        inputs={name: InputProfile(missing_share=0.5, median=0) for name in fleet.features},
        feeds=dict.fromkeys(feeds, FeedProfile(stale_days=30)),
    )
    scorer = Linear([weights.get(name, 0) for name in fleet.features], np.zeros(len(fleet.features)), base)
    return EngineHarness(RiskModel("by-hand", fleet, card, scorer))


def orders(data):
    return [(action["work_orders"], action["clears"]) for action in data["actions"]]


def present(harness):
    scored = harness.engine.rescore(np.array([0]), harness.now)
    return scored.effective_log_odds[0]


def test_a_new_part_does_not_have_the_old_ones_readings():
    harness = weighted(HOT_WEEK, {"heat": 1}, -3, feeds=["heat"])
    (data,) = harness.readings(1.25, heat=4)
    assert orders(data) == [(["bearing"], True)]
    (after,) = harness.work(1.5, component="bearing")
    assert (after["resolution"], after["risk"]) == ("repaired", data["actions"][0]["risk"])
    assert [data for at in (1.75, 2.25, 3, 4) for data in harness.readings(at, heat=0)] == []


def test_a_model_of_format_1_keeps_its_windows_and_promises_nothing_false():
    harness = weighted(HOT_WEEK, {"heat": 1}, -3, FormatOneFleet, feeds=["heat"])
    (data,) = harness.readings(1.25, heat=4)
    assert (data["actions"], "no listed work" in data["advice"]) == ([], True)
    harness.work(1.5, component="bearing")
    assert present(harness) == 1


def test_only_a_renewed_feature_differs_in_definition_from_that_of_format_1():
    now, then = parse_fleet(FLEET).definitions, parse_fleet(FLEET, form=FormatOneFleet).definitions
    assert [one != other for one, other in zip(now, then, strict=True)] == [True, False, False, False, False]


def test_late_paperwork_does_not_let_go_of_a_reading_taken_after_the_work():
    harness = EngineHarness()
    harness.risk(10, 0.5)
    harness.readings(11, heat=-999)
    harness.risk(12, 0.5)
    harness.work(5, component="bearing")
    harness.readings(13, heat=-999)
    assert present(harness) == 0


@pytest.mark.parametrize(
    ("flanges", "first"), [((30, 22, 30), ["axle2"]), ((22.5, 30, 22), ["axle3", "axle1"])]
)
def test_only_the_wheelsets_with_a_thin_flange_are_advised(flanges, first):
    harness = weighted(WHEELS, {"thinnest": -0.5, "since_work": 0.002}, 12)
    harness.work(0, component="wheelset")
    (data,) = harness.readings(200, **{f"axle{i + 1}_flange": mm for i, mm in enumerate(flanges)})
    assert orders(data)[0] == (first, True)
    assert all(set(names) <= set(first) for names, _ in orders(data))
    for name in first:
        harness.work(200, component="wheelset", code=name[-1])
    assert present(harness) == pytest.approx(logit(data["actions"][0]["risk"]))


def test_the_one_set_that_clears_is_found_behind_hundreds_of_cheaper_ones():
    cheap = "".join(f'job{i} = {{ component = "door", code = "{i}", cost = 10 }}\n' for i in range(12))
    harness = weighted(WHEELS + cheap, {"thinnest": -0.5}, 12)
    (data,) = harness.readings(200, axle1_flange=22, axle2_flange=22.2, axle3_flange=30)
    assert orders(data)[0] == (["axle1", "axle2"], True)


def test_a_dear_order_that_clears_does_not_hide_a_cheaper_set():
    cheap = "".join(f'job{i} = {{ component = "door", code = "{i}", cost = 10 }}\n' for i in range(12))
    bogie = 'bogie = { component = "wheelset", code = "4", cost = 9000, renews = ["axle1_*", "axle2_*"] }\n'
    harness = weighted(WHEELS + cheap + bogie, {"thinnest": -0.5}, 12)
    (data,) = harness.readings(200, axle1_flange=22, axle2_flange=22.2, axle3_flange=30)
    assert orders(data)[0] == (["axle1", "axle2"], True)


def test_records_are_copied_a_few_wagons_at_a_time_and_the_messages_stay(monkeypatch):
    def messages():
        harness = weighted(WHEELS, {"thinnest": -0.5}, 12)
        harness.engine.alerts_suspended = True
        for number in range(8):
            flanges = {f"axle{axle + 1}_flange": 22 if number >> axle & 1 else 30 for axle in range(3)}
            harness.send(1, wagon_id=f"W{number}", time=day(200), readings=flanges)
        harness.engine.alerts_suspended = False
        return harness.tick(201)

    together = messages()
    assert len(together) == 7
    sizes = []
    score = work_simulation.WorkOrderSimulation.score

    def measuring(simulation, trials):
        sizes.append(len(trials))
        return score(simulation, trials)

    monkeypatch.setattr(work_simulation.WorkOrderSimulation, "score", measuring)
    monkeypatch.setattr(work_simulation, "_MOST_BYTES_COPIED", 1)
    assert messages() == together
    assert sizes == [1] * 7


def test_a_promise_counts_on_the_mileage_and_the_details_that_the_order_will_carry():
    harness = weighted(MILEAGE, {"run": 1e-4, "wear": 1}, -4)
    harness.readings(0, odometer_km=1000)
    harness.work(1, odometer_km=1000, details={"wear": 1})
    (data,) = harness.readings(100, odometer_km=31_000)
    assert data["actions"][0]["risk"] == pytest.approx(1 / (1 + np.exp(4)))
    (after,) = harness.work(100.5, odometer_km=31_000, details={"wear": 0})
    assert after["risk"] == pytest.approx(data["actions"][0]["risk"])


def test_an_orders_detail_must_be_a_number_if_a_feature_reads_one():
    with pytest.raises(UserError, match=r"work_orders\.repair\.details\.wear"):
        parse_fleet(MILEAGE.replace("wear = 0", 'wear = "none"'))


@pytest.mark.parametrize(("days_later", "advised"), [(1, []), (4, [(["bearing"], True)])])
def test_work_that_was_just_done_is_not_advised(days_later, advised):
    harness = EngineHarness()
    harness.work(1, component="bearing")
    (data,) = harness.risk(1 + days_later, 0.5)
    assert orders(data) == advised


def test_work_that_leaves_the_risk_as_it_is_is_not_advised():
    (data,) = EngineHarness(linear_model({"shocks": 0.5})).readings(1, shocks=6)
    assert (told([data]), data["actions"]) == (["raised warning"], [])
