"""Play a simulated fleet as three other systems would send it: ITSS POSTs, Avro and Debezium's changes.

    python examples/sources/send.py DATA http://127.0.0.1:8090

It plays in the order in which things became known. Months pass in seconds, so it lets the bridge take each
Kafka message before it sends a later one, as real time would.
"""

import csv
import json
import os
import sys
import time
from datetime import datetime
from itertools import groupby
from pathlib import Path

import httpx
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

TOPICS = {"trips": "railway.trips", "orders": "workshop.public.orders"}
SENSORS = {
    "wheel_impact_kn": "wheelImpact",
    "bearing_temp_c": "bearingTemperature",
    "brake_pressure_bar": "brakePressure",
    "shocks": "shockCount",
}
TIME = {"type": "long", "logicalType": "timestamp-millis"}
VEHICLE = {"type": "record", "name": "Vehicle", "fields": [{"name": "number", "type": "long"}]}
TRIP = {
    "type": "record",
    "name": "Trip",
    "fields": [
        {"name": "vehicle", "type": VEHICLE},
        {"name": "arrived", "type": TIME},
        {"name": "reported", "type": ["null", TIME]},
        {"name": "km", "type": ["null", "double"]},
        {"name": "meter_km", "type": ["null", "double"]},
    ],
}


def known_at(row):
    return max(row["time"], row.get("recorded_at", ""))


def seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


def number(text):
    return float(text) if text else None


def itss_message(row):
    wagon = row["wagon_id"]
    return {
        "ITSS_TransportDeviceID": f"{wagon[:2]} {wagon[2:4]} {wagon[4:]}",
        "ITSS_PassPhrase": os.environ.get("WAGONWATCH_INGEST_TOKEN", ""),
        "UTCtimestamp": seconds(row["time"]),
        "mileage": round(float(row["odometer_km"]) * 1000) if row["odometer_km"] else None,
        "ITSS_SensorValueList": [
            {"SamplingUTCTimestamp": seconds(row["time"]), "ITSS_SensorType": kind, "Value": float(row[name])}
            for name, kind in SENSORS.items()
            if row[name]
        ],
    }


def trip_record(row):
    return {
        "vehicle": {"number": int(row["wagon_id"])},
        "arrived": datetime.fromisoformat(row["time"]),
        "reported": datetime.fromisoformat(row["recorded_at"]) if row.get("recorded_at") else None,
        "km": number(row["distance_km"]),
        "meter_km": number(row["odometer_km"]),
    }


def order_change(row):
    order = {
        "id": row["event_id"],
        "wagon_no": row["wagon_id"],
        "done_at": seconds(row["time"]) * 1_000_000,
        "job_type": row["kind"][:4].upper(),
        "part": row["component"],
        "job_code": row["code"],
        "meter_km": number(row["odometer_km"]),
    }
    return {"op": "c", "before": None, "after": order, "source": {"ts_ms": seconds(known_at(row)) * 1000}}


class Senders:
    def __init__(self, url):
        kafka = {"bootstrap.servers": os.environ.get("WAGONWATCH_KAFKA", "127.0.0.1:9092")}
        prefix = os.environ.get("WAGONWATCH_PREFIX", "wagonwatch")
        registry = SchemaRegistryClient({"url": os.environ["WAGONWATCH_SCHEMA_REGISTRY"]})
        self.http = httpx.Client(base_url=url, timeout=60)
        self.producer = Producer(kafka)
        self.serialize = AvroSerializer(registry, json.dumps(TRIP))
        self.groups = {name: Consumer(kafka | {"group.id": f"{prefix}-ingest-{name}"}) for name in TOPICS}
        # By source and partition, the last offset that the bridge may not have taken yet.
        self.pending = {}

    def send(self, row):
        if "kind" in row:
            key = json.dumps({"id": row["event_id"]})
            self.produce("orders", key, json.dumps(order_change(row)), partition=0)
        elif row["distance_km"] or row.get("recorded_at"):
            value = self.serialize(
                trip_record(row), SerializationContext(TOPICS["trips"], MessageField.VALUE)
            )
            self.produce("trips", row["wagon_id"], value)
        else:
            self.post(itss_message(row))

    def produce(self, source, key, value, **options):
        def delivered(error, record):
            if error:
                sys.exit(f"Kafka refused a message: {error}")
            self.pending[source, record.partition()] = record.offset()

        self.producer.produce(TOPICS[source], value, key, on_delivery=delivered, **options)

    def post(self, message):
        """Like a box, it tries until it has an answer."""
        while True:
            try:
                response = self.http.post("/itss/assembledNotification", json=message)
                if not response.is_server_error:
                    response.raise_for_status()
                    return
            except httpx.TransportError:
                pass
            time.sleep(0.2)

    def wait_for_bridge(self):
        self.producer.flush()
        for (source, partition), offset in self.pending.items():
            asked = [TopicPartition(TOPICS[source], partition)]
            while self.groups[source].committed(asked, timeout=60)[0].offset <= offset:
                time.sleep(0.02)
        self.pending.clear()


def main(data, url):
    rows = []
    for table in ("telemetry", "maintenance"):
        with Path(data, f"{table}.csv").open(encoding="utf-8", newline="") as lines:
            rows += csv.DictReader(lines)
    # Among rows that became known at once, `replay` takes failures before other work.
    rows.sort(key=lambda row: row.get("kind", "failure") != "failure")
    senders = Senders(url)
    for known, same_time in groupby(sorted(rows, key=known_at), key=known_at):
        for row in same_time:
            senders.send(row)
        senders.wait_for_bridge()
        print(f"Sent up to {known}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
