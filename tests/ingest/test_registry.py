"""Messages from confluent-kafka's own serializers, read through the real registry."""

import json
import random
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.ingest.samples import events_of, translate, translator_of
from wagonwatch.ingest.formats.avro import avro_reader
from wagonwatch.ingest.formats.protobuf import protobuf_reader
from wagonwatch.ingest.formats.registry import RegistryUnavailableError
from wagonwatch.ingest.formats.registry import Schema as Fetched
from wagonwatch.ingest.message import UnmappableError

MAPPING = """
into = "telemetry"
fields.wagon_id = "wagon"
fields.time = "at"
fields.readings.t = "temps.0"
fields.readings.shocks = "shocks"
"""
AT = datetime(2025, 6, 1, 12, tzinfo=UTC)
EVENT = {"wagon_id": "W1", "time": "2025-06-01T12:00:00Z", "readings": {"t": 41.5}}
AVRO_FIELDS = [
    {"name": "wagon", "type": "string"},
    {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    {"name": "temps", "type": {"type": "array", "items": ["null", "double"]}},
]
PROTO = """
syntax = "proto3";
package boxes;
import "google/protobuf/timestamp.proto";
message Zebra { string other = 1; }
message Outer {
  message Unused { int32 other = 1; }
  message Sample {
    string wagon = 1;
    google.protobuf.Timestamp at = 2;
    repeated double temps = 3;
    int64 shocks = 4;
    map<string, double> more = 5;
  }
}
"""


@pytest.fixture
def client(schema_registry, monkeypatch):
    monkeypatch.setenv("WAGONWATCH_SCHEMA_REGISTRY", schema_registry.url)
    return SchemaRegistryClient({"url": schema_registry.url})


@pytest.fixture(scope="module")
def sample_class(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proto")
    (folder / "boxes.proto").write_text(PROTO)
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--python_out=.", "boxes.proto"]
    subprocess.run(command, cwd=folder, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        import boxes_pb2
    return boxes_pb2.Outer.Sample


def value_of(topic):
    return SerializationContext(topic, MessageField.VALUE)


def record(fields, name="Sample"):
    return json.dumps({"type": "record", "name": name, "fields": fields})


def test_avro_evolves_in_mid_stream_and_has_a_key(tmp_path, client):
    translator = translator_of(tmp_path, f'format = "avro"\n{MAPPING}fields.event_id = "$key"')
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 1}
    first = AvroSerializer(client, record(AVRO_FIELDS))
    second = AvroSerializer(client, record([{"name": "shocks", "type": ["null", decimal]}, *AVRO_FIELDS]))
    key_serializer = AvroSerializer(client, record([{"name": "id", "type": "long"}], "Key"))
    key = key_serializer({"id": 9}, SerializationContext("avro", MessageField.KEY))
    sample = {"wagon": "W1", "at": AT, "temps": [41.5], "shocks": Decimal("2.5")}

    assert events_of(translator, first(sample, value_of("avro"))) == [EVENT]
    assert events_of(translator, second(sample, value_of("avro")), key=key) == [
        EVENT | {"event_id": "9", "readings": {"t": 41.5, "shocks": 2.5}}
    ]
    body = first(sample, value_of("avro"))
    assert events_of(translator, body[5:], headers=[("__value_schema_id", body[:5])]) == [EVENT]
    assert "does not fit its Avro schema" in translate(translator, body[:-3])[1].cause
    assert "has no schema 999999" in translate(translator, b"\0" + (999_999).to_bytes(4))[1].cause
    assert "no Schema Registry frame" in translate(translator, b"{}")[1].cause


def test_json_schema(tmp_path, client):
    schema = {"title": "Sample", "type": "object", "properties": {"wagon": {"type": "string"}}}
    serialize = JSONSerializer(json.dumps(schema), client)
    body = serialize({"wagon": "W1", "at": AT.isoformat(), "temps": [41.5]}, value_of("json"))
    assert body[0] == 0
    assert events_of(translator_of(tmp_path, MAPPING), body) == [EVENT]


def test_protobuf_as_a_descriptor_and_as_text_keeps_a_zero(tmp_path, client, sample_class):
    translator = translator_of(tmp_path, f'format = "protobuf"\n{MAPPING}fields.readings.more = "more.a"')
    sample = sample_class(wagon="W1", at=AT, temps=[41.5], more={"a": 2})
    body = ProtobufSerializer(sample_class, client)(sample, value_of("proto"))
    expected = [EVENT | {"readings": {"t": 41.5, "shocks": 0, "more": 2}}]
    assert events_of(translator, body) == expected

    as_text = client.register_schema("text-value", Schema(PROTO, "PROTOBUF"))
    assert as_text.to_bytes(4) != body[1:5]
    assert events_of(translator, b"\0" + as_text.to_bytes(4) + body[5:]) == expected


def test_a_wrong_url_is_no_fault_of_the_message(tmp_path, schema_registry, monkeypatch):
    monkeypatch.setenv("WAGONWATCH_SCHEMA_REGISTRY", schema_registry.url.replace("//", "//me:hush@") + "/x")
    with pytest.raises(RegistryUnavailableError) as raised:
        translate(translator_of(tmp_path, f'format = "avro"\n{MAPPING}'), b"\0\0\0\0\1")
    assert "hush" not in str(raised.value)


def test_schemas_may_refer_to_others():
    inner = record([{"name": "n", "type": "long"}], "Inner")
    outer = record([{"name": "a", "type": "Inner"}, {"name": "b", "type": ["null", "Inner"]}])
    assert avro_reader(Fetched("AVRO", outer, {"Inner": inner}))(b"\2\2\4") == {"a": {"n": 1}, "b": {"n": 2}}

    inner = 'syntax = "proto3"; enum Side { LEFT = 0; RIGHT = 1; }'
    outer = 'syntax = "proto3"; import "a/side.proto"; message M { Side side = 1; optional int32 n = 2; }'
    assert protobuf_reader(Fetched("PROTOBUF", outer, {"a/side.proto": inner}))(b"\0\x08\1") == {
        "side": "RIGHT"
    }


@pytest.mark.parametrize(
    ("kind", "cause"),
    [(["null", "Sample"], "holds itself"), ({"type": "array", "items": "null"}, "empty items")],
)
def test_avro_types_that_no_size_bounds_are_refused(kind, cause):
    with pytest.raises(UnmappableError, match=cause):
        avro_reader(Fetched("AVRO", record([{"name": "a", "type": kind}]), {}))


@pytest.mark.parametrize(
    ("make", "text", "start"), [(avro_reader, record(AVRO_FIELDS), b""), (protobuf_reader, PROTO, b"\4\2\2")]
)
def test_random_bytes_are_read_or_refused(make, text, start):
    read = make(Fetched("", text, {}))
    chance = random.Random(0)
    outcomes = set()
    for _ in range(5000):
        body = bytes(chance.choices([0, 0, 1, 2, 8, 10, 18, 0x7F, 0xFE, 0xFF], k=chance.randrange(14)))
        try:
            outcomes.add(type(read(chance.choice([start, b""]) + body)))
        except UnmappableError:
            outcomes.add(UnmappableError)
    assert outcomes == {dict, UnmappableError}
