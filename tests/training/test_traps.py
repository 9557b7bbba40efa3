"""Ways in which a model's scores go silently wrong between training and use."""

import lightgbm
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.training.fleets import TOML, day, opened, run, scores, write
from wagonwatch.core.model.card import sigmoid
from wagonwatch.offline.training.table import labelled_table


def test_the_order_of_features_in_the_data_folder_does_not_matter(
    tmp_path, planted_tables, planted_data, planted_folder
):
    label, *features = TOML.split("\n\n")
    tables = {name: table.select(reversed(table.columns)) for name, table in planted_tables.items()}
    reordered = write(tmp_path, "\n\n".join([label, *reversed(features)]), **tables)
    assert_frame_equal(scores(reordered, planted_folder, 200), scores(planted_data, planted_folder, 200))


def test_categories_keep_their_codes_in_a_batch_that_lacks_some(
    tmp_path, planted_tables, planted_data, planted_folder
):
    whole = scores(planted_data, planted_folder, 200)
    assert whole["shap_depot"].std() > 0.1
    for depot, expected in whole.partition_by("depot", as_dict=True).items():
        some = pl.col("wagon_id").is_in(expected["wagon_id"].implode())
        data = write(
            tmp_path / depot[0], **{name: table.filter(some) for name, table in planted_tables.items()}
        )
        assert_frame_equal(scores(data, planted_folder, 200), expected)


def test_an_unseen_category_shifts_no_other_wagon(tmp_path, planted_tables, planted_data, planted_folder):
    wagons = planted_tables["wagons"].clone()
    wagons[0, "depot"] = "Aulnoye"
    found = scores(write(tmp_path, **planted_tables | {"wagons": wagons}), planted_folder, 200)
    assert found[0, "depot"] == "Aulnoye"
    assert_frame_equal(found[1:], scores(planted_data, planted_folder, 200)[1:])


def test_a_value_never_missing_in_training_is_not_read_as_zero(planted_model):
    heat = planted_model.card.inputs["heat"]
    assert heat.missing_share == 0
    rows = np.tile(planted_model.coding.typical, (3, 1))
    rows[:, 0] = np.nan, heat.median, 0
    missing, usual, zero = planted_model.risk(rows)
    assert missing == usual > 1.5 * zero


def test_a_score_at_the_moment_of_an_event_is_within_the_training_range(planted_model):
    assert planted_model.card.inputs["since_visit"].low == 0


def test_calibrated_contributions_are_lightgbms_on_a_line(planted_data, planted_folder, planted_model):
    table = scores(planted_data, planted_folder, 100, 300)
    card = planted_model.card
    codes = {word: code for code, word in enumerate(card.inputs["depot"].categories)}
    columns = table.select(*card.inputs).with_columns(pl.col("depot").replace_strict(codes)).to_numpy()
    booster = lightgbm.Booster(model_file=planted_folder / "lightgbm.txt")
    shap = table.select(pl.col("^shap_.*$")).to_numpy()
    assert card.calibration.slope != 1
    np.testing.assert_allclose(
        shap, card.calibration.slope * booster.predict(columns, pred_contrib=True)[:, :-1], atol=1e-9
    )
    risk = table["risk"].to_numpy()
    np.testing.assert_allclose(
        shap.sum(axis=1) + table["base_log_odds"], np.log(risk / (1 - risk)), atol=1e-9
    )


def test_the_fleets_risk_is_its_mean_and_not_the_base_value(planted_data, planted_model):
    table = labelled_table(*opened(planted_data), quick=True)
    assert planted_model.card.fleet_risk == pytest.approx(planted_model.risk(table.rows.values).mean())
    assert planted_model.card.fleet_risk == pytest.approx(table.label.mean(), rel=0.05)
    assert sigmoid(planted_model.base_log_odds) < 0.8 * planted_model.card.fleet_risk


def test_a_newest_first_file_leaves_the_newest_value_as_latest(tmp_path):
    telemetry = [{"wagon_id": "A", "time": day(n), "heat": 50.0 + n} for n in (3, 2, 1)]
    run("features", write(tmp_path, telemetry=telemetry), "--at", "2020-02-01", "--out", tmp_path / "f.csv")
    assert pl.read_csv(tmp_path / "f.csv")["heat"].to_list() == [53]
