"""Refusing a rebuild that would lose events."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from datetime import tzinfo
from functools import partial

import numpy as np
import orjson
import polars as pl
from aiokafka import TopicPartition

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.kafka.client import Broker
from wagonwatch.adapters.kafka.rebuilds import RebuildNote
from wagonwatch.adapters.redis.partition_store import PartitionStore
from wagonwatch.adapters.redis.registry import Deployment, Registry
from wagonwatch.adapters.shares.timelines import Timelines
from wagonwatch.admin.rebuild.corrections import Layouts
from wagonwatch.admin.rebuild.coverage import Coverage
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import Events, Ints
from wagonwatch.core.events.encoder import Encoder
from wagonwatch.core.features.reader import make_steps
from wagonwatch.core.features.snapshots import Timeline
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state.record import read_head
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import DAY, FOREVER, NEVER, parse_time, to_iso
from wagonwatch.stream.input.decode import EVENT_STREAMS, Decoder

# An export this recent covers whatever a sane retention has removed.
_FRESH = 2 * DAY
_WAGONS_NAMED = 5
_ACCEPT = "To go on without them, add --accept-loss."


async def refuse_gap(broker: Broker, timeline: Timelines | None, zone: tzinfo) -> None:
    """Events that are in neither the export nor Kafka would be lost without a word."""
    last = timeline.last if timeline else NEVER
    if last >= real_time() - _FRESH:
        return
    sources = _event_partitions(broker)
    for (topic, number), start in zip(sources, await broker.starts(sources), strict=True):
        if start and not await _begins_by(broker, topic, number, last, zone):
            covered = f"the export ends earlier, at {to_iso(last)}" if last != NEVER else "there is no export"
            raise UserError(
                f"Kafka's retention has removed messages of {topic}, and {covered}. "
                f"Run `wagonwatch backfill` with a fresh export. {_ACCEPT}"
            )


async def _begins_by(broker: Broker, topic: str, partition: int, time: int, zone: tzinfo) -> bool:
    """Whether the oldest event that Kafka still holds there is dated `time` or earlier."""
    async with aclosing(broker.read(topic, partition)) as batches:
        records = await anext(batches, None)
    try:
        return bool(records and parse_time(orjson.loads(records[0].value)["time"], zone) <= time)
    except (UserError, ValueError, KeyError, TypeError, AttributeError):
        return bool(records and records[0].timestamp * 1000 <= time)


async def find_unexported(store: PartitionStore, timeline: Timelines | None) -> list[str]:
    """The live wagons that the export lacks, with those that a rebuild cut short may have dropped."""
    named = set(timeline.known_wagons if timeline else ())
    live = dict.fromkeys([*await store.wagon_ids(), *(await store.wagons_at_stake() or ())])
    return [wagon_id for wagon_id in live if wagon_id not in named]


def refuse_lost_backfill(last: RebuildNote, timeline: Timelines | None) -> None:
    """Redis has lost the last rebuild, and with it the knowledge of where the history came from."""
    if last.backfilled and timeline is None:
        raise UserError(
            f"The state that Redis has lost was loaded from an export at {to_iso(last.built_at)}, "
            f"and Kafka may not hold those events. Run `wagonwatch backfill` with a fresh export. {_ACCEPT}"
        )


async def refuse_unexported(
    broker: Broker,
    registry: Registry,
    old: Deployment,
    stores: Sequence[PartitionStore],
    unexported: Sequence[list[str]],
    same_input: bool,
) -> None:
    """These wagons, by partition, are to be built from Kafka alone.

    It may lack what a backfill loaded or retention removed. `same_input`: no input topic has been made anew.
    """
    if not any(unexported) or await _kafka_has_everything(broker, old):
        return
    scoring = Scoring(await registry.load_model(old.model_id), old.upgraded().layout, old.memos)
    losing = []
    for store, wagon_ids in zip(stores, unexported, strict=True):
        if wagon_ids and same_input:
            losing += await _find_losing(broker, scoring, store, old.partitions, wagon_ids)
        else:
            losing += wagon_ids
    if losing:
        raise UserError(
            f"{len(losing):,} live wagons, such as {losing[0]}, "
            "would lose events that Kafka does not hold. "
            f"Run `wagonwatch backfill` with an export of the whole fleet. {_ACCEPT}"
        )


async def refuse_incomplete(
    broker: Broker,
    old: Deployment,
    stores: Sequence[PartitionStore],
    exports: Sequence[tuple[FleetConfig, Timelines]],
    same_input: bool,
) -> None:
    """An export replaces what was known of its wagons.

    `exports` has it as read in each time zone that may apply. An event is lost only if it is missing in all.
    """
    if same_input and await _kafka_has_everything(broker, old):
        return
    lacking = await _find_lacking(broker, old, stores, *exports[0])
    for fleet, timelines in exports[1:]:
        if lacking.height:
            lacking = lacking.join(
                await _find_lacking(broker, old, stores, fleet, timelines), lacking.columns
            )
    if losing := sorted(set(lacking["wagon_id"])):
        raise UserError(
            f"{len(losing):,} live wagons, such as {', '.join(losing[:_WAGONS_NAMED])}, have events or "
            "corrections that neither the export nor Kafka holds. "
            f"Run `wagonwatch backfill` with a complete export. {_ACCEPT}"
        )


async def _find_lacking(
    broker: Broker,
    old: Deployment,
    stores: Sequence[PartitionStore],
    fleet: FleetConfig,
    timelines: Timelines,
) -> pl.DataFrame:
    layouts = Layouts(old.upgraded().layout, timelines.layout)
    coverage = Coverage(layouts, stores)
    remaining = timelines.map(partial(_with_gists, layouts), "Comparing with the live state", brief=True)
    # In a thread, since loading a share must not hold up the renewal of the lease.
    while share := await asyncio.to_thread(next, remaining, None):
        await coverage.compare(*share)
    return await coverage.find_lacking(broker, Encoder(fleet, timelines.layout))


def _with_gists(layouts: Layouts, share: Timeline) -> tuple[Events, Ints]:
    """In place of the values, which would have to be sent from another process."""
    return replace(share.events, values=share.events.values[:, :0]), layouts.gists(share.events)


async def _kafka_has_everything(broker: Broker, old: Deployment) -> bool:
    return not old.backfilled and not any(await broker.starts(_event_partitions(broker)))


async def _find_losing(
    broker: Broker, scoring: Scoring, store: PartitionStore, partitions: int, wagon_ids: list[str]
) -> list[str]:
    """Those whose records hold more events than the input that they have been given would build again."""
    checkpoint = await store.read_checkpoint()
    if checkpoint is None or await store.wagons_at_stake() is not None:
        return wagon_ids
    held = WagonStates(scoring.layout)
    try:
        await store.load_records(held, wagon_ids)
    except UserError:
        return wagon_ids  # A record is missing, so what it held cannot be told.
    rebuilt = WagonStates(scoring.layout)
    rebuilt.slots_for(wagon_ids)
    decoder = Decoder(scoring.encoder, store.number, partitions, held.slots)
    for stream in EVENT_STREAMS:
        async for records in broker.read(broker.names.inputs[stream], store.number):
            given = [record for record in records if record.offset < checkpoint.offsets[stream]]
            batch = decoder.decode(stream, given, real_time())
            is_wanted = np.array([wagon_id in held.slots for wagon_id in batch.events.wagon_ids], bool)
            events = batch.events.take(is_wanted & batch.are_events(FOREVER))
            events.rows["unordered"] = True
            slots = rebuilt.slots_for([events.wagon_ids[wagon] for wagon in events.rows["wagon"].tolist()])
            steps = make_steps(slots, np.arange(len(events)), NEVER, scored=False)
            scoring.read(rebuilt.records, steps, events)
    return [
        wagon_id
        for slot, wagon_id in enumerate(wagon_ids)
        if read_head(rebuilt[slot])["serial"] < read_head(held[slot])["serial"]
    ]


def _event_partitions(broker: Broker) -> list[TopicPartition]:
    names = broker.names
    return broker.partitions_of(names.wagons, names.telemetry, names.maintenance)
