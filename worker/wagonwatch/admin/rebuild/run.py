"""Replacing the live state: from a fleet's export, or from what Kafka still holds.

The records are built anew and the input topics are read again from their start, so that an event in both
counts once. Alerts keep their ids and sequences, and stand still until the workers have caught up.
"""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from wagonwatch.adapters.archive.store import is_archive
from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.files.data_folder import open_timeline
from wagonwatch.adapters.kafka.client import input_ids, open_broker
from wagonwatch.adapters.kafka.rebuilds import RebuildNote, publish_rebuild, read_last_rebuild
from wagonwatch.adapters.model_folder import open_model, read_files
from wagonwatch.adapters.redis.checkpoint import Checkpoint
from wagonwatch.adapters.redis.client import connect, refuse_eviction
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.partition_store import Claim, PartitionStore
from wagonwatch.adapters.redis.registry import Cause, Deployment, RacedError, Registry
from wagonwatch.adapters.settings import Settings
from wagonwatch.adapters.shares.runner import Runner
from wagonwatch.adapters.shares.timelines import Timelines
from wagonwatch.adapters.terminal.progress import holding_notices, progress
from wagonwatch.admin.rebuild.checks import (
    find_unexported,
    refuse_gap,
    refuse_incomplete,
    refuse_lost_backfill,
    refuse_unexported,
)
from wagonwatch.admin.rebuild.keep_alerts import gather_alerts
from wagonwatch.admin.rebuild.lease import lease_partitions
from wagonwatch.admin.rebuild.records import BuiltRecords
from wagonwatch.admin.rebuild.writer import StateWriter
from wagonwatch.archive.gaps import refuse_gaps
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError
from wagonwatch.core.model.risk_model import RiskModel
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
    replaces: str | None = None,
    cause: Cause = "backfill",
    runner: Runner | None = None,
) -> Rebuilt:
    """Raises `RacedError`, and changes nothing, if the model `replaces` is given and no longer live."""
    runner = runner or Runner()
    files = read_files(folder)
    model = open_model(files, str(folder))
    fleet = model.fleet
    from_archive = data is not None and is_archive(data)
    async with connect(settings) as client, open_broker(settings) as broker:
        await refuse_eviction(client)
        registry = Registry(client, Keys(settings.prefix))
        old = await registry.read()
        new, same_layout = _next_deployment(old, model, broker.partitions)
        if data and from_archive and not accept_loss:
            await refuse_gaps(broker, data)
        timeline = await runner.in_thread(_open_export, data, fleet, new, until, runner) if data else None
        exports = [(fleet, timeline)] if timeline else []
        if data and old and old.layout.timezone != new.layout.timezone and not accept_loss:
            exports.append(await runner.in_thread(_open_as_before, data, fleet, old, new, until, runner))
        # If the topics now have fewer partitions, the state of the others must go too.
        partitions = max(new.partitions, old.partitions if old else 0)
        stores = [PartitionStore(client, registry.keys, number) for number in range(partitions)]
        # An archive's offsets tell exactly what it holds, unless only a part of it is loaded.
        if not accept_loss and (until or not from_archive):
            await refuse_gap(broker, timeline, fleet.conventions.zone)
        scoring = Scoring(model, new.layout, new.memos)
        scoring.layout_spec = new.layout.layout_spec(remember, timeline.patience if timeline else 0)
        # This is the long part. It comes before the lease, so that the workers run on meanwhile.
        built = await runner.in_thread(BuiltRecords, timeline, model, new, remember) if timeline else None
        topic_ids = await asyncio.to_thread(input_ids, settings)
        new = new.model_copy(update={"built_at": real_time(), "topic_ids": topic_ids})
        async with lease_partitions(stores) as claims:
            # 1. Check that no wagon loses its history, and save the alerts.
            last = await read_last_rebuild(broker, 0)
            last_is_lost = last is not None and (old is None or last.built_at != old.built_at)
            if last and last_is_lost and not accept_loss:
                refuse_lost_backfill(last, timeline)
            whole = _is_whole(old, claims) and not last_is_lost
            keep_unexported = whole and same_layout and timeline is not None
            unexported = [await find_unexported(store, timeline) for store in stores]
            if old and not (keep_unexported or accept_loss):
                same_input = old.topic_ids == topic_ids
                await refuse_unexported(broker, registry, old, stores, unexported, same_input)
            if old and timeline and not accept_loss:
                await refuse_incomplete(broker, old, stores, exports, old.topic_ids == topic_ids)
            alerts, alerts_offsets = await gather_alerts(broker, stores, claims)

            # 2. Mark the partitions, so that no worker serves them if this is cut short.
            for store, wagon_ids in zip(stores, unexported, strict=True):
                await store.mark_rebuilding(wagon_ids)
            await registry.store_model(model, files)
            try:
                await _announce(registry, new, model, replaces, cause)
            except RacedError:
                for store, claim in zip(stores, claims, strict=True):
                    if not claim.rebuilding:
                        await store.mark_rebuilding(None)
                raise

            # 3. Replace each partition's state.
            same_topics = old and old.partitions == new.partitions and old.topic_ids == topic_ids
            writer = StateWriter(broker, scoring, built, alerts, new.built_at)
            with progress("Writing the live state", len(stores)) as advance:
                for number, store in enumerate(stores):
                    read_before = _read_before(claims[number].checkpoint) if whole and same_topics else None
                    keep = unexported[number] if keep_unexported else []
                    await writer.replace(store, alerts_offsets[number], read_before, keep)
                    advance(1)

            # 4. Note it in Kafka, so that a Redis that loses it is found out, and give the partitions back.
            note = RebuildNote(built_at=new.built_at, backfilled=bool(data), from_archive=from_archive)
            await publish_rebuild(broker, note, model.model_id)
            await registry.update(lambda latest: latest.model_copy(update={"backfilled": bool(data)}))
            for store in stores:
                await store.mark_rebuilding(None)
    return Rebuilt(writer.wagons, timeline.events if timeline else 0, model.model_id)


