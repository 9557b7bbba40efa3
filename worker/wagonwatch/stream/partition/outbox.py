"""Delivering what a commit owes, and learning from the output topics what else reached them."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import aclosing
from functools import partial
from itertools import repeat

import orjson
from aiokafka.errors import KafkaError

from wagonwatch.adapters.kafka.client import Body, Broker, Post
from wagonwatch.adapters.redis.alert_stream import AlertStream
from wagonwatch.adapters.redis.checkpoint import AlertPost, Outbox
from wagonwatch.adapters.redis.partition_store import FencedError, PartitionStore
from wagonwatch.core.alerts.message import Message
from wagonwatch.core.alerts.state import AlertState

_ALERT_HEADERS = [("content-type", b"application/cloudevents+json; charset=UTF-8")]


class OutboxRelay:
    """The topic gets a message before the stream does. So whatever anyone has seen is on the topic.

    Kafka cannot refuse a former owner's write, or one that the network held up. So the relay accounts for
    every offset of the alerts and scores topics, and reads those that its own receipts leave out.
    """

    def __init__(self, broker: Broker, store: PartitionStore, stream: AlertStream, trust: float) -> None:
        """Alerts go out only within `trust` seconds of Redis's word that their commit stands."""
        self.broker, self.store, self.stream, self.partition = broker, store, stream, store.number
        self.scores_offset = 0
        # The ends of the alerts and scores topics, as someone last saw them.
        self.seen_ends = (0, 0)
        self._permit = partial(store.confirm, trust)

    async def deliver(self, outbox: Outbox, scores: Sequence[Body | None]) -> None:
        """Each part is emptied once it is acknowledged, so that another try sends only the rest."""
        parts = (self._alerts(outbox), self._letters(outbox), self._scores(outbox, scores))
        results = await asyncio.gather(*parts, return_exceptions=True)
        if failures := [result for result in results if isinstance(result, BaseException)]:
            # Another try cures neither a fence nor a fault of ours, so those come first.
            raise min(failures, key=lambda failure: isinstance(failure, KafkaError))

    async def audit(self) -> bool:
        """Between deliveries, look for lost and stray writes. Returns whether an offset has moved."""
        before, (alerts_end, scores_end) = (self.stream.offset, self.scores_offset), self.seen_ends
        self.seen_ends = (0, 0)
        await self.stream.append([], self.stream.offset)
        if alerts_end > self.stream.offset:
            await self._check_strays()
        if scores_end > self.scores_offset:
            await self._mend_scores(scores_end, scores_end)
        return before != (self.stream.offset, self.scores_offset)

    async def recall(self, offset: int) -> tuple[dict[str, Message], int]:
        """Each wagon's last message from `offset` of the topic on, and the topic's end.

        Any that the stream lacks are added to it.
        """
        await self.stream.open()
        last, _ = await self._copy(offset)
        return last, self.stream.offset

    async def _copy(self, offset: int) -> tuple[dict[str, Message], int]:
        """From the topic to the stream. Returns each wagon's last message, and how many the stream lacked."""
        topic, added = self.broker.names.alerts, 0
        last: dict[str, Message] = {}
        (end,) = await self.broker.ends([(topic, self.partition)])
        # An offset past the end is from a topic that has since been made anew.
        start = 0 if max(offset, self.stream.offset) > end else min(offset, self.stream.offset)
        async with aclosing(self.broker.read(topic, self.partition, start)) as batches:
            async for records in batches:
                messages = [message for record in records if (message := _read_alert(record.value))]
                posts = [AlertPost(m.wagon_id, m.alert_state.sequence, m.body) for m in messages]
                added += await self.stream.append(posts, read := records[-1].offset + 1)
                end = max(end, read)
                for message in messages:
                    if (
                        message.alert_state.sequence
                        > last.setdefault(message.wagon_id, message).alert_state.sequence
                    ):
                        last[message.wagon_id] = message
        await self.stream.append([], end)
        return last, added

    async def _check_strays(self) -> None:
        _, added = await self._copy(self.stream.offset)
        if added:
            raise FencedError("the alerts topic holds messages that we did not know of")

    async def _alerts(self, outbox: Outbox) -> None:
        if alerts := outbox.alerts:
            posts = [(alert.wagon_id.encode(), alert.body, _ALERT_HEADERS) for alert in alerts]
            end, _ = await self.broker.send(self.broker.names.alerts, self.partition, posts, self._permit)
            alone = end - len(alerts) == self.stream.offset
            await self.stream.append(alerts, end if alone else self.stream.offset)
            outbox.alerts = []
            if not alone:
                await self._check_strays()

    async def _letters(self, outbox: Outbox) -> None:
        places: defaultdict[tuple[str, int], list[Post]] = defaultdict(list)
        for topic, partition, key, value, headers in outbox.letters:
            places[topic, partition].append((key, value, [(name, data) for name, data in headers]))
        await asyncio.gather(*(self.broker.send(*place, posts) for place, posts in places.items()))
        outbox.letters = []

    async def _scores(self, outbox: Outbox, scores: Sequence[Body | None]) -> None:
        if outbox.scored:
            await self._mend_scores(*await self._send_scores(outbox.scored, scores))
            outbox.scored = []

    async def _send_scores(self, wagon_ids: list[str], scores: Sequence[Body | None]) -> tuple[int, int]:
        """Returns the offsets that they took, unless others came between."""
        posts = zip(map(str.encode, wagon_ids), scores, repeat(()))
        end, _ = await self.broker.send(self.broker.names.scores, self.partition, posts)
        return end - len(wagon_ids), end

    async def _mend_scores(self, first: int, end: int) -> None:
        """From `first` to `end` they are ours, if they follow on. If not, Redis must have the last word."""
        start, topic = self.scores_offset, self.broker.names.scores
        while first != start:
            last: dict[str, bytes | None] = {}
            async with aclosing(self.broker.read(topic, self.partition, start * (start < first))) as batches:
                async for records in batches:
                    last |= {r.key.decode(errors="replace"): r.value for r in records if r.key}
                    end = max(end, records[-1].offset + 1)
            true = dict(zip(last, await self.store.load_scores(list(last)), strict=True))
            await self.store.confirm()
            start = first = end
            if stale := [wagon_id for wagon_id, body in last.items() if body != true[wagon_id]]:
                first, end = await self._send_scores(stale, [true[wagon_id] for wagon_id in stale])
        self.scores_offset = end


def _read_alert(body: bytes | None) -> Message | None:
    try:
        data = orjson.loads(body or b"")["data"]
        return Message(data["wagon_id"], body or b"", AlertState.after(data))
    except (ValueError, KeyError, TypeError):
        return None  # Not one of ours.
