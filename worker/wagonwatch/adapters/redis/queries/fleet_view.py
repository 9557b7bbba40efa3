"""Reading wagons, scores and alerts from the live state, without disturbing the workers."""

import asyncio
import math
from collections.abc import AsyncIterator, Sequence
from typing import Any

import orjson

from wagonwatch.adapters.redis.client import Client, script
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.partition_store import PartitionStore
from wagonwatch.adapters.redis.queries.summaries import RESOLVED_KEPT, ResolvedAlertSummary
from wagonwatch.adapters.redis.queries.wagon_ids import FleetIds
from wagonwatch.adapters.redis.queries.wagon_lookup import WagonLookup
from wagonwatch.adapters.redis.records import WHOLE
from wagonwatch.adapters.redis.registry import Deployment
from wagonwatch.core.state.wagon_states import WagonStates


class FleetView(WagonLookup[PartitionStore]):
    def __init__(self, client: Client, keys: Keys, deployment: Deployment) -> None:
        super().__init__(client, keys, deployment, PartitionStore)
        self.ids = FleetIds(self.stores)

    async def scores(self) -> AsyncIterator[list[bytes]]:
        """Every wagon's score as JSON, a partition at a time."""
        for store in self.stores:
            yield list((await store.table(store.keys.scores)).values())

    async def last_messages(self, wagon_ids: Sequence[str]) -> list[dict[str, Any]]:
        """For those of these wagons that have an open alert."""
        return await self._look_up("open", wagon_ids)

    async def latest_scores(self, wagon_ids: Sequence[str]) -> list[dict[str, Any]]:
        """For those of these wagons that have a score."""
        return await self._look_up("scores", wagon_ids)

    async def judged_risks(self, wagon_ids: Sequence[str]) -> dict[str, float | None]:
        """Each wagon's latest risk, as alerts are judged. None unless it is in service."""
        fetch = self.client.pipeline(transaction=False)
        for wagon_id in wagon_ids:
            fetch.zscore(self.keys_of(wagon_id).ranking, wagon_id)
        return dict(zip(wagon_ids, await fetch.execute(), strict=True))

    async def ranked(self, limit: int, after: tuple[float, str] | None = None) -> list[tuple[float, str]]:
        """Judged risks and wagon ids, both descending, from just `after` such a pair."""
        page = script(self.client, "ranking")
        parts = await asyncio.gather(*(page([s.keys.ranking], [limit, *(after or ())]) for s in self.stores))
        pairs = [
            (float(risk), wagon_id.decode())
            for part in parts
            for wagon_id, risk in zip(part[::2], part[1::2], strict=True)
        ]
        return sorted(pairs, reverse=True)[:limit]

    async def count_from(self, risks: Sequence[float]) -> list[int]:
        """How many wagons are at or over each risk."""
        asks = self.client.pipeline(transaction=False)
        for risk in risks:
            for store in self.stores:
                asks.zcount(store.keys.ranking, risk, "+inf")
        counts = await asks.execute()
        width = len(self.stores)
        return [sum(counts[i : i + width]) for i in range(0, len(counts), width)]

    async def resolved_alerts(self, closed_only: bool) -> list[ResolvedAlertSummary]:
        """The latest resolved alerts, or the latest of those that an operator closed. Newest first."""
        saved = await self._members("closed" if closed_only else "resolved")
        reopened = await self._members("reopened")
        summaries = (ResolvedAlertSummary(*orjson.loads(summary)) for summary in saved)
        found = [summary for summary in summaries if summary.alert_id.encode() not in reopened]
        return sorted(found, key=lambda alert: (-alert.at, alert.alert_id))[:RESOLVED_KEPT]

    async def has_record(self, wagon_id: str) -> bool:
        return bool(await self.client.hexists(self.keys_of(wagon_id).records, WHOLE + wagon_id))

    async def record(self, wagon_id: str) -> WagonStates | None:
        """A copy of one wagon's record, in slot 0."""
        if not await self.has_record(wagon_id):
            return None
        states = WagonStates(self.deployment.layout)
        store = self.store_of(wagon_id)
        await store.load_records(states, [wagon_id])
        if checkpoint := await store.read_checkpoint():
            states.unit_evidence = checkpoint.unit_evidence
        return states

    async def sample(self, wagons: int) -> WagonStates:
        """Copies of about this many wagons' records, picked at random; all of them in a smaller fleet."""
        states = WagonStates(self.deployment.layout)
        for store in self.stores:
            picked = await self.client.hrandfield(store.keys.scores, math.ceil(wagons / len(self.stores)))
            await store.load_records(states, sorted(wagon_id.decode() for wagon_id in picked))
        return states

    async def _members(self, sorted_set: str) -> set[bytes]:
        """Those of all partitions."""
        keys = (getattr(store.keys, sorted_set) for store in self.stores)
        return set().union(*await asyncio.gather(*(self.client.zrange(key, 0, -1) for key in keys)))

    async def _look_up(self, table: str, wagon_ids: Sequence[str]) -> list[dict[str, Any]]:
        fetch = self.client.pipeline(transaction=False)
        for wagon_id in wagon_ids:
            fetch.hget(getattr(self.keys_of(wagon_id), table), wagon_id)
        return [orjson.loads(body) for body in await fetch.execute() if body]
