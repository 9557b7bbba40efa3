"""Faust, for membership of the consumer group. Every use of Faust and of its internals is here.

Agents and tables are left out: they acknowledge events that failed, and count others twice after a crash.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import faust
import uvloop
from aiokafka import AIOKafkaConsumer
from faust.transport.drivers import aiokafka as driver

from wagonwatch.adapters.kafka.client import Broker
from wagonwatch.adapters.private_api import Targets, check_targets

_DRIVER = "faust.transport.drivers.aiokafka"
TARGETS: Targets = {
    f"{_DRIVER}:logger": [],
    f"{_DRIVER}:AIOKafkaConsumerThread._create_consumer": ["_create_worker_consumer"],
    f"{_DRIVER}:Consumer.on_partitions_revoked": [],
    f"{_DRIVER}:Consumer.on_partitions_assigned": [],
    f"{_DRIVER}:Transport.create_consumer": ["Consumer"],
    "faust.transport.consumer:ThreadDelegateConsumer.__init__": ["_new_consumer_thread"],
}

_STOP_SECONDS = 5


@asynccontextmanager
async def group_membership(
    broker: Broker,
    create_consumer: Callable[[Any], AIOKafkaConsumer],
    on_revoke: Callable[[], Awaitable[None]],
    on_assign: Callable[[set[int]], None],
) -> AsyncIterator[asyncio.AbstractEventLoop]:
    """Be a member of the workers' group. Yields the event loop of the consumer's own thread.

    `create_consumer` is given Faust's partition assignor, and runs on that thread. The other two run on the
    caller's loop.
    """
    check_targets("faust-streaming", TARGETS)
    consumer_loop = uvloop.new_event_loop()

    class Thread(driver.AIOKafkaConsumerThread):
        logger = driver.logger

        def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
            return create_consumer(self.app.assignor)

    class Consumer(driver.Consumer):
        logger = driver.logger

        def _new_consumer_thread(self) -> Thread:
            return Thread(self, loop=self.loop, thread_loop=consumer_loop, beacon=self.beacon)

        async def on_partitions_revoked(self, revoked: Any) -> None:
            await on_revoke()

        async def on_partitions_assigned(self, assigned: Any, generation_id: int = 0) -> None:
            on_assign({topic_partition.partition for topic_partition in assigned})

    app = faust.App(
        broker.names.group,
        broker=[f"kafka://{address}" for address in broker.settings.brokers],
        loop=asyncio.get_running_loop(),
        web_enabled=False,
        table_standby_replicas=0,
        stream_wait_empty=False,
    )
    app.finalize()
    app.transport.Consumer = Consumer  # type: ignore[misc]
    await app.consumer.start()
    try:
        await app.consumer.subscribe(broker.names.inputs)
        yield consumer_loop
    finally:
        await asyncio.wait([asyncio.ensure_future(app.consumer.stop())], timeout=_STOP_SECONDS)
