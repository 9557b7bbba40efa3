"""Models trained elsewhere, with LightGBM's own predictions as the oracle."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.training.fleets import TOML, opened, planted, run, scores, write
from wagonwatch.adapters.files.score_tables import feature_table
from wagonwatch.adapters.model_folder import load_model
from wagonwatch.offline.training.table import labelled_table

# Neither in the order of fleet.toml, nor of the alphabet, nor of how common they are.
COLUMNS = ["depot", "noise", "heat"]
DEPOTS = ["Woippy", "Miramas", "Uckange", "Somain"]


def as_frame(table, depots=DEPOTS):
    frame = pd.DataFrame(table.select(COLUMNS).to_dict(as_series=False))
    return frame.assign(depot=pd.Categorical(frame["depot"], depots))


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    fleet, timeline = opened(write(tmp_path_factory.mktemp("elsewhere"), **planted(200, seed=2)))
    table = labelled_table(fleet, timeline, quick=True)
    return as_frame(feature_table(fleet, table.rows)), table.label


def fit(rows, label, **parameters):
    parameters = {"objective": "binary", "num_leaves": 5, "verbosity": -1} | parameters
    return lightgbm.train(parameters, lightgbm.Dataset(rows, label), 25)


@pytest.fixture
def bring(tmp_path, planted_data):
    def import_model(booster, *options, data=planted_data, fails=False):
        booster.save_model(tmp_path / "model.txt")
        return run(
            "model", "import", tmp_path / "model.txt", data, "--out", tmp_path / "m", *options, fails=fails
        )

    return import_model


def assert_scores_as(booster, frame, table, folder):
    line = load_model(folder).card.calibration
    risk = table["risk"].to_numpy()
    theirs = booster.predict(frame)
    log_odds = np.log(risk / (1 - risk))
    np.testing.assert_allclose(
        log_odds, line.slope * np.log(theirs / (1 - theirs)) + line.intercept, atol=1e-9
    )
    explained = table.select(pl.sum_horizontal("base_log_odds", "^shap_.*$")).to_series()
    np.testing.assert_allclose(explained, log_odds, atol=1e-9)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"is_unbalance": True},
        {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6},
        {"sigmoid": 0.5},
        {"zero_as_missing": True},
    ],
    ids=str,
)
def test_an_imported_model_ranks_as_its_own_and_is_calibrated(
    bring, tmp_path, planted_data, elsewhere, parameters
):
    booster = fit(*elsewhere, **parameters)
    assert "does not use since_visit" in bring(booster)
    table = scores(planted_data, tmp_path / "m", *range(10, 390, 10))
    assert_scores_as(booster, as_frame(table), table, tmp_path / "m")
    assert table["shap_depot"].std() > 0.1
    assert (table["shap_since_visit"] == 0).all()
    rate = labelled_table(*opened(planted_data), quick=True).label.mean()
    assert table["risk"].mean() == pytest.approx(rate, rel=0.1)


@pytest.mark.parametrize("form", ["category", "ordered", "plain"])
def test_codes_that_pandas_read_as_numbers_still_match(bring, tmp_path, planted_tables, elsewhere, form):
    codes = {"Woippy": "07", "Miramas": "02", "Somain": "11"}

    def numbered(depots):
        numbers = depots.astype(str).replace(codes).astype(float)
        return numbers if form == "plain" else pd.Categorical(numbers, [11.0, 7.0, 2.0], form == "ordered")

    wagons = planted_tables["wagons"].with_columns(pl.col("depot").replace(codes))
    data = write(tmp_path / "data", **planted_tables | {"wagons": wagons})
    booster = fit(elsewhere[0].assign(depot=numbered(elsewhere[0]["depot"])), elsewhere[1])
    bring(booster, data=data)
    table = scores(data, tmp_path / "m", 200)
    frame = as_frame(table, list(codes.values()))
    assert_scores_as(booster, frame.assign(depot=numbered(frame["depot"])), table, tmp_path / "m")


def test_a_value_that_the_model_never_saw_missing_is_not_read_as_zero(
    bring, tmp_path, planted_tables, elsewhere
):
    telemetry = planted_tables["telemetry"].filter(pl.col("wagon_id") > "W0009")
    data = write(tmp_path / "data", **planted_tables | {"telemetry": telemetry})
    booster = fit(*elsewhere)
    assert "never saw heat missing" in bring(booster, data=data)
    table = scores(data, tmp_path / "m", 200)
    inputs = load_model(tmp_path / "m").card.inputs
    filled = as_frame(table).fillna({name: inputs[name].median for name in ("heat", "noise")})
    assert table["heat"].null_count() == 10
    assert_scores_as(booster, filled, table, tmp_path / "m")


def test_from_and_until_bound_the_calibration(bring, tmp_path, elsewhere):
    bring(fit(*elsewhere), "--from", "2020-05-01", "--until", "2020-11-01")
    period = load_model(tmp_path / "m").card.held_out
    assert "2020-05-01" <= period.start < "2020-05-03"
    assert "2020-10-18" <= period.end < "2020-10-22"


def test_a_feature_in_another_unit_is_pointed_out(bring, elsewhere):
    frame, label = elsewhere
    assert "noise lies outside" in bring(fit(frame.assign(noise=frame["noise"] + 273), label, num_leaves=31))


MISFITS = {
    "Did you mean heat?": lambda x, y: fit(x.rename(columns={"heat": "heats"}), y),
    "have no names": lambda x, y: fit(x[["noise", "heat"]].to_numpy(), y),
    "objective is 'regression'": lambda x, y: fit(x, y, objective="regression"),
    "linear trees": lambda x, y: fit(x, y, linear_tree=True),
    "where chance gives 0.50": lambda x, y: fit(x, ~y),
    "how it coded depot": lambda x, y: fit(x.assign(depot=x["depot"].cat.codes), y),
    "most wagons have other values": lambda x, y: fit(
        x.assign(depot=x["depot"].cat.rename_categories("Old {}".format)), y
    ),
    "Make the two agree": lambda x, y: fit(x.assign(noise=(x["noise"] > 0.5).astype("category")), y),
}


@pytest.mark.parametrize("says", MISFITS)
def test_a_model_that_does_not_fit_is_refused(bring, tmp_path, elsewhere, says):
    assert says in bring(MISFITS[says](*elsewhere), fails=True)
    assert not (tmp_path / "m").exists()


def test_a_space_in_a_name_matches_as_lightgbm_stores_it(bring, tmp_path, planted_tables, elsewhere):
    data = write(tmp_path / "data", TOML.replace("features.heat", 'features."axle heat"'), **planted_tables)
    bring(fit(elsewhere[0].rename(columns={"heat": "axle heat"}), elsewhere[1]), data=data)
    assert list(load_model(tmp_path / "m").card.inputs) == ["depot", "noise", "axle heat"]


def test_a_pickle_is_never_opened(tmp_path, planted_data, elsewhere):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(fit(*elsewhere)))
    printed = run(
        "model", "import", tmp_path / "model.pkl", planted_data, "--out", tmp_path / "m", fails=True
    )
    assert "save_model" in printed
