"""The worker's consumer: it follows the group's rebalances, and fetches from the offsets that it is told."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any, NamedTuple, TypeVar

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from wagonwatch.adapters.kafka import compat
from wagonwatch.adapters.kafka.client import Broker
from wagonwatch.stream.faust_compat import group_membership

T = TypeVar("T")

_POLL_MS = 250
_SHORT_POLL_MS = 20
# On a busy stream the broker gathers events for a moment, since a fetch costs as much as twenty of them.
_GATHER_MS = 20
_GATHER_BYTES = 256 << 10
_BUSY_RECORDS_A_SECOND = 100
# With no partition named, aiokafka would return records of them all.
_NO_PARTITION = TopicPartition("", 0)
_FETCH_RECORDS = 20_000


class Fetched(NamedTuple):
    records: list[Any]
    # The next offset to fetch, and where the partition ends.
    position: int
    end: int


class Group:
    """This worker as a member of the consumer group. The callbacks run on the caller's loop."""

    def __init__(
        self,
        broker: Broker,
        session_seconds: float,
        on_revoke: Callable[[], Awaitable[None]],
        on_assign: Callable[[set[int]], None],
        on_fault: Callable[[Exception], None],
    ) -> None:
        self._broker = broker
        self._session_ms = round(session_seconds * 1000)
        self._on_revoke = on_revoke
        self._on_assign = on_assign
        self._on_fault = on_fault
        self._assignments = 0
        # The number of the assignment in force. None during a rebalance, when no position can be trusted.
        self._assignment: int | None = None
        # Where the last fetch left the consumer, and under which assignment.
        self._positions: dict[TopicPartition, int] = {}
        self._positions_assignment: int | None = None
        self._consumer: AIOKafkaConsumer
        self._consumer_loop: asyncio.AbstractEventLoop

    @asynccontextmanager
    async def join(self) -> AsyncIterator[None]:
        compat.skip_record_copies()
        async with group_membership(
            self._broker, self._create_consumer, self._revoked, self._assigned
        ) as self._consumer_loop:
            yield

    async def fetch(self, wanted: Mapping[TopicPartition, int], hurry: bool) -> dict[TopicPartition, Fetched]:
        """Records from exactly these offsets. Raises `OffsetOutOfRangeError` for one that Kafka lacks."""
        return await self._on_consumer_thread(self._fetch(wanted, hurry))

    async def commit(self, offsets: Iterable[tuple[TopicPartition, int]]) -> None:
        """For lag monitors. It fails for a worker that the group has given up on, and during a rebalance."""
        await self._on_consumer_thread(self._commit(dict(offsets)))

    async def _revoked(self) -> None:
        self._assignment = None
        with self._reporting_faults():
            await self._on_revoke()

    def _assigned(self, numbers: set[int]) -> None:
        self._assignments += 1
        self._assignment = self._assignments
        with self._reporting_faults():
            self._on_assign(numbers)

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        """aiokafka only logs a listener's error, and we would hold partitions that nobody serves."""
        try:
            yield
        except Exception as error:
            self._on_fault(error)

    async def _on_consumer_thread(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._consumer_loop))

    def _create_consumer(self, assignor: Any) -> AIOKafkaConsumer:
        options = self._broker.options
        # A request to join is answered only when the whole group has joined.
        request_ms = max(options["request_timeout_ms"], 3 * self._session_ms + 10_000)
        # Faust's own would read aborted transactions, and skip what retention has taken without a word.
        self._consumer = AIOKafkaConsumer(
            **options | {"request_timeout_ms": request_ms},
            group_id=self._broker.names.group,
            partition_assignment_strategy=[assignor],
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_wait_ms=_POLL_MS,
            session_timeout_ms=self._session_ms,
            heartbeat_interval_ms=min(self._session_ms // 4, 1000),
        )
        return self._consumer

    async def _commit(self, offsets: dict[TopicPartition, int]) -> None:
        # Its refusal would come just after we have joined, and make aiokafka leave the group again.
        if self._assignment is None:
            raise errors.CommitFailedError("the group is rebalancing")
        await self._consumer.commit(offsets)

    async def _fetch(
        self, wanted: Mapping[TopicPartition, int], hurry: bool
    ) -> dict[TopicPartition, Fetched]:
        consumer = self._consumer
        assignment = self._assignment
        asked_at = time.monotonic()
        positions = self._positions if self._positions_assignment == assignment else {}
        # If this fetch fails half-way, the consumer may be past records that nobody got. So seek again.
        self._positions = {}
        sources = []
        if assignment is not None:
            sources = [source for source in consumer.assignment() if source in wanted]
        for source in sources:
            if positions.get(source) != wanted[source]:
                consumer.seek(source, wanted[source])
                positions[source] = wanted[source]
        try:
            # In a rebalance this waits without end, while the coordinator may wait for our next call.
            async with asyncio.timeout(5 if sources else 1):
                batches = await consumer.getmany(
                    *sources or [_NO_PARTITION],
                    timeout_ms=_SHORT_POLL_MS if hurry or not sources else _POLL_MS,
                    max_records=_FETCH_RECORDS,
                )
        except TimeoutError:
            return {}
        except (errors.OffsetOutOfRangeError, errors.NoOffsetForPartitionError):
            if assignment is not None and self._assignment == assignment:
                raise
            return {}
        waited = time.monotonic() - asked_at
        if sum(map(len, batches.values())) > _BUSY_RECORDS_A_SECOND * waited:
            compat.set_fetch_wait(consumer, _GATHER_MS, _GATHER_BYTES)
        else:
            compat.set_fetch_wait(consumer, _POLL_MS, 1)
        if self._assignment != assignment:
            return {}
        fetched = {}
        for source in sources:
            positions[source] = await consumer.position(source)
            if positions[source] != wanted[source] or source in batches:
                end = consumer.last_stable_offset(source) or 0
                fetched[source] = Fetched(batches.get(source, []), positions[source], end)
        self._positions = positions
        self._positions_assignment = assignment
        return fetched
