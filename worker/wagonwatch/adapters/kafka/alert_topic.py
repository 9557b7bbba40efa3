"""Following the alerts topic with kafka-python."""

from collections import deque
from collections.abc import Generator
from typing import Any

import orjson
from kafka import TopicPartition

from wagonwatch.adapters.settings import Settings
from wagonwatch.adapters.topics import consumer, partition_counts
from wagonwatch.core.errors import UserError

_REMEMBERED = 100_000


def follow_alerts(
    settings: Settings, from_start: bool
) -> Generator[list[tuple[bytes, dict[str, Any]]], None, None]:
    """Batches of new messages, as bytes and parsed, with no repeats. An empty one comes when all is quiet."""
    topic = settings.names.alerts
    count = partition_counts(settings).get(topic)
    if not count:
        raise UserError(f"The topic {topic} does not exist. Run `wagonwatch topics create`.")
    seen: set[str] = set()
    order: deque[str] = deque()
    with consumer(settings, auto_offset_reset="earliest" if from_start else "latest") as client:
        client.assign([TopicPartition(topic, number) for number in range(count)])
        while True:
            batch = []
            for records in client.poll(timeout_ms=250).values():
                for record in records:
                    message = orjson.loads(record.value)
                    if message["id"] not in seen:
                        seen.add(message["id"])
                        order.append(message["id"])
                        batch.append((record.value, message))
            while len(order) > _REMEMBERED:
                seen.remove(order.popleft())
            yield batch
