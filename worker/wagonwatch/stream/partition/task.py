"""Serving one partition. `_serve` owns the order: work in memory, commit to Redis, then deliver."""

import asyncio
import time
from contextlib import nullcontext

import orjson
from aiokafka.errors import KafkaError

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.redis.alert_stream import AlertStream
from wagonwatch.adapters.redis.checkpoint import Heartbeat
from wagonwatch.adapters.redis.client import is_outage
from wagonwatch.adapters.redis.partition_store import FencedError, PartitionStore
from wagonwatch.core.times import SECOND
from wagonwatch.stream import metrics
from wagonwatch.stream.context import WorkerContext, log
from wagonwatch.stream.group import Group
from wagonwatch.stream.partition.outbox import OutboxRelay
from wagonwatch.stream.partition.processor import Delivery, PartitionProcessor
from wagonwatch.stream.partition.restore import take_over

_PULSE_SECONDS = 2
# A commit costs as much as fifty events. So scores gather for this long, but an alert goes at once.
_COMMIT_SECONDS = 0.1
_CENSUS_SECONDS = 30
_LONGEST_PAUSE = 2


def is_passing(error: BaseException) -> bool:
    """Whether waiting, or loading the state again, may cure it."""
    return isinstance(error, FencedError | KafkaError | TimeoutError) or is_outage(error)


