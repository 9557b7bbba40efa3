"""What an alert says: why, why now, what to do, and which data is in doubt."""

import pytest

from tests.alerts.engine_harness import EngineHarness, Linear, linear_model, logit, told

AGEING = {"days_since_last_interv": 0.01}


def by_feature(items):
    return {item["feature"]: item for item in items}


def aged(language=None):
    harness = EngineHarness(linear_model(AGEING, base=-1), language)
    harness.work(0, "preventive", component="wheelset", code="R7", event_id="WO-42")
    harness.tick(305)
    (data,) = harness.tick(320)
    return data


def test_a_reason_reads_as_a_sentence_and_points_to_its_event():
    reason = aged()["reasons"][0]
    assert reason["text"] == "320 days since the last intervention (fleet median 95): +66 points"
    assert reason["event"] == {
        "time": "2024-01-01T00:00:00Z",
        "kind": "preventive",
        "component": "wheelset",
        "code": "R7",
        "event_id": "WO-42",
    }


def test_french():
    data = aged("fr")
    assert (
        data["reasons"][0]["text"]
        == "320 jours depuis la dernière intervention (médiane du parc 95) : +66 points"
    )
    assert data["summary"].startswith("Wagon W1 : risque de panne de 31 % sous 30 jours (parc 10 %).")
    assert "température de boîte : aucune donnée" in data["reasons"][1]["text"]


def test_a_feature_with_no_label_still_reads():
    harness = EngineHarness(linear_model({"shocks": 0.5}))
    (data,) = harness.readings(1, shocks=6)
    texts = {name: reason["text"] for name, reason in by_feature(data["reasons"]).items()}
    assert texts["shocks"].startswith("highest shocks in 7 days: 6 (fleet median 0): +")
    assert texts["km_since_brakes"].startswith("km since the last repair (brake): no data")


@pytest.mark.parametrize("base", [-1, logit(0.4), logit(0.4) + 1e-9, 2])
def test_contributions_points_and_groups_add_up(base):
    harness = EngineHarness(linear_model({"shocks": 0.3}, base=base))
    (data,) = harness.readings(1, shocks=5, heat=logit(0.4) - base - 1.5)
    reasons = data["reasons"]
    assert data["risk"] == pytest.approx(0.4)
    assert data["base_log_odds"] + sum(r["contribution"] for r in reasons) == pytest.approx(logit(0.4))
    assert 100 * data["base_risk"] + sum(r["points"] for r in reasons) == pytest.approx(40)
    assert all(r["points"] * r["contribution"] > 0 for r in reasons if r["contribution"])
    assert [abs(r["contribution"]) for r in reasons] == sorted(
        (abs(r["contribution"]) for r in reasons), reverse=True
    )
    assert data["groups"] == {"brake": 0, "bearing": by_feature(reasons)["heat"]["points"]}


def test_an_explanation_that_does_not_add_up_is_never_published():
    class Wrong(Linear):
        def log_odds(self, columns):
            return super().log_odds(columns) + 0.01

    model = linear_model()
    model.scorer.__class__ = Wrong
    with pytest.raises(ArithmeticError):
        EngineHarness(model).risk(1, 0.5)


def test_why_now_tells_events_from_passing_time_since_about_a_week_ago():
    harness = EngineHarness(linear_model(AGEING))
    harness.work(0)
    for at in range(1, 50):
        harness.readings(at, heat=-3)
    (data,) = harness.readings(50, heat=-1)
    assert data["reference"]["as_of"] == "2024-02-15T00:00:00Z"
    moves = by_feature(data["why_now"])
    assert (moves["heat"]["cause"], moves["heat"]["change"]) == ("event", pytest.approx(2))
    assert moves["heat"]["text"].startswith("bearing temperature went from -3 °C to -1 °C on new events: +")
    assert moves["days_since_last_interv"]["cause"] == "time"
    assert moves["days_since_last_interv"]["change"] == pytest.approx(0.05)


def test_why_now_of_an_open_alert_is_since_its_last_message():
    harness = EngineHarness()
    harness.risk(1, 0.35)
    harness.risk(2, 0.45)
    (data,) = harness.risk(3, 0.55)
    assert data["reference"]["risk"] == pytest.approx(0.35)
    assert sum(move["points"] for move in data["why_now"]) == pytest.approx(20)


def test_a_wagon_raised_on_its_first_score_has_no_reference():
    (data,) = EngineHarness().risk(1, 0.5)
    assert (data["reference"], data["why_now"]) == (None, [])


@pytest.mark.parametrize("before", [0.25, 0.35])
def test_why_now_names_a_new_model(before):
    harness = EngineHarness()
    harness.risk(1, before)
    harness.switch(linear_model(base=1.5, model_id="newer"))
    (data,) = harness.tick(1)
    assert data["model_id"] == "newer"
    assert [(move["cause"], move["change"]) for move in data["why_now"]] == [("model", pytest.approx(1.5))]


def worn(heat, km, base=0, extra=""):
    harness = EngineHarness(linear_model({"km_since_brakes": 1e-4}, base=base, extra=extra))
    harness.readings(0, odometer_km=0, heat=-6)
    harness.work(0.5, component="brake")
    (data,) = harness.readings(20, odometer_km=km, heat=heat)
    return harness, data


def test_the_cheapest_work_that_clears_comes_first_and_its_estimate_comes_true():
    harness, data = worn(heat=-2, km=15_000)
    assert [(a["work_orders"], a["cost"], a["clears"]) for a in data["actions"]] == [(["brake"], 300, True)]
    assert "estimate" in data["advice"]
    assert "estimate" in data["actions"][0]["text"]
    (after,) = harness.work(20.5, component="brake")
    assert after["risk"] == pytest.approx(data["actions"][0]["risk"])


