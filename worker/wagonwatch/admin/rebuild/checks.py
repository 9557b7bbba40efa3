"""Refusing a rebuild that would lose events."""

from contextlib import aclosing

import orjson
from aiokafka import TopicPartition

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.kafka.client import Broker
from wagonwatch.adapters.redis.partition_store import PartitionStore
from wagonwatch.adapters.redis.registry import Deployment
from wagonwatch.core.errors import UserError
from wagonwatch.core.features.snapshots import Timeline
from wagonwatch.core.times import DAY, NEVER, parse_time, to_iso

# An export this recent covers whatever a sane retention has removed.
_FRESH = 2 * DAY
_ACCEPT = "To go on without them, add --accept-loss."


async def refuse_gap(broker: Broker, timeline: Timeline | None) -> None:
    """Events that are in neither the export nor Kafka would be lost without a word."""
    last = timeline.last if timeline else NEVER
    if last >= real_time() - _FRESH:
        return
    sources = _event_partitions(broker)
    for (topic, number), start in zip(sources, await broker.starts(sources), strict=True):
        if start and not await _begins_by(broker, topic, number, last):
            covered = f"the export ends earlier, at {to_iso(last)}" if last != NEVER else "there is no export"
            raise UserError(
                f"Kafka's retention has removed messages of {topic}, and {covered}. "
                f"Run `wagonwatch backfill` with a fresh export. {_ACCEPT}"
            )


async def _begins_by(broker: Broker, topic: str, partition: int, time: int) -> bool:
    """Whether the oldest event that Kafka still holds there is dated `time` or earlier."""
    async with aclosing(broker.read(topic, partition)) as batches:
        records = await anext(batches, None)
    try:
        return bool(records and parse_time(orjson.loads(records[0].value)["time"]) <= time)
    except (UserError, ValueError, KeyError, TypeError, AttributeError):
        return bool(records and records[0].timestamp * 1000 <= time)


async def find_unexported(store: PartitionStore, timeline: Timeline | None) -> list[str]:
    """The live wagons that the export lacks, with those that a rebuild cut short may have dropped."""
    named = set(timeline.events.wagon_ids if timeline else ())
    live = dict.fromkeys([*await store.wagon_ids(), *(await store.wagons_at_stake() or ())])
    return [wagon_id for wagon_id in live if wagon_id not in named]


async def refuse_unexported(broker: Broker, old: Deployment, wagon_ids: list[str]) -> None:
    """They are to be built from Kafka alone, which lacks what a backfill loaded or retention removed."""
    if wagon_ids and (old.backfilled or any(await broker.starts(_event_partitions(broker)))):
        raise UserError(
            f"{len(wagon_ids):,} live wagons, such as {wagon_ids[0]}, "
            "would lose events that Kafka does not hold. "
            f"Run `wagonwatch backfill` with an export of the whole fleet. {_ACCEPT}"
        )


def _event_partitions(broker: Broker) -> list[TopicPartition]:
    names = broker.names
    return broker.partitions_of(names.wagons, names.telemetry, names.maintenance)
