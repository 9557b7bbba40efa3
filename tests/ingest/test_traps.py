"""Messages that could lose an event, give a wrong value or show a secret without anyone noticing."""

import gzip
import json
from decimal import Decimal
from xml.sax.saxutils import escape

import pytest
from click.testing import CliRunner

from tests.ingest import samples
from tests.ingest.samples import NOON, WAGON, events_of, translate, translator_of, write_sources
from wagonwatch.cli import main
from wagonwatch.core.errors import UserError
from wagonwatch.ingest.mapping import paths, shortcut
from wagonwatch.ingest.message import Message
from wagonwatch.ingest.trial import coverage

PLAIN = 'into = "telemetry"\nfields.wagon_id = "w"\nfields.time = "t"\n'
XML = f'{PLAIN}format = "xml"\n'


def xml(inner):
    return f"<m><w>W</w><t>2025-06-01</t>{inner}</m>".encode()


def refused(translator, message):
    events, refusal = translate(translator, message)
    assert events == []
    return refusal


@pytest.mark.parametrize(
    ("preset", "message"),
    [
        ("itss", json.dumps(samples.ITSS)),
        ("itss", {"body": json.dumps(samples.ITSS)}),
        ("itss", [json.dumps(json.dumps(samples.ITSS))]),
        ("itss", samples.ITSS | {"payload": "ITSS_PassPhrase=open-sesame"}),
        ("gcu-damage", f"<Send>{escape(samples.DAMAGE.decode('latin-1'))}</Send>".encode()),
        ("gcu-damage", f"<Send><![CDATA[{samples.DAMAGE.decode('latin-1')}]]></Send>".encode()),
    ],
    ids=range(6),
)
def test_a_message_inside_text_keeps_no_omitted_value(tmp_path, preset, message):
    _, refusal = translate(translator_of(tmp_path, f'preset = "{preset}"'), message)
    assert refusal
    assert "sesame" not in repr(refusal)
    assert "private@" not in repr(refusal)


@pytest.mark.parametrize("path", ["auth.0", "auth.*", "$url", "$headers.secret", "auth.w"])
def test_a_passphrase_must_be_a_key_that_can_be_omitted(tmp_path, path):
    with pytest.raises(UserError, match=r"sources\.s\.passphrase"):
        translator_of(tmp_path, f'{PLAIN}passphrase = "{path}"')


def test_a_post_keeps_every_header_that_the_mapping_reads(tmp_path):
    keys = 'devices.path = "$headers.Box"\nlong = { name = "$headers.Sensor", value = "v" }'
    assert translator_of(tmp_path, PLAIN + keys).headers_read == {"box", "sensor"}


@pytest.mark.parametrize("into", ["telemetry", "maintenance"])
def test_a_retry_numbers_shared_ids_as_a_good_message_would(tmp_path, into):
    keys = f'preset = "cloudevents"\ninto = "{into}"\n'
    items = [{"kind": "repair", "odometer_km": km} for km in (1, "n/a", 3)]
    envelope = {"subject": "W", "time": "2025-06-01"}
    batch = [envelope | {"id": "a", "data": items}, envelope | {"id": "b", "data": items[0]}]
    first, refusal = translator_of(tmp_path, keys).translate(Message(samples.as_bytes(batch)))
    mended = translator_of(tmp_path, keys + 'missing = "n/a"')
    later, _ = mended.translate(Message(refusal.value), refusal.is_document, refusal.items)
    expected, _ = mended.translate(Message(refusal.value))
    assert later + first == expected


def test_a_bad_order_takes_no_other_event_with_it(tmp_path):
    keys = """
    into = "maintenance"
    fields = { wagon_id = "w", time = "t", kind = { value = "inspection" } }
    parts.order.each = "lines"
    parts.order.fields = { event_id = "$.id", time = "$.t", kind = "k", wagon_id = "$.w" }
    """
    message = {"w": "W", "t": "2025-06-01", "id": 1, "lines": [{"k": "repair"}, {"k": "?"}]}
    events, refusal = translate(translator_of(tmp_path, keys), message)
    assert [event["kind"] for event in events] == ["inspection"]
    assert refusal.items == [1, 2]


def test_half_an_id_is_refused_since_it_would_replace_other_events(tmp_path):
    report = samples.DAMAGE.replace(b"<g:ReportID>R-1</g:ReportID>", b"")
    assert "event_id" in refused(translator_of(tmp_path, 'preset = "gcu-damage"'), report).cause


def test_an_empty_element_gives_no_id(tmp_path):
    translator = translator_of(tmp_path, f'{XML}fields.event_id = "id"')
    (event,) = events_of(translator, xml('<id xsi:nil="true"/>'))
    assert "event_id" not in event


@pytest.mark.parametrize("element", ['<c unit="C">-999</c>', "<c>-999.0</c>", '<c unit="C">N/A</c>'])
def test_a_missing_value_is_known_in_any_spelling(tmp_path, element):
    keys = 'missing = [-999, "n/a"]\nfields.readings = { a = "c", b = { path = "c", default = 7 } }'
    (event,) = events_of(translator_of(tmp_path, XML + keys), xml(element))
    assert event["readings"] == {"b": 7}


