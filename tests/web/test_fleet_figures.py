"""The model and fleet pages, on a fleet in which few wagons have sensors."""

import shutil
from types import SimpleNamespace
from uuid import uuid4

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from tests.harness import Site
from tests.report.browser import overprinted
from tests.web.fleets import drain, produce
from tests.web.stage import as_judged, eventually, serve
from wagonwatch.adapters.files import read_fleet
from wagonwatch.adapters.files.data_folder import open_timeline
from wagonwatch.adapters.model_folder import open_background, read_files, write_model
from wagonwatch.core.alerts.wording import Wording
from wagonwatch.core.model.card import InputProfile
from wagonwatch.core.spelling import category_key
from wagonwatch.local.services import prepare
from wagonwatch.offline.training.pipeline import train
from wagonwatch.web.api.drift import _measure, compare
from wagonwatch.web.services.sample import Sampling

READINGS = ["wheel_impact_kn", "bearing_temp_c", "brake_pressure_bar", "shocks"]
IN_OTHER_UNITS = {
    "bearing_temp_max_7d",
    "brake_pressure_mean_7d",
    "brake_pressure_min_7d",
    "brake_pressure_last",
}
DEPOTS = [f"Depot {number}" for number in range(1, 41)]


def drift(api):
    return {row["feature"]: row for row in api.get("/api/model/drift?fresh=true").json()["features"]}


@pytest.fixture(scope="module")
def fleet(kafka, redis_server, simulated, tmp_path_factory):
    """Sensors are on 15% of 300 wagons, and have changed their units. Then 2,400 wagons join the fleet."""
    root = tmp_path_factory.mktemp("sparse")
    data = shutil.copytree(simulated.data, root / "data")
    (data / "fleet.toml").write_text((data / "fleet.toml").read_text().replace('"evn"', '"text"'))
    telemetry = pl.read_csv(data / "telemetry.csv", infer_schema=False)
    fitted = telemetry.drop_nulls("bearing_temp_c")["wagon_id"].unique().sort()[:45]
    is_fitted = pl.col("wagon_id").is_in(fitted.implode())
    telemetry = telemetry.with_columns(pl.when(is_fitted).then(pl.col(READINGS).cast(float)))
    telemetry.write_csv(data / "telemetry.csv")
    config, text = read_fleet(data)
    write_model(train(config, text, open_timeline(data, config), quick=True), root / "model")

    with Site(prepare(kafka, redis_server, f"web-{uuid4().hex[:12]}"), root) as site:
        site.run("backfill", data, "--model", root / "model")
        site.worker(root / "model")
        with serve(site) as api:
            drain(site)
            before = drift(api)
            telemetry.with_columns(
                pl.col("brake_pressure_bar") * 14.504, pl.col("bearing_temp_c") * 1.8 + 32
            ).write_csv(data / "telemetry.csv")
            site.run("backfill", data, "--model", root / "model")
            drain(site)
            after = drift(api)
            joined = [
                {"wagon_id": f"new {n}", "time": simulated.end, "attributes": attributes(n)}
                for n in range(2400)
            ]
            produce(site.settings, site.settings.names.wagons, joined)
            drain(site)
            yield SimpleNamespace(site=site, api=api, before=before, after=after, end=simulated.end)


def attributes(number):
    return {"depot": DEPOTS[number % 40], "built": f"{1970 + number % 40}-01-01", "axle_load_t": number % 20}


def test_a_change_of_unit_on_a_rare_sensor_is_drift_and_nothing_else_is(fleet):
    assert fleet.before["brake_pressure_last"]["live_missing"] == pytest.approx(0.85, abs=0.03)
    assert {fleet.before[name]["verdict"] for name in IN_OTHER_UNITS} == {"steady"}
    assert {fleet.after[name]["verdict"] for name in IN_OTHER_UNITS} == {"values"}
    assert fleet.after["brake_pressure_last"]["input_distance"] == 1
    unchanged = [name for name in fleet.before if not name.startswith(("bearing_temp", "brake_pressure"))]
    for name in unchanged:
        assert fleet.after[name]["verdict"] == fleet.before[name]["verdict"], name


def test_an_input_whose_contribution_alone_has_moved_has_not_drifted(simulated):
    model = simulated.load()
    training = open_background(read_files(simulated.model), model)
    values = training.copy()
    changed = model.fleet.feature_names.index("bearing_temp_max_7d")
    values[:, changed] = values[:, changed] * 1.8 + 32
    contributions = model.explain(values)
    # As an interaction with the changed input would. A trained model has one only by chance.
    contributions[:, model.fleet.feature_names.index("km_since_bearing_work")] += 1
    sample = SimpleNamespace(
        live=SimpleNamespace(background=training),
        runtime=SimpleNamespace(model=model),
        states=SimpleNamespace(categories={}),
        about=Sampling(wagons=len(values), fleet=len(values), drawn_at=simulated.end),
        slots=range(len(values)),
        values=values,
        contributions=contributions,
    )
    drifted, *others = _measure(sample, Wording(model)).features
    assert (drifted.feature, drifted.drifted) == ("bearing_temp_max_7d", True)
    assert max(row.contribution_distance for row in others) > 0.2
    assert not any(row.drifted for row in others)


