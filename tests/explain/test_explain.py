"""`explain`, and its Python form."""

import json
from itertools import permutations

import matplotlib
import numpy as np
import polars as pl
import pytest
import shap
from scipy.special import expit

import wagonwatch
from tests.report import fleets
from tests.report.browser import chart_texts, opened
from tests.report.fleets import HOSTILE_CATEGORY, HOSTILE_LABEL, HOSTILE_NAME, run
from wagonwatch.offline.insight.local import lime

AT = "2025-11-01"
METHODS = ["treeshap", "kernel", "lime"]


@pytest.fixture(scope="module")
def scores(simulated, tmp_path_factory):
    out = tmp_path_factory.mktemp("scores") / "scores.parquet"
    run("score", simulated.data, "--model", simulated.model, "--at", AT, "--out", out)
    return pl.read_parquet(out)


@pytest.fixture(scope="module")
def worst(scores):
    return scores.sort("risk").row(-1, named=True)


@pytest.fixture(scope="module", params=["lightgbm", "ebm"])
def small(request, simulated, tmp_path_factory):
    """A data folder and a model of three features."""
    root = tmp_path_factory.mktemp("small")
    data = fleets.hostile_fleet(simulated.data, root / "data")
    run("train", data, "--out", root / "model", "--quick", "--kind", request.param)
    return data, root / "model"


def explained(data, model, wagon, *options):
    return json.loads(
        run("explain", data, "--model", model, "--wagon", wagon, "--at", AT, "--json", *options)
    )


def test_it_gives_what_score_gives_however_the_number_is_typed(simulated, worst):
    typed = f"{worst['wagon_id'][:2]} {worst['wagon_id'][2:11]}-{worst['wagon_id'][11]}"
    found = explained(simulated.data, simulated.model, typed)
    assert found["risk"] == worst["risk"]
    for reason in found["reasons"]:
        assert (reason["value"], reason["contribution"]) == (
            worst[reason["feature"]],
            worst[f"shap_{reason['feature']}"],
        )
    assert 100 * found["base_risk"] + sum(r["points"] for r in found["reasons"]) == pytest.approx(
        100 * found["risk"]
    )


def test_the_table_adds_up(simulated, worst):
    text = run(
        "explain",
        simulated.data,
        "--model",
        simulated.model,
        "--wagon",
        worst["wagon_id"],
        "--at",
        AT,
        "--top",
        4,
    )
    *parts, risk = (
        float(line.split()[-1].replace("−", "-").rstrip("%"))
        for line in text.split("\n\n")[1].splitlines()[1:]
    )
    assert len(parts) == 6
    assert sum(parts) == pytest.approx(risk, abs=0.15)
    assert risk == round(100 * worst["risk"], 1)


def test_kernel_starts_at_the_fleets_risk_and_keeps_every_feature(simulated, worst):
    np.random.seed(5)
    found = explained(simulated.data, simulated.model, worst["wagon_id"], "--method", "kernel")
    assert np.random.random() == np.random.RandomState(5).random()
    assert found["base_risk"] == pytest.approx(found["fleet_risk"], rel=0.01)
    assert found["base_risk"] + sum(r["contribution"] for r in found["reasons"]) == pytest.approx(
        worst["risk"]
    )
    assert sum(reason["points"] != 0 for reason in found["reasons"]) > 15


def test_kernel_equals_brute_force_with_a_missing_value_and_an_unseen_category(small, worst):
    changes = {"code_cs": "CS9", "wheel_impact_max_7d": None}
    found = wagonwatch.explain(*small, wagons=worst["wagon_id"], at=AT, method="kernel", changes=changes)
    true = np.zeros(3)
    for order in permutations(range(3)):
        rows = found.background.copy()
        for j in order:
            before = found.model.risk(rows).mean()
            rows[:, j] = found.rows.values[0, j]
            true[j] += (found.model.risk(rows).mean() - before) / 6
    np.testing.assert_allclose(found.points[0], 100 * true, atol=1e-8)


def test_lime_recovers_a_sum_of_steps_and_admits_a_poor_fit():
    background = np.random.default_rng(0).choice([0, 1, np.nan], (200, 4))
    row = np.array([1, np.nan, 0, 1])
    good = lime(lambda rows: 0.5 + 2 * (rows[:, 0] == 1) - np.isnan(rows[:, 1]), row, background)
    first, second = 2 * (background[:, 0] != 1).mean(), -np.isfinite(background[:, 1]).mean()
    expected = [1.5 - first - second, first, second, 0, 0, 1]
    np.testing.assert_allclose([good.base, *good.effects, good.fit], expected, atol=1e-4)
    assert lime(lambda rows: np.nansum(rows, axis=1) % 2, np.tile(row, 5), np.tile(background, 5)).fit < 0.2


