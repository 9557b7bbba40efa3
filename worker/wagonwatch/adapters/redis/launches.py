"""Which model each worker was started with."""

import orjson

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.redis.client import Client, script
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.core.times import SECOND

# A worker that died without leaving still counts for this long, since it may be about to start again.
_REMEMBERED = 300 * SECOND


class Launches:
    def __init__(self, client: Client, keys: Keys, worker: str) -> None:
        self._client = client
        self._key = keys.launches
        self._worker = worker
        self._register = script(client, "register")

    async def enter(self, model_id: str) -> None:
        """A worker repeats this while it runs."""
        entry = orjson.dumps({"model_id": model_id, "at": real_time()})
        await self._register([self._key], [self._worker, entry])

    async def leave(self) -> None:
        await self._client.hdel(self._key, self._worker)

    async def model_ids(self) -> set[str]:
        """Of all workers. Those that are long gone are forgotten."""
        found = set()
        for worker, saved in (await self._client.hgetall(self._key)).items():
            entry = orjson.loads(saved)
            if real_time() - entry["at"] < _REMEMBERED:
                found.add(entry["model_id"])
            else:
                await self._client.hdel(self._key, worker)
        return found
