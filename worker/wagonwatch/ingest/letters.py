"""The bridge's dead letters, and their way back to it through Redis."""

import base64
from typing import Any, NamedTuple

from wagonwatch.adapters.kafka.client import KafkaMessage
from wagonwatch.adapters.redis.client import Client
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.ingest.message import MAX_BYTES, Message, Refusal
from wagonwatch_schemas.dead_letters import HEADER, DeadLetter, SourceMessage

# With the value, and the positions of its items, these stay under Kafka's limit of 1 MiB.
_MAX_KEY_BYTES = 20_000
_MAX_HEADER_BYTES = 20_000


class Place(NamedTuple):
    """Where a message came from. A POST has its path, partition 0 and a hash of its content."""

    topic: str
    partition: int
    offset: int
    attempt: int = 0


class Retry(NamedTuple):
    entry_id: bytes
    place: Place
    message: Message
    source: SourceMessage


def dead_letter(
    source_name: str, place: Place, message: Any, headers: list[tuple[str, bytes]], refusal: Refusal
) -> KafkaMessage:
    """`headers` are those of the message that may be kept."""
    key = message.key and message.key[:_MAX_KEY_BYTES]
    value = refusal.value and refusal.value[:MAX_BYTES]
    kept = []
    room = _MAX_HEADER_BYTES
    for name, data in headers:
        size = len(name) + len(data) + 10
        if size <= room:
            room -= size
            kept.append((name, base64.b64encode(data).decode()))
    letter = DeadLetter(
        topic=place.topic,
        partition=place.partition,
        offset=place.offset,
        category=refusal.category,
        cause=refusal.cause,
        truncated=value is None or value != refusal.value or key != message.key,
        source=SourceMessage(
            name=source_name,
            attempt=place.attempt,
            timestamp=message.timestamp,
            url=getattr(message, "url", None),
            headers=kept,
            is_document=refusal.is_document,
            items=refusal.items,
        ),
    )
    return key, value, [(HEADER, letter.model_dump_json().encode())]


async def queue_retry(
    client: Client, keys: Keys, letter: DeadLetter, key: bytes | None, value: bytes
) -> None:
    """A bridge that has the source maps it again. The source's own topic is not ours to write to."""
    assert letter.source
    fields: dict[Any, Any] = {"letter": letter.model_dump_json(), "key": key or b"", "value": value}
    await client.xadd(keys.source_retries(letter.source.name), fields)


async def read_retries(client: Client, keys: Keys, source_name: str, count: int) -> list[Retry]:
    retries = []
    entries: Any = await client.xrange(keys.source_retries(source_name), count=count)
    for entry_id, fields in entries:
        letter = DeadLetter.model_validate_json(fields[b"letter"])
        source = letter.source
        assert source
        headers = [(name, base64.b64decode(value)) for name, value in source.headers]
        message = Message(fields[b"value"], fields[b"key"] or None, headers, source.timestamp, source.url)
        place = Place(letter.topic, letter.partition, letter.offset, source.attempt + 1)
        retries.append(Retry(entry_id, place, message, source))
    return retries
