"""`train`, `features` and `score` as users call them."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.training.fleets import TOML, planted, run, scores, write

FEATURES = ["heat", "noise", "depot", "since_visit"]

SLIPS = {
    'type = "max"\nreading = "haet"\ndays = 7': "the reading haet. Did you mean heat?",
    'type = "attribute"\nattribute = "depots"': "the attribute depots. Did you mean depot?",
    'type = "days_since"\ncomponent = ["bearings"]': "component bearings. Did you mean bearing?",
    'type = "km"\ndays = 7': "no odometer_km or distance_km",
}


def test_score_is_the_features_table_with_risks(tmp_path, planted_data, planted_folder):
    times = ["--at", "2020-06-01", "--at", "2020-03-01T06:00:00+02:00"]
    run("features", planted_data, *times, "--out", tmp_path / "f.csv")
    run("score", planted_data, "--model", planted_folder, *times, "--out", tmp_path / "s.csv")
    features = pl.read_csv(tmp_path / "f.csv")
    scored = pl.read_csv(tmp_path / "s.csv")
    assert features.columns == ["wagon_id", "as_of", *FEATURES]
    contributions = [f"shap_{feature}" for feature in FEATURES]
    assert scored.columns == [*features.columns, "risk", "base_log_odds", *contributions, "risk_bearing"]
    assert features["as_of"].to_list() == ["2020-03-01T04:00:00Z", "2020-06-01T00:00:00Z"] * 120
    assert_frame_equal(scored.select(features.columns), features)


def test_a_time_with_no_zone_is_the_fleets(tmp_path, planted_tables):
    data = write(tmp_path, TOML + '[fleet]\ntimezone = "Europe/Paris"', **planted_tables)
    run("features", data, "--at", "2020-06-01", "--out", tmp_path / "f.csv")
    assert pl.read_csv(tmp_path / "f.csv")[0, "as_of"] == "2020-05-31T22:00:00Z"


def test_a_time_before_any_wagon_gives_the_columns_alone(tmp_path, planted_tables, planted_folder):
    table = scores(write(tmp_path, telemetry=planted_tables["telemetry"]), planted_folder, -5)
    assert table.shape == (0, 13)


def test_score_reads_the_files_as_their_own_folder_spells_them(
    tmp_path, planted_tables, planted_data, planted_folder
):
    tables = planted_tables | {"telemetry": planted_tables["telemetry"].rename({"heat": "Temp"})}
    data = write(tmp_path, '[files.telemetry.columns]\nheat = "Temp"', **tables)
    assert_frame_equal(scores(data, planted_folder, 200), scores(planted_data, planted_folder, 200))


def test_score_needs_no_fleet_toml_beside_the_data(tmp_path, planted_tables, planted_folder):
    (write(tmp_path, **planted_tables) / "fleet.toml").unlink()
    assert len(scores(tmp_path, planted_folder, 200)) == 120


@pytest.mark.parametrize(("keys", "remedy"), SLIPS.items())
def test_a_feature_that_matches_nothing_is_named_with_the_remedy(tmp_path, planted_tables, keys, remedy):
    data = write(tmp_path / "data", f"{TOML}[features.slip]\n{keys}", **planted_tables)
    refusal = run("train", data, "--out", tmp_path / "model", fails=True)
    notice = run("features", data, "--at", "2020-06-01", "--out", tmp_path / "f.csv")
    for printed in (refusal, notice):
        assert "features.slip: " in printed
        assert remedy in printed
    assert not (tmp_path / "model").exists()


def test_a_kind_that_never_happened_is_named_but_trains(tmp_path, planted_tables):
    toml = TOML + '[features.defects]\ntype = "count"\nkind = ["defect"]\ndays = 30'
    printed = run(
        "train", write(tmp_path / "data", toml, **planted_tables), "--out", tmp_path / "m", "--quick"
    )
    assert "features.defects: no maintenance event has kind defect" in printed


@pytest.mark.parametrize(
    ("toml", "size", "options", "says"),
    [
        (TOML, (8, 100), [], "Too few failures to learn from: "),
        (
            TOML.replace("[label]", '[label]\nkind = ["repair"]'),
            (8, 100),
            [],
            "kinds are: failure, inspection",
        ),
        (TOML.replace("= 10", "= 120"), (30, 100), [], "The history is too short"),
        (TOML.replace("= 10", "= 55"), (200, 100), [], "Too few failures to test a model"),
        (TOML, (8, 100), ["--until", "2019-01-01"], "Give a later --until"),
        (TOML, (8, 100), ["--until", "1 March"], "is not an ISO 8601 time"),
        (TOML + "[alerts]\nmiss_cost = 1\nvisit_cost = 2", (8, 100), [], "no alert would pay"),
        (TOML + '[training]\nevery = "500d"', (30, 100), [], "Too few failures to learn from: 0 "),
    ],
    ids=["few", "none", "short", "no gap", "early until", "bad until", "costs", "no snapshot"],
)
def test_training_that_cannot_be_done_says_why(tmp_path, toml, size, options, says):
    data = write(tmp_path / "data", toml, **planted(*size))
    assert says in run("train", data, "--out", tmp_path / "model", *options, fails=True)
