"""Whatever comes, the bridge gives valid events or a refusal, and keeps no secret."""

import json
import random
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ingest import samples
from tests.ingest.samples import as_bytes, translate, translator_of
from wagonwatch.core.errors import UserError
from wagonwatch.ingest.letters import Place, dead_letter
from wagonwatch.ingest.mapping.paths import Scope, compile_path
from wagonwatch.ingest.mapping.shortcut import compile_shortcut
from wagonwatch.ingest.message import MAX_BYTES, Message
from wagonwatch.ingest.translator import encode_event
from wagonwatch.ingest.trial import coverage
from wagonwatch_schemas.events import MaintenanceEvent, TelemetryEvent, WagonEvent

MODELS = {"wagons": WagonEvent, "telemetry": TelemetryEvent, "maintenance": MaintenanceEvent}
ODD_VALUES = [
    *(None, True, 0, -1, 1.5, 1e308, -1e-320, 10**30, 10**400, float("nan"), float("inf"), samples.NOON),
    *(
        "",
        " ",
        "x" * 300,
        "1e999",
        "NaN",
        "é\0\x1c",
        "9" * 5000,
        "0001-01-01T00:00+23:59",
        "9999-12-31T23:59-12:00",
    ),
    *("2025-06-01T00:00+01:00:30", "2025-W01", "1900-01-01", "AAAA" * 200, "٣"),
    *([], {}, [[]], [None], [{}], {"#text": {}}, {"@a": 1}, {"": ""}, {"scale": 10**9, "value": "AA=="}),
]
EVERYTHING = """
into = "wagons"
timezone = "Europe/Paris"
missing = ["n/a", -999]
fields.wagon_id = ["w", "$key"]
fields.event_id = "id"
fields.time = { path = "t", format = "local_ns" }
fields.recorded_at = { path = "r", format = "%d/%m/%Y" }
fields.retired = { path = "gone", words = { true = "x" } }
fields.attributes."*" = "more"
fields.attributes.built = { path = "b", format = "days" }
fields.attributes.load = { path = "l", unit = "kg" }
"""
CASES = {
    "itss": ('preset = "itss"\nfields.odometer_km = { path = "mileage", unit = "m" }', samples.ITSS),
    "traccar": ('preset = "traccar"', samples.TRACCAR),
    "debezium": (samples.ORDERS, samples.change("u", samples.ORDER | {"wagon": "B"}, samples.ORDER)),
    "cloudevents": (
        'preset = "cloudevents"\ninto = "telemetry"',
        [
            {
                "id": "1",
                "subject": "W",
                "time": "2025-01-01",
                "data": [{"readings": {"a": 1}}, {"distance_km": 2}],
            }
        ],
    ),
    "everything": (
        EVERYTHING,
        {
            "w": "W",
            "id": {"a": 1},
            "t": 10**18,
            "r": "01/02/2025",
            "gone": "x",
            "more": {"a": 1},
            "b": 9,
            "l": 1,
        },
    ),
}
XML_CASES = {"gcu-damage": samples.DAMAGE, "gcu-performance": samples.PERFORMANCE}
XML_PIECES = [
    b"<a>",
    b"</a>",
    b"<a/>",
    b"&x;",
    b"&#0;",
    b"<![CDATA[",
    b"]]>",
    b"\xff",
    b"<?x?>",
    b" b='1'",
    b"9" * 400,
]


def spoiled(value, chance):
    if chance.random() < 0.06:
        return chance.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {key: spoiled(inner, chance) for key, inner in value.items() if chance.random() > 0.02}
    return [spoiled(inner, chance) for inner in value] if isinstance(value, list) else value


def mangled(body, chance):
    start = chance.randrange(len(body))
    if chance.random() < 0.7:
        # Changes after a tag more often leave the XML well formed.
        start = body.find(b">", start) + 1
    end = start + chance.choice([0, 0, 1, 4, 40])
    other = chance.randrange(len(body))
    return body[:start] + chance.choice([*XML_PIECES, b"", body[other : other + 60]]) + body[end:]


def check(translator, body):
    """Returns whether it was mapped whole."""
    message = Message(body, b'{"id": 5}')
    events, refusal = translator.translate(message)
    for table, event in events:
        MODELS[table].model_validate_json(encode_event(event))
    letter = refusal and dead_letter("s", Place("t", 0, 0), message, [], refusal)
    shown = repr((events, letter, coverage(translator, message)))
    assert "open-sesame" not in shown
    assert "private@" not in shown
    return refusal is None


@pytest.mark.parametrize("name", CASES)
def test_spoiled_json(tmp_path, name):
    keys, sample = CASES[name]
    translator = translator_of(tmp_path, keys)
    chance = random.Random(name)
    assert {check(translator, as_bytes(spoiled(sample, chance))) for _ in range(1000)} == {True, False}


