"""Serving one partition: work in memory, commit to Redis, then deliver. `_commit` shows the order."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import partial

from aiokafka.errors import KafkaError

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.redis.alert_stream import AlertStream
from wagonwatch.adapters.redis.checkpoint import Heartbeat
from wagonwatch.adapters.redis.client import is_outage
from wagonwatch.adapters.redis.partition_store import FencedError, PartitionStore
from wagonwatch.adapters.retries import retrying
from wagonwatch.core.times import SECOND
from wagonwatch.stream import metrics
from wagonwatch.stream.context import WorkerContext, log
from wagonwatch.stream.group import Group
from wagonwatch.stream.partition.outbox import Delivery, OutboxRelay
from wagonwatch.stream.partition.processor import PartitionProcessor
from wagonwatch.stream.partition.restore import take_over
from wagonwatch.stream.partition.stray_fetcher import StrayFetcher

_HEARTBEAT_SECONDS = 2
# A commit costs as much as fifty events. So scores gather while more keep coming, but an alert goes at once.
_GATHER_SECONDS = 0.5
_LULL_SECONDS = 0.1
_FEED_COUNT_SECONDS = 30
# How often a partition asks whether its turn to rescore has come.
_RESCORING_POLL_SECONDS = 0.05
_SHORTEST_IDLE_SECONDS = 0.001
_FIRST_RETRY_SECONDS = 0.2
_LONGEST_RETRY_SECONDS = 2


def is_transient(error: BaseException) -> bool:
    """Whether waiting, or loading the state again, may cure it."""
    return isinstance(error, FencedError | KafkaError | TimeoutError) or is_outage(error)


class PartitionTask:
    def __init__(self, number: int, context: WorkerContext, group: Group, stable: asyncio.Event) -> None:
        """It works only while `stable` is set, which it is not during a rebalance."""
        self.number = number
        self.context = context
        self.group = group
        self.stable = stable
        self.store = PartitionStore(context.client, context.keys, number)
        stream = AlertStream(context.client, context.keys, number, context.options.stream_length)
        # No other worker is given the partition before our session has run out.
        self.relay = OutboxRelay(context.broker, self.store, stream, context.options.session_seconds / 2)
        self.processor: PartitionProcessor | None = None
        self._stray_fetcher: StrayFetcher | None = None
        # The input offsets that Redis holds.
        self.committed: list[int] = []
        self.undelivered = Delivery()
        # Why it is not being served, if it is not.
        self.trouble: str | None = "starting"
        # When it last made progress or had nothing to do, by the monotonic clock.
        self.progressed_at = time.monotonic()
        self.wake = asyncio.Event()
        # Set while it has nothing in hand that a next owner would have to repeat.
        self._paused = asyncio.Event()
        self._paused.set()
        # Whether Redis lacks anything that we hold.
        self._dirty = False
        self._committed_at = 0.0
        self._worked_at = 0.0
        self._heartbeat_at = 0.0
        self._feeds_counted_at = 0.0

    async def run(self) -> None:
        """Until cancelled. On any doubt the memory is dropped, and Redis decides where things stand."""
        try:
            while True:
                async for attempt in retrying(is_transient, _FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS):
                    with attempt:
                        await self._load_and_serve()
                await asyncio.sleep(_FIRST_RETRY_SECONDS)
        finally:
            self._drop_memory()

    async def wait_until_paused(self) -> None:
        """With `stable` clear, wait until the work in hand is committed and delivered."""
        self.wake.set()
        await self._paused.wait()

    async def _load_and_serve(self) -> None:
        """Until a failure. One that is transient is raised only if nothing was committed before it."""
        try:
            await self.stable.wait()
            self.processor, self.undelivered = await take_over(
                self.context, self.group, self.store, self.relay
            )
            await self._serve(self.processor)
        except Exception as error:
            if not is_transient(error):
                raise
            if self.processor is not None:
                metrics.RELOADS.inc()
            had_committed = bool(self.committed)
            self._drop_memory()
            self._report(error)
            if not had_committed:
                raise

    async def _serve(self, processor: PartitionProcessor) -> None:
        self._paused.clear()
        await self._deliver_alerts()
        await self._deliver_rest()
        log.info("Serving.", extra={"partition": self.number, "wagons": len(processor.engine.states)})
        self._note_progress()
        self._dirty = True
        strays = StrayFetcher(self.context, processor, self.number, self._note_backlog_progress)
        self._stray_fetcher = strays
        while True:
            if processor.rescoring.is_pending:
                await self.context.alert_priority.give_way()
            async with (
                self.context.batch_slots.taken() if processor.has_backlog(real_time()) else nullcontext()
            ):
                await self._follow_model(processor)
                idle_seconds = await self._work(processor, strays) if self.stable.is_set() else 0
            if not self.stable.is_set():
                await self._pause(processor)
            elif idle_seconds:
                await self._idle(processor, idle_seconds)

    async def _work(self, processor: PartitionProcessor, strays: StrayFetcher) -> float:
        """One step, and a commit if it is due. Returns how many seconds it may idle unless input comes."""
        self.wake.clear()
        strays.tend()
        worked = processor.step(real_time(), self._take_rescoring_turn(processor))
        strays.tend()
        now = time.monotonic()
        self._dirty |= worked
        if worked:
            self._worked_at = now
        if worked or not processor.merger.lag:
            self.progressed_at = now

        urgent = worked and processor.must_commit_now
        heartbeat_due = now - self._heartbeat_at >= _HEARTBEAT_SECONDS
        until_commit = self._commit_due - now if self._dirty else _HEARTBEAT_SECONDS
        if not (urgent or heartbeat_due or until_commit <= 0):
            has_more = worked and (processor.merger.lag or processor.must_check_model)
            return 0 if has_more else until_commit

        if not urgent:
            await self.context.alert_priority.give_way()
        await self._commit(processor, with_heartbeat=heartbeat_due or not worked)
        if heartbeat_due:
            self._heartbeat_at = time.monotonic()
            self._dirty |= await self.relay.reconcile()
        return 0

    @property
    def _commit_due(self) -> float:
        """At a lull in the input, or once scores have gathered for long enough."""
        lull = max(self._worked_at, self._committed_at) + _LULL_SECONDS
        return min(lull, self._committed_at + _GATHER_SECONDS)

    async def _commit(self, processor: PartitionProcessor, with_heartbeat: bool) -> None:
        """Make the work in hand durable, then publish it. A crash at any point loses nothing."""
        self._committed_at = time.monotonic()
        checkpoint = processor.checkpoint
        with self.context.alert_priority.taken(processor.has_alerts):
            # 1. Note how far the output topics are accounted for, so that a next owner reads only the rest.
            checkpoint.alerts_offset = self.relay.stream.offset
            checkpoint.scores_offset = self.relay.scores_offset

            # 2. Gather the changed state, the input offsets and the outbox into one transaction.
            transaction = self.store.transaction()
            delivery = processor.save(transaction)
            if with_heartbeat:
                transaction.heartbeat(self._heartbeat(processor))

            # 3. Write it to Redis, which refuses it if another worker has claimed the partition.
            #    After a crash before this, the input is read again. After one past it, the outbox is sent.
            with metrics.stage("commit"):
                await self.store.commit(transaction)
            self.committed = list(checkpoint.offsets)
            self.undelivered = delivery
            metrics.count_events(processor.take_counts())

            # 4. Redis holds the outbox until another commit replaces it, so ask for one.
            self._dirty = bool(delivery.outbox)

            # 5. Deliver the alerts, to Kafka and then to the alert stream.
            await self._deliver_alerts()

        # 6. Deliver the rest.
        await self._deliver_rest()

    async def _deliver_alerts(self) -> None:
        delivery = self.undelivered
        count = len(delivery.outbox.alerts)
        if count:
            await self._until_delivered(partial(self.relay.deliver_alerts, delivery.outbox))
            metrics.ALERT_MESSAGES.inc(count)
            for milliseconds in delivery.cause_timestamps:
                metrics.LATENCY.observe(max(time.time() - milliseconds / 1000, 0))

    async def _deliver_rest(self) -> None:
        delivery = self.undelivered
        count = len(delivery.outbox.scored)
        if delivery.outbox:
            # A broker is sent one request at a time, so another partition's alert would queue behind scores.
            await self.context.alert_priority.give_way()
            await self._until_delivered(partial(self.relay.deliver_rest, delivery.outbox, delivery.scores))
            metrics.SCORES.inc(count)

    async def _until_delivered(self, deliver: Callable[[], Awaitable[None]]) -> None:
        """No more input is taken until Kafka has it all."""
        with metrics.stage("relay"):
            try:
                await self._try_to_deliver(deliver)
            except KafkaError:
                # Not before: each `retrying` leaves reference cycles, and collecting them holds up alerts.
                async for attempt in retrying(KafkaError, _FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS):
                    with attempt:
                        await self._try_to_deliver(deliver)
        self._note_progress()

    async def _try_to_deliver(self, deliver: Callable[[], Awaitable[None]]) -> None:
        try:
            await deliver()
        except KafkaError as error:
            self._report(error)
            raise

    async def _pause(self, processor: PartitionProcessor) -> None:
        """Leave Redis with all our work and an empty outbox, and wait for the rebalance to end."""
        await self._commit(processor, with_heartbeat=True)
        if self._dirty:
            await self._commit(processor, with_heartbeat=True)
        self._paused.set()
        while not self.stable.is_set():
            await self.stable.wait()
        self._paused.clear()

    async def _follow_model(self, processor: PartitionProcessor) -> None:
        """Switch to the live model, if the processor has another."""
        if processor.must_check_model:
            await self.context.refresh()
            processor.must_check_model = False
        runtime = self.context.runtime
        if runtime is processor.engine.runtime and runtime.model.model_id == processor.checkpoint.model_id:
            return
        if runtime.scoring.layout != processor.engine.states.layout:
            raise FencedError("a backfill has rebuilt it")
        await self._commit(processor, with_heartbeat=False)
        processor.switch_model(runtime)

    def _take_rescoring_turn(self, processor: PartitionProcessor) -> bool:
        """Take the worker's one turn at rescoring, or give it up. Returns whether this partition has it."""
        context = self.context
        if context.rescoring_partition in (None, self.number):
            context.rescoring_partition = self.number if processor.rescoring.can_run else None
        return context.rescoring_partition == self.number

    async def _idle(self, processor: PartitionProcessor, seconds: float) -> None:
        """Sleep for at most this long. New input ends it early."""
        if processor.rescoring.is_pending:
            seconds = min(seconds, _RESCORING_POLL_SECONDS)
        seconds = min(seconds, (processor.next_due - real_time()) / SECOND)
        timer = asyncio.get_running_loop().call_later(max(seconds, _SHORTEST_IDLE_SECONDS), self.wake.set)
        await self.wake.wait()
        timer.cancel()

    def _heartbeat(self, processor: PartitionProcessor) -> Heartbeat:
        if time.monotonic() - self._feeds_counted_at >= _FEED_COUNT_SECONDS:
            self._feeds_counted_at = time.monotonic()
            processor.count_feeds()
        return Heartbeat(
            worker=self.context.name,
            at=real_time(),
            lag=processor.merger.lag,
            waiting=len(processor.delayed),
            feeds=processor.feeds,
        )

    def _drop_memory(self) -> None:
        if self._stray_fetcher:
            self._stray_fetcher.cancel()
            self._stray_fetcher = None
        self.processor = None
        self.committed = []
        self.undelivered = Delivery()
        self._paused.set()
        if self.context.rescoring_partition == self.number:
            self.context.rescoring_partition = None

    def _note_progress(self) -> None:
        self.trouble = None
        self.progressed_at = time.monotonic()

    def _note_backlog_progress(self) -> None:
        self.progressed_at = time.monotonic()
        # Other partitions wait to read our survey in the checkpoint.
        self._dirty = True
        self.wake.set()

    def _report(self, error: Exception) -> None:
        """Log it, unless it is the same as the last."""
        trouble = f"{type(error).__name__}: {error}"
        if trouble != self.trouble:
            log.warning(f"Waiting, then trying again. {trouble}", extra={"partition": self.number})
        self.trouble = trouble
