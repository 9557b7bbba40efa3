"""The running bridge: secrets, dead letters, outages and copies."""

import asyncio
import gzip
import json
import os
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from tests.harness import wagonwatch
from tests.ingest import samples
from tests.ingest.bridges import Bridge, create_topic, produce_all
from tests.ingest.samples import NOON, WAGON, as_bytes, write_sources
from tests.stream.live import dead_letters, latest_scores, produce, read_topic
from wagonwatch.adapters.topics import admin
from wagonwatch.admin.status import describe_status, read_status
from wagonwatch.core.errors import UserError
from wagonwatch.ingest.config_file import read_sources
from wagonwatch.ingest.live.server import Server
from wagonwatch.ingest.reports import describe_sources
from wagonwatch.ingest.translator import Translator
from wagonwatch.local.embedded_broker import EmbeddedBroker

TRIPS = """
into = "telemetry"
each = "trips"
fields.wagon_id = "$.wagon"
fields.time = "at"
fields.distance_km = "km"
"""


def trips(*minutes, km=1):
    return as_bytes({"wagon": WAGON, "trips": [{"at": NOON + 60 * minute, "km": km} for minute in minutes]})


def events(settings):
    return [
        json.loads(record.value)
        for record in read_topic(settings, settings.names.telemetry)
        if record.headers
    ]


def status_of(settings):
    return asyncio.run(read_status(settings))


def test_beyond_loopback_a_post_needs_a_secret(tmp_path, monkeypatch):
    monkeypatch.delenv("WAGONWATCH_INGEST_TOKEN", raising=False)
    source = read_sources(write_sources(tmp_path, s='path = "/a"\npreset = "itss"'))["s"]
    # Making a server opens no socket.
    with pytest.raises(UserError, match="needs a secret"):
        Server([Translator("s", source)], "0.0.0.0", None)


def test_posts_are_guarded_and_a_dead_letter_is_retried_without_its_secret(site, kafka):
    keys = 'path = "/itss"\npreset = "itss"\n'
    bridge = Bridge(
        site, write_sources(site.folder, boxes=keys), {"WAGONWATCH_INGEST_TOKEN": "old open-sesame"}
    )
    wrong = as_bytes(samples.ITSS | {"ITSS_PassPhrase": "guess"})
    bearer = {"Authorization": "Bearer open-sesame"}
    assert bridge.post("/itss", wrong).status_code == 401
    assert bridge.post("/itss", b"{").status_code == 401
    assert bridge.post("/itss", b" " * 900_001, headers=bearer).status_code == 413
    packed = bearer | {"Content-Encoding": "gzip"}
    assert bridge.post("/itss", gzip.compress(b" " * 5_000_000), headers=packed).status_code == 413
    assert bridge.post("/itss", as_bytes(samples.ITSS)[:-1], headers=bearer).status_code == 400
    assert events(site.settings) == []

    os.kill(kafka.pid, signal.SIGSTOP)
    try:
        with pytest.raises(httpx.ReadTimeout):
            httpx.post(f"{bridge.url}/itss/sensorValues", content=as_bytes(samples.ITSS), timeout=1)
    finally:
        os.kill(kafka.pid, signal.SIGCONT)
    assert bridge.post("/itss", wrong, auth=("box", "old")).json() == {"events": 2, "dead_letter": None}
    assert bridge.post("/itss", gzip.compress(wrong), headers=packed).status_code == 202
    bad = as_bytes(samples.ITSS | {"payload": "heavy"})
    for _ in range(2):
        assert (
            "boxes: readings.payload: 'heavy' at payload" in bridge.post("/itss", bad).json()["dead_letter"]
        )
    assert 'posts_total{source="boxes",status="401"} 2.0' in bridge.get("/metrics").text
    assert bridge.get("/readyz").status_code == 200
    assert sorted(letter["truncated"] for letter in dead_letters(site)) == [False, True]

    # Unmended, it comes back as a new letter.
    assert "Sent 1 " in site.run("dead-letters", "retry").stdout
    bridge.child.wait_until(lambda: not status_of(site.settings)["sources"]["boxes"]["retries"])
    bridge.child.stop()
    assert bridge.child.returncode == 0
    before = len(events(site.settings))
    write_sources(site.folder, boxes=keys + "fields.readings.payload.words = { 60 = 'heavy' }")
    assert "Sent 1 " in site.run("dead-letters", "retry").stdout
    bridge.start()
    bridge.child.wait_until(lambda: not status_of(site.settings)["sources"]["boxes"]["retries"])
    assert [event["readings"]["payload"] for event in events(site.settings)[before:]] == [60]

    names = site.settings.names
    records = read_topic(site.settings, names.dead_letters) + read_topic(site.settings, names.telemetry)
    logs = [log.read_text() for log in site.folder.glob("*.log")]
    assert "sesame" not in repr([(record.value, record.headers) for record in records] + logs)


