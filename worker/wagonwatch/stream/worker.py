"""The worker: it joins the group, hands fetched records to its partitions, and stops cleanly."""

import asyncio
import signal
import time
from collections import Counter
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
from aiokafka import errors

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.kafka.client import count_partitions, open_broker
from wagonwatch.adapters.model_folder import open_model, read_files
from wagonwatch.adapters.redis.client import connect, refuse_eviction
from wagonwatch.adapters.redis.queries.overview import forget_dead_workers
from wagonwatch.adapters.settings import Settings
from wagonwatch.adapters.topics import partition_counts
from wagonwatch.core.errors import UserError
from wagonwatch.core.warm_up import warm_up
from wagonwatch.stream import metrics
from wagonwatch.stream.context import Options, WorkerContext, log
from wagonwatch.stream.group import Group
from wagonwatch.stream.health import HealthChecks, serve_health
from wagonwatch.stream.input.decode import STREAMS
from wagonwatch.stream.partition.restore import check_offset
from wagonwatch.stream.partition.task import PartitionTask, is_transient
from wagonwatch.stream.tuning import tune_process

_ROUND_SECONDS = 2
_CHECK_SECONDS = 15
_DRAIN_SECONDS = 10


async def run_worker(settings: Settings, folder: Path, options: Options) -> None:
    files = read_files(folder)
    model = open_model(files, str(folder))
    health = HealthChecks(options.stall_seconds)
    with serve_health(health, options.host, options.port) as address:
        log.info("Starting.", extra={"health": address})
        async with connect(settings) as client, open_broker(settings) as broker:
            await refuse_eviction(client)
            context = WorkerContext(broker, client, options)
            await context.launch(model, files)
            await forget_dead_workers(client, context.keys)
            # Compiling after joining would keep partitions from the workers that could serve them.
            warm_up(context.runtime)
            tune_process()
            await Worker(context, health, address).run()
    log.info("Stopped.")


