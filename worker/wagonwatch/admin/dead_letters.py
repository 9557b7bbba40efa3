"""Looking at dead letters, and sending them round again."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from dataclasses import dataclass

from aiokafka import TopicPartition
from pydantic import BaseModel, ValidationError

from wagonwatch.adapters.kafka.client import Broker, KafkaMessage, open_broker
from wagonwatch.adapters.redis.client import Client, connect
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.settings import Settings
from wagonwatch.core.errors import UserError
from wagonwatch.ingest.letters import queue_retry
from wagonwatch_schemas.dead_letters import HEADER, DeadLetter


@dataclass(frozen=True)
class StoredDeadLetter:
    details: DeadLetter
    key: bytes | None
    value: bytes | None

    @property
    def name(self) -> str:
        place = f"{self.details.topic}:{self.details.partition}:{self.details.offset}"
        source = self.details.source
        return f"{source.name}:{place}:{source.attempt}" if source else place


async def _read(
    broker: Broker, client: Client, category: str | None, retried: bool
) -> AsyncIterator[list[StoredDeadLetter]]:
    """The topic may repeat a letter; its source position tells."""
    key = Keys(broker.settings.prefix).retried
    seen = set() if retried else {name.decode() async for name in client.sscan_iter(key, count=5000)}
    # Stop at the present ends, or a retry would chase the letters that fail again.
    ends = await broker.ends(broker.partitions_of(broker.names.dead_letters))
    for partition, end in enumerate(ends):
        async for records in broker.read(broker.names.dead_letters, partition):
            batch = []
            for record in records:
                if record.offset >= end:
                    break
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


class _Mended(BaseModel):
    id: str
    text: str


def read_mended(lines: Iterable[bytes]) -> dict[str, bytes]:
    """By a dead letter's id, the message to send in its place. The lines are those of `list --json`."""
    mended = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            letter = _Mended.model_validate_json(line)
        except ValidationError:
            raise UserError(
                f"Line {number} of --mended is not a JSON object with the strings `id` and `text`."
            ) from None
        mended[letter.id] = letter.text.encode()
    if not mended:
        raise UserError("--mended holds no letter.")
    return mended


async def retry_dead_letters(
    settings: Settings, category: str | None, names: set[str], mended: Mapping[str, bytes]
) -> int:
    """One that fails again becomes a new dead letter. Sending twice is safe, as for any event."""
    count = 0
    async with connect(settings) as client, open_broker(settings) as broker:
        async for batch in _read(broker, client, category, retried=bool(names)):
            wanted = [
                found
                for found in batch
                if (not names or found.name in names)
                and (found.name in mended or not found.details.truncated)
                and (found.details.source or found.details.topic in broker.names.inputs)
            ]
            messages: defaultdict[TopicPartition, list[KafkaMessage]] = defaultdict(list)
            for found in wanted:
                value = mended.get(found.name, found.value)
                if found.details.source:
                    await queue_retry(client, Keys(settings.prefix), found.details, found.key, value or b"")
                else:
                    source = TopicPartition(found.details.topic, found.details.partition)
                    messages[source].append((found.key, value, ()))
            await broker.send_all(messages)
            if wanted:
                await client.sadd(Keys(settings.prefix).retried, *(found.name for found in wanted))
            count += len(wanted)
    return count
