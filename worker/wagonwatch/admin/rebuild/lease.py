"""Taking partitions away from the workers for a while."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from redis.exceptions import RedisClusterException, RedisError

from wagonwatch.adapters.redis.partition_store import Claim, FencedError, PartitionStore
from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.core.errors import UserError

_LEASE_SECONDS = 20


@asynccontextmanager
async def hold(stores: Sequence[PartitionStore]) -> AsyncIterator[list[Claim]]:
    """Workers wait until the block ends, then load each partition afresh."""
    claims: list[Claim] = []

    async def lease(seconds: int) -> None:
        for store in stores[: len(claims)]:
            with suppress(RedisError, RedisClusterException):
                await store.lease(seconds)

    async def renew() -> None:
        while True:
            await asyncio.sleep(_LEASE_SECONDS / 5)
            await lease(_LEASE_SECONDS)

    renewal = asyncio.create_task(renew())
    try:
        for store in stores:
            claims.append(await _claim(store))
        yield claims
    except FencedError:
        raise UserError("Redis was restarted, or the hold on the state ran out. Run this again.") from None
    finally:
        renewal.cancel()
        await lease(0)


async def _claim(store: PartitionStore) -> Claim:
    """The hold of a command that was killed runs out by itself."""
    for waited in range(_LEASE_SECONDS + 2):
        if claim := await store.claim(_LEASE_SECONDS):
            return claim
        if not waited:
            notice(f"Waiting up to {_LEASE_SECONDS} s for another command's hold on the state to end.")
        await asyncio.sleep(1)
    raise UserError("Another backfill or recovery holds the state. Run this again when it has ended.")
