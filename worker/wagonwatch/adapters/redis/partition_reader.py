"""What anyone may read of a partition in Redis, without the code that handles wagons' records."""

from wagonwatch.adapters.redis.checkpoint import Checkpoint
from wagonwatch.adapters.redis.client import Client
from wagonwatch.adapters.redis.keys import Keys

# Fields to ask for at once, so that no reply holds Redis up.
CHUNK = 500


class PartitionReader:
    def __init__(self, client: Client, keys: Keys, number: int) -> None:
        self.client = client
        self.number = number
        self.keys = keys.partition(number)

    async def read_checkpoint(self) -> Checkpoint | None:
        saved = await self.client.hget(self.keys.meta, "progress")
        return Checkpoint.load(saved) if saved else None

    async def table(self, key: str) -> dict[str, bytes]:
        return {name.decode(): value async for name, value in self.client.hscan_iter(key, count=CHUNK)}
