"""A made-up fleet whose every event shows in its scores, and a model whose risk follows one reading."""

import csv
import json
import random
import time
from datetime import UTC, datetime, timedelta

from confluent_kafka import Producer

from tests.faults.verifier import CRITICAL_AT, RAISE_AT, Sent
from wagonwatch.adapters.model_folder import FLEET, TREES, seal
from wagonwatch.core.model.card import CARD, InputProfile, ModelCard, Thresholds, logit

FLEET_TOML = """
[fleet]
# Every trip must show in the sum, however many come in a day.
max_km_per_day = 1e9

[quality]
hold_bad_inputs = false

[features]
level = { type = "last", reading = "level" }
weight = { type = "sum", reading = "weight", days = 90 }
noise = { type = "sum", reading = "noise", days = 90 }
km = { type = "km", days = 90 }
inspection = { type = "count", kind = ["inspection"], days = 90 }
defect = { type = "count", kind = ["defect"], days = 90 }
axles = { type = "attribute", attribute = "axles" }
newest = { type = "last", reading = "weight" }
"""
_FEATURES = ("level", "weight", "noise", "km", "inspection", "defect", "axles", "newest")

# Under two days, so that the workers take no event for history.
_TRAFFIC_SECONDS = 150_000

# One tree: the levels 0, 1 and 2 give risks of 5%, 50% and 90%.
_TREE = f"""tree
version=v4
num_class=1
num_tree_per_iteration=1
label_index=0
max_feature_idx={len(_FEATURES) - 1}
objective=binary sigmoid:1
feature_names={" ".join(_FEATURES)}
feature_infos={" ".join(["[0:2]"] * len(_FEATURES))}

Tree=0
num_leaves=3
num_cat=0
split_feature=0 0
split_gain=1 1
threshold=0.5 1.5
decision_type=2 2
left_child=-1 -2
right_child=1 -3
leaf_value={logit(0.05)} {logit(0.5)} {logit(0.9)}
leaf_weight=80 10 10
leaf_count=80 10 10
internal_value=0 0
internal_weight=100 20
internal_count=100 20
is_linear=0
shrinkage=1


end of trees
"""


def model_files(fleet_toml=FLEET_TOML):
    card = ModelCard(
        thresholds=Thresholds(raise_at=RAISE_AT, clear_at=0.2, critical_at=CRITICAL_AT),
        fleet_risk=0.18,
        inputs={name: InputProfile(missing_share=0.1, low=0, median=0, high=1e12) for name in _FEATURES},
    )
    return seal({CARD: card.model_dump_json().encode(), FLEET: fleet_toml.encode(), TREES: _TREE.encode()})


