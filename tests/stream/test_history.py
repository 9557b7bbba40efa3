"""A partition on the wall clock, while a wagon's history is coming."""

import pytest

from tests.stream.partition import Partition
from wagonwatch.core.times import DAY, HOUR, MINUTE, SECOND, parse_time, to_iso
from wagonwatch.stream.input.decode import CONTROLS

MIDNIGHT = parse_time("2026-01-10T00:00:00Z")
NOON = MIDNIGHT - 12 * HOUR


@pytest.mark.parametrize(("last_level", "resolutions"), [(1, 0), (0, 1)])
def test_the_first_event_of_an_upload_ends_no_alert(last_level, resolutions):
    partition = Partition(NOON - 9 * DAY)
    partition.report(partition.now, 1)
    partition.wait(9 * DAY)
    partition.report(NOON - 8 * DAY, 0)
    partition.report(NOON - 3 * DAY, last_level)
    partition.wait(MINUTE)
    assert partition.statuses.count("resolved") == resolutions


def test_a_midnight_does_not_judge_half_a_history():
    partition = Partition(MIDNIGHT - 2 * SECOND)
    partition.report(MIDNIGHT - 9 * DAY, 2)
    partition.wait(4 * SECOND)
    partition.report(MIDNIGHT - 3 * DAY, 0)
    partition.wait(MINUTE)
    assert partition.statuses == []
    assert partition.processor.checkpoint.tick == MIDNIGHT


def test_a_new_owner_does_not_judge_half_a_history():
    partition = Partition(NOON)
    partition.report(NOON - 9 * DAY, 0)
    partition.change_owner()
    partition.report(NOON - 8 * DAY, 2)
    partition.report(NOON - 3 * DAY, 0)
    partition.wait(MINUTE)
    assert partition.statuses == []


def test_an_ignored_action_that_is_sent_again_does_not_acknowledge_an_escalation():
    partition = Partition(NOON)
    partition.report(NOON, 1)

    def acknowledge(action_id):
        named = {"action_id": action_id, "by": "north", "alert_id": partition.messages[0]["alert_id"]}
        partition.queue(CONTROLS, {"type": "acknowledge", "at": to_iso(partition.now), **named})
        partition.wait(SECOND)

    acknowledge("first")
    acknowledge("second")
    partition.report(partition.now, 2)
    acknowledge("second")
    assert partition.statuses == ["open", "acknowledged", "open"]
    acknowledge("third")
    assert partition.statuses[-1] == "acknowledged"
