"""Each mistake in fleet.toml names the key and the remedy, and the reference page names each key."""

import re
from itertools import chain

import pytest
from pydantic import BaseModel

from tests.features.paths import fleet_toml
from tests.public_data import ROOT
from wagonwatch.core.config.fleet import FleetConfig, WorkOrder, parse_fleet
from wagonwatch.core.errors import UserError
from wagonwatch.core.features.catalogue import FEATURE_TYPES
from wagonwatch.core.state.layout import Layout

MONTH = '\nfeatures.month.type = "month"\n'


def feature(keys):
    return f"features.a = {{ {keys} }}"


def mean(keys):
    return feature(f'type = "mean", reading = "heat", {keys}')


def many(count, keys):
    return "\n".join(f"features.a{i} = {{ {keys.replace('#', str(i))} }}" for i in range(count))


@pytest.mark.parametrize(
    ("mistake", "key", "remedy"),
    [
        ("features.a = 3", "features.a.type", "Use one of: attribute, age"),
        (feature('type = "days_sinse"'), "features.a.type", "Did you mean days_since?"),
        (feature('type = "avg"'), "features.a.type", "Did you mean mean?"),
        (feature('type = "km"'), "features.a.days", "Give a number of days"),
        (feature('type = "last"'), "features.a.reading", "Give the name of a telemetry column"),
        (feature('type = "attribute"'), "features.a.attribute", "Give the name of a register column"),
        (
            feature('type = "days_since", kind = ["fix"]'),
            "features.a.kind",
            "'repair', 'defect' or 'failure'",
        ),
        (mean("day = 7"), "features.a.day", "Did you mean days?"),
        (mean("days = 0"), "features.a.days", "greater than or equal to 0.001"),
        (mean('days = "7d"'), "features.a.days", "a number of days, such as 30"),
        (mean('days = 7, kind = "repair"'), "features.a.kind", "Use one of: type, label"),
        (mean('days = 7, label = { de = "Hitze" }'), "features.a.label", '{ en = "…", fr = "…" }'),
        (mean('days = 7, direction = "+"'), "features.a.direction", "'up' or 'down'"),
        ('features.7.type = "count"', "features.7.days", "Give a number of days"),
        (
            'features.risk.type = "month"',
            "features",
            "'risk' clashes with a column of the score table; rename",
        ),
        ('features.shap_month.type = "month"', "features", "rename the feature"),
        pytest.param(many(64, 'type = "days_since", code = "#"'), "features", "at most 63", id="filters"),
        pytest.param(many(257, 'type = "last", reading = "r#"'), "features", "at most 256", id="readings"),
        pytest.param(many(1000, 'type = "month"'), "features", "at most 1000", id="features"),
        ('bucket = "1h"', "bucket", "Move it under [fleet]"),
        ("alert.raise_at = 0.3", "alert", "Did you mean alerts?"),
        ("fleet = 3", "fleet", "must be a table"),
        ('fleet.bucket = "1w"', "fleet.bucket", "'1d' or '1h'"),
        ('fleet.timezone = "CEST"', "fleet.timezone", '"Europe/Paris"'),
        ("fleet.max_km_per_day = inf", "fleet.max_km_per_day", "less than"),
        ('fleet.attributes = "owner"', "fleet.attributes", "Write it as ['owner']"),
        ("label.horizon = 30", "label.horizon", "Did you mean horizon_days?"),
        ("label.horizon_days = 0", "label.horizon_days", "greater than 0"),
        ("alerts.raise_at = 30", "alerts.raise_at", "less than 1"),
        ("alerts = { raise_at = 0.1, clear_at = 0.2 }", "alerts", "clear_at must not be above raise_at"),
        ("alerts = { raise_at = 0.3, critical_at = 0.2 }", "alerts", "critical_at must not be below"),
        ("alerts.clear_at = 0.2", "alerts", "give raise_at too"),
        ("alerts.miss_cost = 900", "alerts", "give both miss_cost and visit_cost"),
        ('training.every = "1w"', "training.every", '"7d"'),
        ("training.active_days = inf", "training.active_days", "less than"),
        ("quality.stale_days = -1", "quality.stale_days", "greater than"),
        ('work_orders.brake.cost = "dear"', "work_orders.brake.cost", "a number"),
        ("work_orders.label.cots = 3", "work_orders.label.cots", "Did you mean cost?"),
        ('files.separator = "tab"', "files.separator", r'"\t" for a tab'),
        ('files.telemetry.fiel = "a.csv"', "files.telemetry.fiel", "Did you mean file?"),
        ("files.telemetry.columns.time = []", "files.telemetry.columns.time", "give either a path"),
    ],
)
def test_a_mistake_names_its_key_and_the_remedy(mistake, key, remedy):
    with pytest.raises(UserError, match=f"^fleet.toml: {re.escape(key)}: .*{re.escape(remedy)}"):
        _ = parse_fleet(mistake + MONTH).layout


