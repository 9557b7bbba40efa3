"""A risk for each component, and for each horizon."""

import json
import re
import shutil
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from tests.training.fleets import day, micros, opened, run, scores, write
from wagonwatch.adapters.model_folder import load_model, open_trial, read_files
from wagonwatch.cli import main
from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.errors import UserError
from wagonwatch.core.times import DAY, FOREVER, parse_time
from wagonwatch.offline.training.outcomes import FailureHistory
from wagonwatch.offline.training.table import labelled_table
from wagonwatch_schemas.alerts import Alert

TOML = """
[label]
horizon_days = 10
outlook_days = [30, 3, 2000]

[alerts]
raise_at = 0.3

[features.heat]
type = "last"
reading = "heat"

[features.leak]
type = "last"
reading = "leak"

[features.risk_brake]
type = "last"
reading = "noise"

[work_orders.bearing]
component = "Bearing"
cost = 1
"""
DAILY = 0.002


def two_faults(wagons=200, days=400):
    """Heat breaks bearings and a leak breaks brakes. Both drift slowly, and are reported every five days."""
    random = np.random.default_rng(0)
    ids = np.array([f"W{n:04}" for n in range(wagons)])
    reports = np.arange(0, days, 5)
    strain = random.normal(size=(2, wagons, len(reports)))
    for n in range(1, len(reports)):
        strain[..., n] = 0.97 * strain[..., n - 1] + 0.243 * strain[..., n]
    fails = random.random((2, wagons, days)) < DAILY * np.exp(1.3 * strain[..., np.arange(days) // 5])
    lines = [(("bearing", "brake")[part], wagon, n) for part, wagon, n in np.argwhere(fails)]
    lines += [("door", wagon, 100) for wagon in range(5)]
    return {
        "wagons": pl.DataFrame({"wagon_id": ids}),
        "telemetry": pl.DataFrame(
            {
                "wagon_id": ids.repeat(len(reports)),
                "time": [day(n) for n in reports] * wagons,
                "heat": strain[0].ravel().round(2),
                "leak": strain[1].ravel().round(2),
                "noise": random.random(strain[0].size).round(2),
            }
        ),
        "maintenance": [
            {"wagon_id": ids[wagon], "time": day(n + 0.5), "kind": "failure", "component": component}
            for component, wagon, n in lines
        ],
    }


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write(tmp_path_factory.mktemp("parts") / "data", TOML, **two_faults())


@pytest.fixture(scope="module")
def printed(data):
    return run("train", data, "--out", data.parent / "model", "--quick")


@pytest.fixture(scope="module")
def folder(data, printed):
    return data.parent / "model"


@pytest.fixture(scope="module")
def model(folder):
    return load_model(folder)


@pytest.fixture(scope="module")
def table(data):
    return labelled_table(*opened(data), quick=True)


def test_each_component_with_enough_failures_follows_its_own_cause(model):
    assert set(model.parts) == {"Bearing", "brake"}
    hot_then_leaking = np.array([[1.5, -1, 0.5], [-1, 1.5, 0.5]])
    high, low = (1 - np.exp(-10 * DAILY * np.exp(1.3 * strain)) for strain in (1.5, -1))
    assert model.parts["Bearing"].risk(hot_then_leaking) == pytest.approx([high, low], rel=0.35, abs=0.01)
    assert model.parts["brake"].risk(hot_then_leaking) == pytest.approx([low, high], rel=0.35, abs=0.01)


def test_a_parts_reasons_are_lightgbms_own_and_start_from_the_fleet(model, folder, table):
    values = table.rows.values
    for component, part in model.parts.items():
        booster = lightgbm.Booster(model_file=folder / f"{model.card.parts[component].prefix}lightgbm.txt")
        expected = part.card.calibration.slope * booster.predict(values[:200], pred_contrib=True)[:, :-1]
        assert part.explain(values[:200]) == pytest.approx(expected, abs=1e-9)
        # The sample that it learnt from has a far higher mean.
        assert part.base_log_odds == pytest.approx(part.log_odds(values).mean(), abs=0.05)


def test_the_outlook_never_falls_and_each_horizon_is_calibrated(model, table):
    assert model.outlook_days == [3, 10, 30]
    values = np.vstack([table.rows.values, [[np.nan] * 3, [99, -99, 0]]])
    risk = model.risk(values)
    outlook = model.outlook(values, risk)
    assert (np.diff(outlook) >= 0).all()
    assert (outlook[:, 1] == risk).all()
    for days, predicted in zip(model.outlook_days, outlook[:-2].T, strict=True):
        closed = table.rows.as_of + days * DAY <= micros(399)
        failed = table.fails_at <= table.rows.as_of + days * DAY
        riskier = predicted > np.quantile(predicted, 0.8)
        for band in (closed & riskier, closed & ~riskier):
            assert predicted[band].mean() == pytest.approx(failed[band].mean(), rel=0.2)


def test_a_horizon_that_the_history_cannot_close_is_left_out_and_named(printed):
    assert "The outlook leaves out 2000 days" in printed
    for name in ("Bearing", "brake", "any failure in 3 days", "any failure in 30 days"):
        assert f"\n  {name} " in printed


def test_the_trials_long_horizon_reads_nothing_of_the_held_out_period(folder, model, table):
    start = parse_time(model.card.held_out.start)
    as_of = table.rows.as_of
    learnable = (as_of + 30 * DAY <= start) & ~table.label & (table.fails_at <= as_of + 30 * DAY)
    failures = set(zip(table.rows.wagon[learnable], table.fails_at[learnable], strict=True))
    assert open_trial(read_files(folder), model).card.outlook[30].failures == len(failures)


def test_a_breakdown_counts_for_each_component_that_its_standing_lines_name(tmp_path):
    def line(n, component, event_id=None, entered=None):
        when = {"time": day(n), "recorded_at": day(entered or n)}
        return {"wagon_id": "A", "kind": "failure", "component": component, "event_id": event_id} | when

    lines = [
        line(1, "brake"),
        line(1, "Bearing"),
        line(1, None),
        line(5, "brake", "x"),
        line(5, "door", "x", 6),
    ]
    data = write(tmp_path, TOML, wagons=[{"wagon_id": "A"}], maintenance=lines)
    outcomes = FailureHistory.of(opened(data)[1])
    looks = (np.zeros(2, np.int64), np.array([micros(0), micros(2)]))
    assert outcomes.next_failure(*looks).tolist() == [micros(1), micros(5)]
    assert outcomes.next_failure(*looks, "brake").tolist() == [micros(1), FOREVER]
    assert outcomes.next_failure(*looks, "bearing").tolist() == [micros(1), FOREVER]
    assert outcomes.next_failure(*looks, "door").tolist() == [micros(5), micros(5)]


def test_a_component_that_has_every_failure_shares_the_wagons_model(planted_model, planted_files):
    values = np.array([[80, 0.5, np.nan, 3]])
    assert planted_model.parts["bearing"].risk(values) == planted_model.risk(values)
    assert not [name for name in planted_files if "part-" in name]


def test_score_gives_each_parts_risk_and_keeps_a_feature_of_that_name(data, folder, model):
    found = scores(data, folder, 390)
    values = found.select(model.fleet.feature_names).to_numpy()
    assert found["risk_Bearing"].to_list() == model.parts["Bearing"].risk(values).tolist()
    assert found["risk_brake_"].to_list() == model.parts["brake"].risk(values).tolist()
    assert found["risk_brake"].round(2).equals(found["risk_brake"])


def test_an_alert_names_the_part_and_gives_the_outlook(data, folder, model, tmp_path):
    out = tmp_path / "alerts.jsonl"
    run("replay", data, "--model", folder, "--from", day(300).isoformat(), "--out", out)
    alerts = [Alert.model_validate_json(line).data for line in out.read_text().splitlines()]
    assert len(alerts) > 10
    for alert in alerts:
        values = {reason.feature: reason.value for reason in alert.reasons}
        row = np.array([[values[name] for name in model.fleet.feature_names]], float)
        assert alert.parts[0].risk >= alert.parts[1].risk
        if abs(values["heat"] - values["leak"]) > 1.5:
            assert alert.parts[0].component == ("Bearing" if values["heat"] > values["leak"] else "brake")
        for part in alert.parts:
            assert part.risk == pytest.approx(model.parts[part.component].risk(row)[0])
            total = part.base_log_odds + sum(reason.contribution for reason in part.reasons)
            assert total == pytest.approx(part.log_odds, abs=1e-9)
            assert part.reasons[0].text
        assert [horizon.days for horizon in alert.outlook] == [3, 10, 30]
        assert alert.outlook[0].risk < alert.outlook[1].risk == alert.risk < alert.outlook[2].risk


def test_a_format_1_folder_has_no_parts_and_cannot_pass_for_format_2(tmp_path):
    old = shutil.copytree(Path(__file__).with_name("format-1") / "model", tmp_path / "model")
    model = load_model(old)
    assert (model.card.format, model.parts) == (1, {})
    assert model.outlook_days == [model.fleet.label.horizon_days]
    manifest = json.loads((old / "manifest.json").read_text())
    (old / "manifest.json").write_text(json.dumps(manifest | {"format": 2}))
    with pytest.raises(UserError, match="changed after training"):
        load_model(old)


@pytest.mark.parametrize(
    ("label", "days"),
    [
        ("", [7, 90]),
        ("horizon_days = 2", [0.5, 6]),
        ("outlook_days = []", []),
        ("outlook_days = 14", [14]),
        ("outlook_days = [60, 30, 60]", [60]),
    ],
)
def test_the_further_horizons(label, days):
    fleet = parse_fleet(f'[label]\n{label}\n[features.m]\ntype = "month"')
    assert fleet.label.further_horizons == days


def test_explain_gives_each_part_and_horizon_and_follows_a_what_if(data, folder, model):
    asked = ("explain", data, "--model", folder, "--wagon", "W0001", "--set", "heat=-1", "--set", "leak=2")
    result = CliRunner().invoke(main, [*map(str, asked), "--json", "--set", "risk_brake=0.5"])
    found = json.loads(result.stdout)
    first = found["parts"][0]
    assert (first["component"], first["reasons"][0]["feature"]) == ("brake", "leak")
    assert first["risk"] == pytest.approx(model.parts["brake"].risk(np.array([[-1, 2, 0.5]]))[0])
    assert found["outlook"][1] == {"days": 10, "risk": found["risk"]}
    tested = next(entry for entry in model.card.metrics["parts"] if entry["component"] == "brake")
    assert re.search(rf"\n  brake +latest leak +[\d.]+% +{tested['auc']:.2f} ", run(*asked))


def test_the_report_judges_the_trials_parts_and_says_what_each_rests_on(data, folder, model, tmp_path):
    run("report", data, "--model", folder, "--out", tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())
    for reported, trained in zip(report["parts"], model.card.metrics["parts"], strict=True):
        assert reported["component"] == trained["component"]
        assert reported["auc"] == pytest.approx(trained["auc"], abs=0.02)
    main_features = {component: next(iter(sizes)) for component, sizes in report["part_importance"].items()}
    assert main_features == {"Bearing": "heat", "brake": "leak"}
    assert report["first_part"]["right"] > report["first_part"]["commonest"] + 0.15
    assert "Calibration of the horizons" in (tmp_path / "index.html").read_text()


def test_the_backtest_judges_only_horizons_that_end_within_its_period(data, folder, tmp_path):
    period = ("--from", day(300).isoformat(), "--until", day(325).isoformat())
    said = run("backtest", data, "--model", folder, *period, "--no-plot", "--out", tmp_path / "b.json")
    found = json.loads((tmp_path / "b.json").read_text())
    lines = pl.read_csv(data / "maintenance.csv", try_parse_dates=True)
    failed = lines.filter(pl.col("time").is_between(day(300), day(325)))["component"].to_list()
    for entry in found["parts"]:
        # A second failure close behind a wagon's first is no snapshot's next.
        assert 0 <= failed.count(entry["component"].lower()) - entry["failures"] <= 3
    assert ["auc" in entry for entry in found["outlook"]] == [True, True, False]
    assert re.search(r"any failure in 30 days +0 +untested", said)
