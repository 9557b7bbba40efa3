"""Sending events and dead letters to Wagonwatch's own topics."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import orjson
from aiokafka import TopicPartition, errors

from wagonwatch.adapters.kafka.client import Broker, KafkaMessage, partition_of
from wagonwatch.adapters.kafka.positions import EVENTS_A_MESSAGE, HEADER, NO_POSITION
from wagonwatch.adapters.retries import retrying
from wagonwatch.core.config.files import TABLES
from wagonwatch.core.config.fleet import Conventions
from wagonwatch.core.errors import UserError
from wagonwatch.ingest.formats.decoder import SchemaNeededError
from wagonwatch.ingest.letters import Place, dead_letter
from wagonwatch.ingest.live import metrics
from wagonwatch.ingest.mapping.mapper import Events
from wagonwatch.ingest.message import Refusal, UnmappableError
from wagonwatch.ingest.translator import EVENT_OPTIONS, Translator, encode_event

log = logging.getLogger(__name__)

_WAGONS_REMEMBERED = 1 << 18
_DEAD_LETTERS = "dead_letters"
_NO_USE_RETRYING = (errors.TopicAuthorizationFailedError, errors.MessageSizeTooLargeError)


class Outlet:
    def __init__(self, broker: Broker) -> None:
        self.broker = broker
        self.trouble: str | None = None
        self._conventions = Conventions()
        self.key_and_partition = lru_cache(_WAGONS_REMEMBERED)(self._key_and_partition)

    def use_id_format(self, id_format: str) -> None:
        """With the fleet's spelling of ids, an event goes straight to its wagon's partition."""
        if id_format != self._conventions.id_format:
            self._conventions = Conventions.model_validate({"id_format": id_format})
            self.key_and_partition.cache_clear()

    def _key_and_partition(self, typed: str) -> tuple[bytes, int]:
        try:
            wagon_id = self._conventions.wagon_id(typed)
        except ValueError:
            wagon_id = typed  # The worker says what is wrong with it.
        return wagon_id.encode(), partition_of(wagon_id, self.broker.partitions)

    async def send(self, batch: "Batch") -> None:
        """Returns once all replicas have it, or raises `KafkaError`."""
        names = self.broker.names
        try:
            await self.broker.send_all(
                {
                    TopicPartition(getattr(names, topic), partition): messages
                    for topic, partitions in batch.messages.items()
                    for partition, messages in partitions.items()
                }
            )
        except errors.KafkaError as error:
            if not self.trouble:
                log.warning("Kafka does not take events: %r", error)
            self.trouble = "Kafka does not take events"
            raise
        self.trouble = None
        batch.record_metrics()

    async def send_patiently(self, batch: "Batch") -> None:
        """Try until Kafka has it. The worker knows the copies that this can make."""
        async for attempt in retrying(errors.KafkaError, first_pause=0.2, longest_pause=5):
            with attempt:
                try:
                    await self.send(batch)
                except _NO_USE_RETRYING as error:
                    raise UserError(
                        f"Kafka refused the bridge's output ({type(error).__name__}). Let this user write to "
                        "the input and dead-letter topics, and let those take messages of 1 MiB."
                    ) from None


class Batch:
    """Events and dead letters that are sent together."""

    def __init__(self, outlet: Outlet) -> None:
        self.messages: dict[str, defaultdict[int, list[KafkaMessage]]] = {
            topic: defaultdict(list) for topic in (*TABLES, _DEAD_LETTERS)
        }
        self.event_count = 0
        self._key_and_partition = outlet.key_and_partition
        self._partitions = outlet.broker.partitions
        # By source, the number of events of each message.
        self._counts: defaultdict[str, list[int]] = defaultdict(list)
        self._letters: Counter[str] = Counter()

    def add(self, source_name: str, events: Events, template: bytes | None = None, offset: int = 0) -> None:
        """The events of one message. `template` and `offset` give its place in a topic."""
        for index, (table, event) in enumerate(events):
            key, partition = self._key_and_partition(event["wagon_id"])
            number = offset * EVENTS_A_MESSAGE + index
            headers = ((HEADER, template % number),) if template else NO_POSITION
            self.messages[table][partition].append((key, encode_event(event), headers))
        self.event_count += len(events)
        self._counts[source_name].append(len(events))

    def quick_adder(self, translator: Translator, template: bytes) -> Callable[[Any], bool]:
        """A function that adds the event of a usual record in few steps, and says whether it could."""
        shortcut = translator.shortcut
        if shortcut is None:
            return lambda _record: False
        decode = translator.document if translator.omissions else translator.decoder.value
        key_and_partition = self._key_and_partition
        partitions = self.messages[translator.source.table]
        count = self._counts[translator.name].append

        def add(record: Any) -> bool:
            try:
                event = shortcut(decode(record)) if record.value else None
            except (UnmappableError, SchemaNeededError):
                return False
            if event is None:
                return False
            key, partition = key_and_partition(event["wagon_id"])
            headers = ((HEADER, template % (record.offset * EVENTS_A_MESSAGE)),)
            partitions[partition].append((key, orjson.dumps(event, None, EVENT_OPTIONS), headers))
            count(1)
            return True

        return add

    def refuse(self, translator: Translator, place: Place, message: Any, refusal: Refusal) -> None:
        headers = [
            (name, value)
            for name, value in message.headers
            if value is not None and name not in translator.omissions
        ]
        letter = dead_letter(translator.name, place, message, headers, refusal)
        self.messages[_DEAD_LETTERS][place.partition % self._partitions].append(letter)
        self._letters[translator.name] += 1

    def record_metrics(self) -> None:
        for name, counts in self._counts.items():
            metrics.MESSAGES.labels(name).inc(len(counts))
            metrics.EVENTS.labels(name).inc(sum(counts))
            metrics.DEAD_LETTERS.labels(name).inc(self._letters[name])
