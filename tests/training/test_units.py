"""Training on a simulated history in which the bearings' feed changes to Fahrenheit."""

import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from tests.shares.cutting import in_shares
from tests.training.fleets import run
from wagonwatch.adapters.files.data_folder import open_timeline
from wagonwatch.adapters.model_folder import load_model
from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.local.simulator import write_simulation
from wagonwatch.offline.units import find_changes

BEARING = "bearing_temp_c"
CHANGE = "2025-09-01"
AT = ("--at", "2025-08-20", "--at", "2025-09-03", "--at", "2025-12-15")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    write_simulation(folder, wagons=120, days=240, seed=4)
    return folder


def changed(plain, folder, one_in=1, since="2000"):
    """With one wagon in so many in Fahrenheit from `CHANGE`, and no telemetry before `since`."""
    folder.mkdir()
    for path in plain.glob("*.*"):
        (folder / path.name).write_bytes(path.read_bytes())
    rows = pl.read_csv(plain / "telemetry.csv", infer_schema=False)
    heat = pl.col(BEARING).cast(pl.Float64)
    follows = (pl.col("time") >= CHANGE) & (pl.col("wagon_id").rank("dense") % one_in == 0)
    rows = rows.with_columns(pl.when(follows).then(heat * 1.8 + 32).otherwise(heat).alias(BEARING))
    rows.filter(pl.col("time") >= since).write_csv(folder / "telemetry.csv")
    return folder


def table(command, data, out, *options):
    run(command, data, *AT, "--out", out, *options)
    return out.read_bytes()


def raised(data, model, out):
    run("replay", data, "--model", model, "--from", "2025-12-01", "--out", out)
    messages = map(json.loads, out.read_text().splitlines())
    return {(own["subject"], own["time"]) for own in messages if own["type"].endswith(".raised")}


@pytest.mark.parametrize("one_in", [1, 5])
def test_features_are_those_of_the_unchanged_history_also_in_shares(plain, tmp_path, one_in):
    data = changed(plain, tmp_path / "data", one_in)
    expected = table("features", plain, tmp_path / "plain.csv")
    assert table("features", data, tmp_path / "whole.csv") == expected
    with in_shares(6000):
        assert table("features", data, tmp_path / "shares.csv") == expected


def test_a_load_that_swings_tenfold_is_no_change_of_unit(tmp_path):
    fleet = parse_fleet('[features]\nload = { type = "last", reading = "load_t" }')
    rows = [
        {
            "wagon_id": f"W{wagon}",
            "time": datetime(2025, 1, 1, wagon, tzinfo=UTC) + timedelta(days=day),
            "load_t": (6 + wagon / 10) * (10 if day // 4 % 2 else 1),
        }
        for day in range(200)
        for wagon in range(20)
    ]
    pl.DataFrame(rows).write_csv(tmp_path / "telemetry.csv")
    timelines = open_timeline(tmp_path, fleet)
    assert (timelines.events, find_changes(fleet, timelines)) == (len(rows), ())


def test_loading_is_no_change_of_unit_though_a_wagon_is_overloaded(tmp_path):
    def load(wagon, day):
        if day // 4 % 2 == 0:
            return 6 + wagon / 20
        return 80 if day > 60 and wagon == 0 else 60 + wagon / 2

    start = datetime(2025, 1, 1, tzinfo=UTC)
    rows = [
        {"wagon_id": f"W{wagon}", "time": start + timedelta(day, hours=wagon), "load_t": load(wagon, day)}
        for day in range(72)
        for wagon in range(20)
    ]
    pl.DataFrame(rows).write_csv(tmp_path / "telemetry.csv")
    (tmp_path / "fleet.toml").write_text(
        '[features]\nload = { type = "last", reading = "load_t" }\n[rules.heavy]\nwhen = "load >= 75"\n'
    )
    fleet = parse_fleet((tmp_path / "fleet.toml").read_text())
    assert find_changes(fleet, open_timeline(tmp_path, fleet)) == ()

    model = tmp_path / "model"
    run("train", tmp_path, "--kind", "rules", "--until", "2025-02-20", "--out", model)
    assert load_model(model).card.feeds["load_t"].swing == pytest.approx((-8.1, 79.3), abs=0.1)
    out = tmp_path / "messages.jsonl"
    run("replay", tmp_path, "--model", model, "--from", "2025-02-20", "--out", out)
    first, *later = (json.loads(line) for line in out.read_text().splitlines())
    assert (first["subject"], first["data"]["status"]) == ("W0", "open")
    assert not any(message["data"].get("unit_change") for message in later)


def test_the_model_is_in_the_original_unit_and_converts_what_the_feed_now_sends(plain, tmp_path):
    data = changed(plain, tmp_path / "data")
    model = tmp_path / "model"
    printed = " ".join(run("train", data, "--quick", "--out", model).split())
    assert f"{BEARING} changed its unit to °F on {CHANGE} across the fleet" in printed
    card = load_model(model).card
    assert card.feeds[BEARING].high < 120
    assert datetime.fromtimestamp(card.units[0].changes[0].since / 1e6, UTC).date().isoformat() == CHANGE

    expected = raised(plain, model, tmp_path / "plain.jsonl")
    assert expected
    assert raised(data, model, tmp_path / "changed.jsonl") == expected
    recent = changed(plain, tmp_path / "recent", since="2025-10-01")
    recent_plain = changed(plain, tmp_path / "recent-plain", one_in=1000, since="2025-10-01")
    assert raised(recent, model, tmp_path / "a.jsonl") == raised(recent_plain, model, tmp_path / "b.jsonl")
    scores = table("score", recent_plain, tmp_path / "a.csv", "--model", model)
    assert table("score", recent, tmp_path / "b.csv", "--model", model) == scores


def test_a_fleet_file_that_names_the_new_unit_gets_a_model_in_it(plain, tmp_path):
    data = changed(plain, tmp_path / "data")
    text = (data / "fleet.toml").read_text()
    (data / "fleet.toml").write_text(text.replace('"°C"', '"°F"').replace(">= 90", ">= 194"))
    model = tmp_path / "model"
    assert "read in °F" in " ".join(run("train", data, "--kind", "rules", "--out", model).split())
    assert load_model(model).card.feeds[BEARING].low > 60
    run("train", plain, "--kind", "rules", "--out", tmp_path / "celsius")
    expected = raised(plain, tmp_path / "celsius", tmp_path / "a.jsonl")
    assert expected
    assert raised(data, model, tmp_path / "b.jsonl") == expected
