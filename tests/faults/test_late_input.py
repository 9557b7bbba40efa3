"""Input that comes late, out of order or in a flood is counted once, or can be recovered."""

import json
import signal
from datetime import timedelta

from tests.faults.plain import ago, dead_letters, feature, post, report
from wagonwatch.adapters.kafka.client import partition_of

PER_DAY = 720


def every_two_minutes(days, wagon_id="W1"):
    start = ago(days=days)
    return [report(wagon_id, start + timedelta(minutes=2 * i), weight=1) for i in range(days * PER_DAY)]


def test_a_buffer_uploaded_after_a_day_of_live_reports_counts_once(cluster):
    events = every_two_minutes(7)
    before, buffer, live = events[:PER_DAY], events[PER_DAY:-PER_DAY], events[-PER_DAY:]
    post(cluster, [*before, *live, *buffer, *buffer[::7], before[0]])
    cluster.worker()
    cluster.drain()
    assert feature(cluster, "weight") == {"W1": len(events)}
    (letter,) = dead_letters(cluster)
    assert (letter["category"], json.loads(letter["text"])) == ("too_late", before[0])


def test_an_unkeyed_backlog_is_whole_and_a_rebuild_keeps_it_so(cluster):
    events = every_two_minutes(6)
    # The producer sends some again, and the copies land on other partitions.
    post(cluster, events + events[1::10], lambda number, _: {"partition": number % 4})
    cluster.worker()
    assert cluster.drain()["dead_letters"] == 0
    assert feature(cluster, "weight") == {"W1": len(events)}
    cluster.run("recover", "rebuild", "--model", cluster.model)
    assert cluster.drain()["dead_letters"] == 0
    assert feature(cluster, "weight") == {"W1": len(events)}


def test_events_that_are_sent_on_twice_make_no_dead_letter(cluster):
    events = every_two_minutes(1)
    elsewhere = (partition_of("W1", 4) + 1) % 4
    post(cluster, events, lambda *_: {"key": "W1", "partition": elsewhere})
    assert cluster.worker("--remember", 8, trap=("after-forwarding",)).finish() == -signal.SIGKILL
    cluster.worker("--remember", 8)
    assert cluster.drain()["dead_letters"] == 0
    assert feature(cluster, "weight") == {"W1": len(events)}


def test_a_flood_of_ids_stops_at_the_limit_and_known_wagons_go_on(cluster):
    flood = [report(f"X{i}", ago(hours=2), weight=1) for i in range(2000)]
    post(cluster, [report("W1", ago(hours=3), weight=1), *flood, report("W1", ago(hours=1), weight=2)])
    cluster.worker("--max-wagons", 400)
    status = cluster.drain()
    assert 400 <= status["wagons"] < 600
    assert status["wagons"] + status["dead_letters"] == 2001
    assert feature(cluster, "weight")["W1"] == 3

    cluster.stop_workers()
    cluster.worker()
    cluster.run("dead-letters", "retry", "--category", "too_many")
    assert cluster.drain()["wagons"] == 2001


def test_a_changed_format_is_an_outage_from_which_a_retry_recovers_everything(cluster):
    events = [event for wagon_id in ("W1", "W2") for event in every_two_minutes(3, wagon_id)]
    events.sort(key=lambda event: event["time"])
    before, changed, after = events[:1200], events[1200:-1200], events[-1200:]
    post(cluster, before)
    post(cluster, [{"wagon_id": event["wagon_id"], "payload": event} for event in changed])
    cluster.worker()
    assert cluster.drain()["input_outages"].keys() == {cluster.names.telemetry}
    assert "an input outage" in cluster.run("status")

    post(cluster, after)
    assert cluster.drain()["input_outages"] == {}
    mended = cluster.folder / "mended.jsonl"
    with mended.open("w") as file:
        for letter in dead_letters(cluster):
            text = json.dumps(json.loads(letter["text"])["payload"])
            print(json.dumps(letter | {"text": text}), file=file)
    assert f"Sent {len(changed):,} dead" in cluster.run("dead-letters", "retry", "--mended", mended)
    cluster.drain()
    assert feature(cluster, "weight") == {"W1": 3 * PER_DAY, "W2": 3 * PER_DAY}
    assert not dead_letters(cluster)
    mended.write_text('{"id": "x"}\n')
    assert "Line 1" in cluster.run("dead-letters", "retry", "--mended", mended, fails=True)
