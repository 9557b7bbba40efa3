"""Paths, values, mistakes in `sources.toml`, and the commands that need no server."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from tests.ingest import samples
from tests.ingest.samples import NOON, events_of, translate, translator_of, write_sources
from wagonwatch.adapters.files import read_fleet, read_history
from wagonwatch.cli import main
from wagonwatch.core.errors import UserError
from wagonwatch.ingest.message import Message

ORDER = """
into = "maintenance"
fields.wagon_id = { value = "W" }
fields.time = { value = "2025-01-01" }
fields.kind = { value = "repair" }
"""
BOXES = """
into = "telemetry"
each = "samples"
fields.wagon_id = "$.device.name"
fields.time = { path = "ts", format = "unix_ms" }
fields.odometer_km = { path = "odo", scale = 0.001 }
fields.readings.bearing_temp_c = "temps.0"
"""


def box(*samples):
    return {"device": {"name": "W1", "model": "b"}, "samples": list(samples)}


@pytest.mark.parametrize(
    ("mapping", "expected"),
    [
        ('"a.b.1"', 2),
        ('"a.b[-1]"', 3),
        ('"a.b.9"', None),
        ('"text.1"', None),
        ("""'a."x.y|z"'""", "odd"),
        ("""'a["x.y|z"]'""", "odd"),
        ('"a.7"', "seven"),
        ('"X-Axis (g)"', 0),
        ('"nothing | blank | X-Axis (g) | text"', 0),
        ('"**.7"', "seven"),
        ('"$key"', "k"),
        ('"$headers.Trace.Id"', "h"),
        ('"$time"', "2025-06-01T12:00:00+00:00"),
        ('"$url"', "shock"),
        ('{ path = ["a.b.0", "nothing", "text"], join = "-" }', "1-Road call"),
        ('{ path = "nothing", default = "none" }', "none"),
        ('{ path = "text", words = { failure = "ROAD_*" } }', "failure"),
        ('{ path = "hot", unit = "fahrenheit" }', pytest.approx(100)),
        ('{ path = "hot", scale = 0.5, offset = -6 }', 100),
        ('{ path = "negative", format = "base64", scale = 0.1 }', -0.2),
        ('{ path = "variable", format = "base64" }', 123.45),
        ('"sentinel"', None),
    ],
)
def test_a_field_finds_its_value(tmp_path, mapping, expected):
    message = {
        "a": {"b": [1, 2, 3], "x.y|z": "odd", "7": "seven"},
        "X-Axis (g)": 0,
        "text": " Road call ",
        "blank": "",
        "hot": "212",
        "negative": "/g==",
        "variable": {"scale": 2, "value": "MDk="},
        "sentinel": -999.0,
    }
    translator = translator_of(tmp_path, f"{ORDER}missing = [-999]\nfields.details.x = {mapping}")
    envelope = {"key": b"k", "headers": [("trace.id", b"h")], "timestamp": NOON * 1000, "url": "shock"}
    (event,) = events_of(translator, message, **envelope)
    assert event.get("details", {}).get("x") == expected


@pytest.mark.parametrize(
    ("keys", "given", "expected"),
    [
        ("", NOON, "2025-06-01T12:00:00Z"),
        ("", f"{NOON}123", "2025-06-01T12:00:00.123000Z"),
        (', format = "unix"', NOON + 0.000001, "2025-06-01T12:00:00.000001Z"),
        (', format = "unix_ns"', NOON * 10**9 + 1999, "2025-06-01T12:00:00.000001Z"),
        (', format = "unix_ms", timezone = "Europe/Paris"', NOON * 1000, "2025-06-01T12:00:00Z"),
        (', format = "local_us", timezone = "Europe/Paris"', NOON * 10**6, "2025-06-01T12:00:00+02:00"),
        (', format = "excel"', 45_809.5, "2025-06-01T12:00:00"),
        (', format = "%d/%m/%Y"', "01/06/2025", "2025-06-01T00:00:00"),
        (', timezone = "Europe/Paris"', "2025-03-30 02:30", "2025-03-30T02:30:00+01:00"),
    ],
)
def test_times(tmp_path, keys, given, expected):
    mapping = f'into = "telemetry"\nfields.wagon_id = "w"\nfields.time = {{ path = "t"{keys} }}'
    assert events_of(translator_of(tmp_path, mapping), {"w": 7.0, "t": given}) == [
        {"wagon_id": "7", "time": expected}
    ]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (box({"ts": NOON * 10**6}), "item 1 of samples: time: 1748779200000000 at ts is too large"),
        (box({"ts": NOON * 2000}), "is in the year 2080; check its format"),
        (box({"ts": NOON * 1000, "odo": -1}), "odometer_km: -1 at odo gives -0.001"),
        (box({"ts": NOON * 1000, "temps": ["hot"]}), "readings.bearing_temp_c: 'hot' at temps.0 is not a"),
        ({"samples": [{"ts": NOON * 1000}]}, "wagon_id: there is nothing at $.device.name"),
        ({"Samples": []}, "each: there is nothing at samples"),
        (box(*[{}] * 10_001), "the limit is 10,000"),
        (b"[" * 300, "recursion limit"),
        (b" " * 900_001, "the limit is 900,000"),
        (b"\0\0\0\0\1\2", 'set format = "avro"'),
    ],
    ids=range(10),
)
def test_a_cause_names_the_source_the_path_and_the_fault(tmp_path, message, cause):
    events, refusal = translate(translator_of(tmp_path, BOXES), message)
    assert events == []
    assert refusal.cause.startswith("s: ")
    assert cause in refusal.cause


def test_a_retry_gives_only_the_items_that_failed(tmp_path):
    message = box({"ts": NOON * 1000, "odo": 1000}, {"ts": NOON * 1000, "odo": "n/a"})
    events, refusal = translate(translator_of(tmp_path, BOXES), message)
    assert [event["odometer_km"] for event in events] == [1]

    mended = translator_of(tmp_path, f'{BOXES}missing = "N/A"')
    events, refusal = mended.translate(Message(refusal.value), refusal.is_document, refusal.items)
    assert refusal is None
    assert [list(event) for _, event in events] == [["wagon_id", "time"]]


def test_a_list_of_named_readings_is_one_event(tmp_path):
    keys = BOXES + 'long = { each = "wheels", name = { path = ["axle", "side"], join = "" }, value = "mm" }'
    wheels = [{"axle": 1, "side": "L", "mm": 30}, {"axle": 1, "side": "R", "mm": 28.5}]
    (event,) = events_of(translator_of(tmp_path, keys), box({"ts": NOON * 1000, "wheels": wheels}))
    assert event["readings"] == {"1L": 30, "1R": 28.5}


def test_with_no_fields_a_message_is_read_by_our_own_names(tmp_path):
    event = {"wagon_id": "W", "time": "2025-06-01T12:00:00Z", "kind": "defect", "details": {"cost": 5}}
    assert events_of(translator_of(tmp_path, 'into = "maintenance"'), event) == [event]


@pytest.mark.parametrize(
    "xml",
    [
        '<!DOCTYPE a [<!ENTITY x "W">]><a><wagon_id>&x;</wagon_id></a>',
        '<!DOCTYPE a [<!ENTITY x SYSTEM "{file}">]><a><wagon_id>&x;</wagon_id></a>',
        '<!DOCTYPE a SYSTEM "{file}"><a><wagon_id>W</wagon_id></a>',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_no_entity_is_expanded_or_fetched(tmp_path, xml, encoding):
    (tmp_path / "private").write_text("W")
    body = xml.format(file=(tmp_path / "private").as_uri()).encode(encoding)
    events, refusal = translate(translator_of(tmp_path, 'into = "wagons"\nformat = "xml"'), body)
    assert events == []
    assert "DOCTYPE" in refusal.cause


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('fields.wagon_id = "w"', "sources.s.into: is missing"),
        ('into = "telemetry"\nfields.wagon_id = "w"', "sources.s.fields.time: is missing. Give its path"),
        (BOXES + 'fields.odometer = "o"', "fields.odometer: is not a key here. Did you mean odometer_km?"),
        (BOXES + 'fields.kind = "k"', "fields.kind: telemetry has no such field"),
        (
            BOXES + 'fields.event_id = { pth = "k" }',
            "fields.event_id.pth: is not a key here. Did you mean path?",
        ),
        (BOXES + 'fields.event_id = "a..b"', "fields.event_id: 'a..b' is not a path"),
        (BOXES + 'fields.event_id = "$keys"', "$keys is not one of"),
        (BOXES + 'fields.recorded_at = { path = "a", format = "ms" }', '"unix_ms", "unix_us"'),
        (BOXES + 'fields.distance_km = { path = "a", unit = "mile" }', "Use one of: m, km, miles"),
        (BOXES + 'fields.distance_km = { path = "a", unit = "psi" }', "its unit must be one of: m, km"),
        (BOXES + 'path = "/boxes"', "give either a topic"),
        (BOXES + 'timezone = "Paris"', "sources.s.timezone: 'Paris' is not a time zone"),
        (BOXES + 'format = "avro"', "Set WAGONWATCH_SCHEMA_REGISTRY"),
        (BOXES + 'devices = { path = "d", file = "none.csv" }', "Cannot read the table of devices"),
        (
            ORDER.replace('"repair"', '"repairs"'),
            "fields.kind: 'repairs' is not a kind. Use one of: inspection",
        ),
        ('preset = "tracar"', "sources.s.preset: 'tracar' is not a preset. Did you mean traccar?"),
    ],
    ids=range(16),
)
def test_a_mistake_names_its_key_and_the_remedy(tmp_path, monkeypatch, keys, said):
    monkeypatch.delenv("WAGONWATCH_SCHEMA_REGISTRY", raising=False)
    with pytest.raises(UserError) as raised:
        translator_of(tmp_path, keys)
    assert said in str(raised.value)


def test_try_prints_the_events_and_what_was_not_read_and_loads_no_other_library(tmp_path):
    sources = write_sources(tmp_path, boxes=f'topic = "t"\n{BOXES}')
    (tmp_path / "m.json").write_text(json.dumps(box({"ts": NOON * 1000, "odo": 1500, "temp": [40]})))
    command = [sys.executable, "-X", "importtime", "-m", "wagonwatch", "ingest", sources]
    done = subprocess.run([*command, "--try", "boxes", tmp_path / "m.json"], capture_output=True, text=True)
    assert json.loads(done.stdout) == {"wagon_id": "W1", "time": "2025-06-01T12:00:00Z", "odometer_km": 1.5}
    assert "Not read: device.model, samples.*.temp.0\n" in done.stderr
    assert "Found nothing for: readings.bearing_temp_c (temps.0)\n" in done.stderr
    assert [name for name in ("fastavro", "protobuf", "aiohttp", "aiokafka") if name in done.stderr] == []


def test_saved_messages_become_a_data_folder(tmp_path):
    sources = write_sources(
        tmp_path, boxes='path = "/a"\npreset = "itss"', damage='path = "/b"\npreset = "gcu-damage"'
    )
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports" / "1.xml").write_bytes(samples.DAMAGE)
    (tmp_path / "boxes.jsonl").write_text(json.dumps(samples.ITSS) + "\n{}\n")
    out = tmp_path / "data"
    command = ["ingest", sources, "--out", out, "--from", "boxes", tmp_path / "boxes.jsonl"]
    command = list(map(str, [*command, "--from", "damage", tmp_path / "reports"]))

    assert "boxes.jsonl, line 2: boxes: each" in CliRunner().invoke(main, command).output
    assert list(out.iterdir()) == []
    assert CliRunner().invoke(main, [*command, "--skip-bad"]).exit_code == 0
    assert "is in the way" in CliRunner().invoke(main, command).output

    (out / "fleet.toml").write_text(
        '[fleet]\nid_format = "evn"\n[features.t]\ntype = "last"\nreading = "temp_1L"'
    )
    history = read_history(out, read_fleet(out)[0])
    assert history.telemetry["temp_1l"].drop_nulls().to_list() == [41.5]
    assert sorted(history.maintenance["code"]) == ["1.3.2", "3.2"]
    assert {*history.maintenance["wagon_id"], *history.telemetry["wagon_id"]} == {samples.WAGON}
