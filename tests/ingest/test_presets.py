"""Each preset, on a message of its shape."""

import copy
from datetime import datetime

import pytest
from cloudevents.core.bindings import kafka
from cloudevents.core.v1.event import CloudEvent

from tests.ingest import samples
from tests.ingest.samples import NOON, ORDER, WAGON, change, events_of, translate, translator_of
from wagonwatch.ingest.config_file import preset_text

AT_NOON = "2025-06-01T12:00:00Z"


def test_itss_gives_one_event_for_each_time_and_no_distance_of_unknown_unit(tmp_path):
    translator = translator_of(tmp_path, 'preset = "itss"')
    readings = {"mileage": 412_830_500, "loaded": 1, "speed_kmh": 61.5, "shock_x_mg": -1200, "temp_1L": 41.5}
    assert events_of(translator, samples.ITSS) == [
        {"wagon_id": "31 87 4610 839-4", "time": AT_NOON, "readings": readings},
        {
            "wagon_id": "31 87 4610 839-4",
            "time": "2025-06-01T11:59:59.500000Z",
            "readings": {"pressure": 4.9},
        },
    ]
    assert "mileage" in translator.source.remarks[0]

    told = translator_of(tmp_path, 'preset = "itss"\nfields.odometer_km = { path = "mileage", unit = "m" }')
    assert events_of(told, samples.ITSS)[0]["odometer_km"] == 412_830.5
    assert told.source.remarks == []


def test_a_box_is_on_the_wagon_that_the_table_gives_for_its_time(tmp_path):
    table = tmp_path / "boxes.csv"
    table.write_text(f"Device,Wagon ID,from,until\nbox-7,A,2025-01-01,2025-02-01\nbox-7,B,{AT_NOON},\n")
    translator = translator_of(tmp_path, 'preset = "itss"\ndevices.file = "boxes.csv"')
    message = samples.ITSS | {"ITSS_TransportDeviceID": None}

    events, refusal = translate(translator, message)
    assert [event["wagon_id"] for event in events] == ["B"]
    assert "item 2 of ITSS_SensorValueList: wagon_id: 'box-7'" in refusal.cause
    assert b"sesame" not in refusal.value

    table.write_text(f"device,wagon_id,from\nbox-7,A,2025-01-01\nbox-7,B,{AT_NOON}\n")
    translator.mapper.devices.refresh()
    assert [event["wagon_id"] for event in events_of(translator, message)] == ["B", "A"]


def test_a_damage_report_is_one_order_of_its_new_damages(tmp_path):
    translator = translator_of(tmp_path, 'preset = "gcu-damage"\nfields.component.words.wheelset = "1.*"')
    shared = {
        "wagon_id": WAGON,
        "event_id": "0080/R-1",
        "time": "2025-06-01T00:00:00",
        "recorded_at": "2025-06-02T08:00:00+02:00",
        "kind": "failure",
    }
    assert events_of(translator, samples.DAMAGE) == [
        shared | {"code": "1.3.2", "component": "wheelset"},
        shared | {"code": "3.2", "line": "2"},
    ]
    attached = samples.DAMAGE.replace(b"<g:WagonDetached>true</g:WagonDetached>", b"")
    assert {event["kind"] for event in events_of(translator, attached)} == {"defect"}


@pytest.mark.parametrize(
    "spoil",
    [
        (b"2025-06-01+02:00", b"yesterday"),
        (b"<g:CodeDigit1>3<", b"<g:CodeDigit1><g:Deeper>3</g:Deeper><"),
        (b"</s:Envelope>", b""),
    ],
)
def test_a_bad_report_gives_no_line_and_keeps_no_personal_field(tmp_path, spoil):
    translator = translator_of(tmp_path, 'preset = "gcu-damage"\nomit = "Note"')
    events, refusal = translate(translator, samples.DAMAGE.replace(*spoil))
    assert events == []
    assert refusal.items is None
    assert "private" not in repr(refusal)
    assert "Note" not in repr(refusal)


def test_a_performance_message_gives_a_trip_for_each_leg(tmp_path):
    translator = translator_of(tmp_path, 'preset = "gcu-performance"\ntimezone = "Europe/Paris"')
    assert events_of(translator, samples.PERFORMANCE) == [
        {
            "wagon_id": WAGON,
            "event_id": "0087/17",
            "time": "2025-06-03T10:30:00+02:00",
            "recorded_at": "2025-07-01T00:00:00Z",
            "distance_km": 412,
            "readings": {"loaded": 1, "weight": 52_000},
        }
    ]


