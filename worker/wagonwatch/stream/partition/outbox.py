"""Delivering a commit's outbox, and learning from the output topics what else reached them."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat

import orjson
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from wagonwatch.adapters.kafka.client import Body, Broker, KafkaMessage
from wagonwatch.adapters.redis.alert_stream import AlertStream
from wagonwatch.adapters.redis.checkpoint import OutboundAlert, Outbox
from wagonwatch.adapters.redis.partition_store import FencedError, PartitionStore
from wagonwatch.core.alerts.message import Message
from wagonwatch.core.alerts.state import AlertState

_ALERT_HEADERS = [("content-type", b"application/cloudevents+json; charset=UTF-8")]


@dataclass
class Delivery:
    """What the relay must send once a commit has gone through."""

    outbox: Outbox = field(default_factory=Outbox)
    # For each of `outbox.scored`; None for a wagon that has retired.
    scores: Sequence[Body | None] = field(default_factory=list)
    # When each event that led to an alert message was written to Kafka, in milliseconds.
    cause_timestamps: list[int] = field(default_factory=list)


class OutboxRelay:
    """The topic gets a message before the stream does. So whatever anyone has seen is on the topic.

    Kafka cannot refuse a former owner's write, or one that the network held up. So the relay accounts for
    every offset of the alerts and scores topics, and reads those that its own receipts leave out.
    """

    def __init__(
        self, broker: Broker, store: PartitionStore, stream: AlertStream, trust_seconds: float
    ) -> None:
        """Alerts go out only within `trust_seconds` of Redis confirming that their commit stands."""
        self.broker = broker
        self.store = store
        self.stream = stream
        self.partition = store.number
        # Before this offset of the scores topic, each wagon's last score is the one in Redis.
        self.scores_offset = 0
        self._seen_alerts_end = 0
        self._seen_scores_end = 0
        self._permit = partial(store.confirm, trust_seconds)

    async def deliver_alerts(self, outbox: Outbox) -> None:
        """Each part of an outbox is emptied once acknowledged, so that another try sends only the rest."""
        alerts = outbox.alerts
        if not alerts:
            return
        messages = [(alert.wagon_id.encode(), alert.body, _ALERT_HEADERS) for alert in alerts]
        end, _ = await self.broker.send(self.broker.names.alerts, self.partition, messages, self._permit)
        # Unless ours follow on from the known offset, something else was written before or among them.
        follow_on = end - len(alerts) == self.stream.offset
        await self.stream.append(alerts, end if follow_on else self.stream.offset)
        outbox.alerts = []
        if not follow_on:
            await self._check_foreign_writes()

    async def deliver_rest(self, outbox: Outbox, scores: Sequence[Body | None]) -> None:
        results = await asyncio.gather(
            self._deliver_diverted(outbox),
            self._deliver_scores(outbox, scores),
            return_exceptions=True,
        )
        failures = [result for result in results if isinstance(result, BaseException)]
        # Another try cures neither a fence nor a fault of ours, so those come first.
        for failure in failures:
            if not isinstance(failure, KafkaError):
                raise failure
        if failures:
            raise failures[0]

    def note_ends(self, alerts_end: int, scores_end: int) -> None:
        """Tell the next `reconcile` where the output topics were seen to end."""
        self._seen_alerts_end = alerts_end
        self._seen_scores_end = scores_end

    async def reconcile(self) -> bool:
        """Between deliveries, look for lost and foreign writes. Returns whether an offset has moved."""
        before = (self.stream.offset, self.scores_offset)
        alerts_end = self._seen_alerts_end
        scores_end = self._seen_scores_end
        self.note_ends(0, 0)
        # Appending nothing fails if Redis has lost the stream's last writes.
        await self.stream.append([], self.stream.offset)
        if alerts_end > self.stream.offset:
            await self._check_foreign_writes()
        if scores_end > self.scores_offset:
            await self._republish_stale_scores(scores_end, scores_end)
        return before != (self.stream.offset, self.scores_offset)

    async def read_published(self, offset: int) -> dict[str, Message]:
        """Each wagon's last message from `offset` of the alerts topic on.

        Any that the stream lacks are added to it, and `stream.offset` is then the topic's end.
        """
        await self.stream.open()
        latest, _ = await self._copy_to_stream(offset)
        return latest

    async def _copy_to_stream(self, offset: int) -> tuple[dict[str, Message], int]:
        """Returns each wagon's last message on the topic, and how many messages the stream lacked."""
        topic = self.broker.names.alerts
        (end,) = await self.broker.ends([TopicPartition(topic, self.partition)])
        # An offset past the end is from a topic that has since been made anew.
        start = 0 if max(offset, self.stream.offset) > end else min(offset, self.stream.offset)
        latest: dict[str, Message] = {}
        added = 0
        async with aclosing(self.broker.read(topic, self.partition, start)) as batches:
            async for records in batches:
                parsed = (_read_alert(record.value) for record in records)
                messages = [message for message in parsed if message]
                next_offset = records[-1].offset + 1
                added += await self.stream.append(list(map(OutboundAlert.of, messages)), next_offset)
                end = max(end, next_offset)
                keep_latest(latest, messages)
        await self.stream.append([], end)
        return latest, added

    async def _check_foreign_writes(self) -> None:
        _, added = await self._copy_to_stream(self.stream.offset)
        if added:
            raise FencedError("the alerts topic holds messages that we did not know of")

    async def _deliver_diverted(self, outbox: Outbox) -> None:
        messages: defaultdict[TopicPartition, list[KafkaMessage]] = defaultdict(list)
        for record in outbox.diverted:
            # Read back from Redis, each header is a list, and aiokafka takes only tuples.
            headers = [(name, value) for name, value in record.headers]
            target = TopicPartition(record.topic, record.partition)
            messages[target].append((record.key, record.value, headers))
        await self.broker.send_all(messages)
        outbox.diverted = []

    async def _deliver_scores(self, outbox: Outbox, scores: Sequence[Body | None]) -> None:
        if outbox.scored:
            first, end = await self._send_scores(outbox.scored, scores)
            await self._republish_stale_scores(first, end)
            outbox.scored = []

    async def _send_scores(self, wagon_ids: list[str], scores: Sequence[Body | None]) -> tuple[int, int]:
        """Returns the range of offsets that they took, unless others came between."""
        messages = zip(map(str.encode, wagon_ids), scores, repeat(()))
        end, _ = await self.broker.send(self.broker.names.scores, self.partition, messages)
        return end - len(wagon_ids), end

    async def _republish_stale_scores(self, first: int, end: int) -> None:
        """Account for the scores topic up to `end`. Our own last write began at `first`.

        If that is not where the account stood, someone else has written. Then each wagon whose last score on
        the topic differs from the one in Redis gets that one again, and the check is repeated.
        """
        accounted = self.scores_offset
        while first != accounted:
            # An account that is ahead of our write is from a topic that has since been made anew.
            on_topic, read_until = await self._read_scores(accounted if accounted < first else 0)
            end = max(end, read_until)
            in_redis = dict(zip(on_topic, await self.store.load_scores(list(on_topic)), strict=True))
            await self.store.confirm()
            accounted = end
            stale = [wagon_id for wagon_id, body in on_topic.items() if body != in_redis[wagon_id]]
            if not stale:
                break
            first, end = await self._send_scores(stale, [in_redis[wagon_id] for wagon_id in stale])
        self.scores_offset = end

    async def _read_scores(self, start: int) -> tuple[dict[str, bytes | None], int]:
        """Each wagon's last score on the topic from `start` on, and the offset after the last one read."""
        latest: dict[str, bytes | None] = {}
        end = 0
        async with aclosing(self.broker.read(self.broker.names.scores, self.partition, start)) as batches:
            async for records in batches:
                for record in records:
                    if record.key:
                        latest[record.key.decode(errors="replace")] = record.value
                end = records[-1].offset + 1
        return latest, end


def keep_latest(latest: dict[str, Message], messages: Sequence[Message]) -> None:
    """Update `latest`, so that it holds each wagon's message with the highest sequence."""
    for message in messages:
        known = latest.get(message.wagon_id)
        if known is None or message.alert_state.sequence > known.alert_state.sequence:
            latest[message.wagon_id] = message


def _read_alert(body: bytes | None) -> Message | None:
    try:
        data = orjson.loads(body or b"")["data"]
        return Message(data["wagon_id"], body or b"", AlertState.after(data))
    except (ValueError, KeyError, TypeError):
        return None  # Not one of ours.
