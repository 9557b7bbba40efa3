"""Passing the messages of all topics on, in the order in which they were sent.

In a backlog, one partition or source would otherwise run days ahead of another, and a wagon's alerts be
judged on half the facts.
"""

import asyncio
import math
import time
from bisect import bisect_right
from collections import Counter
from contextlib import suppress
from itertools import repeat
from operator import itemgetter
from typing import Any

from wagonwatch.ingest.formats.decoder import SchemaNeededError
from wagonwatch.ingest.letters import Place
from wagonwatch.ingest.live.feed import Feed, Queue
from wagonwatch.ingest.live.outlet import Batch, Outlet

_MESSAGES_A_QUEUE = 2000
_EVENTS_A_BATCH = 10_000
# How long the others wait for a partition that is behind, or for a source that needs a schema.
_PATIENCE_SECONDS = 5

# A record's rank, its queue, and the record.
_Turn = tuple[int, Queue, Any]


class Pump:
    def __init__(self, feeds: list[Feed], outlet: Outlet, wake: asyncio.Event) -> None:
        self._feeds = feeds
        self._outlet = outlet
        self._wake = wake
        self._stopping = False

    def stop(self) -> None:
        """Have `run` return once the batch in hand is sent."""
        self._stopping = True
        self._wake.set()

    async def run(self) -> None:
        while not self._stopping:
            self._wake.clear()
            turns = self._next_turns()
            if not turns:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), 1)
                continue
            batch = Batch(self._outlet)
            done = _translate(turns, batch)
            await self._outlet.send_patiently(batch)
            for queue, count in Counter(map(itemgetter(1), turns[:done])).items():
                queue.consume(count)
            # A batch with nothing to send has let no other task run.
            await asyncio.sleep(0)

    def _next_turns(self) -> list[_Turn]:
        """The next records, as far as no partition can still bring an earlier one."""
        recently = time.monotonic() - _PATIENCE_SECONDS
        horizon = math.inf
        ready = []
        for feed in self._feeds:
            if not feed.queues and feed.started_at > recently:
                return []
            if feed.blocked_at is not None:
                if feed.blocked_at > recently:
                    return []
                continue
            for queue in feed.queues.values():
                if not queue.records:
                    if queue.has_more and queue.emptied_at > recently:
                        return []
                    continue
                ready.append(queue)
                if queue.has_more or len(queue.records) > _MESSAGES_A_QUEUE:
                    horizon = min(horizon, queue.ranks[:_MESSAGES_A_QUEUE][-1])
        turns: list[_Turn] = []
        for queue in ready:
            count = min(bisect_right(queue.ranks, horizon), _MESSAGES_A_QUEUE)
            turns += zip(queue.ranks[:count], repeat(queue), queue.records, strict=False)
        turns.sort(key=itemgetter(0))
        return turns


def _translate(turns: list[_Turn], batch: Batch) -> int:
    """Returns how many it took, which is fewer if the batch fills or a schema is needed."""
    queues = set(map(itemgetter(1), turns))
    add_quickly = {queue: batch.quick_adder(queue.feed.translator, queue.template) for queue in queues}
    for done, (_, queue, record) in enumerate(turns):
        if add_quickly[queue](record):
            continue
        if batch.event_count >= _EVENTS_A_BATCH:
            return done
        translator = queue.feed.translator
        try:
            events, refusal = translator.translate(record)
        except SchemaNeededError as needed:
            queue.feed.wait_for_schema(needed.frame)
            return done
        batch.add(translator.name, events, queue.template, record.offset)
        if refusal:
            place = Place(queue.feed.topic.name, queue.partition, record.offset)
            batch.refuse(translator, place, record, refusal)
    return len(turns)
