"""Messages in each preset's shape, all invented, and a way to map one."""

import json

from wagonwatch.ingest.config_file import read_sources
from wagonwatch.ingest.message import Message
from wagonwatch.ingest.translator import Translator, encode_event

WAGON = "318746108394"
# 2025-06-01T12:00:00Z
NOON = 1_748_779_200

ITSS = {
    "ITSS_TransportDeviceID": "31 87 4610 839-4",
    "ITSS_TelematicsDeviceID": "box-7",
    "ITSS_PassPhrase": "open-sesame",
    "UTCtimestamp": NOON,
    "mileage": 412_830_500,
    "loadingState": "loaded",
    "X-Axis": -1200,
    "GNSS_Position": {"GNSS_UTCtimestamp": NOON - 3, "GNSS_Latitude": 50.1, "GNSS_Speed_kmph": 61.5},
    "ITSS_SensorValueList": [
        {"SamplingUTCTimestamp": NOON, "ITSS_SensorType": "temp", "ITSS_SensorPosition": "1L", "Value": 41.5},
        {"SamplingUTCTimestamp": NOON - 0.5, "ITSS_SensorType": "pressure", "value": 4.9},
    ],
}

DAMAGE = f"""<?xml version="1.0" encoding="ISO-8859-1"?>
<s:Envelope xmlns:s="urn:soap"><s:Body><g:Send xmlns:g="urn:gcu"><g:WagonDamageReportMessage>
  <g:MessageHeader><g:MessageReference>
    <g:MessageDateTime>2025-06-02T08:00:00+02:00</g:MessageDateTime>
  </g:MessageReference></g:MessageHeader>
  <g:ReportID>R-1</g:ReportID><g:UserRU>0080</g:UserRU>
  <g:ContactUserRU><g:Mail>private@example.org</g:Mail></g:ContactUserRU>
  <g:WagonNumberFreight>{WAGON}</g:WagonNumberFreight>
  <g:DamageDetection><g:DetectionDate>2025-06-01+02:00</g:DetectionDate></g:DamageDetection>
  <g:NewLabels><g:WagonDetached>true</g:WagonDetached></g:NewLabels>
  <g:DamageDescription>
    <g:Damage><g:CodeDigit1>1</g:CodeDigit1><g:CodeDigit2>3</g:CodeDigit2><g:CodeDigit3>2</g:CodeDigit3></g:Damage>
    <g:Damage><g:CodeDigit1>6</g:CodeDigit1><g:OldDamage>true</g:OldDamage></g:Damage>
    <g:Damage><g:CodeDigit1>3</g:CodeDigit1><g:CodeDigit2>2</g:CodeDigit2><g:Note>usé</g:Note></g:Damage>
  </g:DamageDescription>
</g:WagonDamageReportMessage></g:Send></s:Body></s:Envelope>""".encode("latin-1")

PERFORMANCE = f"""<WagonPerformanceMessage>
  <MessageHeader><MessageReference>
    <MessageDateTime>2025-07-01T00:00:00Z</MessageDateTime>
  </MessageReference></MessageHeader>
  <OperatingRU>0087</OperatingRU><WagonNumberFreight>{WAGON}</WagonNumberFreight>
  <ReportingPeriodSection>
    <DataRecordID>17</DataRecordID><EndDateTime>2025-06-03T10:30:00</EndDateTime>
    <WagonMileage>412</WagonMileage><LoadingStatus>1</LoadingStatus>
    <WagonPerformanceData><Weight unit="x">52000</Weight></WagonPerformanceData>
  </ReportingPeriodSection>
</WagonPerformanceMessage>""".encode()

TRACCAR = {
    "device": {"id": 4, "uniqueId": WAGON, "name": "A tracker"},
    "position": {
        "fixTime": "2025-06-01T12:00:00.000+00:00",
        "deviceTime": "2025-06-01T13:00:00.000+00:00",
        "valid": True,
        "outdated": False,
        "speed": 10,
        "attributes": {"totalDistance": 1500.0, "temp1": 40, "motion": True, "alarm": "sos"},
    },
}

ORDERS = """
preset = "debezium"
into = "maintenance"
keep = { status = "closed" }
fields.wagon_id = "wagon"
fields.time = { path = "done_on", format = "days" }
fields.kind = { path = "job", words = { repair = "R*", preventive = "PM" } }
fields.details.cost = { path = "cost", format = "base64", scale = 0.01 }
"""
ORDER = {"id": 5, "wagon": WAGON, "done_on": 20_240, "job": "R2", "cost": "MDk=", "status": "closed"}


def change(op, before, after, at=NOON * 1000):
    return {"schema": {}, "payload": {"op": op, "before": before, "after": after, "source": {"ts_ms": at}}}


def write_sources(folder, **sources):
    file = folder / "sources.toml"
    file.write_text(
        "".join(f"[sources.{name}]\n{keys}\n" for name, keys in sources.items()), encoding="utf-8"
    )
    return file


def translator_of(folder, keys):
    return Translator("s", read_sources(write_sources(folder, s=f'topic = "t"\n{keys}'))["s"])


def as_bytes(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def translate(translator, value, **envelope):
    """The events as JSON gives them back, and the refusal."""
    events, refusal = translator.translate_now(Message(as_bytes(value), **envelope))
    return [json.loads(encode_event(event)) for _, event in events], refusal


def events_of(translator, value, **envelope):
    events, refusal = translate(translator, value, **envelope)
    assert refusal is None
    return events
