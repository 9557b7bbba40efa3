"""Writing a partition's state anew."""

import asyncio
from operator import le

import numpy as np

from wagonwatch.adapters.kafka.client import Broker, partition_of
from wagonwatch.adapters.redis.checkpoint import Checkpoint
from wagonwatch.adapters.redis.partition_store import PartitionStore
from wagonwatch.core.alerts.message import Message
from wagonwatch.core.features.snapshots import Timeline
from wagonwatch.core.model.backfill import load_history, recent_days
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state.record import read_head
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import NEVER

_CHUNK = 500


class Builder:
    def __init__(
        self,
        broker: Broker,
        scoring: Scoring,
        timeline: Timeline | None,
        alerts: dict[str, Message],
        built_at: int,
    ) -> None:
        self.broker, self.scoring, self.timeline, self.alerts = broker, scoring, timeline, alerts
        self.wagons, self._built_at = 0, built_at
        named = timeline.events.wagon_ids if timeline else []
        self._owners = np.array([partition_of(wagon_id, broker.partitions) for wagon_id in named], int)

    async def build(
        self, store: PartitionStore, alerts_offset: int, read_before: list[int] | None, keep: list[str]
    ) -> None:
        """The wagons in `keep` stay as they are. `read_before` are the old offsets, if they still apply."""
        states, number, timeline = WagonStates(self.scoring.layout), store.number, self.timeline
        if timeline:
            events = timeline.events.take(self._owners[timeline.events.rows["wagon"]] == number)
            looks = recent_days(timeline.last, len(self._owners)) if timeline.last != NEVER else range(0)
            await asyncio.to_thread(load_history, self.scoring, states, events, looks)
        if keep:
            await store.load_records(states, keep)
        before, broker = await store.wagon_ids(), self.broker
        if number < broker.partitions:
            # Compaction works within a partition, so a wagon that has moved would keep its old score there.
            moved = [
                w for w in before if w not in states.slots and partition_of(w, broker.partitions) != number
            ]
            await broker.send(broker.names.scores, number, ((w.encode(), None, ()) for w in moved))
        await _clear(store)
        if number < broker.partitions:
            await self._write(store, states, alerts_offset, read_before)
            self.wagons += len(states)

    async def _write(
        self, store: PartitionStore, states: WagonStates, alerts_offset: int, read_before: list[int] | None
    ) -> None:
        for first in range(0, len(states), _CHUNK):
            slots, transaction = np.arange(first, min(first + _CHUNK, len(states))), store.transaction()
            for slot in slots.tolist():
                read_head(states[slot])["moved"] = 1
            transaction.records(states, [slots], states.wagon_ids[first : first + _CHUNK])
            await store.commit(transaction)
        partitions = self.broker.partitions
        ours = [
            m for wagon_id, m in self.alerts.items() if partition_of(wagon_id, partitions) == store.number
        ]
        for first in range(0, len(ours), _CHUNK):
            transaction = store.transaction()
            transaction.alert_states(
                {message.wagon_id: message.alert_state for message in ours[first : first + _CHUNK]}
            )
            transaction.alerts(ours[first : first + _CHUNK])
            await store.commit(transaction)
        places = [(topic, store.number) for topic in self.broker.names.inputs]
        *ends, scores_end = await self.broker.ends([*places, (self.broker.names.scores, store.number)])
        last = self.timeline.last if self.timeline else NEVER
        start = Checkpoint(
            offsets=await self.broker.starts(places),
            model_id=self.scoring.model.model_id,
            tick=last,
            quiet_until=ends,
            read_before=read_before if read_before and all(map(le, read_before, ends)) else None,
            alerts_offset=alerts_offset,
            scores_offset=scores_end,
            built_at=self._built_at,
            exported_until=last,
        )
        transaction = store.transaction()
        transaction.categories(states.categories)
        transaction.meta(progress=start.dump(), outbox=b"")
        await store.commit(transaction)


async def _clear(store: PartitionStore) -> None:
    keys = store.keys
    tables = [
        keys.wagons,
        keys.records,
        keys.categories,
        keys.delayed,
        keys.alert_states,
        keys.scores,
        keys.ranking,
        keys.open,
        keys.worklist,
        keys.summaries,
        keys.summary_changes,
    ]
    transaction = store.transaction()
    transaction.commands += [["UNLINK", table] for table in tables]
    await store.commit(transaction)