@pytest.mark.parametrize("method", METHODS)
def test_a_what_if_is_scored_by_the_model(small, worst, method):
    options = [
        "--method",
        method,
        "--set",
        "code_cs=CS9",
        "--set",
        "wheel_impact_max_7d=",
        "--set",
        f"{HOSTILE_NAME}=0",
    ]
    found = explained(*small, worst["wagon_id"], *options)
    actual = wagonwatch.explain(*small, wagons=worst["wagon_id"], at=AT)
    assert found["actual_risk"] == actual.risk[0]
    assert found["risk"] == actual.model.risk(np.array([[np.nan, np.nan, 0]]))[0] != actual.risk[0]
    assert found["changes"] == {"code_cs": "CS9", "wheel_impact_max_7d": None, HOSTILE_NAME: 0}
    assert any("CS9 was never seen in training" in note for note in found["notes"])
    assert found.get("local_risk", found["risk"]) == pytest.approx(
        found["base_risk"] + sum(r["points"] for r in found["reasons"]) / 100
    )
    assert found["reasons"][[r["feature"] for r in found["reasons"]].index(HOSTILE_NAME)]["points"] < 0


@pytest.mark.parametrize("small", ["ebm"], indirect=True)
def test_the_plots_show_hostile_text_as_text(small, worst, tmp_path):
    options = ["--method", "lime", "--set", f"code_cs={HOSTILE_CATEGORY}", "--out", tmp_path / "wagon.html"]
    found = explained(*small, worst["wagon_id"], *options)
    with opened(tmp_path / "wagon.html") as page:
        texts = chart_texts(page)
        assert {
            f"this wagon {found['risk']:.1%}",
            f"fleet {found['fleet_risk']:.1%}",
            HOSTILE_CATEGORY,
        } <= set(texts)
        assert any(HOSTILE_LABEL in text for text in texts)
        assert page.locator("main :is(img, a, script)").count() == 0


def test_shaps_own_plots_take_the_conversion(simulated, scores):
    matplotlib.use("agg")
    found = wagonwatch.explain(simulated.data, simulated.model, at=AT)
    assert found.wagon_ids == scores["wagon_id"].to_list()
    converted, risks = found.to_shap(), found.to_shap(probability=True)
    np.testing.assert_allclose(expit(converted.base_values + converted.values.sum(axis=1)), scores["risk"])
    np.testing.assert_allclose(risks.base_values + risks.values.sum(axis=1), scores["risk"])
    assert converted[:, "depot"].display_data.tolist() == scores["depot"].to_list()
    for plot, given in (
        (shap.plots.waterfall, risks[0]),
        (shap.plots.beeswarm, converted),
        (shap.plots.bar, converted),
        (shap.plots.scatter, converted[:, "shocks_7d"]),
        (shap.plots.scatter, converted[:, "code_cs"]),
    ):
        plot(given, show=False)
        assert matplotlib.pyplot.gcf().axes[0].has_data()
        matplotlib.pyplot.close("all")
    assert "depot" in shap.plots.force(risks[0]).html()


def test_wagons_come_in_the_order_asked(simulated, scores):
    some = scores[[9, 2, 9]]
    found = wagonwatch.explain(simulated.data, simulated.model, wagons=some["wagon_id"].to_list(), at=AT)
    assert found.risk.tolist() == some["risk"].to_list()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--wagon", "123"], "not a European vehicle number"),
        (["--wagon", "000000000000"], "has no wagon 000000000000"),
        (["--at", "1950-01-01"], "was not in service"),
        (["--set", "agee=1"], "Did you mean age?"),
        (["--set", "age=old"], "takes a number"),
        (["--set", "age=inf"], "takes a number"),
        (["--set", "age"], "FEATURE=VALUE"),
        (["--out", "plot.png"], "end the name in .html"),
    ],
)
def test_mistakes_are_named(simulated, worst, options, message):
    given = ["--model", simulated.model, "--wagon", worst["wagon_id"], *options]
    assert message in run("explain", simulated.data, *given, fails=True)