class Worker:
    def __init__(self, context: WorkerContext, health: HealthChecks, address: str) -> None:
        self.context, self.health, self.address = context, health, address
        self.group = Group(
            context.broker, context.options.session_seconds, self._pause, self._assign, self._end
        )
        self.partitions: dict[int, PartitionTask] = {}
        self._topics = context.broker.names.inputs
        self._settled = asyncio.Event()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._end)
        async with self.group.join():
            chores = [
                self._start(chore) for chore in (self._fetch(), self._tend(), self._watch(), self._check())
            ]
            try:
                await self._ended
            finally:
                self.health.trouble = "stopping"
                await self._pause(_DRAIN_SECONDS)
                with suppress(Exception):
                    await asyncio.wait_for(self._leave(), 3)
                for task in (tasks := [*chores, *self._tasks.values()]):
                    task.cancel()
                await asyncio.wait(tasks, timeout=3)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        task.add_done_callback(lambda done: None if done.cancelled() else self._end(done.exception()))
        return task

    def _end(self, error: BaseException | None = None) -> None:
        if not self._ended.done():
            self._ended.set_exception(error) if error else self._ended.set_result(None)

    async def _pause(self, seconds: float | None = None) -> None:
        """Let each partition finish its batch, so that the next owner has nothing to repeat."""
        self._settled.clear()
        self.health.unsettle()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds or self.context.options.session_seconds / 3):
                await asyncio.gather(
                    *(partition.wait_until_paused() for partition in self.partitions.values())
                )

    def _assign(self, numbers: set[int]) -> None:
        if self._ended.done():
            return
        log.info("Partitions assigned.", extra={"partitions": sorted(numbers)})
        for number in self.partitions.keys() - numbers:
            del self.partitions[number]
            self._tasks.pop(number).cancel()
        # One beyond the state's count is for `_check` to report.
        for number in numbers.intersection(range(self.context.broker.partitions)) - self.partitions.keys():
            self.partitions[number] = PartitionTask(number, self.context, self.group, self._settled)
            self._tasks[number] = self._start(self.partitions[number].run())
        self._settled.set()

    async def _fetch(self) -> None:
        while True:
            serving = {
                number: (p, p.processor.merger) for number, p in self.partitions.items() if p.processor
            }
            wanted = {
                (self._topics[stream], number): merger.positions[stream]
                for number, (_, merger) in serving.items()
                for stream in STREAMS
                if merger.wants(stream)
            }
            # A queue that is full now will soon want more.
            hurry = len(wanted) < len(STREAMS) * len(self.partitions)
            try:
                fetched = await self.group.fetch(wanted, hurry)
            except errors.KafkaError as error:
                await self._explain(error)
                continue
            self.health.polled_at = time.monotonic()
            await self.context.alert_priority.give_way()
            for (topic, number), batch in fetched.items():
                partition, merger = serving[number]
                merger.receive(self._topics.index(topic), *batch)
                partition.wake.set()

    async def _explain(self, error: errors.KafkaError) -> None:
        """Stop for what will not pass."""
        if isinstance(error, errors.TopicAuthorizationFailedError | errors.GroupAuthorizationFailedError):
            raise UserError(
                f"Kafka denied access ({error}). "
                f"Grant this user the topics and groups that start with {self.context.keys.prefix}."
            )
        if isinstance(error, errors.OffsetOutOfRangeError):
            with suppress(errors.KafkaError):
                for place, offset in error.args[0].items():
                    (start,), (end,) = (
                        await self.context.broker.starts([place]),
                        await self.context.broker.ends([place]),
                    )
                    check_offset(place, offset, start, end)
        log.warning(f"Fetching failed, and will be tried again: {error!r}")
        await asyncio.sleep(1)

    async def _tend(self) -> None:
        """Report on ourselves, and follow the live model."""
        self.health.begin(self.partitions, self._settled)
        while True:
            self._measure()
            card = {"at": real_time(), "health": self.address}
            await self._unless_out(
                self.context.client.hset(self.context.keys.workers, self.context.name, orjson.dumps(card))
            )
            await self._unless_out(self.context.refresh())
            await self._unless_out(self._commit_offsets())
            await asyncio.sleep(_ROUND_SECONDS)

    async def _watch(self) -> None:
        """Ask where the topics end, apart from the consumer: that shows its stall, and stray output."""
        broker = self.context.broker
        topics = (*self._topics, broker.names.alerts, broker.names.scores)
        while True:
            await asyncio.sleep(_ROUND_SECONDS)
            serving = [(p, p.processor.merger) for p in self.partitions.values() if p.processor]
            try:
                places = [(topic, p.number) for p, _ in serving for topic in topics]
                ends = iter(await broker.ends(places or [(topics[0], 0)]))
            except errors.KafkaError as error:
                self.health.note_kafka(f"Kafka does not answer: {error}")
                continue
            self.health.note_kafka(None)
            for partition, merger in serving:
                merger.ends = [max(known, next(ends)) for known in merger.ends]
                partition.relay.note_ends(next(ends), next(ends))

    async def _check(self) -> None:
        """Look for what no fetch or commit would show: eviction, new partitions, a topic made anew."""
        broker = self.context.broker
        while True:
            await asyncio.sleep(min(_CHECK_SECONDS, self.context.options.stall_seconds / 4))
            await self._unless_out(refuse_eviction(self.context.client))
            try:
                await self.context.identify_topics()
                counts = await asyncio.to_thread(partition_counts, broker.settings)
            except UserError:
                continue  # `_watch` reports an outage.
            # A broker that is still starting lists fewer.
            if max(counts.values(), default=0) > broker.partitions:
                broker.partitions = await asyncio.to_thread(count_partitions, broker.settings)
            await self._unless_out(self.context.refresh())

    async def _commit_offsets(self) -> None:
        offsets = [
            ((topic, number), offset)
            for number, partition in self.partitions.items()
            for topic, offset in zip(self._topics, partition.committed, strict=False)
        ]
        if offsets:
            await asyncio.wait_for(self.group.commit(offsets), _ROUND_SECONDS)

    async def _leave(self) -> None:
        await self.context.client.hdel(self.context.keys.workers, self.context.name)
        await self._commit_offsets()

    async def _unless_out(self, work: Any) -> None:
        """The partitions report an outage; a chore just waits for its next turn."""
        try:
            await work
        except Exception as error:
            if not is_transient(error):
                raise

    def _measure(self) -> None:
        shifts = [partition.processor for partition in self.partitions.values() if partition.processor]
        serving = sum(partition.trouble is None for partition in self.partitions.values())
        metrics.PARTITIONS.labels("serving").set(serving)
        metrics.PARTITIONS.labels("waiting").set(len(self.partitions) - serving)
        metrics.LAG.set(sum(processor.merger.lag for processor in shifts))
        metrics.OUTBOX.set(sum(len(partition.undelivered.outbox) for partition in self.partitions.values()))
        metrics.WAITING.set(sum(len(processor.delayed) for processor in shifts))
        metrics.WAGONS.set(sum(len(processor.engine.states) for processor in shifts))
        severities = sum((processor.engine.open_alerts for processor in shifts), Counter())
        for severity in ("warning", "critical"):
            metrics.OPEN_ALERTS.labels(severity).set(severities[severity])
        for column, gauge in enumerate((metrics.FEED_WAGONS, metrics.FEED_SILENT)):
            gauge.clear()
            for processor in shifts:
                for feed, counts in processor.feeds.items():
                    gauge.labels(feed).inc(counts[column])
