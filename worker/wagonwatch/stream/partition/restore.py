"""Taking a partition over: fence the last owner, load its state, and check that nothing has been lost."""

from wagonwatch.adapters.kafka.client import partition_of
from wagonwatch.adapters.redis.checkpoint import Checkpoint
from wagonwatch.adapters.redis.partition_store import REBUILD, Claim, FencedError, PartitionStore
from wagonwatch.core.engine import Engine
from wagonwatch.core.errors import UserError
from wagonwatch.stream.context import EMPTIED, WorkerContext, log
from wagonwatch.stream.group import Group
from wagonwatch.stream.input.delayed import DelayedEvents
from wagonwatch.stream.input.merge import TopicMerger
from wagonwatch.stream.partition.outbox import OutboxRelay
from wagonwatch.stream.partition.processor import Delivery, PartitionProcessor


async def take_over(
    context: WorkerContext, group: Group, store: PartitionStore, relay: OutboxRelay
) -> tuple[PartitionProcessor, Delivery]:
    """The partition's state, and what its last owner left undelivered."""
    broker, number = context.broker, store.number
    places = [(topic, number) for topic in broker.names.inputs]
    starts, last_seen = await broker.starts(places), await store.peek()
    # Kafka refuses this from a worker that has lost its place, so a zombie cannot take the partition back.
    await group.commit(zip(places, last_seen.offsets if last_seen else starts, strict=True))
    claim = await store.claim()
    if claim is None:
        raise FencedError("a backfill is rebuilding it")
    if claim.rebuilding:
        raise UserError("A backfill or rebuild was cut short, so the state is not whole. Run it again.")
    try:
        return await _load(context, store, relay, claim, starts)
    except UserError:
        # What looks like a loss may be the work of a later owner, or of a backfill that began meanwhile.
        await store.confirm()
        raise


async def _load(
    context: WorkerContext, store: PartitionStore, relay: OutboxRelay, claim: Claim, starts: list[int]
) -> tuple[PartitionProcessor, Delivery]:
    await context.refresh()
    broker, number, runtime = context.broker, store.number, context.runtime
    places = [(topic, number) for topic in broker.names.inputs]
    if claim.progress is None and await context.has_published(number):
        raise UserError(EMPTIED)
    progress = claim.progress or Checkpoint(starts, runtime.model.model_id, built_at=context.built_at)
    if progress.built_at != context.built_at:
        raise UserError(
            f"A Redis node has lost the last backfill or rebuild, so the state is not whole. {REBUILD}"
        )
    ends = await broker.ends(places)
    for place, offset, start, end in zip(places, progress.offsets, starts, ends, strict=True):
        check_offset(place, offset, start, end)

    states = runtime.new_states()
    await store.load_records(states, await store.wagon_ids())
    engine = Engine(runtime, states, await store.load_alert_states())
    published, progress.alerts_offset = await relay.recall(progress.alerts_offset)
    relay.scores_offset = progress.scores_offset
    sequences = {wagon_id: alert_state.sequence for wagon_id, alert_state in engine.alert_states.items()}
    lost = [
        message
        for wagon_id, message in published.items()
        if message.alert_state.sequence > sequences.get(wagon_id, 0)
        and partition_of(wagon_id, broker.partitions) == number
    ]
    if lost:
        log.warning(f"Redis had lost alert messages of {len(lost)} wagons.", extra={"partition": number})
    for message in lost:
        engine.restore_published(message)
    outbox = claim.outbox
    outbox.alerts = [
        alert
        for alert in outbox.alerts
        if alert.wagon_id not in published or alert.sequence > published[alert.wagon_id].alert_state.sequence
    ]
    waiting = DelayedEvents(await store.table(store.keys.waiting))
    merger, seat = TopicMerger(progress.offsets, ends), (number, broker.partitions)
    processor = PartitionProcessor(
        engine, progress, merger, waiting, broker.names, seat, context.options.clock == "wall"
    )
    return processor, Delivery(outbox, await store.load_scores(outbox.scored))


def check_offset(place: tuple[str, int], offset: int, start: int, end: int) -> None:
    topic, partition = place
    if offset < start:
        raise UserError(
            f"Kafka's retention has removed {start - offset:,} messages of {topic}, partition {partition}, "
            "before they were applied. Load a fresh export with `wagonwatch backfill DATA --model MODEL`, "
            "or go on without them with `wagonwatch recover skip`."
        )
    if offset > end:
        raise UserError(
            f"{topic}, partition {partition}, ends at offset {end:,}, but the state has applied {offset:,}: "
            f"the topic was made anew or has lost messages, and the state no longer matches it. {REBUILD}"
        )
