"""Which exports would take a live record back to an earlier version of an event."""

import asyncio
import tomllib

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.features import oracle
from tests.features.paths import LiveFleet, day, fleet_toml, telemetry, to_history, work
from tests.features.test_against_oracle import histories
from wagonwatch.adapters.shares.timelines import to_timeline
from wagonwatch.admin.rebuild.corrections import Layouts
from wagonwatch.admin.rebuild.coverage import Coverage
from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.events.encoder import Encoder

TOML = fleet_toml()
# Its readings and details come in other columns.
NEW_TOML = TOML.replace(
    "[features]",
    '[features]\nnoise = { type = "last", reading = "noise" }\nhours = { type = "last", detail = "hours" }',
)


class Store:
    """A partition that holds the records of a `LiveFleet`."""

    def __init__(self, live):
        self.states = live.states

    async def wagon_ids(self):
        return list(self.states.wagon_ids)

    async def load_records(self, states, wagon_ids):
        for slot, wagon_id in zip(states.slots_for(wagon_ids), wagon_ids, strict=True):
            states.records[slot] = self.states[self.states.slots[wagon_id]]


class EmptyBroker:
    class names:
        inputs = ("wagons", "telemetry", "maintenance")

    def partitions_of(self, _topic):
        return []


def is_refused(sent, exported):
    # An export is compared only with the wagons that it names.
    others = [work(day(-1), wagon_id=wagon_id) for wagon_id in "abw"]
    live = LiveFleet(TOML, others + sent)
    live.apply()
    fleet = parse_fleet(NEW_TOML)
    layouts = Layouts(live.fleet.layout, fleet.layout)
    events = to_timeline(to_history(others + exported)[0], fleet).events

    async def find_lacking():
        coverage = Coverage(layouts, [Store(live)])
        await coverage.compare(events, layouts.gists(events))
        return await coverage.find_lacking(EmptyBroker(), Encoder(fleet, fleet.layout))

    return not asyncio.run(find_lacking()).is_empty()


@settings(max_examples=20)
@given(histories())
def test_the_same_history_is_never_refused(events):
    assert not is_refused(events, events)


@settings(max_examples=20)
@given(histories(), st.data())
def test_an_export_from_before_a_correction_is_refused_if_any_feature_would_change(events, data):
    named = sorted((e for e in events if "event_id" in e and e["topic"] != "wagons"), key=oracle.recorded)
    assume(named)
    last = data.draw(st.sampled_from(named))
    exported = [
        e for e in named if e["event_id"] != last["event_id"] or e["recorded_at"] < last["recorded_at"]
    ]
    right, found = (oracle.features(tomllib.loads(TOML), own, day(360)) for own in (named, exported))
    if any(found.get(wagon_id, row) != row for wagon_id, row in right.items()):
        assert is_refused(named, exported)


def on(number, event, **changes):
    return event | changes | {"recorded_at": day(number)}


def undated(event, **changes):
    return {name: value for name, value in event.items() if name != "recorded_at"} | changes


READING = telemetry(day(0), event_id="t", readings={"heat": 40.1, "unused": 1.0})
REPAIR = work(day(0), event_id="m", details={"cost": 10.0})
LINES = [REPAIR | {"line": line, "component": line} for line in "12"]
CORRECTIONS = {
    "a reading": (READING, {"readings": {"heat": 50.1}}),
    "a reading's time": (READING, {"time": day(1)}),
    "an odometer": (telemetry(day(0), event_id="t", odometer_km=5.0), {"odometer_km": 6.0}),
    "a trip": (telemetry(day(0), event_id="t", distance_km=5.0), {"distance_km": 6.0}),
    "cancelled telemetry": (READING, {"cancelled": True}),
    "a kind": (REPAIR, {"kind": "failure"}),
    "a repair's time": (REPAIR, {"time": day(1)}),
    "a cost": (REPAIR, {"details": {"cost": 20.0}}),
    "a cancelled repair": (REPAIR, {"cancelled": True}),
    "a cancelled repair with no id": (work(day(0)), {"cancelled": True}),
}


@pytest.mark.parametrize(("first", "change"), CORRECTIONS.values(), ids=CORRECTIONS)
def test_an_export_needs_the_last_version_or_a_later_one(first, change):
    last = on(2, first, **change)
    assert is_refused([first, last], [first])
    assert is_refused([last, first], [on(1, first)])
    assert is_refused([first, last], []) != last.get("cancelled", False)
    assert not is_refused([first, last], [first, last])
    assert not is_refused([first, last], [undated(last)])
    assert not is_refused([first, last], [on(3, first)])


@pytest.mark.parametrize("first", [READING, REPAIR], ids=["telemetry", "maintenance"])
def test_an_event_that_stands_again_is_not_cancelled_again(first):
    versions = [first, on(1, first, cancelled=True), on(2, first)]
    assert is_refused(versions, versions[:2])
    assert not is_refused(versions, versions[:1])
    assert not is_refused(versions, versions)


def test_an_export_may_differ_in_what_no_feature_reads():
    sent = [on(1, READING), on(1, REPAIR)]
    single_precision = {"heat": 40.099998474121094, "noise": 3.0}
    exported = [READING | {"readings": single_precision}, REPAIR | {"details": {"cost": 10.0, "hours": 2.0}}]
    assert not is_refused(sent, exported)


@pytest.mark.parametrize(
    "last", [on(1, LINES[1], cancelled=True), on(1, REPAIR, component="1")], ids=["cancelled", "replaced"]
)
def test_a_withdrawn_line_does_not_come_back(last):
    assert is_refused([*LINES, last], LINES)
    assert not is_refused([*LINES, last], [*LINES, last])
    assert not is_refused([*LINES, last], LINES[:1])


def test_a_line_that_was_entered_twice_does_not_come_back():
    twice = [REPAIR | {"line": line} for line in "12"]
    assert is_refused([*twice, on(1, twice[1], cancelled=True)], twice)


def test_lines_may_be_numbered_otherwise():
    swapped = [LINES[0] | {"line": "2"}, LINES[1] | {"line": "1"}]
    assert not is_refused([on(1, line) for line in LINES], swapped)


@pytest.mark.parametrize("change", [{"readings": {"heat": 50.0}}, {"cancelled": True}])
def test_a_correction_is_known_after_its_event_is_summed_up(change):
    earlier = READING | {"event_id": "earlier", "time": day(-0.5)}
    last = on(0.1, READING, **change)
    later = [telemetry(day(0.2 + i / 100), event_id=f"t{i}", readings={"heat": 1.0}) for i in range(40)]
    sent = [earlier, READING, last, *later]
    assert is_refused(sent, [earlier, READING, *later])
    assert not is_refused(sent, [earlier, undated(last), *later])
    assert not is_refused(sent, sent)


@pytest.mark.parametrize("change", [{"readings": {"heat": 50.0}}, {"cancelled": True}])
def test_a_version_that_stands_again_is_known_after_its_event_is_summed_up(change):
    versions = [READING, on(0.1, READING, **change), on(0.2, READING)]
    later = [telemetry(day(1 + i), event_id=f"t{i}", readings={"heat": 1.0}) for i in range(40)]
    sent = [*versions, *later]
    assert not is_refused(sent, sent)
    assert not is_refused(sent, [READING, *later])
    assert is_refused(sent, [versions[1], *later])
