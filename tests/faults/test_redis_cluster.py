"""A real Redis Cluster of three nodes."""

import signal

import pytest

from tests.faults.cluster import ClusterHarness
from tests.faults.servers import redis_cluster, wait_for_cluster
from tests.faults.test_losses import assert_stops, backfill, carry_on


@pytest.fixture(scope="module")
def nodes():
    with redis_cluster() as nodes:
        yield nodes


@pytest.fixture
def cluster(apache_only, kafka, nodes, tmp_path):
    with ClusterHarness(kafka, nodes[0], tmp_path) as cluster:
        yield cluster


def holding(nodes, pattern):
    return [node for node in nodes if node.client.keys(pattern)]


def test_two_workers_share_a_cluster_and_one_is_killed(cluster, nodes):
    victim = cluster.worker()
    cluster.serving()
    assert holding(nodes, f"{cluster.settings.prefix}:*:meta") == nodes
    cluster.spring(victim, "after-commit", signal.SIGKILL)
    cluster.verify()


def test_each_node_alone_loses_its_last_writes(cluster, nodes):
    """Each holds partitions. One also holds the alert stream, which then lags the state, or leads it."""
    cluster.serving()
    for node in nodes:
        mark = node.mark()
        cluster.send(600)
        cluster.drain()
        node.lose_writes(mark)
        wait_for_cluster(nodes)
    cluster.verify()


def test_a_node_that_loses_a_backfill_stops_the_worker(cluster, nodes):
    cluster.serving()
    cluster.stop_workers()
    (node, *_) = (
        node for node in nodes if node not in holding(nodes, f"{cluster.settings.prefix}:deployment")
    )
    mark = node.mark()
    backfill(cluster, name="first")
    node.lose_writes(mark)
    wait_for_cluster(nodes)
    assert_stops(cluster.worker(), "lost the last backfill", "wagonwatch backfill")
    backfill(cluster)
    carry_on(cluster)
