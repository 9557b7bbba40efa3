"""Topics whose settings would lose messages."""

import json
import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from tests.faults.cluster import ClusterHarness
from tests.faults.launcher import until
from tests.faults.servers import LoggedRedis
from wagonwatch.local.apache_kafka import ApacheKafka

WEEK_MS = 7 * 86_400_000


def test_an_event_that_its_producer_stamped_long_ago_is_kept(apache_only, tmp_path):
    eager = {"log.retention.check.interval.ms": 200, "log.initial.task.delay.ms": 0}
    with (
        ApacheKafka(eager) as kafka,
        LoggedRedis() as redis,
        ClusterHarness(kafka, redis, tmp_path, partitions=1) as cluster,
    ):
        names = cluster.names
        # This topic shows when retention has run.
        cluster.configure(names.wagons, {"message.timestamp.type": "CreateTime"})
        event = json.dumps({"wagon_id": "W1", "time": "2024-01-01T00:00:00Z", "distance_km": 5})
        producer = Producer({"bootstrap.servers": kafka.address})
        for topic in (names.telemetry, names.wagons):
            producer.produce(topic, event, key="W1", timestamp=1000 * (int(time.time()) - 45 * 86_400))
            assert producer.flush(30) == 0

        def held(topic):
            with closing(Consumer({"bootstrap.servers": kafka.address, "group.id": "offsets"})) as reader:
                start, end = reader.get_watermark_offsets(TopicPartition(topic, 0), timeout=30)
            return end - start

        until(lambda: not held(names.wagons), "retention")
        time.sleep(1)
        assert held(names.telemetry) == 1


@pytest.mark.parametrize(
    ("topic", "setting", "value", "mended"),
    [
        # Under compaction its retention had no effect, and must not begin to have one.
        ("telemetry", "cleanup.policy", "compact", {"cleanup.policy": "delete", "retention.ms": -1}),
        ("alerts", "retention.ms", WEEK_MS, {"retention.ms": -1}),
    ],
)
def test_no_worker_starts_on_a_topic_that_loses_messages(cluster, topic, setting, value, mended):
    topic = getattr(cluster.names, topic)
    cluster.configure(topic, {setting: value})
    words = f"{topic} has {setting}={value}"
    refused = cluster.worker()
    assert refused.finish(20) == 1
    assert words in refused.output
    assert words in cluster.run("status")
    assert words in cluster.run("topics", "create")
    assert topic in cluster.run("topics", "repair")
    for name, wanted in mended.items():
        cluster.expect_setting(topic, name, wanted)
    assert "WARNING" not in cluster.serving().output
    assert cluster.status()["topic_problems"] == []


def test_a_setting_that_a_service_cannot_give_may_be_accepted(cluster):
    cluster.configure(cluster.names.alerts, {"retention.ms": WEEK_MS})
    cluster.environment["WAGONWATCH_KAFKA_ACCEPT"] = "retention.bytes, retention.ms"
    cluster.serving()
    assert cluster.run("topics", "repair") == "No setting had to change.\n"


def test_topics_that_take_the_producers_timestamps_are_served_reported_and_repaired(cluster):
    """Earlier versions created them so."""
    topic = cluster.names.telemetry
    cluster.configure(topic, {"message.timestamp.type": "CreateTime"})
    assert f"{topic} has message.timestamp.type=CreateTime" in cluster.serving().output
    cluster.run("topics", "repair")
    cluster.expect_setting(topic, "message.timestamp.type", "LogAppendTime")
    cluster.expect_setting(topic, "retention.ms", 30 * 86_400_000)
    cluster.send(300)
    cluster.verify()
