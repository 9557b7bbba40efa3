"""Events a CPU-second of `wagonwatch ingest` and of a Quix Streams job with the same mapping.

    python benchmarks/ingest.py

Each drains the same backlog of invented messages, one event to a message, from Apache Kafka. The CPU time of
all its threads is counted from when a tenth of the events are out, which leaves out its start. The two must
give the same events on the same partitions. The peer is installed under build/ on first use. Linux only.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, suppress
from io import BytesIO
from pathlib import Path

import fastavro
import orjson
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from worker_rig import ONE_THREAD, PEERS, cpu_seconds

from wagonwatch.adapters.topics import admin
from wagonwatch.local.processes import Child
from wagonwatch.local.schema_registry import LocalRegistry
from wagonwatch.local.services import PARTITIONS, environment, local_servers, prepare

WAGONS = 2000
SOURCE_PARTITIONS = 3
SOURCES = """
[sources.boxes]
topic = "{format}"
format = "{format}"
into = "telemetry"

[sources.boxes.fields]
wagon_id = "device.name"
time = {{ path = "ts", format = "unix_ms" }}
odometer_km = {{ path = "odo", unit = "m" }}
readings.bearing_temp_c = "temps.0"
readings.wheel_impact_kn = "sensors.impact"
readings.brake_pressure_bar = "sensors.brake"
"""


def record(name, /, **types):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in types.items()]}


SCHEMA = record(
    "Sample",
    device=record("Device", name="string", model="string"),
    ts="long",
    odo="long",
    temps={"type": "array", "items": "double"},
    sensors=record("Sensors", impact="double", brake="double"),
)


def samples(count):
    chance = random.Random(0)
    for number in range(count):
        yield {
            "device": {"name": f"W{number % WAGONS:011}", "model": "box-3"},
            "ts": 1_750_000_000_000 + number * 250,
            "odo": 400_000_000 + number,
            "temps": [chance.randrange(900) / 10, chance.randrange(900) / 10],
            "sensors": {"impact": chance.randrange(3000) / 10, "brake": chance.randrange(60) / 10},
        }


def fill_topics(settings, registry, count):
    with admin(settings) as client:
        shape = {"num_partitions": SOURCE_PARTITIONS, "replication_factor": 1}
        client.create_topics({"json": shape, "avro": shape})
        client.wait_for_topics(["json", "avro"], timeout_ms=60_000)
    schemas = SchemaRegistryClient({"url": registry.url})
    frame = b"\0" + schemas.register_schema("avro-value", Schema(json.dumps(SCHEMA), "AVRO")).to_bytes(4)
    parsed = fastavro.parse_schema(SCHEMA)
    producer = Producer({"bootstrap.servers": settings.kafka, "queue.buffering.max.messages": 0})
    for number, sample in enumerate(samples(count)):
        avro = BytesIO()
        fastavro.schemaless_writer(avro, parsed, sample)
        producer.produce("json", orjson.dumps(sample), partition=number % SOURCE_PARTITIONS)
        producer.produce("avro", frame + avro.getvalue(), partition=number % SOURCE_PARTITIONS)
    producer.flush()


def measure(name, command, settings, registry, folder, count):
    """Events a CPU-second, and a digest of the events that does not depend on their order."""
    env = environment(settings) | ONE_THREAD | {"WAGONWATCH_SCHEMA_REGISTRY": registry.url}
    partitions = [TopicPartition(settings.names.telemetry, number, 0) for number in range(PARTITIONS)]
    options = {"bootstrap.servers": settings.kafka, "group.id": "bench", "fetch.queue.backoff.ms": 10}
    with closing(Consumer(options)) as consumer:

        def produced():
            time.sleep(0.02)
            # A new topic has no leader at first.
            with suppress(KafkaException):
                return sum(consumer.get_watermark_offsets(partition, 60)[1] for partition in partitions)
            return 0

        with Child(name, command, folder / f"{name}.log", env) as child:
            child.wait_until(lambda: produced() >= count // 10, 300)
            # In this order, the peer and the bridge are both charged for a few events too many.
            cpu_before = cpu_seconds(child.pid)
            events_before = produced()
            child.wait_until(lambda: produced() >= count, 300)
            rate = (count - events_before) / (cpu_seconds(child.pid) - cpu_before)
        total = produced()
        consumer.assign(partitions)
        digest = 0
        while total:
            records = consumer.consume(min(total, 10_000), 60)
            digest += sum(hash((each.partition(), each.key(), each.value())) for each in records)
            total -= len(records)
    return rate, digest


def install_peer():
    folder = Path(__file__).resolve().parents[1] / "build" / "ingest-peer"
    python = folder / "bin" / "python"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
    pins = (PEERS / "requirements.txt").read_text().split()
    wanted = [pin for pin in pins if pin.startswith(("quixstreams==", "fastavro==", "orjson=="))]
    subprocess.run([*uv, "pip", "install", "--python", python, *wanted], check=True)
    return python


def main(messages):
    peer = install_peer()
    with closing(LocalRegistry()) as registry, tempfile.TemporaryDirectory() as scratch:
        registry.launch()
        with local_servers("apache") as servers:
            registry.start()
            folder = Path(scratch)
            fill_topics(prepare(*servers), registry, messages)
            print("| Format | Wagonwatch | Quix Streams | Ratio |\n| --- | --- | --- | --- |")
            for name in ("json", "avro"):
                sources = folder / "sources.toml"
                sources.write_text(SOURCES.format(format=name))
                commands = {
                    "bridge": [sys.executable, "-m", "wagonwatch", "ingest", sources],
                    "peer": [peer, PEERS / "quix_ingest.py", name, name],
                }
                results = [
                    measure(who, command, prepare(*servers, uuid.uuid4().hex), registry, folder, messages)
                    for who, command in commands.items()
                ]
                (ours, our_digest), (theirs, their_digest) = results
                if our_digest != their_digest:
                    sys.exit(f"The two gave different events from {name}.")
                print(f"| {name} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--messages", type=int, default=400_000, help="in each format")
    main(**vars(parser.parse_args()))