def _open_export(
    data: Path, fleet: FleetConfig, new: Deployment, until: str | None, runner: Runner
) -> Timelines:
    timelines = open_timeline(data, fleet, new.layout, runner)
    if until:
        timelines = timelines.until(parse_time(until, fleet.conventions.zone))
        if not timelines.events:
            raise UserError(f"{data} holds no event known by {until}.")
    return timelines


def _open_as_before(
    data: Path, fleet: FleetConfig, old: Deployment, new: Deployment, until: str | None, runner: Runner
) -> tuple[FleetConfig, Timelines]:
    """In the time zone in which the live state read the times that give none."""
    conventions = fleet.conventions.model_copy(update={"timezone": old.layout.timezone})
    before = fleet.model_copy(update={"conventions": conventions})
    # The first reading has given them.
    with holding_notices():
        return before, _open_export(data, before, new, until, runner)


def _next_deployment(old: Deployment | None, model: RiskModel, partitions: int) -> tuple[Deployment, bool]:
    """Also whether it keeps the old layout, in which case wagons that the export lacks keep their records."""
    first = Deployment.first(model, partitions, real_time(), "backfill")
    if old is None:
        return first, False
    same_layout = old.partitions == partitions and not old.layout.lacks(first.layout)
    new = old.upgraded().with_live(model, real_time()) if same_layout else first
    kept = {"launched": old.launched, "backfilled": old.backfilled}
    return new.model_copy(update=kept | {"clock": None}), same_layout


def _is_whole(old: Deployment | None, claims: list[Claim]) -> bool:
    """Not if the last rebuild was cut short, or a Redis node has lost it."""
    if any(claim.rebuilding for claim in claims):
        return False
    if old is None:
        return True
    return all(claim.checkpoint.built_at == old.built_at for claim in claims if claim.checkpoint)


async def _announce(
    registry: Registry, new: Deployment, model: RiskModel, replaces: str | None, cause: Cause
) -> None:
    """Store `new`, with the history of models as it is now: reading the data may have taken hours."""
    while True:
        latest = await registry.read()
        if latest and replaces:
            latest.check_live(replaces)
        if await registry.replace(new.with_past_of(latest or new).with_live(model, real_time(), cause)):
            return


def _read_before(checkpoint: Checkpoint | None) -> list[int] | None:
    """How far the input was ever read. The workers may still have been catching up after the last rebuild."""
    if checkpoint is None:
        return None
    return list(map(max, checkpoint.offsets, checkpoint.read_before or checkpoint.offsets))


async def skip_lost(settings: Settings) -> int:
    """Move past the messages that retention has removed. Returns how many there were."""
    async with connect(settings) as client, open_broker(settings) as broker:
        registry = Registry(client, Keys(settings.prefix))
        numbers = range(min((await registry.require()).partitions, broker.partitions))
        stores = [PartitionStore(client, registry.keys, number) for number in numbers]
        skipped = 0
        async with lease_partitions(stores) as claims:
            for store, claim in zip(stores, claims, strict=True):
                checkpoint = claim.checkpoint
                if checkpoint is None:
                    continue
                starts = await broker.starts(broker.inputs_of(store.number))
                offsets = list(map(max, checkpoint.offsets, starts))
                skipped += sum(offsets) - sum(checkpoint.offsets)
                checkpoint.offsets = offsets
                transaction = store.transaction()
                transaction.meta(progress=checkpoint.dump())
                await store.commit(transaction)
    return skipped
