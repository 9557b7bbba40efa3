"""Rules and checks beside the model. The reading `heat` is the log-odds, and `shocks` has no effect on it."""

import orjson
import pytest

from tests.alerts import engine_harness
from tests.alerts.engine_harness import EngineHarness, day, linear_model, told
from wagonwatch.adapters.terminal.alert_text import describe_alert
from wagonwatch.core.alerts.state import AlertState
from wagonwatch.core.config.fleet import Alerts
from wagonwatch.core.errors import UserError
from wagonwatch.core.model.card import FeedProfile, Thresholds
from wagonwatch.web.api.what_if import Supposition, _suppose
from wagonwatch.web.services.inspection import Inspection

COLD = """
[rules.cold]
when = "heat <= -4.125"
label = { en = "the bearing is cold", fr = "la boîte est froide" }
work_order = "bearing"
"""
ROUGH = '[rules.rough]\nwhen = "shocks >= 8"\nseverity = "critical"\n'


@pytest.fixture
def harness():
    return EngineHarness(linear_model(extra=COLD + ROUGH))


def held_by(data):
    return [(trigger["type"], trigger["name"]) for trigger in data["triggers"]]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "the bearing is cold (bearing temperature: -5 °C, limit -4.125 °C)"),
        ("fr", "la boîte est froide (température de boîte : -5 °C, limite -4,125 °C)"),
    ],
)
def test_a_rule_raises_an_alert_with_its_value_and_limit(language, text):
    (data,) = EngineHarness(linear_model(extra=COLD), language).readings(1, heat=-5)
    assert (held_by(data), data["severity"]) == ([("rule", "cold")], "warning")
    assert data["triggers"][0]["text"].split() == text.split()
    assert data["triggers"][0]["text"] in data["summary"]
    assert data["triggers"][0]["text"] in describe_alert({"type": "raised", "data": data})


def test_a_missing_value_makes_a_rule_false():
    harness = EngineHarness(linear_model(extra='[rules.calm]\nwhen = "not shocks > 1"'))
    assert harness.risk(1, 0.1) == []
    assert told(harness.readings(2, shocks=0)) == ["raised warning"]


def test_a_value_that_wobbles_round_its_limit_gives_one_alert(harness):
    for at in range(30):
        harness.readings(at, heat=-3 if at % 2 else -5)
    assert told(harness.messages) == ["raised warning"]
    saved = harness.engine.alert_states["W1"]
    assert AlertState.load(saved.dump()) == saved
    assert harness.tick(31.9) == []
    assert told(harness.tick(32)) == ["resolved risk_fell"]


def test_its_work_order_is_advised_and_ends_it_with_no_wait(harness):
    (data,) = harness.readings(1, heat=-5)
    assert (data["actions"][0]["work_orders"], data["actions"][0]["clears"]) == (["bearing"], True)
    assert data["advice"] == "The rule calls for this work: replace the bearings."
    harness.work(2, component="bearing")
    harness.readings(2.1, heat=-3)
    assert told(harness.messages)[-1] == "resolved repaired"


def test_a_rule_escalates_the_models_alert_and_outlasts_it(harness):
    harness.risk(1, 0.4)
    harness.operator("shelve", until=day(50))
    (data,) = harness.readings(2, shocks=9)
    assert (data["change"], data["status"]) == ("escalated", "open")
    assert held_by(data) == [("rule", "rough"), ("model", "risk")]
    assert data["actions"]
    assert not any(action["clears"] for action in data["actions"]), "no work order ends the shocks"
    (data,) = harness.risk(2.5, 0.1)
    assert (data["severity"], held_by(data)) == ("critical", [("rule", "rough")])
    assert len({data["alert_id"] for data in harness.messages}) == 1


def test_a_closed_alert_stays_closed_for_its_rule_but_not_for_another_trigger(harness):
    harness.readings(1, shocks=9)
    harness.operator("close", finding="A rough yard")
    assert harness.readings(2, shocks=9) == []
    assert told(harness.risk(2.5, 0.4)) == ["raised critical"]


def test_a_rule_that_is_true_only_of_a_doubted_reading_is_a_check(harness):
    harness.readings(1, heat=-3)
    (data,) = harness.readings(2, heat=-30)
    assert (held_by(data), data["severity"], data["actions"]) == ([("check", "heat")], "warning", [])
    assert "If it is true, the bearing is cold (bearing temperature: -30 °C" in data["summary"]
    assert told(harness.readings(3, heat=-3)) == ["resolved risk_fell"]


def test_a_check_gives_way_to_the_model_when_a_good_reading_agrees(harness):
    harness.readings(1, heat=-3)
    (check,) = harness.readings(2, heat=30)
    assert (held_by(check), check["severity"]) == ([("check", "heat")], "warning")
    assert check["risk"] < 0.1
    assert harness.tick(2.5) == []
    (data,) = harness.readings(3, heat=5)
    assert (data["alert_id"], data["change"]) == (check["alert_id"], "escalated")
    assert held_by(data) == [("model", "risk")]


