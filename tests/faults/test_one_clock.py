"""The wall clock goes through a backlog as it would have live, and judges history only once it is whole."""

import random
from datetime import timedelta

from tests.faults.plain import (
    ago,
    alerts,
    arrived_on_time,
    by_wagon,
    export,
    let_producers_stamp,
    post,
    report,
)
from tests.faults.traffic import FLEET_TOML, model_files
from wagonwatch.adapters.model_folder import write_model

# The level is the highest of yesterday and today, so a midnight can end an alert.
WINDOWED = FLEET_TOML.replace('type = "last", reading = "level"', 'type = "max", reading = "level", days = 1')
WINDOWED = WINDOWED.replace("hold_bad_inputs = false", "stale_days = 1")


def midnight():
    return ago().replace(hour=0, minute=0, second=0)


def levels(start, end, step, wagons=12):
    chance = random.Random(1)
    times = [start + i * step + timedelta(minutes=7) for i in range((end - start) // step)]
    return [
        report(f"W{number}", time, level=chance.choices((0, 1, 2), (20, 1, 1))[0])
        for time in times
        for number in range(wagons)
    ]


def test_a_backlog_gives_the_alerts_of_a_live_run(cluster):
    write_model(model_files(WINDOWED), cluster.model)
    end = midnight()
    start = end - timedelta(days=4)
    events = levels(start, end, timedelta(hours=6))
    failed_at = start + timedelta(hours=30)
    events.append(report("W0", failed_at - timedelta(minutes=30), level=2))
    events.append({"wagon_id": "W0", "time": failed_at.isoformat(), "kind": "failure"})
    events.sort(key=lambda event: event["time"])
    # One device's clock is five hours fast, so its event waits for its time.
    early = report("W1", start + timedelta(hours=50), level=2)
    sent_early = early | {"time": (start + timedelta(hours=45)).isoformat()}
    arrivals = sorted([*events, sent_early], key=lambda event: event["time"])
    let_producers_stamp(cluster)
    sent = [early if event is sent_early else event for event in arrivals]
    post(cluster, sent, lambda number, _: arrived_on_time(number, arrivals[number]))
    cluster.worker()
    cluster.drain()

    data, out = export(cluster.folder / "data", sent, WINDOWED), cluster.folder / "replay.jsonl"
    cluster.run("replay", data, "--model", cluster.model, "--out", out, "--until", end.isoformat())
    expected = by_wagon(out.read_bytes().splitlines())
    messages = [message for own in expected.values() for message in own]
    assert "failed" in {message["resolution"] for message in messages}
    assert any(message["as_of"].endswith("T00:00:00Z") for message in messages)
    assert alerts(cluster) == expected


def test_an_unkeyed_backlog_is_judged_once_it_is_whole(cluster):
    write_model(model_files(WINDOWED), cluster.model)
    events = [event | {"readings": {"level": 1}} for event in levels(ago(days=4), ago(), timedelta(hours=6))]
    chance = random.Random(2)
    let_producers_stamp(cluster)
    post(
        cluster,
        events,
        lambda number, event: (
            arrived_on_time(number, event) | {"key": None, "partition": chance.randrange(4)}
        ),
    )
    cluster.worker()
    cluster.drain()
    found = alerts(cluster)
    assert [[message["status"] for message in own] for own in found.values()] == [["open"]] * 12
    assert not any(own[0]["data_quality"] for own in found.values())


def test_history_sent_to_a_wall_clock_raises_only_the_alerts_of_today(cluster):
    events = levels(ago(days=80), ago(hours=2), timedelta(hours=12), wagons=30)
    last_levels = {event["wagon_id"]: event["readings"]["level"] for event in events}
    at_risk = [wagon_id for wagon_id, level in last_levels.items() if level]
    cluster.worker()
    cluster.run("send", export(cluster.folder / "data", events))
    cluster.drain()
    assert at_risk
    assert {wagon_id: len(own) for wagon_id, own in alerts(cluster).items()} == dict.fromkeys(at_risk, 1)
