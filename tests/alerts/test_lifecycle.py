"""An alert's life, as timelines. Alerts rise at 30%, clear at 20% and are critical at 60%."""

from contextlib import suppress
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.alerts.engine_harness import EngineHarness, day, linear_model, told
from wagonwatch.core.alerts.state import AlertState
from wagonwatch.core.engine import StaleActionError


@pytest.fixture
def harness():
    return EngineHarness()


@pytest.fixture
def raised(harness):
    assert told(harness.risk(1, 0.35)) == ["raised warning"]
    return harness


def test_raised_then_resolved_under_one_alert_id(harness):
    assert harness.risk(1, 0.29) == []
    assert told(harness.risk(2, 0.31)) == ["raised warning"]
    assert harness.risk(3, 0.21) == []
    assert told(harness.risk(4, 0.19)) == ["resolved risk_fell"]
    assert told(harness.risk(5, 0.70)) == ["raised critical"]
    first, second, third = harness.messages
    assert first["alert_id"] == second["alert_id"] != third["alert_id"]
    assert [data["sequence"] for data in harness.messages] == [1, 2, 3]
    assert second["raised_at"] == first["as_of"] == "2024-01-03T00:00:00Z"


def test_a_risk_that_wobbles_round_the_threshold_gives_one_alert(harness):
    for at in range(60):
        harness.risk(at, 0.33 if at % 2 else 0.27)
    assert told(harness.messages) == ["raised warning"]


def test_critical_has_a_dead_band_of_its_own(raised):
    assert told(raised.risk(2, 0.61)) == ["updated escalated"]
    for at in range(3, 20):
        assert raised.risk(at, 0.62 if at % 2 else 0.55) == []
    assert told(raised.risk(20, 0.45)) == ["updated eased"]
    assert raised.messages[-1]["severity"] == "warning"


def test_updated_only_when_the_risk_has_moved_far_since_the_last_message(raised):
    assert raised.risk(2, 0.45) == []
    assert told(raised.risk(3, 0.51)) == ["updated risk_rose"]
    assert raised.risk(4, 0.40) == []
    assert told(raised.risk(5, 0.33)) == ["updated risk_fell"]


def test_a_wagon_that_sends_nothing_is_raised_by_ticks_and_resolved_by_a_repair():
    harness = EngineHarness(linear_model({"days_since_last_interv": 0.01}))
    harness.work(0)
    assert harness.tick(210) == []
    assert told(harness.tick(220)) == ["raised warning"]
    assert told(harness.work(221)) == ["resolved repaired"]


def test_late_paperwork_for_an_earlier_repair_resolves_as_repaired():
    harness = EngineHarness(linear_model({"days_since_last_interv": 0.01}))
    harness.work(0)
    harness.tick(220)
    assert told(harness.work(200, recorded_at=day(225))) == ["resolved repaired"]


def test_a_risk_that_falls_days_after_the_work_is_still_a_repair(raised):
    assert raised.work(2) == []
    assert told(raised.risk(3, 0.1)) == ["resolved repaired"]


def test_a_failure_from_before_the_alert_or_withdrawn_does_not_resolve_it(raised):
    assert raised.work(0, "failure", recorded_at=day(2)) == []
    assert raised.work(3, "failure", event_id="x", cancelled=True) == []


def test_a_retired_wagon_is_resolved_and_stays_quiet_until_it_returns(raised):
    assert told(raised.register(2, retired=True)) == ["resolved retired"]
    assert raised.risk(3, 0.9) == raised.tick(4) == []
    assert told(raised.register(5, retired=False)) == ["raised critical"]


def test_acknowledging_records_who_and_when_and_is_idempotent(raised):
    (data,) = raised.operator("acknowledge", note="Booked for Tuesday")
    assert (data["step"], data["status"]) == ("acknowledged", "acknowledged")
    entry = data["history"][-1]
    assert (entry["by"], entry["at"], entry["note"]) == (
        "planner",
        "2025-05-15T00:00:00Z",
        "Booked for Tuesday",
    )
    assert raised.operator("acknowledge") == raised.operator("acknowledge", "another") == []


def test_an_acknowledgement_outlasts_an_update_but_not_an_escalation(raised):
    raised.operator("acknowledge")
    assert raised.risk(2, 0.55)[0]["status"] == "acknowledged"
    assert raised.risk(3, 0.65)[0]["status"] == "open"
    assert raised.operator("acknowledge") == [], (
        "a repeat of the old action must not acknowledge the escalation"
    )


def test_a_shelved_alert_is_silent_until_its_time(raised):
    (data,) = raised.operator("shelve", until=day(10))
    assert (data["step"], data["shelved_until"]) == ("shelved", "2024-01-11T00:00:00Z")
    assert raised.risk(2, 0.58) == raised.tick(9) == []
    assert told(raised.tick(10)) == ["updated unshelved"]
    assert (raised.messages[-1]["status"], raised.messages[-1]["shelved_until"]) == ("open", None)


