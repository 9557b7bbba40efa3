"""Taking partitions away from the workers for a while."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from redis.exceptions import RedisClusterException, RedisError

from wagonwatch.adapters.redis.partition_store import Claim, FencedError, PartitionStore
from wagonwatch.adapters.retries import retrying
from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.core.errors import UserError

_LEASE_SECONDS = 20


class _LeasedError(UserError):
    """Another command has the lease."""


@asynccontextmanager
async def lease_partitions(stores: Sequence[PartitionStore]) -> AsyncIterator[list[Claim]]:
    """Workers wait until the block ends, then load each partition afresh."""
    claims: list[Claim] = []

    async def set_lease(seconds: int) -> None:
        for store in stores[: len(claims)]:
            with suppress(RedisError, RedisClusterException):
                await store.lease(seconds)

    async def renew() -> None:
        while True:
            await asyncio.sleep(_LEASE_SECONDS / 5)
            await set_lease(_LEASE_SECONDS)

    renewal = asyncio.create_task(renew())
    try:
        for store in stores:
            # The lease of a command that was killed runs out by itself.
            async for attempt in retrying(_LeasedError, 1, 1, attempts=_LEASE_SECONDS + 2):
                with attempt:
                    claims.append(await _claim(store, is_first_try=attempt.num == 1))
        yield claims
    except FencedError:
        raise UserError("Redis was restarted, or the hold on the state ran out. Run this again.") from None
    finally:
        renewal.cancel()
        await set_lease(0)


async def _claim(store: PartitionStore, is_first_try: bool) -> Claim:
    claim = await store.claim(_LEASE_SECONDS)
    if claim:
        return claim
    if is_first_try:
        notice(f"Waiting up to {_LEASE_SECONDS} s for another command's hold on the state to end.")
    raise _LeasedError("Another backfill or recovery holds the state. Run this again when it has ended.")
