"""One partition's state in Redis, written only by the holder of its token."""

import secrets
import time
from contextlib import suppress
from dataclasses import dataclass

import orjson
from redis import WatchError

from wagonwatch.adapters.redis import records
from wagonwatch.adapters.redis.checkpoint import Checkpoint, Outbox
from wagonwatch.adapters.redis.client import Client, script
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.partition_reader import CHUNK, PartitionReader
from wagonwatch.adapters.redis.transaction import Transaction
from wagonwatch.core.alerts.state import AlertState
from wagonwatch.core.errors import UserError
from wagonwatch.core.state.wagon_states import WagonStates

_TRIES = 3
_FENCED = "another worker owns it now, or Redis has lost its last writes"

REBUILD = (
    "Rebuild it with `wagonwatch backfill DATA --model MODEL` from the archive or a fresh export, or with "
    "`wagonwatch recover rebuild --model MODEL` from what Kafka still holds."
)


class FencedError(Exception):
    """Our memory may not match Redis. Drop it and load again."""


@dataclass
class Claim:
    """What a partition's new owner finds."""

    checkpoint: Checkpoint | None
    outbox: Outbox
    rebuilding: bool


class PartitionStore(PartitionReader):
    def __init__(self, client: Client, keys: Keys, number: int) -> None:
        super().__init__(client, keys, number)
        self._claim = script(client, "claim")
        self._lease = script(client, "lease")
        self._token = ""
        # Made under this token. Redis counts them too.
        self._commits = 0
        # When we last asked and found the partition ours, with all our commits in place.
        self._confirmed_at = float("-inf")

    async def claim(self, lease_seconds: int = 0) -> Claim | None:
        """Take the partition from its last owner. None while a rebuild has a lease on it."""
        # Random, since a counter would come round again after Redis loses its last writes.
        self._token = secrets.token_hex(12)
        self._commits = 0
        self._confirmed_at = float("-inf")
        reply = await self._claim([self.keys.meta], [self._token, lease_seconds])
        if not reply:
            return None
        meta = dict(zip(reply[::2], reply[1::2], strict=True))
        checkpoint = Checkpoint.load(meta[b"progress"]) if b"progress" in meta else None
        return Claim(checkpoint, Outbox.load(meta.get(b"outbox", b"")), b"rebuilding" in meta)

    async def lease(self, seconds: int) -> None:
        """Renew a claim's lease, or with 0 end it."""
        await self._lease([self.keys.meta], [self._token, seconds])

    async def confirm(self, seconds: float = 0) -> float:
        """Raises unless our commits stand. Returns the monotonic time until which to rely on that."""
        asked = time.monotonic()
        if asked - self._confirmed_at >= seconds / 2:
            await self._check_owner(self.client)
            self._confirmed_at = asked
        return self._confirmed_at + seconds

    def transaction(self) -> Transaction:
        return Transaction(self.keys)

    async def commit(self, transaction: Transaction) -> None:
        """All of it or nothing. A script would do too, but Lua hashes every byte that it is handed."""
        for _ in range(_TRIES):
            asked = time.monotonic()
            # The watch also fires for a lease that is renewed, or a reply that is lost. The check tells.
            with suppress(WatchError):
                async with self.client.pipeline(transaction=True) as pipeline:
                    await pipeline.watch(self.keys.meta)
                    await self._check_owner(pipeline)
                    pipeline.multi()
                    for command in (["HINCRBY", self.keys.meta, "number", 1], *transaction.commands):
                        pipeline.execute_command(*command)
                    await pipeline.execute()
                self._commits += 1
                self._confirmed_at = asked
                return
        raise FencedError(_FENCED)

    async def _check_owner(self, client: Client) -> None:
        """Another token: we are a zombie. Another number: Redis went back in time, or a reply was lost."""
        token, commits = await client.hmget(self.keys.meta, "token", "number")
        if token != self._token.encode() or commits != b"%d" % self._commits:
            raise FencedError(_FENCED)

    async def mark_rebuilding(self, at_stake: list[str] | None) -> None:
        """Say that a rebuild has begun, and which wagons it would lose if cut short. None: it has ended."""
        transaction = self.transaction()
        if at_stake is None:
            transaction.add("HDEL", self.keys.meta, ["rebuilding"])
        else:
            transaction.meta(rebuilding=orjson.dumps(at_stake))
        await self.commit(transaction)

    async def wagons_at_stake(self) -> list[str] | None:
        saved = await self.client.hget(self.keys.meta, "rebuilding")
        return orjson.loads(saved) if saved else None

    async def wagon_ids(self) -> list[str]:
        return [wagon_id.decode() for wagon_id in await self.client.lrange(self.keys.wagons, 0, -1)]

    async def load_records(self, states: WagonStates, wagon_ids: list[str]) -> None:
        categories = await self.table(self.keys.categories)
        states.restore_categories({float(key): text.decode() for key, text in categories.items()})
        for start in range(0, len(wagon_ids), CHUNK):
            chunk = wagon_ids[start : start + CHUNK]
            saved = await self.client.hmget(self.keys.records, records.field_names(states.layout, chunk))
            try:
                records.restore(states, chunk, saved)
            except ValueError as error:
                raise UserError(f"The state in Redis is not whole: {error}. {REBUILD}") from None

    async def load_alert_states(self) -> dict[str, AlertState]:
        return {
            wagon_id: AlertState.load(saved)
            for wagon_id, saved in (await self.table(self.keys.alert_states)).items()
        }

    async def load_scores(self, wagon_ids: list[str]) -> list[bytes | None]:
        chunks = (wagon_ids[start : start + CHUNK] for start in range(0, len(wagon_ids), CHUNK))
        return [score for chunk in chunks for score in await self.client.hmget(self.keys.scores, chunk)]