def test_traccar_converts_its_units_and_dates_a_position_with_no_fix_by_the_device(tmp_path):
    translator = translator_of(tmp_path, 'preset = "traccar"')
    readings = {"totalDistance": 1500, "temp1": 40, "motion": 1}
    assert events_of(translator, samples.TRACCAR, key=b"4") == [
        {"wagon_id": WAGON, "time": AT_NOON, "odometer_km": 1.5, "readings": readings | {"speed_kmh": 18.52}}
    ]
    for flags in ({"outdated": True}, {"valid": False}, {"outdated": True, "valid": False}):
        message = copy.deepcopy(samples.TRACCAR)
        message["position"] |= flags
        assert events_of(translator, message) == [
            {"wagon_id": WAGON, "time": "2025-06-01T13:00:00Z", "readings": readings}
        ]


def test_debeziums_changes_become_corrections_and_cancellations(tmp_path):
    translator = translator_of(tmp_path, samples.ORDERS)

    def summary(*arguments, **options):
        events = events_of(translator, change(*arguments, **options), key=b'{"payload": {"id": 5}}')
        return [(e["wagon_id"], e["kind"], e["recorded_at"][14:], e.get("cancelled", False)) for e in events]

    assert events_of(translator, change("c", None, ORDER)["payload"], key=b'{"plant": 1, "id": 5}') == [
        {
            "wagon_id": WAGON,
            "event_id": "1/5",
            "recorded_at": AT_NOON,
            "time": "2025-06-01T00:00:00",
            "kind": "repair",
            "details": {"cost": 123.45},
        }
    ]
    mended = ORDER | {"job": "PM"}
    moved = mended | {"wagon": "other"}
    later = NOON * 1000 + 60_000
    assert summary("c", None, ORDER) == [(WAGON, "repair", "00:00Z", False)]
    # In the same transaction, and with only the key of the old row.
    assert summary("u", {"id": 5}, mended) == [(WAGON, "preventive", "00:00.000001Z", False)]
    assert summary("u", mended, moved, at=later) == [
        (WAGON, "preventive", "01:00Z", True),
        ("other", "preventive", "01:00Z", False),
    ]
    reopened = moved | {"status": "open"}
    assert summary("u", moved, reopened, at=later + 1000) == [("other", "preventive", "01:01Z", True)]
    assert summary("d", moved, None, at=later + 2000) == [("other", "preventive", "01:02Z", True)]
    assert summary("t", None, None) == []
    assert events_of(translator, b"") == []


def test_a_delete_that_gives_only_its_key_is_refused_even_under_a_filter(tmp_path):
    _, refusal = translate(translator_of(tmp_path, samples.ORDERS), change("d", {"id": 5}, None))
    assert "REPLICA IDENTITY FULL" in refusal.cause


def test_a_deleted_register_row_retires_its_wagon(tmp_path):
    keys = 'preset = "debezium"\ninto = "wagons"\nfields.wagon_id = "id"\nfields.attributes = "$.after"'
    events = events_of(translator_of(tmp_path, keys), change("d", {"id": 7}, None))
    assert events == [{"wagon_id": "7", "recorded_at": AT_NOON, "retired": True}]


def test_cloudevents_read_alike_structured_batched_and_binary(tmp_path):
    translator = translator_of(
        tmp_path, 'preset = "cloudevents"\ninto = "telemetry"\nfields.readings.t = "t"'
    )
    attributes = {"type": "x", "source": "y", "id": "e1", "subject": WAGON, "specversion": "1.0"}
    attributes |= {"time": datetime.fromisoformat(AT_NOON), "datacontenttype": "application/json"}
    event = CloudEvent(attributes, {"t": 3})
    expected = [{"wagon_id": WAGON, "event_id": "e1", "time": AT_NOON, "readings": {"t": 3}}]
    structured = kafka.to_structured_event(event)
    binary = kafka.to_binary_event(event)
    assert events_of(translator, structured.value) == expected
    assert events_of(translator, b"[%b]" % structured.value) == expected
    assert events_of(translator, binary.value, headers=list(binary.headers.items())) == expected


def test_a_printed_preset_can_be_changed_and_used(tmp_path):
    (tmp_path / "mine.toml").write_text(preset_text("traccar").replace("device.uniqueId | ", ""))
    translator = translator_of(tmp_path, 'preset = "mine.toml"\nfields.readings."*" = false')
    (event,) = events_of(translator, samples.TRACCAR)
    assert event["wagon_id"] == "A tracker"
    assert list(event["readings"]) == ["speed_kmh"]
