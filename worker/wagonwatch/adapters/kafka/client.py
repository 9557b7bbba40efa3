"""Kafka for asyncio: sending whole batches, looking up offsets and reading a range."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.partitioner import murmur2
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import DefaultRecordBatch

from wagonwatch.adapters.kafka.admin import admin, is_embedded
from wagonwatch.adapters.kafka.resets import notice_resets
from wagonwatch.adapters.settings import Settings
from wagonwatch.adapters.topics import partition_counts
from wagonwatch.core.errors import UserError

Body = bytes | memoryview
# Key, value and headers.
KafkaMessage = tuple[bytes | None, Body | None, Sequence[tuple[str, bytes]]]
# Checks that a batch may still be sent, and says until when, by the monotonic clock.
Permit = Callable[[], Awaitable[float]]

# Under a broker's default limit of 1 MiB.
_BATCH_BYTES = 512 * 1024
_REQUEST_MS = 15_000
_CODECS = {
    "none": DefaultRecordBatch.CODEC_NONE,
    "gzip": DefaultRecordBatch.CODEC_GZIP,
    "lz4": DefaultRecordBatch.CODEC_LZ4,
    "zstd": DefaultRecordBatch.CODEC_ZSTD,
}


class PermitExpiredError(errors.KafkaError):  # type: ignore[misc]
    """A batch waited so long that its sender may have lost the partition. It was not sent."""


def partition_of(wagon_id: str, partitions: int) -> int:
    """As Kafka's Java producer places a key."""
    return (murmur2(wagon_id.encode()) & 0x7FFFFFFF) % partitions  # type: ignore[no-any-return]


def count_partitions(settings: Settings) -> int:
    names = settings.names
    counts = partition_counts(settings)
    if missing := [topic for topic in (*names.inputs, *names.outputs) if topic not in counts]:
        raise UserError(f"The topic {missing[0]} does not exist. Run `wagonwatch topics create`.")
    if len(set(counts.values())) > 1:
        listing = ", ".join(f"{topic} has {count}" for topic, count in counts.items())
        raise UserError(
            f"The topics have unequal partition counts ({listing}), so a wagon's events would reach "
            f"different workers. Raise them all to {max(counts.values())} with Kafka's own tools. "
            "If workers have run before, then run `wagonwatch backfill DATA --model MODEL`."
        )
    return counts[names.control]


def input_ids(settings: Settings) -> dict[str, str]:
    """A topic that is deleted and made again gets a new id. Brokers before Kafka 2.8 give none."""
    with admin(settings) as client:
        topics = client.describe_topics(list(settings.names.inputs))
    found = {topic["name"]: str(topic.get("topic_id") or "") for topic in topics if topic["partitions"]}
    return {name: identity for name, identity in found.items() if identity.strip("0-")}


