"""Serving one partition. `_serve` owns the order: work in memory, commit to Redis, then deliver."""

import asyncio
import time
from contextlib import nullcontext

import orjson
from aiokafka.errors import KafkaError

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.state.alert_stream import AlertStream
from wagonwatch.adapters.state.client import is_outage
from wagonwatch.adapters.state.partition_store import FencedError, PartitionStore
from wagonwatch.adapters.state.progress import Pulse
from wagonwatch.core.times import SECOND
from wagonwatch.stream import metrics
from wagonwatch.stream.consumer import Group
from wagonwatch.stream.depot import Depot, log
from wagonwatch.stream.relay import Relay
from wagonwatch.stream.shift import Delivery, Shift
from wagonwatch.stream.takeover import take_over

_PULSE_SECONDS = 2
# A commit costs as much as fifty events. So scores gather for this long, but an alert goes at once.
_COMMIT_SECONDS = 0.1
_CENSUS_SECONDS = 30
_LONGEST_PAUSE = 2


def is_passing(error: BaseException) -> bool:
    """Whether waiting, or loading the state again, may cure it."""
    return isinstance(error, FencedError | KafkaError | TimeoutError) or is_outage(error)


class Partition:
    def __init__(self, number: int, depot: Depot, group: Group, settled: asyncio.Event) -> None:
        """It works only while `settled` is set, which it is not during a rebalance."""
        self.number, self.depot, self.group, self.settled = number, depot, group, settled
        self.store = PartitionStore(depot.client, depot.keys, number)
        stream = AlertStream(depot.client, depot.keys, number, depot.options.stream_length)
        # No other worker is given the partition before our session has run out.
        self.relay = Relay(depot.broker, self.store, stream, depot.options.session_seconds / 2)
        self.shift: Shift | None = None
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
                    self.shift, self.undelivered = await take_over(
                        self.depot, self.group, self.store, self.relay
                    )
                    await self._serve(self.shift)
                except Exception as error:
                    if not is_passing(error):
                        raise
                    metrics.RELOADS.inc(self.shift is not None)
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

    async def _serve(self, shift: Shift) -> None:
        self._parked.clear()
        await self._deliver()
        log.info("Serving.", extra={"partition": self.number, "wagons": len(shift.engine.ledger)})
        self.trouble, self.moved_at, self._owed = None, time.monotonic(), True
        while True:
            if shift.progress.sweeping:
                await self.depot.right_of_way.give_way()
            async with self.depot.platforms.taken() if shift.has_backlog else nullcontext():
                await self._follow_model(shift)
                rest = await self._work(shift) if self.settled.is_set() else None
            if not self.settled.is_set():
                await self._park(shift)
            elif rest:
                await self._rest(shift, rest)

    async def _work(self, shift: Shift) -> float | None:
        """One step, and a commit if it is due. Returns how long it may rest unless input comes."""
        self.wake.clear()
        worked, now = shift.step(real_time(), self._may_sweep(shift)), time.monotonic()
        self._owed |= worked
        if worked or not shift.intake.lag:
            self.moved_at = now
        pulse_due, pressing = now - self._pulsed_at >= _PULSE_SECONDS, worked and shift.is_pressing
        wait = self._committed_at + _COMMIT_SECONDS - now if self._owed else _PULSE_SECONDS
        if not (pressing or pulse_due or wait <= 0):
            return None if worked and (shift.intake.lag or shift.model_in_question) else wait
        if not pressing:
            await self.depot.right_of_way.give_way()
        await self._publish(shift, pulse_due or not worked)
        if pulse_due:
            self._pulsed_at = time.monotonic()
            self._owed |= await self.relay.audit()
        return None

    async def _park(self, shift: Shift) -> None:
        await self._publish(shift, with_pulse=True)
        if self._owed:
            await self._publish(shift, with_pulse=True)
        self._parked.set()
        while not self.settled.is_set():
            await self.settled.wait()
        self._parked.clear()

    async def _publish(self, shift: Shift, with_pulse: bool) -> None:
        self._committed_at = time.monotonic()
        with self.depot.right_of_way.taken(bool(shift.engine.output.messages)):
            await self._commit(shift, with_pulse)
            # The commit after a delivery is what empties the outbox.
            self._owed = await self._deliver()

    async def _commit(self, shift: Shift, with_pulse: bool) -> None:
        writes, progress = self.store.writes(), shift.progress
        progress.alerts_offset, progress.scores_offset = self.relay.stream.offset, self.relay.scores_offset
        delivery = shift.save(writes)
        if with_pulse:
            writes.meta(pulse=orjson.dumps(self._pulse(shift)))
        with metrics.stage("commit"):
            await self.store.commit(writes)
        self.committed, self.undelivered = list(progress.offsets), delivery
        metrics.count_events(shift.take_counts())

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

    async def _follow_model(self, shift: Shift) -> None:
        if shift.model_in_question:
            await self.depot.refresh()
            shift.model_in_question = False
        desk = self.depot.desk
        if desk is not shift.engine.desk or desk.model.model_id != shift.progress.model_id:
            if desk.scoring.layout != shift.engine.ledger.layout:
                raise FencedError("a backfill has rebuilt it")
            await self._publish(shift, with_pulse=False)
            shift.switch(desk)

    def _may_sweep(self, shift: Shift) -> bool:
        depot = self.depot
        if depot.sweeper in (None, self.number):
            depot.sweeper = self.number if shift.progress.sweeping and not shift.engine.quiet else None
        return depot.sweeper == self.number

    async def _rest(self, shift: Shift, longest: float) -> None:
        seconds = min(longest, 0.05) if shift.progress.sweeping else longest
        seconds = max(min(seconds, (shift.next_due - real_time()) / SECOND), 0.001)
        alarm = asyncio.get_running_loop().call_later(seconds, self.wake.set)
        await self.wake.wait()
        alarm.cancel()

    def _pulse(self, shift: Shift) -> Pulse:
        if time.monotonic() - self._counted_at >= _CENSUS_SECONDS:
            self._counted_at = time.monotonic()
            shift.count_feeds(real_time())
        return Pulse(self.depot.name, real_time(), shift.intake.lag, len(shift.waiting), shift.feeds)

    def _drop(self) -> None:
        self.shift, self.committed, self.undelivered = None, [], Delivery()
        self._parked.set()
        if self.depot.sweeper == self.number:
            self.depot.sweeper = None

    def _report(self, error: Exception) -> None:
        trouble = f"{type(error).__name__}: {error}"
        if trouble != self.trouble:
            log.warning(f"Waiting, then trying again. {trouble}", extra={"partition": self.number})
        self.trouble = trouble
