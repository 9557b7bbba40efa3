"""The model that training gives, and what it says of it."""

import json

import lightgbm
import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from tests.training.fleets import TOML, day, micros, opened, planted, run, scores, trained, write
from wagonwatch.adapters.model_folder import load_model, model_id, open_model, open_trial
from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.model.risk_model import to_risk
from wagonwatch.core.model.simple_rule import rule_risk
from wagonwatch.core.times import DAY, parse_time
from wagonwatch.offline.training.calibration import fit_line
from wagonwatch.offline.training.rule import best_rule, rule_ranking
from wagonwatch.offline.training.split import validation_folds
from wagonwatch.offline.training.summary import summarise
from wagonwatch.offline.training.table import labelled_table


@pytest.fixture(scope="module")
def other_fleet(tmp_path_factory):
    return labelled_table(
        *opened(write(tmp_path_factory.mktemp("other"), **planted(400, seed=1))), quick=True
    )


def model_of(folder, toml, tables):
    return open_model(trained(write(folder, toml, **tables)), "test")


def test_risks_hold_true_on_another_fleet(planted_model, other_fleet):
    risk = planted_model.risk(other_fleet.rows.values)
    label = other_fleet.label
    assert roc_auc_score(label, risk) > 0.74
    # Class weights would multiply the mean risk.
    assert risk.mean() == pytest.approx(label.mean(), rel=0.2)
    top = risk > np.quantile(risk, 0.9)
    assert risk[top].mean() == pytest.approx(label[top].mean(), rel=0.25)


def test_the_same_events_give_the_same_model_in_any_order(tmp_path, planted_tables, planted_files):
    shuffled = {
        name: pl.concat([table, table.head(50)]).sample(fraction=1, shuffle=True, seed=1)
        for name, table in planted_tables.items()
    }
    assert trained(write(tmp_path, **shuffled)) == planted_files


def test_nothing_known_after_until_reaches_the_model(tmp_path, planted_tables):
    past = {
        name: table.filter(pl.col("time") <= day(300)) if "time" in table else table
        for name, table in planted_tables.items()
    }
    entered_late = past["maintenance"].with_columns(kind=pl.lit("failure"), recorded_at=day(301))
    newcomer = pl.DataFrame([{"wagon_id": "A", "depot": "Uckange", "time": day(310)}])
    whole = planted_tables | {
        "maintenance": pl.concat([planted_tables["maintenance"], entered_late], how="diagonal"),
        "wagons": pl.concat([planted_tables["wagons"], newcomer], how="diagonal"),
    }
    cut = trained(write(tmp_path / "a", **past))
    until = trained(write(tmp_path / "b", **whole), micros(300))
    assert model_id(cut) == model_id(until)


def test_the_trial_stops_a_horizon_before_the_held_out_period(planted_files, planted_model):
    card = planted_model.card
    trial = open_trial(planted_files, planted_model).card
    assert parse_time(trial.trained_on.end) + 10 * DAY <= parse_time(card.held_out.start)
    assert card.trained_on.end == card.held_out.end


def test_the_trial_knows_nothing_of_the_held_out_period(
    tmp_path, planted_tables, planted_files, planted_model
):
    late = pl.col("time").dt.epoch("us") >= parse_time(planted_model.card.held_out.start)
    telemetry = planted_tables["telemetry"].with_columns(
        heat=pl.when(late).then(-pl.col("heat")).otherwise("heat")
    )
    files = trained(write(tmp_path, **planted_tables | {"telemetry": telemetry}))
    for name in ("lightgbm.txt", "card.json"):
        assert files[f"trial.{name}"] == planted_files[f"trial.{name}"]
        assert files[name] != planted_files[name]