class Broker:
    def __init__(self, settings: Settings, embedded: bool, partitions: int) -> None:
        self.settings, self.names, self.embedded, self.partitions = (
            settings,
            settings.names,
            embedded,
            partitions,
        )
        self.options = settings.kafka_client() | {
            "client_id": settings.prefix,
            "request_timeout_ms": _REQUEST_MS,
        }
        notice_resets()
        self._producer = AIOKafkaProducer(**self.options, acks="all")
        self._lookup = self._consumer()
        # For each batch under a permit that is not yet acknowledged: its place and its deadline.
        self._deadlines: dict[asyncio.Future[Any], tuple[tuple[str, int], float]] = {}
        self._request, self._producer.client.send = self._producer.client.send, self._request_in_time

    async def send(
        self, topic: str, partition: int, messages: Iterable[KafkaMessage], permit: Permit | None = None
    ) -> tuple[int, int]:
        """Send in order, and wait for the acknowledgement. Returns the next offset and the bytes sent."""
        # The embedded broker keeps only 5 MiB a partition, and any consumer can read gzip.
        squeeze = self.embedded and topic != self.names.scores
        codec = _CODECS["gzip" if squeeze else self.settings.kafka_compression]
        batches = [BatchBuilder(_BATCH_BYTES, codec)]
        for key, value, headers in messages:
            while batches[-1].append(timestamp=None, key=key, value=value, headers=list(headers)) is None:
                batches.append(BatchBuilder(_BATCH_BYTES, codec))
        end = 0
        for batch in batches:
            if batch.record_count():
                end = await self._send_batch(batch, topic, partition, permit) + batch.record_count()
        return end, sum(batch.size() for batch in batches)

    async def send_all(self, messages: Mapping[TopicPartition, Iterable[KafkaMessage]]) -> None:
        """Send to several partitions at once."""
        await asyncio.gather(*(self.send(to.topic, to.partition, own) for to, own in messages.items()))

    def inputs_of(self, partition: int) -> list[TopicPartition]:
        """This partition of each input topic."""
        return [TopicPartition(topic, partition) for topic in self.names.inputs]

    async def starts(self, places: Sequence[tuple[str, int]]) -> list[int]:
        return await self._offsets(self._lookup.beginning_offsets, places)

    async def ends(self, places: Sequence[tuple[str, int]]) -> list[int]:
        return await self._offsets(self._lookup.end_offsets, places)

    async def read(self, topic: str, partition: int, start: int = 0) -> AsyncGenerator[list[Any], None]:
        """The records from `start`, or from the oldest that is kept, to the present end."""
        place = TopicPartition(topic, partition)
        (first,), (end,) = await self.starts([place]), await self.ends([place])
        if max(first, start) >= end:
            return
        async with self._consumer() as consumer:
            consumer.assign([place])
            consumer.seek(place, max(first, start))
            while await consumer.position(place) < end:
                records = (await consumer.getmany(timeout_ms=_REQUEST_MS)).get(place)
                if records:
                    yield records
                elif await consumer.position(place) < end:
                    raise errors.KafkaTimeoutError(f"no answer while reading {topic}")

    async def _send_batch(
        self, batch: BatchBuilder, topic: str, partition: int, permit: Permit | None
    ) -> int:
        deadline = await permit() if permit else None
        receipt = await self._producer.send_batch(batch, topic, partition=partition)
        if deadline is None:
            return int((await receipt).offset)
        self._deadlines[receipt] = (topic, partition), deadline
        receipt.add_done_callback(self._deadlines.pop)
        try:
            return int((await asyncio.shield(receipt)).offset)
        finally:
            # We were cancelled, but the producer still has the batch.
            if not receipt.done():
                self._deadlines[receipt] = (topic, partition), -math.inf

    async def _request_in_time(self, node: int, request: Any, **options: Any) -> Any:
        """The last look at the clock before the socket, since the producer queues and retries by itself."""
        if self._deadlines and isinstance(request, ProduceRequest):
            if not await self._producer.client.ready(node):
                raise errors.NodeNotReadyError(f"broker {node} is out of reach")
            late = {place for place, deadline in self._deadlines.values() if time.monotonic() > deadline}
            if any((topic, number) in late for topic, parts in request._topics for number, _ in parts):
                raise PermitExpiredError("a batch waited too long to be sent")
        return await self._request(node, request, **options)

    def _consumer(self) -> AIOKafkaConsumer:
        return AIOKafkaConsumer(
            **self.options,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            fetch_max_wait_ms=100,
        )

    async def _offsets(self, ask: Any, places: Sequence[tuple[str, int]]) -> list[int]:
        wanted = [TopicPartition(*place) for place in places]
        found = await ask(wanted) if wanted else {}
        return [found[place] for place in wanted]


@asynccontextmanager
async def open_broker(settings: Settings) -> AsyncIterator[Broker]:
    """Kafka errors that leave the block become a `UserError`."""
    # In turn: kafka-python makes its reply classes on first use, and two threads at once can lose one.
    embedded = await asyncio.to_thread(is_embedded, settings)
    partitions = await asyncio.to_thread(count_partitions, settings)
    broker = Broker(settings, embedded, partitions)
    try:
        async with AsyncExitStack() as clients:
            for client in (broker._producer, broker._lookup):
                clients.push_async_callback(_stop, client)
                await client.start()
            # Left to find the topics by itself, it would pause a tenth of a second for each.
            await broker._lookup._client.set_topics([*broker.names.inputs, *broker.names.outputs])
            yield broker
    except errors.KafkaError as error:
        raise UserError(f"Kafka at {settings.kafka} failed: {error}") from None


async def _stop(client: Any) -> None:
    # A producer would wait for a dead broker to take what is unsent, which the outbox still holds.
    await asyncio.wait([asyncio.ensure_future(client.stop())], timeout=3)