@pytest.mark.parametrize(
    ("text", "message"),
    [("[fleet]\nbucket = 1h", "not valid TOML.*line 2"), ("[fleet]", r"\[features\.age\]")],
)
def test_a_file_that_is_no_fleet(text, message):
    with pytest.raises(UserError, match=message):
        parse_fleet(text)


def test_a_byte_order_mark_is_no_mistake():
    assert parse_fleet("\ufeff" + MONTH).feature_names == ["month"]


def test_the_reference_names_every_key_and_its_example_is_valid():
    page = (ROOT / "docs/fleet-toml.md").read_text()
    parts = [field.annotation for name, field in FleetConfig.model_fields.items() if name != "files"]
    sections = [part for part in parts if isinstance(part, type) and issubclass(part, BaseModel)]
    keys = {
        key
        for section in (*sections, WorkOrder, *chain(*FEATURE_TYPES.values()))
        for key in section.model_fields
    }
    assert {key for key in keys if f"`{key}`" not in page} == set()
    assert {name for name in FEATURE_TYPES if f"`{name}`" not in page} == set()
    assert parse_fleet(re.findall(r"```toml\n(.*?)```", page, re.DOTALL)[0]).work_orders


HELD = parse_fleet(fleet_toml()).layout


@pytest.mark.parametrize(
    "wanted",
    [
        mean("days = 30"),
        feature('type = "std", reading = "HEAT", days = 14'),
        feature('type = "last", reading = "shock"'),
        feature('type = "count", kind = ["failure"], days = 366'),
        feature('type = "days_since", kind = ["repair", "preventive"]'),
        feature('type = "km", days = 366'),
        feature('type = "days_silent", reading = "odometer_km"'),
        'fleet.attributes = ["owner"]' + MONTH,
    ],
)
def test_a_layout_serves_other_features_of_the_same_facts(wanted):
    assert HELD.lacks(parse_fleet(wanted).layout) == []


@pytest.mark.parametrize(
    ("wanted", "gap"),
    [
        ('fleet.bucket = "1h"' + MONTH, "fleet.bucket = '1h' (the state has '1d')"),
        ('fleet.id_format = "evn"' + MONTH, "fleet.id_format = 'evn'"),
        ('fleet.timezone = "Europe/Paris"' + MONTH, "fleet.timezone = 'Europe/Paris'"),
        ("fleet.max_km_per_day = 900" + MONTH, "fleet.max_km_per_day = 900"),
        (feature('type = "attribute", attribute = "depot"'), "the attribute depot as a number"),
        (feature('type = "attribute", attribute = "tare", categorical = true'), "tare as a category"),
        (feature('type = "last", reading = "pressure"'), "the reading pressure"),
        (mean("days = 31"), "31 days of heat (the state has 30)"),
        (feature('type = "max", reading = "load", days = 1'), "1 days of load"),
        (feature('type = "std", reading = "shock", days = 7'), "the spread or slope of shock"),
        (feature('type = "days_since", kind = ["defect"]'), "maintenance with kind defect"),
        (feature('type = "km_since", kind = ["failure"]'), "maintenance with kind failure"),
        (feature('type = "count", kind = ["repair"], days = 400'), "maintenance with kind repair"),
        (feature('type = "km", days = 400'), "400 days of distances"),
    ],
)
def test_a_layout_says_what_it_lacks(wanted, gap):
    (found,) = HELD.lacks(parse_fleet(wanted).layout)
    assert gap in found


def test_a_layout_without_distances_lacks_them():
    distances = parse_fleet(feature('type = "km", days = 7')).layout
    assert parse_fleet(MONTH).layout.lacks(distances) == ["366 days of distances"]


def test_a_stored_layout_comes_back_the_same():
    assert Layout.model_validate_json(HELD.model_dump_json()) == HELD
