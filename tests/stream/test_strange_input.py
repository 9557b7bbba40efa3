"""Strangers' producers, bad messages and wrong clocks, against one running worker."""

import base64
import json
import sys
import time
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from stdnum import luhn

from tests.harness import Site
from tests.stream.live import dead_letters, latest_scores, produce
from wagonwatch.local.services import prepare


def wagon(number):
    stem = f"3187665{number:04}"
    return stem + luhn.calc_check_digit(stem)


def shock(wagon_id, ago=timedelta(hours=1), count=1, **fields):
    return {"wagon_id": wagon_id, "time": datetime.now(UTC) - ago, "readings": {"shocks": count}} | fields


@pytest.fixture(scope="module")
def running(kafka, redis_server, simulated, tmp_path_factory):
    settings = prepare(kafka, redis_server, f"strange-{uuid.uuid4().hex[:8]}")
    with Site(settings, tmp_path_factory.mktemp("strange")) as site:
        site.worker(simulated.model, clock="wall")
        yield site


def shocks(site, wagon_id):
    return latest_scores(site.settings)[wagon_id]["features"]["shocks_7d"]


def test_any_key_partition_or_spelling_reaches_the_wagon(running):
    number = wagon(1)
    spellings = [
        number,
        int(number),
        f"{number[:2]} {number[2:4]} {number[4:11]}-{number[11]}",
        f" {number} F-SNCF",
    ]
    posts = [
        ("telemetry", shock(spelling, count=2 ** (4 * i + partition)), {"partition": partition, "key": key})
        for i, (spelling, key) in enumerate(
            zip(spellings, [None, b"other", b"\xff", number.encode()], strict=True)
        )
        for partition in range(4)
    ]
    produce(running.settings, *posts, *posts[:5])
    running.drain()
    assert shocks(running, number) == 2**16 - 1
    assert len(latest_scores(running.settings)) == 1


def test_the_wall_clock_scores_as_of_now_and_holds_an_event_until_its_time(running):
    started, ahead = datetime.now(UTC), timedelta(seconds=-12)
    posts = [shock(wagon(2)), shock(wagon(2), ahead, 10), shock(wagon(2), timedelta(hours=-20), 100)]
    produce(running.settings, *(("telemetry", post) for post in posts))
    running.drain()
    deadline, seen = time.monotonic() + 90, set()
    while 11 not in seen and time.monotonic() < deadline:
        score = latest_scores(running.settings)[wagon(2)]
        as_of, total = datetime.fromisoformat(score["as_of"]), score["features"]["shocks_7d"]
        assert started <= as_of <= datetime.now(UTC)
        assert total == (11 if as_of >= posts[1]["time"] else 1)
        seen.add(total)
        time.sleep(1)
    assert 11 in seen
    assert running.drain()["waiting_events"] == 1


def test_bad_messages_become_dead_letters_and_block_nothing(running):
    good = wagon(3)
    bad = [
        ("telemetry", b"\xff\xfe not json", "invalid", "JSON"),
        ("telemetry", None, "invalid", "JSON"),
        ("telemetry", b"[" * 5000, "invalid", "recursion"),
        ("telemetry", b" " * 70_000, "too_large", "65,536"),
        ("telemetry", shock(good, readings={f"r{i}": 1 for i in range(257)}), "invalid", "256"),
        ("telemetry", shock(good, count=float("inf")), "invalid", "readings.shocks"),
        ("telemetry", shock("1" * 129), "invalid", "128"),
        ("telemetry", shock(good[:-1] + str((int(good[-1]) + 1) % 10)), "invalid", "check digit"),
        ("telemetry", shock(good, timedelta(days=-2)), "future", "ahead of the real clock"),
        ("telemetry", shock(good, time=20240101), "invalid", "ISO 8601"),
        ("maintenance", {"wagon_id": good, "time": "2025-01-01", "kind": "painting"}, "invalid", "kind"),
        ("wagons", {"wagon_id": good, "attributes": {"axle_load_t": "heavy"}}, "invalid", "not a number"),
        ("control", {"type": "tick", "time": "9999-12-31T23:59:59-05:00"}, "future", "ahead"),
        (
            "control",
            {
                "type": "acknowledge",
                "wagon_id": good,
                "alert_id": "x",
                "action_id": "y",
                "by": "z",
                "at": "2025-01-01T00:00Z",
            },
            "stale_action",
            "no open alert",
        ),
    ]
    posts = [(topic, value, {"key": good.encode()}) for topic, value, _, _ in bad]
    receipts = produce(
        running.settings, ("telemetry", shock(good)), *posts, ("telemetry", shock(good, count=2))
    )[1:-1]
    running.drain()

    assert shocks(running, good) == 3
    letters = {letter["id"]: letter for letter in dead_letters(running)}
    assert len(letters) == len(bad)
    for receipt, (_, value, category, cause) in zip(receipts, bad, strict=True):
        letter = letters[f"{receipt.topic}:{receipt.partition}:{receipt.offset}"]
        assert (letter["category"], base64.b64decode(letter["key_base64"])) == (category, good.encode())
        assert cause in letter["cause"]
        if not isinstance(value, dict):
            assert value == (letter["value_base64"] and base64.b64decode(letter["value_base64"]))

    assert "Sent 2 dead" in running.run("dead-letters", "retry", "--category", "future").stdout
    running.drain()
    again = dead_letters(running, "--category", "future")
    assert len(again) == 2
    assert not letters.keys() & {letter["id"] for letter in again}


def test_an_event_that_cannot_be_checked_is_refused_and_a_broken_device_halts_nobody(site, simulated):
    site.worker(simulated.model, "--remember", 8, clock="wall")
    flood = [("telemetry", shock(wagon(4), timedelta(minutes=3000 - i))) for i in range(2000)]
    produce(site.settings, *flood, flood[-1], flood[0], ("telemetry", shock(wagon(5))))
    site.drain()
    assert (shocks(site, wagon(4)), shocks(site, wagon(5))) == (2000, 1)
    (letter,) = dead_letters(site)
    assert letter["category"] == "too_late"
    assert json.loads(letter["text"])["time"] == flood[0][1]["time"].isoformat()


FAULTY = """
from wagonwatch.cli import main
from wagonwatch.stream.input.decode import Decoder
def fail(*_): raise ValueError("a fault of ours")
Decoder._find_owner = fail
main()
"""


def test_a_bug_of_ours_stops_the_worker_and_dead_letters_nothing(site, simulated):
    produce(site.settings, ("telemetry", shock(wagon(6))))
    faulty = site.worker(simulated.model, clock="wall", launcher=[sys.executable, "-c", FAULTY])
    faulty.wait_until(lambda: faulty.returncode is not None)
    assert faulty.returncode == 70
    assert "a fault of ours" in faulty.log.read_text()
    site.worker(simulated.model, clock="wall")
    assert site.drain()["dead_letters"] == 0
    assert shocks(site, wagon(6)) == 1
