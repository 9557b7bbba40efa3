"""A partition on the wall clock, with no server. The real time is made up."""

import json
from types import SimpleNamespace

from tests.faults.traffic import FLEET_TOML, model_files
from wagonwatch.adapters.model_folder import open_model
from wagonwatch.adapters.redis.checkpoint import Checkpoint
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.transaction import Transaction
from wagonwatch.core.engine import Engine
from wagonwatch.core.events.rows import TELEMETRY
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.times import to_iso
from wagonwatch.stream.input.delayed import DelayedEvents
from wagonwatch.stream.input.merge import TopicMerger
from wagonwatch.stream.partition.processor import PartitionProcessor
from wagonwatch_schemas.names import Names


class Partition:
    def __init__(self, now, fleet_toml=FLEET_TOML, partitions=1):
        self._partitions = partitions
        self.now = now
        self.messages = []
        self.dead_letters = []
        engine = Engine(ModelRuntime(open_model(model_files(fleet_toml), "test")))
        self._load(engine, Checkpoint([0] * 4, "test"))

    def _load(self, engine, checkpoint):
        self.processor = PartitionProcessor(
            engine,
            checkpoint,
            TopicMerger(checkpoint.offsets, checkpoint.offsets, self.now),
            DelayedEvents({}),
            Names(),
            partition=0,
            partitions=self._partitions,
            wall_clock=True,
        )

    def change_owner(self):
        self._load(self.processor.engine, Checkpoint.load(self.processor.checkpoint.dump()))

    def queue(self, stream, content, arrival=None, key=b"W1", headers=()):
        merger = self.processor.merger
        offset = merger.positions[stream]
        value = json.dumps({"wagon_id": "W1", **content}).encode()
        timestamp = (arrival or self.now) // 1000
        record = SimpleNamespace(value=value, key=key, offset=offset, timestamp=timestamp, headers=headers)
        merger.receive(stream, [record], offset + 1, offset + 1)

    def report(self, time, level, **options):
        self.queue(TELEMETRY, {"time": to_iso(time), "readings": {"level": level}}, **options)
        self.wait(0)

    def wait(self, span):
        self.now += span
        self.processor.merger.ends_at = self.now
        while self.processor.step(self.now, may_rescore=True):
            outbox = self.processor.save(Transaction(Keys("test").partition(0))).outbox
            self.messages += [json.loads(alert.body)["data"] for alert in outbox.alerts]
            self.dead_letters += [json.loads(letter.value) for letter in outbox.diverted]

    @property
    def statuses(self):
        return [message["status"] for message in self.messages]
