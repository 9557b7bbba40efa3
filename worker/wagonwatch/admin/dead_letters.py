"""Looking at dead letters, and sending them round again."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from aiokafka import TopicPartition
from pydantic import ValidationError

from wagonwatch.adapters.kafka.client import Broker, KafkaMessage, open_broker
from wagonwatch.adapters.redis.client import Client, connect
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.settings import Settings
from wagonwatch_schemas.dead_letters import HEADER, DeadLetter


@dataclass(frozen=True)
class StoredDeadLetter:
    details: DeadLetter
    key: bytes | None
    value: bytes | None

    @property
    def name(self) -> str:
        return f"{self.details.topic}:{self.details.partition}:{self.details.offset}"


async def _read(
    broker: Broker, client: Client, category: str | None, retried: bool
) -> AsyncIterator[list[StoredDeadLetter]]:
    """The topic may repeat a letter; its source position tells."""
    key = Keys(broker.settings.prefix).retried
    seen = set() if retried else {name.decode() async for name in client.sscan_iter(key, count=5000)}
    for partition in range(broker.partitions):
        async for records in broker.read(broker.names.dead_letters, partition):
            batch = []
            for record in records:
                try:
                    letter = DeadLetter.model_validate_json(dict(record.headers).get(HEADER) or b"")
                except ValidationError:
                    continue  # Not one of ours.
                found = StoredDeadLetter(letter, record.key, record.value)
                if found.name not in seen and category in (None, letter.category):
                    seen.add(found.name)
                    batch.append(found)
            yield batch


async def read_dead_letters(
    settings: Settings, category: str | None, retried: bool, show: Callable[[StoredDeadLetter], None]
) -> int:
    count = 0
    async with connect(settings) as client, open_broker(settings) as broker:
        async for batch in _read(broker, client, category, retried):
            for found in batch:
                show(found)
            count += len(batch)
    return count


async def retry_dead_letters(settings: Settings, category: str | None, names: set[str]) -> int:
    """One that fails again becomes a new dead letter. Sending twice is safe, as for any event."""
    async with connect(settings) as client, open_broker(settings) as broker:
        # Read to the end first, or we would chase the letters that fail again.
        wanted = [
            found
            async for batch in _read(broker, client, category, retried=bool(names))
            for found in batch
            if (not names or found.name in names)
            and not found.details.truncated
            and found.details.topic in broker.names.inputs
        ]
        messages: defaultdict[TopicPartition, list[KafkaMessage]] = defaultdict(list)
        for found in wanted:
            source = TopicPartition(found.details.topic, found.details.partition)
            messages[source].append((found.key, found.value, ()))
        await broker.send_all(messages)
        if wanted:
            await client.sadd(Keys(settings.prefix).retried, *(found.name for found in wanted))
    return len(wanted)
