"""How a deployment stands. `wagonwatch status` and the dashboard's health both take their figures here."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from typing import Any

import orjson
from aiokafka import TopicPartition

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.kafka.client import Broker
from wagonwatch.adapters.redis.checkpoint import Checkpoint, Heartbeat
from wagonwatch.adapters.redis.client import Client
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.registry import Deployment
from wagonwatch.core.model.outages import is_feed_outage
from wagonwatch.core.times import DAY, NEVER, SECOND

# Workers report every two seconds.
ALIVE_WITHIN = 15 * SECOND
# A topic is in an outage once half of its last messages are dead letters, and at least this many.
_OUTAGE_DEAD_LETTERS = 10


@dataclass(frozen=True)
class PartitionView:
    number: int
    checkpoint: Checkpoint | None
    heartbeat: Heartbeat | None
    undelivered: bool
    rebuilding: bool
    wagons: int
    open_alerts: int

    @property
    def owner(self) -> str | None:
        if self.heartbeat and real_time() - self.heartbeat.at < ALIVE_WITHIN:
            return self.heartbeat.worker
        return None

    @property
    def is_rescoring(self) -> bool:
        return bool(self.checkpoint and self.checkpoint.sweeping)

    @property
    def alerts_suspended(self) -> bool:
        """Whether it has yet to read its input again after a rebuild."""
        return bool(self.checkpoint and self.checkpoint.quiet_until)

    def is_busy(self, model_id: str) -> bool:
        """With anything but input: delivery, a rebuild, a change of model or a rescoring."""
        if self.checkpoint and (self.checkpoint.model_id != model_id or self.checkpoint.awaits_history):
            return True
        return self.undelivered or self.rebuilding or self.is_rescoring or self.alerts_suspended


@dataclass(frozen=True)
class Feed:
    name: str
    wagons: int
    silent: int
    # Wagons whose latest reading is an error code, in another unit, or otherwise unlike any in training.
    abnormal: int
    outage: bool


@dataclass(frozen=True)
class Overview:
    deployment: Deployment | None
    partitions: list[PartitionView]
    # Each live worker's partitions and the address of its health checks.
    workers: dict[str, dict[str, object]]

    @property
    def last_tick(self) -> int | None:
        """The latest tick that every partition has had."""
        tick = min((view.checkpoint.tick for view in self.partitions if view.checkpoint), default=NEVER)
        return None if tick == NEVER else tick

    @property
    def last_heard(self) -> int | None:
        """From the partition that has been silent longest."""
        return min((heartbeat.at for heartbeat in self._heartbeats), default=None)

    @property
    def wagons(self) -> int:
        return sum(view.wagons for view in self.partitions)

    @property
    def open_alerts(self) -> int:
        return sum(view.open_alerts for view in self.partitions)

    @property
    def delayed_events(self) -> int:
        return sum(heartbeat.waiting for heartbeat in self._heartbeats)

    @property
    def is_rebuilding(self) -> bool:
        return any(view.rebuilding for view in self.partitions)

    @property
    def is_rescoring(self) -> bool:
        return any(view.is_rescoring for view in self.partitions)

    @property
    def alerts_suspended(self) -> bool:
        return any(view.alerts_suspended for view in self.partitions)

    @property
    def is_busy(self) -> bool:
        live = self.deployment
        return live is not None and any(view.is_busy(live.model_id) for view in self.partitions)

    @property
    def feeds(self) -> list[Feed]:
        wagons: Counter[str] = Counter()
        silent: Counter[str] = Counter()
        abnormal: Counter[str] = Counter()
        for heartbeat in self._heartbeats:
            for name, counts in heartbeat.feeds.items():
                # A worker of an earlier release gives only the first two.
                for total, count in zip((wagons, silent, abnormal), counts, strict=False):
                    total[name] += count
        totals = {name: (wagons[name], silent[name], abnormal[name]) for name in wagons}
        return [Feed(name, *counts, is_feed_outage(*counts)) for name, counts in totals.items()]

    @property
    def unused_fields(self) -> dict[str, int]:
        """How often each field that no feature reads has come, the commonest first."""
        counts: Counter[str] = Counter()
        for view in self.partitions:
            counts.update(view.checkpoint.unused if view.checkpoint else {})
        return dict(counts.most_common())

    @property
    def input_outages(self) -> dict[str, float]:
        """The topics whose last messages were mostly refused, each with the share that was."""
        totals: dict[str, tuple[float, float]] = {}
        for view in self.partitions:
            for topic, (messages, refused) in (view.checkpoint.recent if view.checkpoint else {}).items():
                earlier_messages, earlier_refused = totals.get(topic, (0, 0))
                totals[topic] = (earlier_messages + messages, earlier_refused + refused)
        return {
            topic: round(refused / messages, 2)
            for topic, (messages, refused) in totals.items()
            if refused >= max(messages / 2, _OUTAGE_DEAD_LETTERS)
        }

    def unserved(self, partitions: int) -> list[int]:
        """Which of that many partitions have no live owner."""
        served = {view.number for view in self.partitions if view.owner}
        return [number for number in range(partitions) if number not in served]

    @property
    def _heartbeats(self) -> list[Heartbeat]:
        return [view.heartbeat for view in self.partitions if view.heartbeat]


@dataclass(frozen=True)
class KafkaLag:
    # For each input topic, the messages not yet applied. None if Redis could not be read.
    lag: dict[str, int] | None
    # The partitions that have any.
    partitions: set[int]


async def read_overview(client: Client, keys: Keys, deployment: Deployment | None) -> Overview:
    numbers = range(deployment.partitions if deployment else 0)
    views = await asyncio.gather(*(_read_partition(client, keys, number) for number in numbers))
    alive = {}
    for name, worker in sorted((await _read_workers(client, keys)).items()):
        if real_time() - worker["at"] < ALIVE_WITHIN:
            alive[name] = worker | {"partitions": [view.number for view in views if view.owner == name]}
    return Overview(deployment, views, alive)


async def forget_dead_workers(client: Client, keys: Keys) -> None:
    workers = await _read_workers(client, keys)
    dead = [name for name, worker in workers.items() if real_time() - worker["at"] > DAY]
    if dead:
        await client.hdel(keys.workers, *dead)


async def read_kafka_lag(broker: Broker, overview: Overview | None) -> KafkaLag:
    """Kafka is asked after Redis, so that an event sent on to another partition is in one or the other."""
    inputs = broker.partitions_of(*broker.names.inputs)
    starts = dict(zip(inputs, await broker.starts(inputs), strict=True))
    ends = dict(zip(inputs, await broker.ends(inputs), strict=True))
    if overview is None:
        return KafkaLag(None, set())
    applied = dict(starts)
    for view in overview.partitions:
        if view.checkpoint:
            applied.update(zip(broker.inputs_of(view.number), view.checkpoint.offsets, strict=True))
    lag = dict.fromkeys(broker.names.inputs, 0)
    for source in inputs:
        lag[source.topic] += max(ends[source] - applied[source], 0)
    return KafkaLag(lag, {source.partition for source in inputs if ends[source] > applied[source]})


async def outputs_agree(client: Client, keys: Keys, broker: Broker, overview: Overview) -> bool:
    """Not while the stream lacks what the alerts topic holds, or a former owner's scores stand last."""
    streamed = await client.hgetall(keys.stream_offsets)
    accounted = {}
    for view in overview.partitions[: broker.partitions]:
        if view.checkpoint:
            alerts_offset = int(streamed.get(b"%d" % view.number, 0))
            accounted[TopicPartition(broker.names.alerts, view.number)] = alerts_offset
            accounted[TopicPartition(broker.names.scores, view.number)] = view.checkpoint.scores_offset
    ends = await broker.ends(list(accounted))
    return all(offset >= end for offset, end in zip(accounted.values(), ends, strict=True))


async def _read_workers(client: Client, keys: Keys) -> dict[str, dict[str, Any]]:
    saved = await client.hgetall(keys.workers)
    return {name.decode(): orjson.loads(worker) for name, worker in saved.items()}


async def _read_partition(client: Client, keys: Keys, number: int) -> PartitionView:
    own = keys.partition(number)
    pipeline = client.pipeline(transaction=False)
    pipeline.hmget(own.meta, "progress", "pulse", "rebuilding")
    pipeline.hstrlen(own.meta, "outbox")
    pipeline.hlen(own.scores)
    pipeline.hlen(own.open)
    (checkpoint, heartbeat, rebuilding), outbox_bytes, wagons, open_alerts = await pipeline.execute()
    return PartitionView(
        number=number,
        checkpoint=Checkpoint.load(checkpoint) if checkpoint else None,
        heartbeat=Heartbeat(**orjson.loads(heartbeat)) if heartbeat else None,
        undelivered=bool(outbox_bytes),
        rebuilding=bool(rebuilding),
        wagons=wagons,
        open_alerts=open_alerts,
    )
