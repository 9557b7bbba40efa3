"""One deployment under test: its topics, its traffic, its workers, and the verdict on them."""

import json
import os
import signal
import uuid
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count

from confluent_kafka import OFFSET_END, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
)

from tests.faults import verifier
from tests.faults.launcher import Command, until
from tests.faults.traffic import Traffic, model_files
from wagonwatch.adapters.model_folder import write_model
from wagonwatch.local.embedded_broker import EmbeddedBroker
from wagonwatch.local.services import environment, local_settings

SESSION_SECONDS = 2


class ClusterHarness:
    def __init__(self, kafka, redis, folder, partitions=4, **traffic):
        self.kafka, self.redis, self.folder, self.partitions = kafka, redis, folder, partitions
        self.settings = local_settings(kafka, redis, f"faults-{uuid.uuid4().hex[:8]}")
        self.names, self.model = self.settings.names, folder / "model"
        self.environment, self.session_seconds = environment(self.settings), SESSION_SECONDS
        self.workers, self._numbers, self._ends = [], count(1), ExitStack()
        write_model(model_files(), self.model)
        self.run("topics", "create", "--partitions", partitions)
        self.admin = AdminClient({"bootstrap.servers": kafka.address, "log_level": 0})
        # Every topic that is left slows the broker's next start.
        if not isinstance(kafka, EmbeddedBroker):
            self._ends.callback(self.delete, *self.names.inputs, *self.names.outputs)
        self.traffic = self._ends.enter_context(closing(Traffic(self.settings, partitions, **traffic)))
        self.send = self.traffic.send

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._ends.close()

    def start(self, *arguments, **options):
        log = self.folder / f"{next(self._numbers)}-{arguments[0]}.log"
        command = Command(arguments, self.environment, log, **options)
        self._ends.callback(command.kill)
        return command

    def run(self, *arguments, fails=False):
        command = self.start(*arguments)
        assert bool(command.finish(900)) == fails, command.output
        assert "Traceback" not in command.output
        return command.output

    def worker(self, *arguments, **options):
        timing = ("--session-seconds", self.session_seconds)
        self.workers.append(self.start("run", "--model", self.model, *timing, *arguments, **options))
        return self.workers[-1]

    def serving(self, *arguments, **options):
        """A worker that has dealt with some traffic."""
        worker = self.worker(*arguments, **options)
        self.send(600)
        self.drain()
        return worker

    def status(self):
        return json.loads(self.run("status", "--json"))

    def drain(self, seconds=90):
        status = self.start("status", "--wait", "--json", "--timeout", seconds)
        until(lambda: status.status is not None or not self.running, "the status", seconds + 60)
        assert status.status == 0, "\n".join(c.output[-2500:] for c in (status, *self.workers[-3:]))
        return json.loads(status.output[status.output.index("{") :])

    @property
    def running(self):
        return [worker for worker in self.workers if worker.status is None]

    def send_until(self, condition, what):
        until(lambda: condition() or self.send(60), what)

    def spring(self, worker, point, number=signal.SIGKILL):
        worker.arm(point, number)
        self.send_until(lambda: worker.sprung, point)

    def freeze_and_replace(self, zombie, point, meanwhile=lambda: None, **options):
        """Another worker takes its partitions and moves on."""
        self.spring(zombie, point, signal.SIGSTOP)
        meanwhile()
        self.worker(**options)
        self.send(600)
        self.drain()

    def stop_workers(self):
        for worker in (running := self.running):
            worker.signal(signal.SIGTERM)
        for worker in running:
            assert worker.finish() == 0, worker.output[-3000:]

    def observe(self):
        return verifier.observe(self.kafka.address, self.redis.url, self.settings.prefix)

    def export(self):
        return self.traffic.export(self.folder / f"{next(self._numbers)}-data")

    def replay(self):
        """The alert messages that `replay` makes of all that has been sent."""
        out = self.folder / "replay.jsonl"
        self.run("replay", self.export(), "--model", self.model, "--out", out)
        return out.read_bytes().splitlines()

    def problems(self, every_step=True, seconds=90, replayed=None):
        """As the workers leave things, and again once a new one has scored the fleet from Redis alone."""
        self.traffic.flush()
        expected = self.expected = verifier.expect(self.traffic.sent, replayed)
        self.drain(seconds)
        self.stop_workers()
        found = verifier.judge(expected, self.observe(), every_step)
        self.traffic.tick()
        self.worker()
        self.drain(seconds)
        self.observed = self.observe()
        return list(dict.fromkeys(found + verifier.judge(expected, self.observed, every_step)))

    def verify(self, every_step=True):
        problems = self.problems(every_step)
        assert not problems, (Counter(problem.kind for problem in problems), problems[:5])
        assert self.observed.stream

    def leader_of(self, topic, partition=0):
        """The id of the broker that leads it, or None if that cannot be learnt just now."""
        with suppress(KafkaException):
            return self.admin.list_topics(topic, timeout=1).topics[topic].partitions[partition].leader
        return None

    def coordinator(self):
        """The id of the broker that runs the workers' group. The offsets topic has one partition."""
        return until(lambda: self.leader_of("__consumer_offsets"), "the coordinator")

    @contextmanager
    def without_broker(self, node_id, number):
        """One broker of three gets SIGSTOP or SIGKILL. Afterwards it is brought back, and catches up."""
        node = self.kafka.nodes[node_id]
        if number == signal.SIGKILL:
            node.kill()
        else:
            os.kill(node.pid, number)
        try:
            yield
        finally:
            if number == signal.SIGKILL:
                node.start()
            else:
                os.kill(node.pid, signal.SIGCONT)
        until(lambda: all(len(p.isrs) == 3 for p in self._partitions_seen_by(node_id)), "every replica", 180)

    def wait_for_failover(self, lost_id):
        """Until Kafka has given all that this broker led to the others."""
        witness = next(node_id for node_id in self.kafka.nodes if node_id != lost_id)
        until(
            lambda: all(p.leader not in (lost_id, -1) for p in self._partitions_seen_by(witness)),
            "new leaders",
        )

    def _partitions_seen_by(self, node_id):
        def ask():
            # A new client, so that no other broker answers.
            client = AdminClient({"bootstrap.servers": self.kafka.nodes[node_id].address, "log_level": 0})
            with suppress(KafkaException):
                topics = client.list_topics(timeout=1).topics
                return [partition for topic in topics.values() for partition in topic.partitions.values()]

        return until(ask, "a broker's answer")

    @contextmanager
    def refusing(self, topic):
        """The broker refuses every write to this topic."""
        self.configure(topic, {"max.message.bytes": 10})
        try:
            yield
        finally:
            self.configure(topic, {"max.message.bytes": 1_048_588})

    def configure(self, topic, settings):
        entries = [
            ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
            for name, value in settings.items()
        ]
        resource = ConfigResource("topic", topic, incremental_configs=entries)
        _wait(self.admin.incremental_alter_configs([resource]))
        for name, value in settings.items():
            self.expect_setting(topic, name, value)

    def expect_setting(self, topic, name, value):
        """A change takes a moment to reach a broker."""

        def read():
            (future,) = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
            return future.result(60)[name].value

        until(lambda: read() == str(value), f"{name}={value} on {topic}", 20)

    def expire(self, *topics):
        """As retention would, remove all that these topics hold."""
        places = [TopicPartition(topic, n, OFFSET_END) for topic in topics for n in range(self.partitions)]
        _wait(self.admin.delete_records(places))

    def widen(self, partitions, *topics):
        _wait(self.admin.create_partitions([NewPartitions(topic, partitions) for topic in topics]))

    def repartition(self, partitions):
        self.partitions = partitions
        self.traffic.reconnect(partitions)

    def delete(self, *topics):
        _wait(self.admin.delete_topics(list(topics), operation_timeout=30))


def _wait(futures):
    for future in futures.values():
        future.result(120)