class Partition:
    def __init__(self, number: int, context: WorkerContext, group: Group, settled: asyncio.Event) -> None:
        """It works only while `settled` is set, which it is not during a rebalance."""
        self.number, self.context, self.group, self.settled = number, context, group, settled
        self.store = PartitionStore(context.client, context.keys, number)
        stream = AlertStream(context.client, context.keys, number, context.options.stream_length)
        # No other worker is given the partition before our session has run out.
        self.relay = OutboxRelay(context.broker, self.store, stream, context.options.session_seconds / 2)
        self.processor: PartitionProcessor | None = None
        # The input offsets that Redis holds.
        self.committed: list[int] = []
        self.undelivered = Delivery()
        # Why it is not being served, if it is not.
        self.trouble: str | None = "starting"
        self.moved_at = time.monotonic()
        self.wake = asyncio.Event()
        # Set while it has nothing in hand that a next owner would have to repeat.
        self._parked = asyncio.Event()
        self._parked.set()
        # Whether Redis lacks anything that we hold.
        self._owed = False
        self._pulsed_at = self._counted_at = self._committed_at = 0.0

    async def run(self) -> None:
        """Until cancelled. On any doubt the memory is dropped, and Redis decides where things stand."""
        pause = 0.1
        try:
            while True:
                try:
                    await self.settled.wait()
                    self.processor, self.undelivered = await take_over(
                        self.context, self.group, self.store, self.relay
                    )
                    await self._serve(self.processor)
                except Exception as error:
                    if not is_passing(error):
                        raise
                    metrics.RELOADS.inc(self.processor is not None)
                    pause = 0.1 if self.committed else pause
                    self._drop()
                    self._report(error)
                await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE))
        finally:
            self._drop()

    async def settle(self) -> None:
        """With `settled` clear, wait until the work in hand is committed and delivered."""
        self.wake.set()
        await self._parked.wait()

    async def _serve(self, processor: PartitionProcessor) -> None:
        self._parked.clear()
        await self._deliver()
        log.info("Serving.", extra={"partition": self.number, "wagons": len(processor.engine.states)})
        self.trouble, self.moved_at, self._owed = None, time.monotonic(), True
        while True:
            if processor.progress.sweeping:
                await self.context.alert_priority.give_way()
            async with self.context.batch_slots.taken() if processor.has_backlog else nullcontext():
                await self._follow_model(processor)
                rest = await self._work(processor) if self.settled.is_set() else None
            if not self.settled.is_set():
                await self._park(processor)
            elif rest:
                await self._rest(processor, rest)

    async def _work(self, processor: PartitionProcessor) -> float | None:
        """One step, and a commit if it is due. Returns how long it may rest unless input comes."""
        self.wake.clear()
        worked, now = processor.step(real_time(), self._may_sweep(processor)), time.monotonic()
        self._owed |= worked
        if worked or not processor.merger.lag:
            self.moved_at = now
        pulse_due, pressing = now - self._pulsed_at >= _PULSE_SECONDS, worked and processor.is_pressing
        wait = self._committed_at + _COMMIT_SECONDS - now if self._owed else _PULSE_SECONDS
        if not (pressing or pulse_due or wait <= 0):
            return None if worked and (processor.merger.lag or processor.model_in_question) else wait
        if not pressing:
            await self.context.alert_priority.give_way()
        await self._publish(processor, pulse_due or not worked)
        if pulse_due:
            self._pulsed_at = time.monotonic()
            self._owed |= await self.relay.audit()
        return None

    async def _park(self, processor: PartitionProcessor) -> None:
        await self._publish(processor, with_pulse=True)
        if self._owed:
            await self._publish(processor, with_pulse=True)
        self._parked.set()
        while not self.settled.is_set():
            await self.settled.wait()
        self._parked.clear()

    async def _publish(self, processor: PartitionProcessor, with_pulse: bool) -> None:
        self._committed_at = time.monotonic()
        with self.context.alert_priority.taken(bool(processor.engine.output.messages)):
            await self._commit(processor, with_pulse)
            # The commit after a delivery is what empties the outbox.
            self._owed = await self._deliver()

    async def _commit(self, processor: PartitionProcessor, with_pulse: bool) -> None:
        writes, progress = self.store.writes(), processor.progress
        progress.alerts_offset, progress.scores_offset = self.relay.stream.offset, self.relay.scores_offset
        delivery = processor.save(writes)
        if with_pulse:
            writes.meta(pulse=orjson.dumps(self._pulse(processor)))
        with metrics.stage("commit"):
            await self.store.commit(writes)
        self.committed, self.undelivered = list(progress.offsets), delivery
        metrics.count_events(processor.take_counts())

    async def _deliver(self) -> bool:
        """Returns whether there was anything to deliver. No more input is taken until Kafka has it all."""
        delivery, pause = self.undelivered, 0.1
        outbox = delivery.outbox
        if not outbox:
            return False
        alerts, scores = len(outbox.alerts), len(outbox.scored)
        with metrics.stage("relay"):
            while outbox:
                try:
                    await self.relay.deliver(outbox, delivery.scores)
                except KafkaError as error:
                    self._report(error)
                    await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE))
        self.trouble, self.moved_at = None, time.monotonic()
        metrics.ALERT_MESSAGES.inc(alerts)
        metrics.SCORES.inc(scores)
        for sent_at in delivery.sent_at:
            metrics.LATENCY.observe(max(time.time() - sent_at / 1000, 0))
        return True

    async def _follow_model(self, processor: PartitionProcessor) -> None:
        if processor.model_in_question:
            await self.context.refresh()
            processor.model_in_question = False
        runtime = self.context.runtime
        if runtime is not processor.engine.runtime or runtime.model.model_id != processor.progress.model_id:
            if runtime.scoring.layout != processor.engine.states.layout:
                raise FencedError("a backfill has rebuilt it")
            await self._publish(processor, with_pulse=False)
            processor.switch(runtime)

    def _may_sweep(self, processor: PartitionProcessor) -> bool:
        context = self.context
        if context.sweeper in (None, self.number):
            context.sweeper = (
                self.number if processor.progress.sweeping and not processor.engine.alerts_suspended else None
            )
        return context.sweeper == self.number

    async def _rest(self, processor: PartitionProcessor, longest: float) -> None:
        seconds = min(longest, 0.05) if processor.progress.sweeping else longest
        seconds = max(min(seconds, (processor.next_due - real_time()) / SECOND), 0.001)
        alarm = asyncio.get_running_loop().call_later(seconds, self.wake.set)
        await self.wake.wait()
        alarm.cancel()

    def _pulse(self, processor: PartitionProcessor) -> Heartbeat:
        if time.monotonic() - self._counted_at >= _CENSUS_SECONDS:
            self._counted_at = time.monotonic()
            processor.count_feeds(real_time())
        return Heartbeat(
            self.context.name, real_time(), processor.merger.lag, len(processor.waiting), processor.feeds
        )

    def _drop(self) -> None:
        self.processor, self.committed, self.undelivered = None, [], Delivery()
        self._parked.set()
        if self.context.sweeper == self.number:
            self.context.sweeper = None

    def _report(self, error: Exception) -> None:
        trouble = f"{type(error).__name__}: {error}"
        if trouble != self.trouble:
            log.warning(f"Waiting, then trying again. {trouble}", extra={"partition": self.number})
        self.trouble = trouble