def test_the_printed_figures_are_the_trials_on_the_held_out_period(
    planted_data, planted_files, planted_model
):
    card = planted_model.card
    table = labelled_table(*opened(planted_data), quick=True)
    held_out = table.take(table.rows.as_of >= parse_time(card.held_out.start))
    risk = open_trial(planted_files, planted_model).risk(held_out.rows.values)
    label = held_out.label
    expected = {
        "AUC": roc_auc_score(label, risk),
        "average precision": average_precision_score(label, risk),
        "log loss": -np.log(np.where(label, risk, 1 - risk)).mean(),
        "Brier": ((risk - label) ** 2).mean(),
    }
    printed = " ".join(summarise(card, parse_fleet(TOML)).split())
    for title, figure in expected.items():
        assert f"{title} {figure:.4f}" in printed
    assert sum(band["rows"] for band in card.metrics["model"]["calibration"]) == len(held_out)


def test_validation_shares_no_wagon_or_keeps_a_gap(planted_data, tmp_path):
    few = labelled_table(*opened(planted_data), quick=True)
    folds = validation_folds(few)
    assert (sum(fold.test for fold in folds) == 1).all()
    assert not any(set(few.rows.wagon[learn]) & set(few.rows.wagon[judge]) for learn, judge in folds)
    many = labelled_table(*opened(write(tmp_path, **planted(300, hazard=0.01))), quick=True)
    [(learn, judge)] = validation_folds(many)
    assert many.rows.as_of[learn].max() + 10 * DAY <= many.rows.as_of[judge].min()


def test_calibration_recovers_a_known_line():
    random = np.random.default_rng(0)
    log_odds = random.normal(0, 2, 100_000)
    line = fit_line(log_odds, random.random(len(log_odds)) < to_risk(0.6 * log_odds - 2))
    assert (line.slope, line.intercept) == pytest.approx((0.6, -2), abs=0.03)


