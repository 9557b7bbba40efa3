"""`train --kind rules`, on a fleet with one day of data and no failure."""

import numpy as np
import polars as pl
import pytest

from tests.training.fleets import day, run, scores, write
from tests.web.stage import eventually, serve
from wagonwatch.adapters.model_folder import load_model
from wagonwatch_schemas.alerts import Alert

TOML = """
[alerts]
raise_at = 0.0000001

[features.heat]
type = "max"
reading = "heat"
days = 1

[features.since_visit]
type = "days_since"
kind = ["inspection"]

[features.failures]
type = "count"
kind = ["failure"]
days = 365

[features.depot]
type = "attribute"
attribute = "depot"
categorical = true
"""
RULES = """
[rules.hot]
when = "heat >= 95"
severity = "critical"

[rules.due]
when = "since_visit > 20"
"""
WAGONS = [{"wagon_id": f"W{n}", "depot": "Somain"} for n in range(10)]
FIRST_DAY = [
    {"wagon_id": f"W{n}", "time": day(hour / 24), "heat": 30.0 + n + hour % 5}
    for n in range(10)
    for hour in range(24)
]


def heat(wagon, *values):
    return [{"wagon_id": wagon, "time": day(1 + n / 24), "heat": value} for n, value in enumerate(values)]


def raised(data, model):
    out = data / "alerts.jsonl"
    run("replay", data, "--model", model, "--out", out)
    messages = [Alert.model_validate_json(line) for line in out.read_text().splitlines()]
    return {message.subject: message.data for message in messages if message.data.status == "open"}


def triggers(alerts):
    return {wagon: [(each.type, each.name) for each in alert.triggers] for wagon, alert in alerts.items()}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    visits = [{"wagon_id": "W0", "time": day(0), "kind": "inspection"}]
    folder = tmp_path_factory.mktemp("rules") / "data"
    return write(folder, TOML + RULES, wagons=WAGONS, telemetry=FIRST_DAY, maintenance=visits)


@pytest.fixture(scope="module")
def model(data):
    assert "Its rules are hot, due." in run("train", data, "--kind", "rules", "--out", data.parent / "model")
    return data.parent / "model"


def test_a_fleet_with_no_maintenance_at_all_gets_an_alert_on_its_first_day(tmp_path):
    telemetry = [*FIRST_DAY, {"wagon_id": "W3", "time": day(0.99), "heat": 101.0}]
    data = write(tmp_path / "data", TOML + RULES, wagons=WAGONS, telemetry=telemetry)
    run("train", data, "--kind", "rules", "--out", tmp_path / "model")
    alerts = raised(data, tmp_path / "model")
    assert triggers(alerts) == {"W3": [("rule", "hot")]}
    assert alerts["W3"].severity == "critical"
    assert "%" not in alerts["W3"].summary


def test_later_readings_are_doubted_by_the_first_days_range_but_never_silenced(model, tmp_path):
    later = [*heat("W1", 99.0, 101.0, 103.0), *heat("W2", 250.0), *heat("W3", 65535.0)]
    data = write(tmp_path, TOML, wagons=WAGONS, telemetry=FIRST_DAY + later)
    found = triggers(raised(data, model))
    assert found.keys() == {"W1", "W2"}
    assert ("rule", "hot") in found["W1"]
    assert [kind for kind, _ in found["W2"]] == ["check"]


def test_a_due_date_comes_and_a_new_depot_is_no_doubt(model, tmp_path):
    visits = [{"wagon_id": f"W{n}", "time": day(25 * n), "kind": "inspection"} for n in range(2)]
    wagons = [{"wagon_id": f"W{n}", "depot": "Woippy"} for n in range(2)]
    alerts = raised(write(tmp_path, TOML, wagons=wagons, maintenance=visits), model)
    assert triggers(alerts) == {"W0": [("rule", "due")]}
    assert alerts["W0"].data_quality == []


def test_the_risk_is_one_constant_under_every_threshold(data, model):
    opened = load_model(model)
    found = scores(data, model, 0.5, 400)
    assert found["risk"].n_unique() == 1
    assert found["risk"][0] < opened.card.thresholds.clear_at
    assert not np.any(found.select(pl.col("^shap_.*$")).to_numpy())
    assert (opened.card.feeds["heat"].low, opened.card.feeds["heat"].high) == (30, 43)


@pytest.mark.parametrize(
    ("command", "says"),
    [
        (("explain", "--wagon", "W1"), "has rules alone"),
        (("report", "--out", "report"), "has rules alone"),
        (("backtest", "--from", "2020-01-01"), "no alert can be judged"),
    ],
)
def test_a_command_that_has_nothing_to_go_on_says_so(data, model, command, says, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert says in run(*command, data, "--model", model, fails=True)


def test_training_says_when_there_is_no_rule(tmp_path):
    data = write(tmp_path / "data", TOML, wagons=WAGONS, telemetry=FIRST_DAY)
    assert "has no rule" in run("train", data, "--kind", "rules", "--out", tmp_path / "model")


def test_the_worker_and_the_dashboard_run_on_it(site, model, tmp_path):
    data = write(tmp_path / "data", TOML, wagons=WAGONS, telemetry=FIRST_DAY + heat("W1", 99.0, 101.0, 103.0))
    site.run("backfill", data, "--model", model)
    site.worker(model)
    with serve(site) as api:
        site.run("tick", day(1.2).isoformat())
        site.drain()
        alerts = eventually(lambda: api.get("/api/alerts").json()["items"])
        assert [alert["wagon_id"] for alert in alerts] == ["W1"]
        pages = ("wagon", "wagons", "fleet", "model", "model/outcomes", "model/drift", "model/findings")
        for page in (*pages, "figures/wagon", "figures/fleet", "figures/model"):
            assert api.get(f"/api/{page}", params={"id": "W1"}).status_code == 200, page
        assert api.post("/api/what-if", json={"wagon_id": "W1", "values": {"heat": 40}}).status_code == 200
