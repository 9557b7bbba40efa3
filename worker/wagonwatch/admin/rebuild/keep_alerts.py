"""Saving the alerts of a state that is about to be replaced."""

from collections.abc import Sequence

from wagonwatch.adapters.kafka.client import Broker
from wagonwatch.adapters.redis.alert_stream import AlertStream
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.partition_store import Claim, PartitionStore
from wagonwatch.core.alerts.message import Message
from wagonwatch.stream.partition.outbox import OutboxRelay, keep_latest

_TRUST_SECONDS = 5


async def gather_alerts(
    broker: Broker, stores: Sequence[PartitionStore], claims: Sequence[Claim]
) -> tuple[dict[str, Message], list[int]]:
    """Each wagon's last message, from Redis or from the alerts topic, and how far the topic was read."""
    latest: dict[str, Message] = {}
    offsets = []
    # A rebuild that was cut short may have dropped alert states that the topic still has.
    cut_short = any(claim.rebuilding for claim in claims)
    for store, claim in zip(stores, claims, strict=True):
        keep_latest(latest, await _saved_messages(store))
        if store.number >= broker.partitions:
            offsets.append(0)  # The topics now have fewer partitions than the state.
            continue
        stream = AlertStream(store.client, Keys(broker.settings.prefix), store.number)
        relay = OutboxRelay(broker, store, stream, _TRUST_SECONDS)
        start = claim.checkpoint.alerts_offset if claim.checkpoint and not cut_short else 0
        published = await relay.read_published(start)
        keep_latest(latest, list(published.values()))
        # Send what the last owner left undelivered, but no scores: every wagon will be scored anew.
        claim.outbox.scored = []
        await relay.deliver_alerts(claim.outbox)
        await relay.deliver_rest(claim.outbox, [])
        offsets.append(stream.offset)
    return latest, offsets


async def _saved_messages(store: PartitionStore) -> list[Message]:
    """Redis keeps the body only of an alert that is open."""
    bodies = await store.table(store.keys.open)
    alert_states = await store.load_alert_states()
    return [
        Message(wagon_id, bodies.get(wagon_id, b""), alert_state)
        for wagon_id, alert_state in alert_states.items()
        if alert_state.sequence
    ]
