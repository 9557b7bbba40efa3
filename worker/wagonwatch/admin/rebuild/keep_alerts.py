"""Saving the alerts of a state that is about to be replaced."""

from collections.abc import Sequence

from wagonwatch.adapters.kafka.client import Broker
from wagonwatch.adapters.redis.alert_stream import AlertStream
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.partition_store import Claim, PartitionStore
from wagonwatch.core.alerts.message import Message
from wagonwatch.core.alerts.state import AlertState
from wagonwatch.stream.partition.outbox import OutboxRelay

_TRUST_SECONDS = 5


async def gather_alerts(
    broker: Broker, stores: Sequence[PartitionStore], claims: Sequence[Claim]
) -> tuple[dict[str, Message], list[int]]:
    """Each wagon's last message, from Redis or from the alerts topic, and how far the topic was read."""
    last: dict[str, Message] = {}
    offsets = []
    # A rebuild that was cut short may have dropped cases that the topic still has.
    torn = any(claim.rebuilding for claim in claims)
    for store, claim in zip(stores, claims, strict=True):
        bodies = await store.table(store.keys.open)
        found = [
            Message(w, bodies.get(w, b""), alert_state)
            for w, alert_state in (await store.load_alert_states()).items()
        ]
        offset = 0
        if store.number < broker.partitions:
            stream = AlertStream(store.client, Keys(broker.settings.prefix), store.number)
            relay = OutboxRelay(broker, store, stream, _TRUST_SECONDS)
            published = await relay.read_published(
                claim.checkpoint.alerts_offset if claim.checkpoint and not torn else 0
            )
            claim.outbox.scored = []
            await relay.deliver(claim.outbox, [])
            found, offset = [*found, *published.values()], relay.stream.offset
        offsets.append(offset)
        for message in found:
            if _sequence(message.alert_state) > _sequence(
                last[message.wagon_id].alert_state if message.wagon_id in last else None
            ):
                last[message.wagon_id] = message
    return last, offsets


def _sequence(alert_state: AlertState | None) -> int:
    return alert_state.sequence if alert_state else 0
