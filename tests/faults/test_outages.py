"""Kafka and Redis that restart, refuse, forget or fail to answer."""

import json
import signal
import time
from types import SimpleNamespace

import pytest

from tests.faults import verifier
from tests.faults.launcher import until
from tests.faults.servers import LoggedRedis, ReplyLoser
from wagonwatch.stream.input.merge import TopicMerger

WAITING = "Waiting, then trying again."


def test_a_broker_restart(yard):
    worker = yard.serving()
    yard.spring(worker, "after-commit", signal.SIGSTOP)
    yard.kafka.kill()
    try:
        worker.signal(signal.SIGCONT)
        yard.send(600, wait=False)
    finally:
        yard.kafka.start()
    yard.traffic.flush()
    yard.drain()
    assert worker.status is None
    yard.verify()


def test_refused_produces(yard):
    worker, names = yard.serving(), yard.names
    for topic in names.outputs:
        before = worker.output.count("MessageSizeTooLargeError")
        with yard.refusing(topic):
            yard.send_until(lambda n=before: worker.output.count("MessageSizeTooLargeError") > n, "a refusal")
            assert worker.ask("/readyz")[0] == 503
            assert worker.ask("/healthz")[0] == 200
        yard.drain()
    yard.verify()


def test_a_redis_restart(yard):
    worker = yard.serving()
    yard.send(2000, wait=False)
    yard.redis.kill()
    yard.send(300)
    worker.wait_for(WAITING)
    assert (worker.ask("/healthz")[0], worker.ask("/readyz")[0]) == (200, 503)
    yard.redis.start()
    yard.verify()


def test_a_redis_out_of_memory(yard):
    worker, client = yard.serving(), yard.redis.client
    # It fills up by the worker's own commits.
    client.config_set("maxmemory", client.info("memory")["used_memory"] + 200_000)
    yard.send_until(lambda: "OutOfMemoryError" in worker.output, "a refusal")
    yard.send(300)
    client.config_set("maxmemory", 0)
    yard.verify()


@pytest.mark.parametrize("clock", ["wall", "events"])
def test_a_redis_that_loses_its_last_writes(yard, clock):
    worker, mark = yard.serving("--clock", clock), yard.redis.mark()
    yard.send(1500)
    yard.drain()
    yard.redis.lose_writes(mark)
    yard.send(300)
    worker.wait_for("Redis had lost alert messages")
    yard.verify()


@pytest.mark.parametrize("point", ["after-commit", "alerts-queued"])
def test_redis_loses_the_commit_that_a_frozen_worker_was_about_to_send(yard, point):
    """The next owner words the same alerts anew, as of a later time. The old ones must stay unsent."""
    zombie, mark = yard.serving(), yard.redis.mark()
    yard.freeze_and_replace(zombie, point, lambda: yard.redis.lose_writes(mark))
    zombie.wake()
    yard.verify()


def test_the_known_limit_a_request_in_flight_outlives_both_its_owner_and_its_commit(yard):
    """The topic then has a second message for a sequence. All else holds, the stream included."""
    zombie, mark = yard.serving(), yard.redis.mark()
    yard.freeze_and_replace(zombie, "alerts-in-flight", lambda: yard.redis.lose_writes(mark))
    zombie.wake()
    assert verifier.CONFLICTING in {problem.kind for problem in yard.problems()}
    seen, firsts = yard.observed, {}
    for key, body in seen.topic:
        firsts.setdefault((key, json.loads(body)["data"]["sequence"]), (key, body))
    seen.topic = list(firsts.values())
    assert not verifier.judge(verifier.expect(yard.traffic.sent), seen)


def test_redis_loses_its_last_writes_and_the_worker_is_killed(yard):
    worker, mark = yard.serving(), yard.redis.mark()
    yard.send(600)
    yard.spring(worker, "after-alerts-topic")
    yard.redis.lose_writes(mark)
    yard.worker()
    yard.verify()


def test_a_failover_to_a_replica_that_is_behind(yard):
    """The address moves to the replica, but the old primary keeps the worker's connections open."""
    old = yard.redis
    old.client.config_set("repl-diskless-sync-delay", 0)
    with ReplyLoser(old.port) as address, LoggedRedis("--replicaof", "127.0.0.1", str(old.port)) as replica:
        yard.environment["WAGONWATCH_REDIS"] = address.url
        worker = yard.serving()
        until(lambda: replica.client.keys("*:cases"), "replication")
        replica.client.replicaof("NO", "ONE")
        yard.send(600)
        yard.drain()
        yard.redis, address.target = replica, ("127.0.0.1", replica.port)
        old.client.replicaof(*address.target)
        yard.send(300)
        worker.wait_for("Redis had lost alert messages")
        yard.verify()


def test_a_commit_whose_reply_is_lost(yard):
    with ReplyLoser(yard.redis.port) as proxy:
        yard.environment["WAGONWATCH_REDIS"] = proxy.url
        worker = yard.serving()
        for _ in range(3):
            proxy.armed.set()
            yard.send_until(lambda: not proxy.armed.is_set(), "a commit")
        worker.wait_for(WAITING)
        yard.verify()


def test_memory_stays_bounded_under_a_backlog_and_an_outage(yard):
    worker = yard.serving()
    before = worker.peak_megabytes
    with yard.refusing(yard.names.scores):
        yard.send_until(lambda: worker.output.count("MessageSizeTooLargeError") >= 4, "a refusal")
        yard.send(6000, padding=30_000, wagons=range(0, 60, 3))
        time.sleep(1)
    yard.drain(200)
    assert worker.peak_megabytes - before < 60, "of a backlog of 180 MB"
    yard.verify()


def test_memory_stays_bounded_under_a_backlog_of_tiny_messages():
    merger, fetched = TopicMerger([0] * 4, [10**9] * 4), 0
    while merger.wants(1):
        records = [SimpleNamespace(offset=fetched + i, key=None, value=b"") for i in range(500)]
        merger.receive(1, records, fetched := fetched + 500, 10**9)
        assert fetched <= 4000
