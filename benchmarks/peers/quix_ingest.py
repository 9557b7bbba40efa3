"""The peer of `wagonwatch ingest`: the mapping of benchmarks/ingest.py, as a Quix Streams job.

Arguments: the format, and the source topic. It uses the quickest decoders at hand, and not Quix's own Avro
deserializer, which is slower. Like the bridge it delivers at least once, keys by wagon, checks its values and
has a dead-letter topic. It does less: it neither merges partitions by time, nor marks events' positions.
"""

import json
import os
import sys
from datetime import UTC, datetime
from functools import cache
from io import BytesIO
from urllib.request import urlopen

import fastavro
import orjson
from quixstreams import Application
from quixstreams.models import Serializer

FORMAT, SOURCE = sys.argv[1:]
PREFIX = os.environ["WAGONWATCH_PREFIX"]


@cache
def schema(frame):
    url = f"{os.environ['WAGONWATCH_SCHEMA_REGISTRY']}/schemas/ids/{int.from_bytes(frame[1:])}"
    with urlopen(url) as answer:
        return fastavro.parse_schema(json.loads(json.load(answer)["schema"]))


def read_avro(raw):
    return fastavro.schemaless_reader(BytesIO(raw[5:]), schema(raw[:5]))


decode = read_avro if FORMAT == "avro" else orjson.loads


def to_event(raw):
    try:
        message = decode(raw)
        sensors = message["sensors"]
        event = {
            "wagon_id": message["device"]["name"].strip(),
            "time": datetime.fromtimestamp(message["ts"] / 1000, UTC),
            "odometer_km": message["odo"] / 1000,
            "readings": {
                "bearing_temp_c": float(message["temps"][0]),
                "wheel_impact_kn": float(sensors["impact"]),
                "brake_pressure_bar": float(sensors["brake"]),
            },
        }
        if not event["wagon_id"] or event["odometer_km"] < 0:
            raise ValueError("no wagon, or a negative odometer")
    except (ValueError, LookupError, TypeError, AttributeError, EOFError, OverflowError):
        dead_letters.produce(f"{PREFIX}.dead-letters", raw)
        dead_letters.flush()
        return None
    return event


class EventSerializer(Serializer):
    def __call__(self, value, ctx):
        return orjson.dumps(value, option=orjson.OPT_UTC_Z)


app = Application(
    os.environ["WAGONWATCH_KAFKA"],
    consumer_group=f"{PREFIX}-ingest-boxes",
    auto_offset_reset="earliest",
    auto_create_topics=False,
    commit_interval=0.5,
    consumer_extra_config={"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100},
    producer_extra_config={"acks": "all", "linger.ms": 100, "partitioner": "murmur2"},
    loglevel="WARNING",
)
dead_letters = app.get_producer()
telemetry = app.topic(f"{PREFIX}.telemetry", key_serializer="str", value_serializer=EventSerializer())
frame = app.dataframe(app.topic(SOURCE, value_deserializer="bytes"))
frame.apply(to_event).filter(bool).to_topic(telemetry, key=lambda event: event["wagon_id"])
app.run()
