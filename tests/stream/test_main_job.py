"""Events in Kafka become explained alerts in Redis and Kafka."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import wagonwatch
from tests.public_data import ROOT, public_data
from tests.stream.live import (
    assert_live_equals_offline,
    by_wagon,
    dead_letters,
    latest_scores,
    produce,
    read_stream,
    read_topic,
)
from wagonwatch.local.simulator import write_simulation
from wagonwatch_schemas.scores import Score


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flawed")
    write_simulation(folder, wagons=120, days=400, seed=7, late=0.1, repeated=0.05, malformed=0.002)
    return folder


def test_the_worker_publishes_what_replay_and_score_give(site, simulated, flawed):
    site.run("send", flawed, "--ticks")
    site.run("tick", simulated.end)
    site.worker(simulated.model)
    status = site.drain()

    assert_live_equals_offline(site, flawed, simulated.model, simulated.end)
    replayed = site.folder / "replay.jsonl"
    notices = site.run(
        "replay", flawed, "--model", simulated.model, "--out", replayed, "--until", simulated.end
    ).stderr
    expected = by_wagon(replayed.read_bytes().splitlines())
    assert len(expected) > 30
    assert by_wagon(read_stream(site.settings)) == expected
    records = read_topic(site.settings, site.settings.names.alerts)
    assert by_wagon(record.value for record in records) == expected
    assert all(json.loads(record.value)["subject"].encode() == record.key for record in records)

    scores = [Score.model_validate(score) for score in latest_scores(site.settings).values()]
    assert len(scores) == status["wagons"] == 120
    letters = dead_letters(site)
    assert f"Left out {len(letters)} bad rows" in notices
    assert {letter["category"] for letter in letters} == {"invalid"}
    assert site.run("tail", "--from-start", "--limit", 1).stdout.count("RAISED") == 1


def test_backfill_pages_nobody_about_the_past_and_an_overlap_counts_once(site, simulated, flawed):
    site.run("backfill", flawed, "--model", simulated.model, "--until", "2025-10-01")
    site.worker(simulated.model)
    site.drain()
    first = [json.loads(body) for body in read_stream(site.settings)]
    assert first
    assert {(message["type"], message["time"][:10]) for message in first} == {
        ("wagonwatch.alert.raised", "2025-09-30")
    }
    assert all(message["data"]["why_now"] for message in first)

    site.run("feed", flawed, "--from", "2025-08-15", "--days-per-minute", 10_000)
    site.run("tick", simulated.end)
    assert site.drain()["dead_letters"] == 0
    assert_live_equals_offline(site, flawed, simulated.model, simulated.end)


def test_operators_act_on_alerts_and_a_retired_wagon_leaves(site, simulated, flawed):
    site.run("backfill", simulated.data, "--model", simulated.model)
    site.worker(simulated.model, "--language", "fr")
    site.drain()
    listed = [json.loads(line)["data"] for line in site.run("alerts", "list", "--json").stdout.splitlines()]
    urgencies = [
        (data["severity"] == "critical", any(t["type"] != "model" for t in data["triggers"]), data["risk"])
        for data in listed
    ]
    assert urgencies == sorted(urgencies, reverse=True)
    assert "risque de panne" in listed[0]["summary"]
    wagon, other = listed[0]["wagon_id"], listed[1]["wagon_id"]
    typed = f"{wagon[:2]} {wagon[2:4]} {wagon[4:8]} {wagon[8:11]}-{wagon[11]}"

    for _ in range(2):
        site.run("alerts", "ack", typed, "--by", "depot-north", "--action-id", "once")
    site.run("alerts", "shelve", wagon, "--until", "2026-02-01")
    site.run("alerts", "close", wagon, "--finding", "\x1b[2Jflat spot")
    assert "has no open alert" in site.run("alerts", "ack", wagon, check=False).stderr
    produce(site.settings, ("wagons", {"wagon_id": other, "time": "2026-01-02", "retired": True}))
    assert site.drain()["wagons"] == 299

    messages = by_wagon(read_stream(site.settings))
    history = json.loads(messages[wagon.encode()][-1])["data"]["history"]
    assert [entry["step"] for entry in history] == ["raised", "acknowledged", "shelved", "resolved"]
    assert history[1]["by"] == "depot-north"
    assert json.loads(messages[other.encode()][-1])["data"]["resolution"] == "retired"
    assert latest_scores(site.settings)[other] is None
    assert "\x1b" not in site.run("tail", "--from-start", "--limit", sum(map(len, messages.values()))).stdout


def test_cincinnatis_orders_become_alerts_that_the_example_consumer_reads(
    apache_only, site, tmp_path, monkeypatch
):
    data, model = tmp_path / "data", tmp_path / "model"
    convert = [sys.executable, ROOT / "examples/cincinnati/convert.py", public_data("cincinnati-fleet"), data]
    subprocess.run(convert, check=True, capture_output=True)
    wagonwatch("train", data, "--out", model, "--until", "2019-01-01", "--quick")
    site.run("backfill", data, "--model", model, "--until", "2019-01-01")
    site.worker(model)
    recent = tmp_path / "recent"
    recent.mkdir()
    for path in Path(data).iterdir():
        lines = path.read_text().splitlines(keepends=True)
        kept = [line for line in lines[1:] if path.stem != "maintenance" or ",2019-01-" in line]
        (recent / path.name).write_text("".join(lines[:1] + kept))
    site.run("send", recent, "--ticks")
    site.run("tick", "2019-01-31T23:59:59")
    assert site.drain()["dead_letters"] == 0
    assert_live_equals_offline(site, data, model, "2019-01-31T23:59:59")

    last = json.loads(read_stream(site.settings)[-1])
    monkeypatch.chdir(tmp_path)
    example = site.start(ROOT / "examples/consumers/kafka_consumer.py", launcher=[sys.executable, "-u"])
    example.wait_until(lambda: last["subject"] in example.log.read_text())
