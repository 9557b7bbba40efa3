"""An aiokafka client that moves on as soon as Kafka has replaced a broker that hangs.

A hung broker keeps its connections open and accepts new ones, so only a timeout would tell. aiokafka
waits those out one after another, for minutes. The internals used here are listed in `compat.TARGETS`.
"""

import asyncio
import logging
import random
from collections import defaultdict
from collections.abc import Collection
from contextlib import nullcontext
from typing import Any, ClassVar

from aiokafka import AIOKafkaClient, errors
from aiokafka.client import ConnectionGroup
from aiokafka.conn import CloseReason
from aiokafka.protocol.metadata import MetadataRequest

# How long one broker has to give the metadata before another is asked as well.
_PATIENCE_SECONDS = 1

log = logging.getLogger(__name__)


class FailoverClient(AIOKafkaClient):  # type: ignore[misc]
    # aiokafka's one lock would make every connection wait behind the one to the hung broker.
    _get_conn_lock: ClassVar[Any] = nullcontext()

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._connecting: defaultdict[tuple[int, int], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def _get_conn(self, node_id: int, *, group: int = ConnectionGroup.DEFAULT, **options: Any) -> Any:
        async with self._connecting[node_id, group]:
            return await super()._get_conn(node_id, group=group, **options)

    async def _metadata_update(self, cluster: Any, topics: Collection[str] | None) -> bool:
        if not self.cluster.brokers():
            return bool(await super()._metadata_update(cluster, topics))
        # A topic that has been deleted must not come back with the cluster's default settings.
        request = MetadataRequest(None if topics is None else list(topics), allow_auto_topic_creation=False)
        metadata = await self._ask_any_broker(request)
        if metadata is None:
            cluster.failed_update(None)
            return False
        cluster.update_metadata(metadata)
        self._leave_unlisted_brokers()
        return True

    async def _ask_any_broker(self, request: MetadataRequest) -> Any:
        """The first answer that lists any brokers, or None if no broker gives one."""
        unasked = [broker.nodeId for broker in self.cluster.brokers()]
        random.shuffle(unasked)
        pending: set[asyncio.Task[Any]] = set()
        try:
            while unasked or pending:
                if unasked:
                    pending.add(asyncio.create_task(self._ask(unasked.pop(), request)))
                done, pending = await asyncio.wait(
                    pending, timeout=_PATIENCE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                for task in done:
                    metadata = task.result()
                    if metadata is not None and metadata.brokers:
                        return metadata
            return None
        finally:
            for task in pending:
                task.cancel()

    async def _ask(self, node_id: int, request: MetadataRequest) -> Any:
        try:
            return await self.send(node_id, request)
        except errors.KafkaError as error:
            log.debug("Broker %s gave no metadata: %r", node_id, error)
            return None

    def _leave_unlisted_brokers(self) -> None:
        """Kafka stops listing a broker that it has replaced. What waits for it must be sent elsewhere."""
        for (node_id, _), connection in list(self._conns.items()):
            if self.cluster.broker_metadata(node_id) is None and connection.connected():
                connection.close(reason=CloseReason.CONNECTION_BROKEN)
