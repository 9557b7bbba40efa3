"""Running a bridge, and producing to the topics that it reads."""

import httpx
from confluent_kafka import Producer

from wagonwatch.adapters.topics import admin, is_embedded
from wagonwatch.local.processes import free_port


class Bridge:
    """It keeps its port when it is started again."""

    def __init__(self, site, sources, env=None):
        self.site = site
        self.sources = sources
        self.env = env
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        self.child = self.site.start("ingest", self.sources, "--port", self.port, env=self.env)
        self.child.wait_until(lambda: "Reading " in self.child.log.read_text())

    def post(self, path, content, **options):
        return httpx.post(self.url + path, content=content, timeout=60, **options)

    def get(self, path):
        return httpx.get(self.url + path, timeout=60)


def create_topic(settings, topic, partitions):
    if is_embedded(settings):
        Producer({"bootstrap.servers": settings.kafka}).list_topics(topic, timeout=30)
        return
    with admin(settings) as client:
        client.create_topics({topic: {"num_partitions": partitions, "replication_factor": 1}})
        client.wait_for_topics([topic], timeout_ms=60_000)


def produce_all(settings, topic, values):
    """They go to three partitions in turn."""
    producer = Producer({"bootstrap.servers": settings.kafka})
    for number, value in enumerate(values):
        producer.produce(topic, value, partition=number % 3)
    assert producer.flush(60) == 0
