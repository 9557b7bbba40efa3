"""`retrain`, on a simulated fleet whose wear changes and on its steady twin."""

import asyncio
import json
from datetime import datetime

import pytest
from click.testing import CliRunner

from tests.report.fleets import copy_fleet, run
from wagonwatch.adapters.model_folder import load_model
from wagonwatch.admin import rollout
from wagonwatch.cli import main
from wagonwatch.core.times import NEVER, parse_time
from wagonwatch.local.services import environment
from wagonwatch.local.simulator import write_simulation
from wagonwatch.offline.retrain import run as retraining
from wagonwatch.offline.training.pipeline import train

CHANGE = "2025-05-01"
FEATURES = ["depot", "km_since_wheelset_work", "km_since_bearing_work", "days_since_last_interv"]
NEW_FEATURE = {"shocks_max_90d": {"type": "max", "reading": "shocks", "days": 90}}


def edit_fleet(data, old, new):
    fleet = data / "fleet.toml"
    fleet.write_text(fleet.read_text().replace(old, new))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The two fleets are one until the change, so the model `live` is that of both."""
    root = tmp_path_factory.mktemp("retrain")
    for name, change in (("steady", None), ("changing", datetime.fromisoformat(CHANGE))):
        write_simulation(root / "simulated", wagons=300, days=360, seed=1, wear_change=change)
        data = copy_fleet(root / "simulated", root / name, FEATURES)
        edit_fleet(data, "[alerts]", '[training]\nevery = "7d"\n\n[alerts]')
    run("train", root / "steady", "--out", root / "live", "--until", CHANGE, "--quick")
    return root


@pytest.fixture
def live_id(root, settings, monkeypatch):
    """The id of the model that is live on the servers, which the environment names."""
    for name, value in environment(settings).items():
        monkeypatch.setenv(name, value)
    run("backfill", root / "steady", "--model", root / "live", "--until", CHANGE)
    return load_model(root / "live").model_id


def retrain(data, out, *options):
    return json.loads(run("retrain", data, "--out", out, "--quick", "--json", *options))


def changes():
    return [(one["model_id"], one["by"]) for one in json.loads(run("model", "list", "--json"))["changes"]]


def test_a_steady_fleet_keeps_its_model_and_a_changing_one_gets_another(root, live_id, tmp_path):
    steady = retrain(root / "steady", tmp_path / "model", "--promote")
    assert (steady["verdict"], steady["promoted"]) == ("no_clear_difference", False)
    assert changes() == [(live_id, "backfill")]

    # Its new feature needs state that the workers lack.
    data = copy_fleet(root / "changing", tmp_path / "data", add=NEW_FEATURE)
    found = retrain(data, tmp_path / "model", "--promote")
    assert (found["verdict"], found["promoted"]) == ("better", True)
    assert changes() == [(load_model(tmp_path / "model").model_id, "retrain"), (live_id, "backfill")]
    run("model", "export", "--out", tmp_path / "live")
    run("train", data, "--out", tmp_path / "again", "--quick", "--until", found["judged"]["from"])
    assert {load_model(tmp_path / name).model_id for name in ("live", "again")} == {found["challenger_id"]}
    assert found["judged"]["from"] > CHANGE
    assert found["judged"]["measures"]["calibration"]["live"]["high"] < 0.7
    assert found["shift"]["rising"] > found["shift"]["falling"]


def test_the_recent_past_alone_is_tried_when_the_whole_history_is_no_better(root, tmp_path, monkeypatch):
    def old_news(*arguments, until=None, since=NEVER, **options):
        """As if the years before the change had drowned it."""
        return train(
            *arguments, until=parse_time(CHANGE) if since == NEVER else until, since=since, **options
        )

    monkeypatch.setattr(retraining, "train", old_news)
    found = retrain(root / "changing", tmp_path / "model", "--against", root / "live")
    judged = found["judged"]
    assert (found["verdict"], judged["learnt_from"][:7]) == ("better", "2025-03")
    assert judged["confidence"] == 0.99
    assert "99% margin" in found["reason"]
    period = ["--from", judged["learnt_from"], "--until", judged["from"]]
    run("train", root / "changing", "--out", tmp_path / "again", "--quick", *period)
    again = load_model(tmp_path / "again")
    assert again.model_id == found["challenger_id"]
    assert again.card.trained_on.start >= judged["learnt_from"]


def test_a_few_unseen_days_are_too_little_to_tell(root, live_id, tmp_path):
    text = run(
        "retrain", root / "changing", "--out", tmp_path, "--quick", "--promote", "--until", "2025-05-20"
    )
    assert "There is too little to tell" in text
    assert f"Wrote model {load_model(tmp_path).model_id}" in text
    assert changes() == [(live_id, "backfill")]


def test_a_model_that_someone_else_promoted_meanwhile_stays(root, live_id, settings, tmp_path, monkeypatch):
    run("train", root / "steady", "--kind", "rules", "--out", tmp_path / "theirs")
    judge = retraining.retrain

    def overtaken(*arguments, **options):
        asyncio.run(rollout.promote(settings, tmp_path / "theirs", lambda _preview: True))
        return judge(*arguments, **options)

    monkeypatch.setattr(retraining, "retrain", overtaken)
    command = ["retrain", str(root / "changing"), "--out", str(tmp_path / "model"), "--quick", "--promote"]
    done = CliRunner().invoke(main, [*command, "--json"])
    found = json.loads(done.stdout)
    assert (done.exit_code, found["verdict"], found["promoted"]) == (3, "better", False)
    assert changes() == [(load_model(tmp_path / "theirs").model_id, "promote"), (live_id, "backfill")]


def test_the_figures_are_those_of_backtest_even_beside_another_horizon(root, tmp_path):
    data = root / "changing"
    longer = copy_fleet(data, tmp_path / "longer")
    edit_fleet(longer, "horizon_days = 30", "horizon_days = 40")
    judged = retrain(longer, tmp_path / "model", "--against", root / "live")["judged"]
    assert "The live model's horizon is 30 days" in judged["notes"][-1]
    assert judged["measures"]["brier"]["difference"] is None

    assert load_model(tmp_path / "model").card.trained_until <= judged["from"]
    for side, model, names in (
        ("challenger", tmp_path / "model", ["alerts", "visits", "caught"]),
        ("live", root / "live", ["alerts", "caught"]),
    ):
        options = ["--from", judged["from"], "--threshold", 0.5, "--json", "--no-plot"]
        tested = json.loads(run("backtest", data, "--model", model, *options))
        own = next(line for line in tested["policies"] if line["own"])
        assert [judged["measures"][name][side]["value"] for name in names] == [own[name] for name in names]


def test_rules_alone_wait_for_failures_and_then_give_way(root, tmp_path):
    data = root / "changing"
    run("train", data, "--kind", "rules", "--out", tmp_path / "rules")
    early = retrain(data, tmp_path / "model", "--against", tmp_path / "rules", "--until", "2025-01-20")
    assert (early["verdict"], early["challenger_id"]) == ("too_little_to_tell", None)
    assert not (tmp_path / "model").exists()
    text = run("retrain", data, "--out", tmp_path / "model", "--quick", "--against", tmp_path / "rules")
    assert "The challenger is better" in text
    assert "The live model has rules alone" in text


def test_an_imported_model_is_judged_but_not_on_data_that_lacks_its_inputs(root, tmp_path):
    data = root / "changing"
    imported = tmp_path / "imported"
    numeric = copy_fleet(data, tmp_path / "numeric", FEATURES[1:], NEW_FEATURE)
    run("train", numeric, "--out", tmp_path / "own", "--quick", "--until", CHANGE)
    run("model", "import", tmp_path / "own/lightgbm.txt", numeric, "--out", imported, "--until", CHANGE)
    found = retrain(data, tmp_path / "model", "--against", imported)
    assert found["verdict"] == "better"
    assert "was imported" in found["judged"]["notes"][0]

    lacking = copy_fleet(data, tmp_path / "data", telemetry=lambda rows: rows.drop("shocks"))
    found = retrain(lacking, tmp_path / "model", "--against", imported, "--until", "2025-07-01")
    assert found["verdict"] == "too_little_to_tell"
    assert "lacks what the live model reads" in found["reason"]


def test_the_model_that_is_judged_against_is_neither_replaced_nor_taken_for_the_live_one(root, tmp_path):
    command = ["retrain", root / "steady", "--against", root / "live", "--out"]
    assert "Give another --out" in run(*command, root / "live", fails=True)
    assert "Leave out --against" in run(*command, tmp_path, "--promote", fails=True)