@pytest.mark.parametrize(
    ("fitted", "fitted_now", "factor", "verdict"),
    [
        (0.15, 0.15, 1, "steady"),
        (0.15, 0.15, 14.5, "values"),
        (0.15, 0.15, 1.1, "values"),
        (0.15, 0, 1, "missing"),
        (1, 0.7, 1, "missing"),
        (0.01, 0.01, 1, "too_few"),
        (0.01, 0.01, 14.5, "values"),
    ],
)
def test_values_and_their_coverage_are_judged_apart(fitted, fitted_now, factor, verdict):
    chance = np.random.default_rng(0)

    def column(rows, share):
        return np.where(np.arange(rows) < share * rows, chance.normal(5, 0.2, rows), np.nan)

    profile = InputProfile(missing_share=1 - fitted, low=3, median=5, high=7)
    assert compare(column(200, fitted), column(2000, fitted_now) * factor, profile, False).verdict == verdict


def test_many_small_categories_that_are_all_renamed_have_drifted():
    old = np.array(list(map(category_key, DEPOTS)))
    new = np.array([category_key(f"{name} yard") for name in DEPOTS])
    profile = InputProfile(missing_share=0, categories=DEPOTS)
    assert compare(np.tile(old, 5), np.tile(old, 50), profile, True).verdict == "steady"
    assert compare(np.tile(old, 5), np.tile(new, 50), profile, True) == (1, "values")


def test_above_the_samples_size_a_cohorts_figures_are_those_of_the_export(fleet):
    fleet.site.run("export", "--out", fleet.site.folder / "export.parquet")
    exported = as_judged(fleet.site, fleet.api, pl.read_parquet(fleet.site.folder / "export.parquet"))
    raise_at = fleet.api.get("/api/model").json()["thresholds"]["raise_at"]
    whole = fleet.api.get("/api/fleet?fresh=true").json()
    assert whole["sample"]["wagons"] < whole["wagons"] == exported.height == 2700
    assert whole["expected_failures"] == pytest.approx(exported["risk"].sum())
    listed = {cohort["value"]: cohort for cohort in whole["cohorts"]["depot"]}
    assert {value: cohort["wagons"] for value, cohort in listed.items()} == dict(
        exported["depot"].value_counts().iter_rows()
    )
    for depot in ("Woippy", "Depot 40"):
        rows = exported.filter(depot=depot)
        found = fleet.api.get("/api/fleet", params={"cohort": f"depot:{depot}"}).json()
        assert found["wagons"] == found["sampled"] == sum(found["distribution"]["wagons"]) == rows.height
        assert found["expected_failures"] == pytest.approx(rows["risk"].sum())
        assert found["distribution"]["over_threshold"] == (rows["risk"] >= raise_at).sum()
        assert listed[depot]["mean_risk"] == pytest.approx(rows["risk"].mean())
        top = found["importance"][0]
        assert top["mean_absolute"] == pytest.approx(rows[f"shap_{top['feature']}"].abs().mean())


def test_a_wagon_that_moves_is_counted_at_its_new_depot(fleet):
    def wagons():
        return fleet.api.get("/api/fleet", params={"cohort": "depot:Moved: here"}).json()["wagons"]

    assert wagons() == 0
    moved = {"wagon_id": "new 0", "time": "2026-01-01T01:00:00Z", "attributes": {"depot": "Moved: here"}}
    produce(fleet.site.settings, fleet.site.settings.names.wagons, [moved])
    assert eventually(wagons) == 1


def test_every_depot_is_offered_and_a_bookmark_shows_what_it_names(page, fleet):
    fleet.api.get("/api/fleet?fresh=true")
    picker = page.get_by_role("combobox", name="Cohort")
    page.goto(f"{fleet.api.base_url}/#/fleet?cohort=depot:Depot+39")
    expect(picker).to_have_value("depot:Depot 39")
    expect(page.locator(".tile strong").first).to_have_text("60")
    offered = picker.locator("option", has_text="Home depot: Depot").all_inner_texts()
    assert offered == [f"Home depot: {name}" for name in DEPOTS]

    page.goto(f"{fleet.api.base_url}/#/fleet?cohort=depot:Closed")
    expect(page.get_by_text("No wagon in service is in this cohort")).to_be_visible()
    expect(picker).to_have_value("depot:Closed")
    for stale in ("region:North", "nonsense"):
        page.goto(f"{fleet.api.base_url}/#/fleet?cohort={stale}")
        expect(page.locator(".tile strong").first).to_have_text("2,700")
        expect(page.get_by_text("The link names a cohort that this fleet does not have")).to_be_visible()


def test_on_a_phone_and_in_french_the_pages_fit_and_nothing_overprints(browser, fleet):
    with browser.new_context(locale="fr-FR", viewport={"width": 360, "height": 740}) as context:
        page = context.new_page()
        page.goto(f"{fleet.api.base_url}/#/model")
        expect(page.locator(".drift tbody tr", has_text="pression").first).to_contain_text("A dérivé")
        expect(page.locator(".chart")).to_contain_text("Risque prévu")
        expect(page.locator(".about")).to_contain_text("un passage en atelier (1 500)")
        assert overprinted(page, ".drift tbody") == []
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.goto(f"{fleet.api.base_url}/#/fleet")
        expect(page.locator(".chart").last).to_contain_text("valeur haute")
        expect(page.locator(".chart").nth(1)).to_contain_text("depuis")
        assert overprinted(page, ".chart, .stacked tbody") == []
        lefts = page.locator(".chart text").evaluate_all(
            "(all) => all.map((t) => t.getBoundingClientRect().left)"
        )
        assert min(lefts) >= page.locator(".chart").first.bounding_box()["x"]
        assert page.evaluate("document.documentElement.scrollWidth") == 360