def test_escalation_breaks_a_shelving(raised):
    raised.operator("shelve", until=day(10))
    assert told(raised.risk(2, 0.7)) == ["updated escalated"]
    assert raised.messages[-1]["status"] == "open"
    assert raised.tick(10) == []


def test_a_shelved_alert_can_be_shelved_longer_acknowledged_or_resolved(raised):
    raised.operator("shelve", until=day(10))
    assert told(raised.operator("shelve", "a2", until=day(20))) == ["shelved warning"]
    assert raised.tick(11) == []
    assert raised.operator("acknowledge", "a3")[0]["shelved_until"] is None
    raised.operator("shelve", "a4", until=day(20))
    assert told(raised.risk(12, 0.1)) == ["resolved risk_fell"]


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        pytest.param([(3, 0.1), (4, 0.35)], "raised warning", id="the risk clears and returns"),
        pytest.param([(3, 0.7)], "raised critical", id="it turns critical"),
        pytest.param([(30, 0.4), (31, 0.4)], "raised warning", id="the horizon passes"),
    ],
)
def test_a_closed_alert_stays_closed_until(raised, then, expected):
    (data,) = raised.operator("close", finding="No fault found")
    assert (data["resolution"], data["finding"]) == ("closed", "No fault found")
    assert raised.risk(2, 0.5) == raised.operator("close", finding="No fault found") == []
    answers = [told(raised.risk(at, risk)) for at, risk in then]
    assert answers == [[]] * (len(then) - 1) + [[expected]]


def test_an_action_on_an_alert_that_is_not_open_is_refused(raised):
    with pytest.raises(StaleActionError):
        raised.operator("acknowledge", alert_id="an-older-one")
    raised.risk(2, 0.1)
    with pytest.raises(StaleActionError):
        raised.operator("acknowledge")


def test_a_long_history_keeps_what_people_did(raised):
    raised.operator("acknowledge")
    for at in range(2, 60):
        raised.risk(at, 0.55 if at % 2 else 0.33)
    history = raised.messages[-1]["history"]
    assert len(history) == 20
    assert [entry["step"] for entry in history[:3]] == ["raised", "acknowledged", "updated"]


HAPPENINGS = st.one_of(
    st.tuples(st.just("risk"), st.sampled_from([0.05, 0.19, 0.25, 0.31, 0.5, 0.59, 0.61, 0.9])),
    st.tuples(st.just("work"), st.sampled_from(["repair", "failure", "inspection"])),
    st.tuples(st.just("register"), st.booleans()),
    st.tuples(st.just("operator"), st.sampled_from(["acknowledge", "shelve", "close"])),
    st.tuples(st.just("tick"), st.none()),
)
NEXT_STATUS = {
    "raised": {"open"},
    "updated": {"open", "acknowledged"},
    "acknowledged": {"acknowledged"},
    "shelved": {"shelved"},
    "resolved": {"resolved"},
}


@settings(max_examples=150)
@given(st.lists(st.tuples(HAPPENINGS, st.integers(-3, 6)), min_size=10, max_size=40))
def test_no_input_gives_an_illegal_sequence(timeline):
    harness, at, ids = EngineHarness(), 10, count()
    for (what, detail), gap in timeline:
        at += gap
        if what == "operator":
            with suppress(StaleActionError):
                harness.operator(detail, f"a{next(ids) // 2}", until=day(at + 5), finding="worn")
            harness.take()
        elif what == "tick":
            harness.tick(at)
        else:
            getattr(harness, what)(at, detail)
    previous, alert_ids = None, set()
    for sequence, data in enumerate(harness.messages, 1):
        is_open = previous is not None and previous["step"] != "resolved"
        assert data["sequence"] == sequence
        assert data["status"] in NEXT_STATUS[data["step"]]
        assert (data["resolution"] is not None) == (data["step"] == "resolved")
        assert (data["step"] == "raised") == (not is_open)
        assert data["alert_id"] == previous["alert_id"] if is_open else data["alert_id"] not in alert_ids
        assert previous is None or data["as_of"] >= previous["as_of"]
        assert data["risk"] >= (0.3 if data["step"] == "raised" else 0 if data["step"] == "resolved" else 0.2)
        assert data["resolution"] not in ("risk_fell", "repaired") or data["risk"] < 0.2
        assert data["resolution"] != "failed" or data["as_of"] != data["raised_at"]
        alert_ids.add(data["alert_id"])
        previous = data
    for alert_state in harness.engine.alert_states.values():
        assert AlertState.load(alert_state.dump()) == alert_state