@pytest.mark.parametrize("reading", [{"heat": 30}, {"shocks": 40}])
def test_a_doubted_reading_that_would_be_critical_ends_a_shelving(harness, reading):
    harness.readings(1, heat=-0.5, shocks=1)
    harness.operator("shelve", until=day(50))
    (data,) = harness.readings(2, **reading)
    assert (data["status"], data["severity"], data["change"]) == ("open", "warning", "unshelved")
    assert held_by(data) == [("model", "risk"), ("check", *reading)]


def test_a_doubted_reading_that_would_be_a_warning_does_not(harness):
    harness.risk(1, 0.4)
    harness.operator("shelve", until=day(50))
    assert harness.readings(2, heat=-30) == []


def test_a_doubted_reading_that_would_be_critical_overrules_a_closing(harness):
    harness.risk(1, 0.4)
    harness.operator("close", finding="Nothing found")
    (data,) = harness.readings(2, heat=30)
    assert (data["step"], held_by(data)) == ("raised", [("model", "risk"), ("check", "heat")])


@pytest.mark.parametrize(("heat", "trigger"), [(97, "rule"), (150, "rule"), (250, "check"), (-999, None)])
def test_a_rules_limit_is_believable_however_narrow_the_training_range(monkeypatch, heat, trigger):
    monkeypatch.setitem(engine_harness.FEEDS, "heat", FeedProfile(stale_days=30, low=25, high=34))
    harness = EngineHarness(linear_model({"heat": 0}, base=-5, extra='[rules.hot]\nwhen = "heat >= 95"'))
    harness.readings(1, heat=30)
    found = [data["triggers"][0]["type"] for data in harness.readings(2, heat=heat)]
    assert found == ([trigger] if trigger else [])


@pytest.mark.parametrize(
    ("reading", "supposed", "clears"),
    [
        ({"shocks": 9}, {}, False),
        ({"shocks": 9}, {"shocks": 2}, True),
        ({"shocks": 2}, {"shocks": 9}, False),
        ({"heat": 30}, {}, False),
        ({"heat": 30}, {"shocks": 2}, False),
        ({"heat": 30}, {"heat": -3}, True),
    ],
)
def test_a_what_if_clears_only_if_no_rule_or_check_holds(harness, reading, supposed, clears):
    harness.readings(1, heat=-3, shocks=1)
    harness.readings(2, **reading)
    wagon = Inspection(harness.engine.runtime, harness.engine.states, None)
    answer = _suppose(wagon, Supposition(wagon_id="W1", values=supposed))
    assert (answer.risk < 0.2, answer.clears) == (True, clears)


def test_the_latest_score_advises_the_rules_work_too(harness):
    harness.readings(1, heat=-5)
    wagon = Inspection(harness.engine.runtime, harness.engine.states, None)
    assert wagon.assess()["advice"] == "The rule calls for this work: replace the bearings."


def test_a_state_or_a_message_with_no_triggers_is_held_by_the_model(harness):
    (data,) = harness.risk(1, 0.35)
    fields = orjson.loads(harness.engine.alert_states["W1"].dump())
    for name in ("triggers", "worked_at", "silent", "advised", "definitions"):
        del fields[name]
    del data["triggers"], data["last_work_at"]
    for at, state in enumerate((AlertState.load(orjson.dumps(fields)), AlertState.after(data)), 1):
        harness.engine.set_state("W1", state)
        assert harness.risk(10 * at, 0.25) == []
        assert told(harness.risk(10 * at + 1, 0.1)) == ["resolved risk_fell"]


def test_a_feature_that_a_new_model_redefines_is_put_down_to_the_model(monkeypatch):
    harness = EngineHarness(linear_model({"shocks": 0.5}))
    harness.readings(1, shocks=2)
    harness.readings(1.1, shocks=3)
    assert told(harness.readings(1.2, shocks=5)) == ["raised warning"]
    monkeypatch.setattr(engine_harness, "FLEET", engine_harness.FLEET.replace('"max"', '"sum"'))
    harness.switch(linear_model({"shocks": 0.5}, model_id="summing"))
    (data,) = harness.tick(1.3)
    assert [move["cause"] for move in data["why_now"]] == ["model"]


def test_the_default_clearing_level_is_above_the_fleets_mean_risk():
    assert 0.1 < Thresholds.around(0.2, Alerts(), fleet_risk=0.1).clear_at < 0.2
    assert Thresholds.around(0.2, Alerts(), fleet_risk=0.01).clear_at == pytest.approx(1 / 11)
    assert Thresholds.around(0.2, Alerts(raise_at=0.2, clear_at=0.05), fleet_risk=0.1).clear_at == 0.05


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('when = "haet > 1"', "rules.x.when reads haet, which is not a feature.*heat"),
        ('when = "heat + 1"', "rules.x.when: .*not a condition"),
        ('when = "depot == 1"', "a category and not a number"),
        ('when = "heat > 1"\nwork_order = "baering"', "rules.x.work_order: 'baering' is not a work order"),
        ('when = "heat > 1"\nseverity = "high"', "rules.x.severity"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(table, cause):
    with pytest.raises(UserError, match=cause):
        linear_model(extra=f"[rules.x]\n{table}")
