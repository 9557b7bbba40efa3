"""Fuzzing the path from bytes to a commit, and the merging of the topics. No server is needed."""

import json
from collections import Counter

import orjson
from hypothesis import given, settings
from hypothesis import strategies as st
from redis.asyncio import Connection, Redis

from tests.alerts.engine_harness import REAL_NOW, Record, day, linear_model
from wagonwatch.adapters.redis.checkpoint import Checkpoint, Outbox
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.packing import pack_quickly
from wagonwatch.adapters.redis.transaction import Transaction
from wagonwatch.core.engine import Engine
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.times import to_micros
from wagonwatch.stream.input.decode import Decoder
from wagonwatch.stream.input.delayed import DelayedEvents
from wagonwatch.stream.input.merge import TopicMerger
from wagonwatch.stream.partition.processor import PartitionProcessor
from wagonwatch_schemas.alerts import Alert
from wagonwatch_schemas.names import Names
from wagonwatch_schemas.scores import Score

RUNTIME = ModelRuntime(linear_model({"shocks": 0.1, "days_since_last_interv": 0.001}))
pack_quickly(CLIENT := Redis())
QUICK = CLIENT.connection_pool.make_connection()

TEXT = st.text(max_size=70) | st.sampled_from(["", " ", "\x00", "\x1f", "{x}", "%s", "é" * 200, "\ud800"])
NUMBER = (
    st.floats() | st.integers(-(10**40), 10**40) | st.floats(-9, 9) | st.sampled_from([1e30, 5e-324, -0.0])
)
TIME = st.datetimes().map(lambda moment: moment.isoformat()) | st.sampled_from(
    [
        "1900-01-01T00:00:00+23:59",
        "2025-06-01",
        "2025-12-31T23:00:00Z",
        "2026-01-01T12:00",
        "9999-12-31T23:59:59-23:59",
    ]
)
JUNK = st.recursive(
    st.none() | st.booleans() | NUMBER | TEXT, lambda x: st.lists(x) | st.dictionaries(TEXT, x), max_leaves=4
)
NAMES = st.sampled_from(["heat", "HEAT", "shocks", "depot", "_"]) | TEXT
SOUND = {
    "wagon_id": st.sampled_from(["a", "b", " a "]),
    "time": TIME,
    "kind": st.sampled_from(["repair", "failure"]),
}
OPTIONAL = {
    "recorded_at": TIME,
    "event_id": st.sampled_from(["1", "2", ""]),
    "odometer_km": NUMBER,
    "distance_km": NUMBER,
    "readings": st.dictionaries(NAMES, NUMBER | st.none(), max_size=3),
    "attributes": st.dictionaries(NAMES, NUMBER | TEXT | st.booleans(), max_size=3),
    "component": TEXT,
    "code": TEXT,
    "retired": st.booleans(),
    "cancelled": st.booleans(),
}
CONTROL = {
    "type": st.sampled_from(["tick", "acknowledge", "shelve", "close"]),
    **dict.fromkeys(["alert_id", "action_id", "by", "finding"], st.just("x")),
    **dict.fromkeys(["at", "until"], TIME.map(lambda text: text + "Z") | TIME),
}
EVENT = st.fixed_dictionaries(SOUND | CONTROL, optional=OPTIONAL)
SPOILED = st.builds(
    lambda event, key, junk: event | {key: junk}, EVENT, st.sampled_from([*SOUND, *OPTIONAL]), JUNK
)
ENCODED = (EVENT | EVENT | SPOILED | JUNK).map(lambda value: json.dumps(value).encode())
CUT = st.builds(
    lambda body, at, byte: body[:at] + byte + body[at + 1 :],
    ENCODED,
    st.integers(0, 80),
    st.binary(max_size=1),
)


@settings(max_examples=250)
@given(
    st.lists(st.tuples(st.integers(0, 3), ENCODED | CUT | st.binary(max_size=20)), max_size=12), st.booleans()
)
def test_every_message_is_applied_held_or_dead_lettered(messages, wall):
    merger = TopicMerger([0] * 4, [0] * 4)
    for stream, body in messages:
        offset = merger.positions[stream]
        merger.receive(stream, [Record(body, None, offset)], offset + 1, offset + 1)
    processor = PartitionProcessor(
        Engine(RUNTIME),
        Checkpoint([0] * 4, "linear"),
        merger,
        DelayedEvents({}),
        Names(),
        partition=0,
        partitions=1,
        wall_clock=wall,
    )
    letters = 0
    while processor.step(REAL_NOW, may_rescore=True):
        transaction = Transaction(Keys("test").partition(0))
        delivery = processor.save(transaction)
        for command in transaction.commands:
            assert b"".join(QUICK.pack_command(*command)) == b"".join(Connection().pack_command(*command))
        assert Outbox.load(delivery.outbox.dump()).alerts == delivery.outbox.alerts
        letters += len(delivery.outbox.diverted)
        for alert in delivery.outbox.alerts:
            Alert.model_validate_json(alert.body)
        for body in filter(None, delivery.scores):
            Score.model_validate_json(bytes(body))
    outcomes = Counter()
    for (_, outcome), count in processor.take_counts().items():
        outcomes[outcome] += count
    assert processor.checkpoint.offsets == merger.positions
    assert outcomes["applied"] + outcomes["repeat"] + letters + len(processor.delayed) == len(messages)


@given(
    st.lists(st.tuples(st.integers(1, 2), st.integers(0, 30)), max_size=40), st.randoms(), st.integers(1, 8)
)
def test_a_backlog_is_merged_by_time_however_it_is_fetched(events, chance, most):
    def record(offset, at):
        return Record(orjson.dumps({"wagon_id": "a", "time": day(at), "kind": "repair"}), None, offset)

    times = [sorted(at for given, at in events if given == stream) for stream in range(4)]
    topics = [[record(offset, at) for offset, at in enumerate(topic)] for topic in times]
    merger, decoder = (
        TopicMerger([0] * 4, [len(topic) for topic in topics]),
        Decoder(RUNTIME.scoring.encoder, 0, 1, ()),
    )
    taken = []
    while merger.lag:
        stream = chance.randrange(1, 3)
        records = topics[stream][merger.positions[stream] :][: chance.randrange(1, 6)]
        merger.receive(stream, records, merger.positions[stream] + len(records), len(topics[stream]))
        if chance.random() < 0.2:
            merger.decode_again()
        if batch := merger.take(decoder, REAL_NOW, most):
            merger.consume(batch)
            for item in (batch[row] for row in range(len(batch))):
                assert item.record is topics[item.stream][item.record.offset]
                taken.append((item.known, item.stream))
    assert taken == sorted((to_micros(day(at)), stream) for stream, at in events)