def test_a_declared_direction_holds_unless_that_is_turned_off(
    tmp_path, planted_tables, planted_model, other_fleet
):
    def worst_drop(model):
        rows = other_fleet.rows.values[::300].repeat(200, axis=0)
        rows[:, 0] = np.tile(np.linspace(20, 100, 200), len(rows) // 200)
        return np.diff(model.log_odds(rows).reshape(-1, 200)).min()

    assert worst_drop(planted_model) >= 0
    assert worst_drop(model_of(tmp_path, TOML + "[training]\nmonotone = false", planted_tables)) < 0


@pytest.mark.parametrize(("sign", "direction"), [(1, "up"), (-1, "down")])
def test_the_rule_is_the_planted_feature_sorted(planted_model, other_fleet, sign, direction):
    table = other_fleet.take(~np.isnan(other_fleet.rows.values[:, 0]))
    fleet = planted_model.fleet
    values = table.rows.values
    values[:, 0] *= sign
    rule = best_rule(fleet, table)
    assert (rule.feature, rule.direction) == ("heat", direction)
    by_feature = roc_auc_score(table.label, sign * values[:, 0])
    assert roc_auc_score(table.label, rule_ranking(rule, fleet, values)) == pytest.approx(by_feature)
    assert rule_risk(rule, fleet, values).mean() == pytest.approx(table.label.mean(), rel=0.05)


def test_a_category_can_be_the_rule(planted_model, other_fleet):
    table = other_fleet.take(np.arange(len(other_fleet)))
    table.rows.values[:, 0] = np.nan
    rule = best_rule(planted_model.fleet, table)
    assert (rule.feature, rule.categories[np.argmax(rule.risks)]) == ("depot", "Miramas")
    assert roc_auc_score(table.label, rule_risk(rule, planted_model.fleet, table.rows.values)) > 0.6


@pytest.mark.parametrize(
    ("rule", "hindsight", "says"),
    [
        ((0.6, 0.1, 0.3, 0.06), 0.1, "beats that rule on every measure."),
        ((0.9, 0.4, 0.3, 0.06), 0.1, "The simple rule wins"),
        ((0.6, 0.4, 0.3, 0.06), 0.1, "No clear winner: the simple rule wins on average precision,"),
        ((0.6, 0.1, 0.3, 0.06), 0.5, "With hindsight, another rule wins on average precision: noise"),
    ],
)
def test_the_verdict_is_plain(planted_model, rule, hindsight, says):
    card = planted_model.card.model_copy(deep=True)
    for side, figures in (("model", (0.8, 0.3, 0.2, 0.05)), ("rule", rule)):
        card.metrics[side].update(
            zip(("auc", "average_precision", "log_loss", "brier"), figures, strict=True)
        )
    card.metrics["hindsight"].update(feature="noise", average_precision=hindsight)
    assert says in summarise(card, parse_fleet(TOML))


@pytest.mark.parametrize(
    ("alerts", "raise_at"),
    [("miss_cost = 5000\nvisit_cost = 600", 0.12), ("raise_at = 0.4\nmiss_cost = 9\nvisit_cost = 1", 0.4)],
)
def test_thresholds_follow_costs_unless_given(tmp_path, planted_tables, alerts, raise_at):
    levels = model_of(tmp_path, f"{TOML}[alerts]\n{alerts}", planted_tables).card.thresholds
    assert levels.clear_at < levels.raise_at == raise_at < levels.critical_at


def test_thresholds_fit_the_workshop(tmp_path, planted_tables):
    toml = TOML + "[alerts]\nslots_per_week = 7\nmiss_cost = 1000\nvisit_cost = 1"
    model = model_of(tmp_path, toml, planted_tables)
    flagged = (
        model.risk(labelled_table(*opened(tmp_path)).rows.values) >= model.card.thresholds.raise_at
    ).mean()
    assert 120 * flagged == pytest.approx(10, abs=3)


def test_the_default_threshold_is_near_the_best_f1(planted_model, other_fleet):
    risk = planted_model.risk(other_fleet.rows.values)
    label = other_fleet.label

    def f1(threshold):
        return 2 * (label & (risk >= threshold)).sum() / (label.sum() + (risk >= threshold).sum())

    assert f1(planted_model.card.thresholds.raise_at) > 0.93 * max(map(f1, np.linspace(0.01, 0.6, 60)))


def test_features_may_have_any_name(tmp_path, planted_tables, planted_folder):
    names = {"heat": 'boîte "A": {°C}, [max]', "noise": "a b", "since_visit": "a_b"}
    toml = TOML
    for old, new in names.items():
        toml = toml.replace(f"features.{old}", f"features.{json.dumps(new)}")
    data = write(tmp_path / "data", toml, **planted_tables)
    run("train", data, "--out", tmp_path / "model", "--quick")
    renamed = scores(data, tmp_path / "model", 200)
    plain = scores(data, planted_folder, 200)
    assert renamed[f"shap_{names['heat']}"].equals(plain["shap_heat"])
    assert lightgbm.Booster(model_file=tmp_path / "model" / "lightgbm.txt").feature_name()[2] == "depot"


def test_a_small_simulated_fleet_trains_with_the_full_search(tmp_path):
    run("simulate", tmp_path / "data", "--wagons", 100, "--days", 200, "--seed", 1)
    printed = run("train", tmp_path / "data", "--out", tmp_path / "model")
    assert load_model(tmp_path / "model").model_id in printed
    assert "these figures are rough" in printed


def test_three_wagons_with_many_failures_train(tmp_path):
    card = model_of(tmp_path, TOML, planted(3, 1500, hazard=0.02)).card
    assert 0.05 < card.fleet_risk < 0.6


def test_features_that_never_vary_give_the_fleets_risk_and_say_so(tmp_path, planted_tables):
    toml = '[features.one]\ntype = "attribute"\nattribute = "one"'
    wagons = planted_tables["wagons"].with_columns(one=1)
    card = model_of(tmp_path, toml, planted_tables | {"wagons": wagons}).card
    assert "No feature varies" in summarise(card, parse_fleet(TOML))
    assert card.fleet_risk < card.thresholds.raise_at
