"""Replacing the live state: from a fleet's export, or from what Kafka still holds.

The records are built anew and the input topics are read again from their start, so that an event in both
counts once. Alerts keep their ids and sequences, and stand still until the workers have caught up.
"""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.files.data_folder import open_timeline
from wagonwatch.adapters.kafka.client import input_ids, open_broker
from wagonwatch.adapters.model_folder import open_model, read_files
from wagonwatch.adapters.redis.checkpoint import Checkpoint
from wagonwatch.adapters.redis.client import connect, refuse_eviction
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.partition_store import PartitionStore
from wagonwatch.adapters.redis.registry import Deployment, Registry
from wagonwatch.adapters.settings import Settings
from wagonwatch.adapters.terminal.progress import progress
from wagonwatch.admin.rebuild.checks import find_strays, refuse_gap, refuse_strays
from wagonwatch.admin.rebuild.keep_alerts import gather_alerts
from wagonwatch.admin.rebuild.lease import hold
from wagonwatch.admin.rebuild.writer import Builder
from wagonwatch.core.errors import UserError
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.times import parse_time


@dataclass(frozen=True)
class Rebuilt:
    wagons: int
    events: int
    model_id: str


async def rebuild(
    settings: Settings,
    folder: Path,
    data: Path | None,
    remember: int,
    accept_loss: bool,
    until: str | None = None,
) -> Rebuilt:
    files = read_files(folder)
    model = open_model(files, str(folder))
    async with connect(settings) as client, open_broker(settings) as broker:
        await refuse_eviction(client)
        registry = Registry(client, Keys(settings.prefix))
        old = await registry.read()
        new = Deployment.first(model, broker.partitions, real_time())
        # On the same layout, wagons that the export lacks can keep their records.
        alike = old is not None and old.partitions == new.partitions and not old.layout.lacks(new.layout)
        if old:
            new = (old if alike else new.model_copy(update={"rollouts": old.rollouts})).with_live(
                model, real_time()
            )
            new = new.model_copy(update={"launched": old.launched, "clock": None})
        timeline = await asyncio.to_thread(open_timeline, data, model.fleet, new.layout) if data else None
        if timeline and until:
            timeline = timeline.until(parse_time(until, model.fleet.conventions.zone))
            if not len(timeline.events):
                raise UserError(f"{data} holds no event known by {until}.")
        stores = [
            PartitionStore(client, registry.keys, n)
            for n in range(max(new.partitions, old.partitions if old else 0))
        ]
        topic_ids = await asyncio.to_thread(input_ids, settings)
        new = new.model_copy(update={"built_at": real_time(), "topic_ids": topic_ids})
        if not accept_loss:
            await refuse_gap(broker, timeline)
        scoring = Scoring(model, new.layout, new.memos)
        scoring.layout_spec = new.layout.layout_spec(remember, timeline.patience if timeline else 0)
        async with hold(stores) as claims:
            whole = not any(claim.rebuilding for claim in claims) and all(
                claim.checkpoint.built_at == old.built_at for claim in claims if old and claim.checkpoint
            )
            keeping = whole and alike and timeline is not None
            strays = [await find_strays(store, timeline) for store in stores]
            if old and not (keeping or accept_loss):
                await refuse_strays(broker, old, [wagon_id for some in strays for wagon_id in some])
            alerts, offsets = await gather_alerts(broker, stores, claims)
            for store, at_stake in zip(stores, strays, strict=True):
                await store.mark_rebuilding(at_stake)
            await registry.store_model(model, files)
            await _announce(registry, new, backfilled=bool(old and old.backfilled))
            same_topics = whole and old and (old.partitions, old.topic_ids) == (new.partitions, topic_ids)
            builder = Builder(broker, scoring, timeline, alerts, new.built_at)
            with progress("Building the live state", len(stores)) as advance:
                for store, claim, offset, own in zip(stores, claims, offsets, strays, strict=True):
                    read_before = _read_before(claim.checkpoint) if same_topics else None
                    await builder.build(store, offset, read_before, own if keeping else [])
                    advance(1)
            await _announce(registry, new, backfilled=bool(data))
            for store in stores:
                await store.mark_rebuilding(None)
    return Rebuilt(builder.wagons, len(timeline.events) if timeline else 0, model.model_id)


async def _announce(registry: Registry, new: Deployment, backfilled: bool) -> None:
    while not await registry.replace(new.model_copy(update={"backfilled": backfilled})):
        await registry.read()


def _read_before(done: Checkpoint | None) -> list[int] | None:
    """The workers may still have been catching up after the last rebuild."""
    return list(map(max, done.offsets, done.read_before or done.offsets)) if done else None


async def skip_lost(settings: Settings) -> int:
    """Move past the messages that retention has removed. Returns how many there were."""
    async with connect(settings) as client, open_broker(settings) as broker:
        registry = Registry(client, Keys(settings.prefix))
        numbers = range(min((await registry.require()).partitions, broker.partitions))
        stores, skipped = [PartitionStore(client, registry.keys, number) for number in numbers], 0
        async with hold(stores) as claims:
            for store, claim in zip(stores, claims, strict=True):
                if done := claim.checkpoint:
                    starts = await broker.starts([(topic, store.number) for topic in broker.names.inputs])
                    offsets = [max(pair) for pair in zip(done.offsets, starts, strict=True)]
                    skipped, done.offsets = skipped + sum(offsets) - sum(done.offsets), offsets
                    transaction = store.transaction()
                    transaction.meta(progress=done.dump())
                    await store.commit(transaction)
    return skipped
