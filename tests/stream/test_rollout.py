"""Changing the model under running workers."""

import asyncio
import json
import shutil
from functools import cache

import pytest
import redis

from tests.stream.live import assert_live_equals_offline, read_stream
from wagonwatch.adapters.files.data_folder import open_timeline
from wagonwatch.adapters.model_folder import load_model, write_model
from wagonwatch.adapters.redis.registry import RacedError
from wagonwatch.admin.model_history import list_models
from wagonwatch.admin.rebuild.run import rebuild
from wagonwatch.admin.rollout import make_live, roll_back
from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.errors import UserError
from wagonwatch.core.state.layout import REMEMBERED
from wagonwatch.offline.training.pipeline import train

WITHIN_THE_STATE = """
[features.shocks_max_3d]
type = "max"
reading = "shocks"
days = 3
"""
BEYOND_IT = WITHIN_THE_STATE.replace("3", "90")


@pytest.fixture(scope="module")
def variant(simulated, tmp_path_factory):
    @cache
    def build(extra):
        text, folder = extra + (simulated.data / "fleet.toml").read_text(), tmp_path_factory.mktemp("model")
        fleet = parse_fleet(text)
        write_model(train(fleet, text, open_timeline(simulated.data, fleet), quick=True), folder)
        return folder

    return build


def test_promote_restart_and_rollback(site, simulated, variant):
    newer = variant(WITHIN_THE_STATE)
    old_id, new_id = simulated.load().model_id, load_model(newer).model_id
    site.run("backfill", simulated.data, "--model", simulated.model)
    workers = [site.worker(simulated.model) for _ in range(2)]
    site.run("tick", simulated.end)
    site.drain()
    assert "no earlier model" in site.run("model", "rollback", check=False).stderr

    preview = site.run("model", "promote", newer, "--dry-run").stdout
    assert all(
        words in preview for words in (old_id, new_id, "Mean risk", "rise over the threshold", "Top reason")
    )
    assert site.drain()["model_id"] == old_id

    before = len(read_stream(site.settings))
    site.run("model", "promote", newer)
    assert site.drain()["model_id"] == new_id
    assert_live_equals_offline(site, simulated.data, newer, simulated.end)
    caused = [json.loads(body)["data"] for body in read_stream(site.settings)[before:]]
    assert caused
    assert all("model" in [move["cause"] for move in data["why_now"]] for data in caused)
    assert [line.split()[:2] for line in site.run("model", "list").stdout.splitlines()][1] == ["live", new_id]

    for worker in workers:
        assert worker.returncode is None
        worker.stop()
    restarted = site.worker(simulated.model)
    restarted.wait_until(lambda: "Serving." in restarted.log.read_text())
    assert site.drain()["model_id"] == new_id, "the old command line must not undo a promotion"

    site.run("model", "rollback")
    assert site.drain()["model_id"] == old_id
    assert_live_equals_offline(site, simulated.data, simulated.model, simulated.end)
    listed = json.loads(site.run("model", "list", "--json").stdout)
    changes = [(change["model_id"], change["by"]) for change in listed["changes"]]
    assert changes == [(old_id, "rollback"), (new_id, "promote"), (old_id, "backfill")]
    assert listed["changes"][0]["at"] > listed["changes"][1]["at"] > listed["changes"][2]["at"]
    assert (listed["live"], listed["rollback_to"]) == (old_id, None)


def test_a_model_that_is_damaged_or_needs_more_state_never_replaces_a_good_one(site, simulated, variant):
    site.run("backfill", simulated.data, "--model", simulated.model)
    worker, good = site.worker(simulated.model), simulated.load().model_id

    damaged = shutil.copytree(simulated.model, site.folder / "damaged")
    trees = damaged / "lightgbm.txt"
    trees.write_text(trees.read_text().replace("leaf_value=", "leaf_value=1", 1))
    assert "damaged" in site.run("model", "promote", damaged, check=False).stderr
    needy = variant(BEYOND_IT)
    refusal = site.run("model", "promote", needy, check=False).stderr
    assert "90 days of shocks" in refusal
    assert "wagonwatch backfill" in refusal
    preview = site.run("model", "promote", needy, "--data", simulated.data, "--dry-run").stdout
    assert all(words in preview for words in ("On 300 wagons", "Top reason", "90 days of shocks"))
    with pytest.raises(RacedError, match=f"made model {good} live meanwhile"):
        asyncio.run(rebuild(site.settings, needy, simulated.data, REMEMBERED, False, replaces="another"))
    assert site.drain()["model_id"] == good

    with redis.Redis.from_url(site.settings.redis.get_secret_value()) as client:
        key = f"{site.settings.prefix}:deployment"
        deployment = json.loads(client.get(key))
        client.set(
            key,
            json.dumps(deployment | {"rollouts": [*deployment["rollouts"], {"model_id": "gone", "at": 0}]}),
        )
    worker.wait_until(lambda: f"Still serving model {good}" in worker.log.read_text())

    site.run("model", "promote", needy, "--data", simulated.data)
    site.run("tick", simulated.end)
    assert site.drain()["model_id"] == load_model(needy).model_id
    assert_live_equals_offline(site, simulated.data, needy, simulated.end)


def test_a_rollback_builds_the_state_that_a_promotion_dropped(site, simulated, variant):
    needy = variant(BEYOND_IT)
    other = variant(BEYOND_IT.replace("shocks", "bearing_temp_c"))
    site.run("backfill", simulated.data, "--model", needy)
    asyncio.run(make_live(site.settings, other, load_model(needy).model_id, "promote", simulated.data))
    with pytest.raises(UserError, match="model rollback --data DATA"):
        asyncio.run(roll_back(site.settings))
    asyncio.run(roll_back(site.settings, simulated.data))
    listed = asyncio.run(list_models(site.settings))
    assert [change["by"] for change in listed["changes"]] == ["rollback", "promote", "backfill"]
    assert (listed["live"], listed["rollback_to"]) == (load_model(needy).model_id, None)
