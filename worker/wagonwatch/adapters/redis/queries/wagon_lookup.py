"""From a wagon's id, as someone typed it, to its partition and its latest alert."""

from typing import Generic, TypeVar

from wagonwatch.adapters.kafka.client import partition_of
from wagonwatch.adapters.redis.client import Client
from wagonwatch.adapters.redis.keys import Keys, PartitionKeys
from wagonwatch.adapters.redis.partition_reader import PartitionReader
from wagonwatch.adapters.redis.registry import Deployment
from wagonwatch.core.alerts.state import AlertState
from wagonwatch.core.errors import UserError
from wagonwatch.core.naming import spell_wagon_id

Store = TypeVar("Store", bound=PartitionReader, covariant=True)


class WagonLookup(Generic[Store]):
    def __init__(self, client: Client, keys: Keys, deployment: Deployment, store_type: type[Store]) -> None:
        self.client = client
        self.deployment = deployment
        self.stores = [store_type(client, keys, number) for number in range(deployment.partitions)]

    def wagon_id(self, typed: str) -> str:
        try:
            return spell_wagon_id(typed, self.deployment.layout.id_format)
        except ValueError as error:
            raise UserError(f"{error}.") from None

    def store_of(self, wagon_id: str) -> Store:
        return self.stores[partition_of(wagon_id, len(self.stores))]

    def keys_of(self, wagon_id: str) -> PartitionKeys:
        return self.store_of(wagon_id).keys

    async def alert_state(self, wagon_id: str) -> AlertState | None:
        saved = await self.client.hget(self.keys_of(wagon_id).alert_states, wagon_id)
        return AlertState.load(saved) if saved else None