def test_cheap_work_on_a_sound_part_is_not_advised_for_a_bad_one():
    _, data = worn(heat=-1.5, km=7000)
    assert data["actions"][0]["work_orders"] == ["bearing"]


@pytest.mark.parametrize(("cost", "advised"), [("cost = 50", ["cooling"]), ("", ["bearing"])])
def test_work_is_advised_only_if_it_has_a_cost(cost, advised):
    extra = f'[work_orders.cooling]\ncomponent = "cooler"\nrenews = ["heat"]\n{cost}'
    _, data = worn(heat=-1.5, km=7000, extra=extra)
    assert data["actions"][0]["work_orders"] == advised
    assert any("cooling" in action["work_orders"] for action in data["actions"]) == bool(cost)


def test_two_orders_are_named_when_neither_is_enough():
    _, data = worn(heat=0, km=30_000)
    assert data["actions"][0]["work_orders"] == ["bearing", "brake"]
    assert data["actions"][0]["cost"] == 1300
    assert [action["clears"] for action in data["actions"]] == [True, False, False]


def test_it_says_so_when_no_work_clears():
    _, data = worn(heat=0, km=1000, base=3)
    assert data["advice"] == "By the model's estimate, no listed work would clear the alert."
    assert data["actions"]
    assert not any(action["clears"] for action in data["actions"])


def test_trying_work_leaves_the_wagon_as_it_was():
    harness, data = worn(heat=-2, km=15_000)
    (again,) = harness.operator("acknowledge")
    assert (again["reasons"], again["event_count"]) == (data["reasons"], data["event_count"])


def issues(data):
    return {doubt["feature"]: doubt["issue"] for doubt in data["data_quality"]}


def test_good_data_raises_no_doubt():
    assert aged()["data_quality"] == []


def test_a_silent_feed_raises_nothing_though_the_model_fears_a_missing_value():
    harness = EngineHarness(linear_model(missing={"shocks": 5}))
    harness.readings(1, shocks=1)
    assert [data for at in range(2, 30) for data in harness.tick(at)] == []


def test_holding_bad_inputs_can_be_turned_off():
    harness = EngineHarness(linear_model(missing={"shocks": 5}, extra="[quality]\nhold_bad_inputs = false"))
    harness.readings(1, shocks=1)
    (data,) = harness.tick(20)
    assert issues(data)["shocks"] == "stale"


def test_a_silent_feed_resolves_nothing():
    harness = EngineHarness(linear_model({"shocks": 0.5}))
    assert told(harness.readings(1, shocks=6)) == ["raised warning"]
    assert [data["news"] for at in range(2, 30) for data in harness.tick(at)] == [["feed_silent"]]
    assert told(harness.readings(30, shocks=0)) == ["resolved risk_fell"]


def test_a_silent_feed_hides_no_alert_that_good_inputs_justify():
    harness = EngineHarness(linear_model(AGEING, missing={"shocks": -9}))
    harness.work(0)
    harness.readings(1, shocks=1)
    (data,) = harness.tick(220)
    assert data["reported_risk"] < 0.01 < 0.3 < data["risk"]
    (doubt,) = data["data_quality"]
    assert (doubt["issue"], doubt["reported"], doubt["used"]) == ("stale", None, 1)


def test_new_bearings_end_an_alert_held_on_a_dead_sensor():
    harness = EngineHarness()
    harness.risk(1, 0.5)
    assert [data["news"] for data in harness.tick(60)] == [["feed_silent"]]
    assert harness.work(61, component="brake") == []
    assert told(harness.work(62, component="bearing")) == ["resolved repaired"]


def test_an_absurd_reading_neither_raises_nor_resolves():
    harness = EngineHarness()
    harness.risk(1, 0.1)
    assert harness.readings(2, heat=9999) == []
    harness.risk(3, 0.4)
    assert harness.readings(4, heat=-9999) == []


def test_an_absurd_reading_does_not_blind_its_window():
    harness = EngineHarness(linear_model({"shocks": 0.5}))
    harness.readings(1, shocks=0)
    assert harness.readings(2, shocks=9999) == []
    (data,) = harness.readings(3, shocks=6)
    assert by_feature(data["reasons"])["shocks"]["value"] == 6
    assert issues(data)["shocks"] == "implausible"


def test_a_record_high_is_flagged_but_believed():
    (data,) = EngineHarness().readings(1, heat=7)
    assert (data["severity"], issues(data)["heat"]) == ("critical", "out_of_range")


def test_an_unseen_category_is_flagged_and_moves_no_alert():
    harness = EngineHarness(linear_model({"depot": 3}, missing={"depot": -3}))
    assert told(harness.register(1, depot="South")) == ["raised warning"]
    assert harness.register(2, depot="Suoth") == []
    (data,) = harness.operator("acknowledge")
    doubt = by_feature(data["data_quality"])["depot"]
    assert (doubt["issue"], doubt["reported"], doubt["used"]) == ("unseen_category", "Suoth", "South")


def test_a_value_never_missing_in_training_is_taken_as_the_median_not_as_zero():
    (data,) = EngineHarness(linear_model(AGEING)).readings(1, heat=-1)
    assert by_feature(data["reasons"])["days_since_last_interv"]["contribution"] == pytest.approx(0.95)
    assert issues(data) == {"days_since_last_interv": "missing"}
