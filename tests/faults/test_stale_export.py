"""A backfill after Kafka's retention has removed some input."""

import json

import pytest
from confluent_kafka import Producer

from tests.faults.traffic import FLEET_TOML, model_files
from wagonwatch.adapters.model_folder import write_model


@pytest.mark.parametrize(
    ("zone", "oldest_in_kafka", "leaves_gap"),
    [("America/Chicago", "2024-01-10T14:00:00", True), ("Asia/Tokyo", "2024-01-10T11:00:00", False)],
)
def test_a_gap_after_the_export_is_judged_in_the_fleets_zone(
    cluster, tmp_path, zone, oldest_in_kafka, leaves_gap
):
    model = tmp_path / "local-model"
    write_model(model_files(FLEET_TOML.replace("[fleet]", f'[fleet]\ntimezone = "{zone}"')), model)
    data = tmp_path / "export"
    data.mkdir()
    (data / "telemetry.csv").write_text("wagon_id,time,level\nW1,2024-01-10T12:00:00,0\n")
    producer = Producer({"bootstrap.servers": cluster.kafka.address})

    def send(time):
        event = {"wagon_id": "W1", "time": time, "readings": {"level": 0}}
        producer.produce(cluster.names.telemetry, json.dumps(event), partition=0)
        producer.flush()

    send("2024-01-09T00:00:00")
    cluster.expire(cluster.names.telemetry)
    send(oldest_in_kafka)
    output = cluster.run("backfill", data, "--model", model, fails=leaves_gap)
    assert ("the export ends earlier" in output) == leaves_gap
