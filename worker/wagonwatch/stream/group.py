"""Faust, for membership of the group and for fetching. All that leans on its internals is here.

Agents and tables are left out: they acknowledge events that failed, and count others twice after a crash.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any, NamedTuple

import faust
import uvloop
from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.consumer.fetcher import PartitionRecords
from faust.transport.drivers import aiokafka as driver

from wagonwatch.adapters.kafka.client import Broker

Place = tuple[str, int]

_POLL_MS = 250
_GATHER_MS, _GATHER_BYTES = 10, 32 << 10
# With no partition named, aiokafka would return records of them all.
_NO_PLACE = TopicPartition("", 0)
_FETCH_RECORDS = 20_000


class Fetched(NamedTuple):
    records: list[Any]
    position: int
    end: int


class Group:
    """This worker's place in the consumer group. `on_revoke` and `on_assign` run on the caller's loop."""

    def __init__(
        self,
        broker: Broker,
        session_seconds: float,
        on_revoke: Callable[[], Awaitable[None]],
        on_assign: Callable[[set[int]], None],
        on_fault: Callable[[Exception], None],
    ) -> None:
        self._broker, self._on_revoke, self._on_assign = broker, on_revoke, on_assign
        self._on_fault = on_fault
        self._session_ms = round(session_seconds * 1000)
        # Odd from a revocation to the next assignment, when positions are not ours to trust.
        self._round = 1
        self._positions: tuple[int, dict[Place, int]] = (0, {})
        self._thread: Any = None

    @asynccontextmanager
    async def join(self) -> AsyncIterator[None]:
        group = self

        class Thread(driver.AIOKafkaConsumerThread):
            logger = driver.logger

            def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
                return group._create_consumer(self.app.assignor)

        class Consumer(driver.Consumer):
            logger = driver.logger

            def _new_consumer_thread(self) -> Thread:
                group._thread = Thread(
                    self, loop=self.loop, thread_loop=uvloop.new_event_loop(), beacon=self.beacon
                )
                return group._thread  # type: ignore[no-any-return]

            async def on_partitions_revoked(self, revoked: Any) -> None:
                group._round |= 1
                with group._reporting():
                    await group._on_revoke()

            async def on_partitions_assigned(self, assigned: Any, generation_id: int = 0) -> None:
                group._round = (group._round | 1) + 1
                with group._reporting():
                    group._on_assign({place.partition for place in assigned})

        # aiokafka would copy each record into a larger object, for fields that we never read.
        PartitionRecords._consumer_record = lambda _self, _place, record: record
        app = faust.App(
            self._broker.names.group,
            broker=[f"kafka://{address}" for address in self._broker.settings.brokers],
            loop=asyncio.get_running_loop(),
            web_enabled=False,
            table_standby_replicas=0,
            stream_wait_empty=False,
        )
        app.finalize()
        app.transport.Consumer = Consumer  # type: ignore[misc]
        await app.consumer.start()
        try:
            await app.consumer.subscribe(self._broker.names.inputs)
            yield
        finally:
            await asyncio.wait([asyncio.ensure_future(app.consumer.stop())], timeout=5)

    async def fetch(self, wanted: Mapping[Place, int], hurry: bool) -> dict[Place, Fetched]:
        """Records from exactly these offsets. Raises `OffsetOutOfRangeError` for one that Kafka lacks."""
        return await self._call(self._fetch(wanted, hurry))  # type: ignore[no-any-return]

    async def commit(self, offsets: Iterable[tuple[Place, int]]) -> None:
        """For lag monitors. It fails for a worker that the group has given up on."""
        await self._call(
            self._thread._consumer.commit({TopicPartition(*at): offset for at, offset in offsets})
        )

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """aiokafka only logs a listener's error, and we would hold partitions that nobody serves."""
        try:
            yield
        except Exception as error:
            self._on_fault(error)

    async def _call(self, work: Any) -> Any:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._thread.thread_loop))

    def _create_consumer(self, assignor: Any) -> AIOKafkaConsumer:
        # Faust's own would read aborted transactions, and skip what retention has taken without a word.
        return AIOKafkaConsumer(
            **self._broker.options | {"request_timeout_ms": 3 * self._session_ms + 10_000},
            group_id=self._broker.names.group,
            partition_assignment_strategy=[assignor],
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_wait_ms=_POLL_MS,
            session_timeout_ms=self._session_ms,
            heartbeat_interval_ms=min(self._session_ms // 4, 1000),
            metadata_max_age_ms=15_000,
        )

    def _pace(self, busy: bool) -> None:
        """On a busy stream the broker gathers events for a moment, since a fetch costs as much as twenty."""
        fetcher = self._thread._consumer._fetcher
        fetcher._fetch_max_wait_ms, fetcher._fetch_min_bytes = (
            (_GATHER_MS, _GATHER_BYTES) if busy else (_POLL_MS, 1)
        )

    async def _fetch(self, wanted: Mapping[Place, int], hurry: bool) -> dict[Place, Fetched]:
        consumer, started = self._thread._consumer, self._round
        asked = time.monotonic()
        positions = self._positions[1] if self._positions[0] == started else {}
        # If this fetch fails half-way, the consumer may be past records that nobody got. So seek again.
        self._positions = (started, {})
        places = [place for place in consumer.assignment() if place in wanted and not started & 1]
        for place in places:
            if positions.get(place) != wanted[place]:
                consumer.seek(place, wanted[place])
                positions[place] = wanted[place]
        try:
            # In a rebalance this waits without end, while the coordinator may wait for our next call.
            async with asyncio.timeout(5 if places else 1):
                batches = await consumer.getmany(
                    *places or [_NO_PLACE],
                    timeout_ms=20 if hurry or not places else _POLL_MS,
                    max_records=_FETCH_RECORDS,
                )
        except TimeoutError:
            return {}
        except (errors.OffsetOutOfRangeError, errors.NoOffsetForPartitionError):
            if self._round == started:
                raise
            return {}
        self._pace(busy=bool(batches) and time.monotonic() - asked < 2 * _GATHER_MS / 1000)
        fetched = {}
        for place in places if self._round == started else ():
            positions[place] = await consumer.position(place)
            end = consumer.last_stable_offset(place) or 0
            if positions[place] != wanted[place] or place in batches:
                fetched[place] = Fetched(batches.get(place, []), positions[place], end)
        self._positions = (started, positions)
        return fetched