class Traffic:
    """A third of the wagons send only telemetry, keyed as it should be.

    The others also have maintenance and a register row, and some of their events have no key or go to a
    partition chosen at random. Now and then an event is sent twice, or a message is malformed.
    """

    def __init__(self, settings, partitions, seed=1, wagons=60, changes=0.1, most=150_000):
        self.prefix, self.partitions, self.changes = settings.prefix, partitions, changes
        self.sent, self.events, self.random = [], 0, random.Random(seed)
        self._levels, self._registered = [0] * wagons, set()
        # The seconds between events. The last of `most` is dated about now.
        self._step = min(_TRAFFIC_SECONDS / most, 1)
        self._start = int(time.time() - most * self._step)
        self._brokers, self._failures = settings.kafka, []
        # The numbers of the wagons that `send` draws from.
        self.reporting = range(wagons)
        self._producer = self._connect()

    def reconnect(self, partitions):
        """After the topics have changed."""
        self.close()
        self.partitions, self._producer = partitions, self._connect()

    def _connect(self):
        return Producer(
            {
                "bootstrap.servers": self._brokers,
                "enable.idempotence": True,
                "partitioner": "murmur2_random",
                "message.timeout.ms": 0,
                "queue.buffering.max.messages": 0,
                "reconnect.backoff.max.ms": 500,
                # Or it would take minutes to leave a broker that hangs.
                "topic.metadata.refresh.interval.ms": 1000,
                "socket.connection.setup.timeout.ms": 2000,
                "socket.timeout.ms": 3000,
                "request.timeout.ms": 3000,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: self._failures.append(error),
                "log_level": 0,
            }
        )

    def send(self, count, wait=True, padding=0, wagons=None):
        """`count` distinct events, for any wagon or for the numbers in `wagons`."""
        chance = self.random
        for _ in range(count):
            number = chance.choice(wagons or self.reporting)
            topic, event = self._make(number)
            value = json.dumps(event | {"note": "x" * padding} if padding else event).encode()
            self._post(number, topic, value)
            if chance.random() < 0.03:
                self._post(number, topic, value)
            if chance.random() < 0.002:
                self._post(number, topic, value[:-1])
        if wait:
            self.flush()

    def series(self, wagon_id, count, hours_ago):
        """Evenly spaced telemetry from the first of `hours_ago` to the second, for `post_series`."""
        start, end = (self._now - timedelta(hours=hours) for hours in hours_ago)
        events = []
        level = 1
        for i in range(count):
            self.events += 1
            level = self._next_level(level)
            events.append(self._telemetry(wagon_id, start + (end - start) * i / count, level))
        return events

    def post_series(self, events, key=None, first_stamp=None):
        """With no key, each goes to any partition. Some are sent twice.

        With `first_stamp`, they are stamped a millisecond apart from then on, which gives each its turn.
        """
        for i, event in enumerate(events):
            place = {"key": key} if key else {"partition": self.random.randrange(self.partitions)}
            if first_stamp:
                place["timestamp"] = first_stamp + i
            for _ in range(1 + (self.random.random() < 0.03)):
                self._produce("telemetry", json.dumps(event).encode(), bool(first_stamp), **place)

    def report_level(self, wagon_id, level):
        self.events += 1
        event = self._telemetry(wagon_id, self._now, level)
        self._produce("telemetry", json.dumps(event).encode(), True, key=wagon_id)

    def post_actions(self, *actions):
        for action in actions:
            self._produce("control", json.dumps(action).encode(), True, key=action["wagon_id"])

    def tick(self):
        value = json.dumps({"type": "tick", "time": datetime.now(UTC).isoformat()}).encode()
        for partition in range(self.partitions):
            self._producer.produce(f"{self.prefix}.control", value, partition=partition)
        self.flush()

    def flush(self):
        assert self._producer.flush(180) == 0
        assert not self._failures

    def close(self):
        self._producer.purge()
        self._producer.close()

    def export(self, folder, without=()):
        """All that has been sent so far, as a data folder."""
        folder.mkdir()
        (folder / "fleet.toml").write_text(FLEET_TOML)
        tables = {}
        for topic, value in dict.fromkeys(sent[:2] for sent in self.sent if sent.topic != "control"):
            if (
                value.count(b"{") == value.count(b"}")
                and (event := json.loads(value))["wagon_id"] not in without
            ):
                nested = event.pop("readings", {}) | event.pop("attributes", {})
                tables.setdefault(topic, []).append(event | nested)
        for topic, rows in tables.items():
            with (folder / f"{topic}.csv").open("w", newline="") as file:
                writer = csv.DictWriter(file, rows[0])
                writer.writeheader()
                writer.writerows(rows)
        return folder

    @property
    def _now(self):
        return datetime.fromtimestamp(self._start + self.events * self._step, UTC)

    def _make(self, number):
        self.events += 1
        chance, at = self.random, self._now
        event = {"wagon_id": f"W{number}", "time": at.isoformat()}
        if number % 3 and number not in self._registered:
            self._registered.add(number)
            return "wagons", event | {"attributes": {"axles": chance.randrange(2, 9)}}
        if number % 3 and chance.random() < 0.04:
            return "maintenance", event | {"kind": chance.choice(("inspection", "defect"))}
        self._levels[number] = self._next_level(self._levels[number])
        return "telemetry", self._telemetry(event["wagon_id"], at, self._levels[number])

    def _next_level(self, level):
        return (level + self.random.choice((1, 2))) % 3 if self.random.random() < self.changes else level

    def _telemetry(self, wagon_id, at, level):
        readings = {"level": level, "weight": self.events, "noise": self.random.getrandbits(20)}
        distance = self.random.randrange(1, 1000)
        return {"wagon_id": wagon_id, "time": at.isoformat(), "distance_km": distance, "readings": readings}

    def _post(self, number, topic, value):
        astray, place = number % 3 and self.random.random() < 0.2, {"key": f"W{number}"}
        if astray:
            place = {"key": self.random.choice((None, f"W{number}"))}
            place["partition"] = self.random.randrange(self.partitions)
        self._produce(topic, value, not astray, **place)

    def _produce(self, topic, value, in_place, **place):
        self._producer.produce(f"{self.prefix}.{topic}", value, **place)
        self.sent.append(Sent(topic, value, in_place))
