"""A stray that is fetched in a backlog, and whose copy comes later."""

import json
from itertools import count

import pytest

from tests.faults.traffic import FLEET_TOML, model_files
from tests.stream.partition import Partition
from wagonwatch.adapters.kafka.client import partition_of
from wagonwatch.adapters.model_folder import open_model
from wagonwatch.core.events.rows import TELEMETRY
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.times import SECOND, parse_time, to_iso
from wagonwatch.stream.input.strays import FetchedStray, source_headers

NOW = parse_time("2026-01-10T12:00:00Z")
WAGON = next(f"W{number}" for number in count() if partition_of(f"W{number}", 2) == 0)
READS_NO_NOISE = FLEET_TOML.replace('reading = "noise"', 'reading = "weight"')


def switch_model(partition, fleet_toml):
    layout = partition.processor.engine.states.layout
    partition.processor.switch_model(ModelRuntime(open_model(model_files(fleet_toml), "test"), layout))


@pytest.mark.parametrize("first_model", [FLEET_TOML, READS_NO_NOISE], ids=["strict", "lenient"])
@pytest.mark.parametrize("second_model", [FLEET_TOML, READS_NO_NOISE], ids=["strict", "lenient"])
@pytest.mark.parametrize("spoiled", range(3))
def test_it_counts_once_whichever_model_reads_its_copy(first_model, second_model, spoiled):
    partition = Partition(NOW, partitions=2)
    switch_model(partition, first_model)
    events = [
        {"wagon_id": WAGON, "time": to_iso(NOW - 9 * SECOND + offset), "readings": {"level": 0, "noise": 1}}
        for offset in range(3)
    ]
    events[spoiled]["readings"]["noise"] = "loud"
    strays = [
        FetchedStray(NOW // 1000, 1, offset, None, json.dumps(event).encode(), [])
        for offset, event in enumerate(events)
    ]
    strays = [stray._replace(headers=source_headers(stray, WAGON, 1, 0)) for stray in strays]
    partition.processor.merger.receive_strays(TELEMETRY, strays)
    partition.wait(SECOND)

    switch_model(partition, second_model)
    for event, stray in zip(events, strays, strict=True):
        partition.queue(TELEMETRY, event, key=WAGON.encode(), headers=stray.headers)
    partition.wait(SECOND)

    # The layout decides what is unreadable, and no model changes that.
    assert partition.processor.take_counts()[TELEMETRY, "applied"] == 2
    assert partition.dead_letters == [events[spoiled]]
