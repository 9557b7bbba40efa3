"""A cluster with replication 3, of which one broker hangs or dies."""

import signal
import time

import pytest

from tests.faults.chaos import chaos_cluster, run
from tests.faults.cluster import ClusterHarness
from tests.faults.launcher import until
from tests.faults.servers import LoggedRedis
from tests.forward.receivers import FORWARD_ENV, receiver
from wagonwatch.local.apache_kafka import KafkaCluster

PROMISED_SECONDS = 30


@pytest.fixture(scope="module")
def brokers(apache_only):
    with KafkaCluster() as brokers:
        yield brokers


@pytest.fixture
def cluster(brokers, tmp_path):
    with LoggedRedis() as redis, ClusterHarness(brokers, redis, tmp_path) as cluster:
        yield cluster


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL], ids=["hung", "killed"])
def test_all_works_within_30_s_of_kafkas_failover(cluster, number):
    """The lost broker leads a third of the partitions, and runs the group. The timeouts are the defaults."""
    cluster.session_seconds = 10
    cluster.environment |= FORWARD_ENV
    posted = set()
    with receiver(lambda headers, _: posted.add(headers["webhook-id"]) or 200) as url:
        workers = [cluster.worker(), cluster.serving()]
        cluster.start("forward", "--webhook", url)
        until(lambda: posted and all("Serving." in worker.output for worker in workers), "the start")
        lost = cluster.coordinator()
        with cluster.without_broker(lost, number):
            cluster.send(300, wait=False)
            # This one needs no leader, so it need not even wait for the failover.
            early = cluster.start("topics", "create")
            cluster.wait_for_failover(lost)
            failed_over_at = time.monotonic()
            cluster.send(300)
            cluster.drain(PROMISED_SECONDS)
            until(lambda: all(worker.ask("/readyz")[0] == 200 for worker in workers), "readiness")
            alerts = f"{cluster.settings.prefix}:alerts"
            until(lambda: len(posted) == cluster.redis.client.xlen(alerts), "the webhook")
            seconds = time.monotonic() - failed_over_at
            for command in ("topics create", "tail --from-start --limit 1", "dead-letters list", "status"):
                cluster.run(*command.split())
            cluster.run("tick", "2020-01-01")
            with_commands = time.monotonic() - failed_over_at
            print(
                f"Caught up and ready after {seconds:.1f} s, and commands done after {with_commands:.1f} s."
            )
            assert early.finish() == 0, early.output
            assert with_commands < PROMISED_SECONDS
    assert cluster.running == workers
    cluster.verify()


def test_created_topics_need_two_of_their_three_replicas(cluster):
    for topic in (*cluster.names.inputs, *cluster.names.outputs):
        cluster.expect_setting(topic, "min.insync.replicas", 2)
    cluster.configure(cluster.names.alerts, {"min.insync.replicas": 1})
    assert f"{cluster.names.alerts} has min.insync.replicas=1" in cluster.run("status")
    cluster.run("topics", "repair")
    cluster.expect_setting(cluster.names.alerts, "min.insync.replicas", 2)


def test_a_short_chaos_run(brokers, tmp_path):
    kinds = ("leader_killed", "kill_at_a_step", "freeze_and_lost_writes", "backfill", "unkeyed_backlog")
    with chaos_cluster(brokers, tmp_path, events=20_000, workers=3, seed=1) as (cluster, proxy):
        problems, _ = run(cluster, proxy, events=20_000, workers=3, faults=len(kinds), seed=1, kinds=kinds)
    assert not problems
    assert len(cluster.observed.stream) > 100
