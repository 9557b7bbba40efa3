"""`report` and `explain` on features over several readings, of details, and of formulas."""

import json

import numpy as np
import polars as pl

from tests.report.fleets import report_on, run
from tests.training.fleets import planted, write

TOML = """
[label]
horizon_days = 10
outlook_days = []

[features.hottest]
type = "last"
reading = "heat_*"
across = "max"

[features.margin]
type = "formula"
formula = "95 - hottest"

[features.load]
type = "last"
detail = "load"

[features.last_component]
type = "last"
detail = "component"
categorical = true
"""


def test_filled_in_values_are_traced_to_them_and_a_what_if_reaches_the_formula(tmp_path):
    tables = planted(wagons=60)
    random = np.random.default_rng(1)

    def filled(count, mean):
        return pl.Series(np.where(random.random(count) < 0.1, mean, random.normal(mean, 5, count).round(2)))

    telemetry = tables["telemetry"].rename({"heat": "heat_left"})
    tables["telemetry"] = telemetry.with_columns(heat_right=filled(telemetry.height, 30))
    tables["maintenance"] = tables["maintenance"].with_columns(load=filled(tables["maintenance"].height, 50))
    data = write(tmp_path / "data", TOML, **tables)
    run("train", data, "--out", tmp_path / "model", "--quick")
    report = report_on(data, tmp_path / "model", tmp_path / "report")
    spikes = {found["column"]: found["feature"] for found in report["findings"] if found["kind"] == "spike"}
    assert spikes == {"heat_right": "hottest", "load": "load"}
    assert report["features"]["last_component"]["counts"].keys() == {"bearing"}

    asked = ("explain", data, "--model", tmp_path / "model", "--wagon", "W0001", "--json")
    reasons = {reason["feature"]: reason for reason in json.loads(run(*asked))["reasons"]}
    assert reasons["hottest"]["readings"] == ["heat_left"]
    supposed = json.loads(run(*asked, "--set", "hottest=90"))["reasons"]
    assert {reason["feature"]: reason["value"] for reason in supposed}["margin"] == 5