def test_a_source_waits_for_its_registry_while_one_on_another_cluster_goes_on(site):
    answers = [(503, {})]

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answers[-1]
            self.send_response(status)
            self.end_headers()
            self.wfile.write(as_bytes(body))

    topic = f"{site.settings.prefix}-vendor"
    with HTTPServer(("127.0.0.1", 0), Registry) as registry, EmbeddedBroker() as other:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        elsewhere = site.settings.model_copy(update={"kafka": other.address})
        create_topic(site.settings, topic, 3)
        create_topic(elsewhere, topic, 3)
        produce_all(site.settings, topic, [b"\0\0\0\0\7" + trips(minute) for minute in range(3)])
        produce_all(elsewhere, topic, [trips(9), None])
        sources = write_sources(
            site.folder,
            framed=f'topic = "{topic}"\nformat = "avro"\n{TRIPS}',
            plain=f'topic = "{topic}"\nkafka = "{other.address}"\n{TRIPS}',
        )
        env = {"WAGONWATCH_SCHEMA_REGISTRY": f"http://127.0.0.1:{registry.server_port}"}
        bridge = Bridge(site, sources, env)
        bridge.child.wait_until(lambda: len(events(site.settings)) == 1)
        bridge.child.wait_until(
            lambda: "framed waits: The Schema" in describe_status(status_of(site.settings))
        )
        assert status_of(site.settings)["sources"]["framed"]["lag"] == 3

        answers.append((200, {"schemaType": "JSON", "schema": "{}"}))
        bridge.child.wait_until(lambda: len(events(site.settings)) == 4)
        assert status_of(site.settings)["dead_letters"] == 0
        wagonwatch("ingest", sources, "--out", site.folder / "old", env=site.env | env)
        assert len((site.folder / "old" / "telemetry.jsonl").read_text().splitlines()) == 4
        registry.shutdown()


def test_a_backlog_and_an_upload_that_come_twice_count_once(apache_only, site, simulated):
    topic = f"{site.settings.prefix}-vendor"
    create_topic(site.settings, topic, 3)
    produce_all(site.settings, topic, [trips(minute) for minute in range(3000)])
    produce(site.settings, ("telemetry", b"\0\0\0\0\1\2"))
    sources = write_sources(
        site.folder, backlog=f'topic = "{topic}"\n{TRIPS}', upload=f'path = "/a"\n{TRIPS}'
    )
    site.worker(simulated.model)
    bridge = Bridge(site, sources)
    site.drain()
    bridge.child.stop()
    # As if it had died before its first commit.
    with admin(site.settings) as client:
        client.delete_groups([site.settings.names.source_group("backlog")])
    bridge.start()
    assert bridge.post("/a", trips(0), headers={"Origin": "https://example.org"}).status_code == 403
    for _ in range(2):
        assert bridge.post("/a", trips(*range(3000, 4000))).status_code == 202
    site.drain()

    assert len(events(site.settings)) == 8000
    assert latest_scores(site.settings)[WAGON]["event_count"] == 4000
    (letter,) = dead_letters(site)
    assert "wagonwatch ingest" in letter["cause"]


def test_two_bridges_share_a_topic_and_one_takes_over_from_the_other(apache_only, site, simulated):
    topic = f"{site.settings.prefix}-vendor"
    create_topic(site.settings, topic, 3)
    sources = write_sources(site.folder, shared=f'topic = "{topic}"\n{TRIPS}')

    def send(start):
        produce_all(site.settings, topic, [trips(minute) for minute in range(start, start + 600)])

    def is_reading(bridge):
        return 'events_total{source="shared"}' in bridge.get("/metrics").text

    site.worker(simulated.model)
    first = Bridge(site, sources)
    send(0)
    second = Bridge(site, sources)
    sent = 600
    while not (is_reading(first) and is_reading(second)):
        assert sent < 60_000
        send(sent)
        sent += 600
        time.sleep(0.5)
    # It stalls with partitions in hand, loses them, and then wakes up.
    send(sent)
    os.kill(first.child.pid, signal.SIGSTOP)
    send(sent + 600)
    second.child.wait_until(lambda: len({event["time"] for event in events(site.settings)}) == sent + 1200)
    os.kill(first.child.pid, signal.SIGCONT)
    send(sent + 1200)
    second.child.kill()
    send(sent + 1800)
    first.child.wait_until(lambda: len({event["time"] for event in events(site.settings)}) == sent + 2400)

    assert site.drain()["dead_letters"] == 0
    assert latest_scores(site.settings)[WAGON]["event_count"] == sent + 2400


def test_latest_skips_only_on_the_first_run_and_a_loss_to_retention_is_told(apache_only, site):
    topic = f"{site.settings.prefix}-vendor"
    create_topic(site.settings, topic, 3)
    sources = write_sources(site.folder, s=f'topic = "{topic}"\nstart = "latest"\n{TRIPS}')

    def send(*span):
        produce_all(site.settings, topic, [trips(minute) for minute in range(*span)])

    def wait_for(count):
        bridge.child.wait_until(lambda: len({event["time"] for event in events(site.settings)}) >= count, 30)
        assert len({event["time"] for event in events(site.settings)}) == count

    send(0, 30)
    bridge = Bridge(site, sources)
    send(30, 60)
    wait_for(30)
    bridge.child.stop()

    # Kafka forgets the offsets of a group that has been idle for a week.
    with admin(site.settings) as client:
        client.delete_groups([site.settings.names.source_group("s")])
    send(60, 90)
    bridge.start()
    wait_for(60)
    bridge.child.stop()

    send(90, 120)
    client = AdminClient({"bootstrap.servers": site.settings.kafka})
    for future in client.delete_records([TopicPartition(topic, 1, 34)]).values():
        future.result(60)
    bridge.start()
    wait_for(86)
    assert f"retention has removed up to 4 messages of {topic}, partition 1" in bridge.child.log.read_text()
    assert 'wagonwatch_ingest_lost_total{source="s"} 4.0' in bridge.get("/metrics").text

    # A restart does not hide it.
    bridge.child.stop()
    bridge.start()
    sources = status_of(site.settings)["sources"]
    assert sources["s"]["lost"] == 4
    assert any("up to 4 messages of s" in text for _, text in describe_sources(sources))
