"""The open alerts, from the command line."""

import asyncio
import heapq
from typing import Any

import orjson

from wagonwatch.adapters.redis.client import connect
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.partition_reader import PartitionReader
from wagonwatch.adapters.redis.queries.summaries import OpenAlertSummary
from wagonwatch.adapters.redis.registry import Registry
from wagonwatch.adapters.settings import Settings


async def read_worklist(settings: Settings, limit: int) -> tuple[list[dict[str, Any]], int]:
    """The last messages of the most urgent open alerts, and how many are open in all."""
    async with connect(settings) as client:
        keys = Keys(settings.prefix)
        deployment = await Registry(client, keys).require()
        stores = [PartitionReader(client, keys, number) for number in range(deployment.partitions)]
        tables = await asyncio.gather(*(store.table(store.keys.summaries) for store in stores))
        ranked = [
            (OpenAlertSummary(*orjson.loads(saved)).urgency, wagon_id, store.keys.open)
            for store, table in zip(stores, tables, strict=True)
            for wagon_id, saved in table.items()
        ]
        fetch = client.pipeline(transaction=False)
        for _urgency, wagon_id, key in heapq.nlargest(limit, ranked):
            fetch.hget(key, wagon_id)
        # An alert may have been resolved since its summary was read.
        return [orjson.loads(body) for body in await fetch.execute() if body], len(ranked)
