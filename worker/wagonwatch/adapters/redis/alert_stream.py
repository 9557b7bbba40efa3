"""The Redis stream of alerts, which gets each message once."""

from collections.abc import Sequence

import msgpack

from wagonwatch.adapters.redis.checkpoint import OutboundAlert
from wagonwatch.adapters.redis.client import Client, script
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.partition_store import FencedError

DEFAULT_LENGTH = 100_000


class AlertStream:
    """One partition's share of it. The stream holds every message before `offset` of the alerts topic."""

    def __init__(self, client: Client, keys: Keys, partition: int, length: int = DEFAULT_LENGTH) -> None:
        self._client = client
        self._partition = partition
        self._length = length
        self._offsets_key = keys.stream_offsets
        self._keys = [keys.stream, keys.stream_sequences, keys.stream_offsets]
        self._append = script(client, "append")
        self.offset = 0

    async def open(self) -> None:
        self.offset = int(await self._client.hget(self._offsets_key, str(self._partition)) or 0)

    async def append(self, alerts: Sequence[OutboundAlert], offset: int) -> int:
        """Returns how many of them the stream lacked."""
        # Redis's Lua knows only the older MessagePack, in which bytes and text are one type.
        packed = msgpack.packb(alerts, use_bin_type=False)
        added: int = await self._append(
            self._keys, [self._partition, self.offset, offset, self._length, packed]
        )
        if added < 0:
            raise FencedError("the alert stream has lost its last writes")
        self.offset = offset
        return added