@pytest.mark.parametrize(("unit", "count"), [("unix_ms", NOON), ("unix_us", NOON * 1000), ("unix", 0)])
def test_a_time_in_too_small_a_unit_or_from_an_unset_clock_is_refused(tmp_path, unit, count):
    keys = PLAIN.replace('"t"', f'{{ path = "t", format = "{unit}" }}')
    assert "January 1970" in refused(translator_of(tmp_path, keys), {"w": "W", "t": count}).cause


@pytest.mark.parametrize("cost", [123.45, Decimal("123.45")])
def test_a_decimal_that_is_already_a_number_is_not_scaled_again(tmp_path, cost):
    document = samples.change("c", None, samples.ORDER | {"cost": cost})
    scope = paths.Scope(Message(b""), lambda _: None)
    events, problems = translator_of(tmp_path, samples.ORDERS).mapper.map(document, scope)
    assert events == []
    assert "remove its format and scale" in str(problems[0])


def test_data_that_is_text_gives_no_empty_event(tmp_path):
    translator = translator_of(tmp_path, 'preset = "cloudevents"\ninto = "telemetry"')
    for data in ({"data": '{"distance_km": 5}'}, {"data_base64": "e30="}):
        assert "not an object" in refused(translator, {"subject": "W", "time": "2025-06-01"} | data).cause


def test_a_second_report_in_one_envelope_is_not_dropped_in_silence(tmp_path):
    translator = translator_of(tmp_path, 'preset = "gcu-performance"')
    other = samples.PERFORMANCE.replace(WAGON.encode(), b"378724210463")
    assert len(events_of(translator, b"<all>%b%b</all>" % (samples.PERFORMANCE, other))) == 2
    wrapped = b"<all><one>%b</one><one>%b</one></all>" % (samples.PERFORMANCE, other)
    assert "**.WagonPerformanceMessage" in refused(translator, wrapped).cause


def test_equally_near_keys_that_agree_are_one_value(tmp_path):
    translator = translator_of(tmp_path, f'{XML}fields.readings.c = "**.c"')
    message = xml("<a><c>1</c></a><b><c>1</c></b>")
    assert events_of(translator, message)[0]["readings"] == {"c": 1}
    assert coverage(translator, Message(message)).empty == []


def test_a_message_is_searched_once_and_not_once_for_each_item(tmp_path, monkeypatch):
    searches = []
    search = paths._search
    monkeypatch.setattr(paths, "_search", lambda top, step: searches.append(step) or search(top, step))
    damages = b"<g:Damage><g:CodeDigit1>1</g:CodeDigit1></g:Damage>" * 50
    report = samples.DAMAGE.replace(b"<g:DamageDescription>", b"<g:DamageDescription>" + damages)
    assert len(events_of(translator_of(tmp_path, 'preset = "gcu-damage"'), report)) == 52
    assert searches.count("NewLabels") == 1


def test_the_generated_function_holds_none_of_the_users_text(tmp_path, monkeypatch):
    texts = []
    monkeypatch.setattr(
        shortcut, "exec", lambda text, names: texts.append(text) or exec(text, names), raising=False
    )
    keys = """
    into = "maintenance"
    fields.wagon_id = '''"zq')\\"'''
    fields.time = { path = "zq{t}.7171", format = "zq%Y" }
    fields.kind = { value = "zq", words = { repair = "zq" } }
    fields.details."zq'\\n#" = { path = "zq#", scale = 7171 }
    """
    message = {"zq')\\": "W", "zq{t}": [None] * 7171 + ["zq2025"], "zq#": 1}
    event = translator_of(tmp_path, keys).shortcut(message)
    assert event["details"] == {"zq'\n#": 7171}
    assert [text for text in texts if "zq" not in text and "7171" not in text] == texts != []


def test_a_format_that_repeats_a_code_does_not_stop_the_bridge(tmp_path):
    keys = PLAIN.replace('"t"', '{ path = "t", format = "%H:%M %d.%M.%Y" }')
    message = {"w": "W", "t": "12:00 01.06.2025"}
    assert "does not fit the format" in refused(translator_of(tmp_path, keys), message).cause


def test_traccars_odometer_is_always_the_same_meter(tmp_path):
    position = samples.TRACCAR["position"] | {"attributes": {"odometer": 9e6, "totalDistance": 1500}}
    translator = translator_of(tmp_path, 'preset = "traccar"')
    assert events_of(translator, samples.TRACCAR | {"position": position})[0]["odometer_km"] == 1.5


def test_saved_messages_leave_out_hidden_folders_and_name_a_file_that_is_cut_short(tmp_path):
    sources = write_sources(tmp_path, s='path = "/a"\npreset = "itss"')
    saved = tmp_path / "saved"
    (saved / ".git").mkdir(parents=True)
    (saved / ".git" / "HEAD").write_text("x")
    packed = gzip.compress(samples.as_bytes(samples.ITSS))
    command = list(map(str, ["ingest", sources, "--out", tmp_path / "data", "--from", "s", saved]))

    (saved / "a.jsonl.gz").write_bytes(packed[:-12])
    assert f"Cannot read {saved / 'a.jsonl.gz'}" in CliRunner().invoke(main, command).output
    (saved / "a.jsonl.gz").write_bytes(packed)
    assert "Wrote 2 events" in CliRunner().invoke(main, command).output