@pytest.mark.parametrize("preset", XML_CASES)
def test_mangled_xml(tmp_path, preset):
    translator = translator_of(tmp_path, f'preset = "{preset}"')
    chance = random.Random(preset)
    outcomes = set()
    for _ in range(1500):
        body = mangled(XML_CASES[preset], chance)
        # A piece that is copied out of the omitted element is no longer under its name.
        if body.count(b"private@") <= 1:
            outcomes.add(check(translator, body))
    assert outcomes == {True, False}


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*"$.|[]\"'*a0- ", "**", "$key", "$headers", "position"])).map("".join))
def test_any_text_is_a_path_or_a_clear_error(path):
    try:
        get = compile_path(path)
    except ValueError as error:
        assert "path" in str(error) or "key" in str(error)  # noqa: PT017
        return
    scope = Scope(Message(b""), lambda _: None)
    scope.root = samples.TRACCAR
    json.dumps(get(samples.TRACCAR, scope))


def test_spoiled_declarations_are_refused_clearly_or_work(tmp_path):
    chance = random.Random(1)
    values = [
        "false",
        "true",
        "1",
        '""',
        '"a"',
        "[]",
        '["a", 1]',
        "{}",
        '{ a = "b" }',
        "[{ a = 1 }]",
        "1979-05-27",
    ]
    keys = [
        *(
            "into",
            "each",
            "before",
            "root",
            "long",
            "long.name",
            "keep",
            "keep.a",
            "omit",
            "missing",
            "devices",
        ),
        *(
            "devices.file",
            "parts",
            "parts.sensors",
            "parts.x.fields",
            "fields",
            "fields.time",
            "fields.readings",
        ),
        *("fields.time.format", "fields.readings.loaded.words", "fields.readings.x", "passphrase", "unset"),
    ]
    worked = 0
    for _ in range(300):
        with suppress(UserError):
            translator = translator_of(
                tmp_path, f'preset = "itss"\n{chance.choice(keys)} = {chance.choice(values)}'
            )
            translator.translate(Message(as_bytes(samples.ITSS)))
            worked += 1
    assert 0 < worked < 300


@pytest.mark.parametrize(
    ("keys", "body"),
    [
        ('preset = "gcu-damage"', b"<a>" * (MAX_BYTES // 3)),
        ('preset = "gcu-damage"', b"<a>" + b"<b c=''/>" * (MAX_BYTES // 10) + b"</a>"),
        ('preset = "itss"', b"[" * MAX_BYTES),
        ('preset = "itss"', b"[" + b"{}," * (MAX_BYTES // 4) + b"{}]"),
        ('preset = "itss"', b'{"ITSS_SensorValueList": [' + b"{}," * 9_998 + b"{}]}"),
    ],
    ids=["deep XML", "wide XML", "deep JSON", "wide JSON", "many bad items"],
)
def test_the_worst_messages_are_refused_in_little_memory(tmp_path, keys, body):
    translator = translator_of(tmp_path, keys)
    tracemalloc.start()
    try:
        events, refusal = translate(translator, body)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert events == []
    assert refusal
    assert peak < 50 << 20


@pytest.mark.parametrize("into", ["telemetry", "maintenance"])
def test_the_shortcut_gives_what_the_general_mapper_gives(tmp_path, into):
    group = {"telemetry": "readings", "maintenance": "details"}[into]
    keys = f"""
    into = "{into}"
    fields.wagon_id = "$.device.name"
    fields.time = {{ path = "ts", format = "unix_ms" }}
    fields.recorded_at = "sent"
    fields.odometer_km = {{ path = "odo", unit = "m" }}
    fields.{group}.a = "temps.0"
    fields.{group}.b = {{ path = "wheels.1.heat", unit = "fahrenheit" }}
    fields.{group}.c = {{ value = 4 }}
    """
    translator = translator_of(tmp_path, keys + ('fields.kind = "kind"' if into == "maintenance" else ""))
    shortcut = compile_shortcut(translator.source)
    sample = {"device": {"name": "W1"}, "ts": samples.NOON * 1000, "sent": "2025-06-02", "odo": 1234}
    sample |= {"temps": [-0.0], "wheels": [{}, {"heat": 70.3}], "kind": "Repair"}
    chance = random.Random(into)
    taken = 0
    for _ in range(3000):
        document = spoiled(sample, chance)
        event = shortcut(document)
        if event is not None:
            ((_, expected),), _ = translator.mapper.map(document, Scope(Message(b""), lambda _: None))
            assert encode_event(event) == encode_event(expected)
            taken += 1
    assert 1000 < taken < 3000
