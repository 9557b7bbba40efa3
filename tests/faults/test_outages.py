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


def test_a_broker_restart(cluster):
    worker = cluster.serving()
    cluster.spring(worker, "after-commit", signal.SIGSTOP)
    cluster.kafka.kill()
    try:
        worker.signal(signal.SIGCONT)
        cluster.send(600, wait=False)
    finally:
        cluster.kafka.start()
    cluster.traffic.flush()
    cluster.drain()
    assert worker.status is None
    cluster.verify()


def test_refused_produces(cluster):
    worker, names = cluster.serving(), cluster.names
    for topic in names.outputs:
        before = worker.output.count("MessageSizeTooLargeError")
        with cluster.refusing(topic):
            cluster.send_until(
                lambda n=before: worker.output.count("MessageSizeTooLargeError") > n, "a refusal"
            )
            assert worker.ask("/readyz")[0] == 503
            assert worker.ask("/healthz")[0] == 200
        cluster.drain()
    cluster.verify()


def test_a_redis_restart(cluster):
    worker = cluster.serving()
    cluster.send(2000, wait=False)
    cluster.redis.kill()
    cluster.send(300)
    worker.wait_for(WAITING)
    assert (worker.ask("/healthz")[0], worker.ask("/readyz")[0]) == (200, 503)
    cluster.redis.start()
    cluster.verify()


def test_a_redis_out_of_memory(cluster):
    worker, client = cluster.serving(), cluster.redis.client
    # It fills up by the worker's own commits.
    client.config_set("maxmemory", client.info("memory")["used_memory"] + 200_000)
    cluster.send_until(lambda: "OutOfMemoryError" in worker.output, "a refusal")
    cluster.send(300)
    # As if its last report were long past: it must be able to make another.
    client.config_set("maxmemory", 1)
    client.delete(f"{cluster.settings.prefix}:workers")
    until(lambda: "OutOfMemoryError" in cluster.run("status"), "the cause in the status", 30)
    assert "Workers       1" in cluster.run("status")
    client.config_set("maxmemory", 0)
    cluster.verify()


@pytest.mark.parametrize("clock", ["wall", "events"])
def test_a_redis_that_loses_its_last_writes(cluster, clock):
    worker, mark = cluster.serving("--clock", clock), cluster.redis.mark()
    cluster.send(1500)
    cluster.drain()
    cluster.redis.lose_writes(mark)
    cluster.send(300)
    worker.wait_for("Redis had lost alert messages")
    cluster.verify()


@pytest.mark.parametrize("point", ["after-commit", "alerts-queued"])
def test_redis_loses_the_commit_that_a_frozen_worker_was_about_to_send(cluster, point):
    """The next owner words the same alerts anew, as of a later time. The old ones must stay unsent."""
    zombie, mark = cluster.serving(), cluster.redis.mark()
    cluster.freeze_and_replace(zombie, point, lambda: cluster.redis.lose_writes(mark))
    zombie.wake()
    cluster.verify()


def test_a_request_in_flight_outlives_both_its_owner_and_its_commit(cluster):
    """The topic then has a second message for a sequence. All else holds, the stream included.

    The work is done again as of the same arrival times, so the two differ only if events merge otherwise.
    """
    zombie, mark = cluster.serving(), cluster.redis.mark()
    cluster.freeze_and_replace(zombie, "alerts-in-flight", lambda: cluster.redis.lose_writes(mark))
    zombie.wake()
    cluster.problems()
    seen, firsts = cluster.observed, {}
    for key, body in seen.topic:
        firsts.setdefault((key, json.loads(body)["data"]["sequence"]), (key, body))
    assert len(firsts) < len(seen.topic), "the request landed"
    seen.topic = list(firsts.values())
    assert not verifier.judge(verifier.expect(cluster.traffic.sent), seen)


def test_redis_loses_its_last_writes_and_the_worker_is_killed(cluster):
    worker, mark = cluster.serving(), cluster.redis.mark()
    cluster.send(600)
    cluster.spring(worker, "after-alerts-topic")
    cluster.redis.lose_writes(mark)
    cluster.worker()
    cluster.verify()


def test_a_failover_to_a_replica_that_is_behind(cluster):
    """The address moves to the replica, but the old primary keeps the worker's connections open."""
    old = cluster.redis
    old.client.config_set("repl-diskless-sync-delay", 0)
    with ReplyLoser(old.port) as address, LoggedRedis("--replicaof", "127.0.0.1", str(old.port)) as replica:
        cluster.environment["WAGONWATCH_REDIS"] = address.url
        worker = cluster.serving()
        until(lambda: replica.client.keys("*:cases"), "replication")
        replica.client.replicaof("NO", "ONE")
        cluster.send(600)
        cluster.drain()
        cluster.redis, address.target = replica, ("127.0.0.1", replica.port)
        old.client.replicaof(*address.target)
        cluster.send(300)
        worker.wait_for("Redis had lost alert messages")
        cluster.verify()


def test_a_commit_whose_reply_is_lost(cluster):
    with ReplyLoser(cluster.redis.port) as proxy:
        cluster.environment["WAGONWATCH_REDIS"] = proxy.url
        worker = cluster.serving()
        for _ in range(3):
            proxy.armed.set()
            cluster.send_until(lambda: not proxy.armed.is_set(), "a commit")
        worker.wait_for(WAITING)
        cluster.verify()


def test_memory_stays_bounded_under_a_backlog_and_an_outage(cluster):
    worker = cluster.serving()
    before = worker.peak_megabytes
    with cluster.refusing(cluster.names.scores):
        cluster.send_until(lambda: worker.output.count("MessageSizeTooLargeError") >= 4, "a refusal")
        cluster.send(6000, padding=30_000, wagons=range(0, 60, 3))
        time.sleep(1)
    cluster.drain(200)
    assert worker.peak_megabytes - before < 60, "of a backlog of 180 MB"
    cluster.verify()


def test_memory_stays_bounded_under_a_backlog_of_tiny_messages():
    merger, fetched = TopicMerger([0] * 4, [10**9] * 4), 0
    while merger.wants(1):
        records = [SimpleNamespace(offset=fetched + i, key=None, value=b"") for i in range(500)]
        merger.receive(1, records, fetched := fetched + 500, 10**9)
        assert fetched <= 4000
