"""Workers that die, freeze, stall, come and go."""

import signal
import time

import pytest

from tests.faults import verifier
from tests.faults.cluster import ClusterHarness
from tests.faults.launcher import until
from tests.faults.servers import LoggedRedis
from tests.harness import Site
from wagonwatch.local.embedded_broker import EmbeddedBroker

COMMIT_AND_RELAY = [
    "before-commit",
    "after-commit",
    "after-forwarding",
    "after-alerts-topic",
    "after-stream",
    "after-scores",
    "after-delivery",
]


@pytest.fixture(scope="module")
def busy_cluster(apache_only, kafka, tmp_path_factory):
    """Shared, to save starts: each verdict leaves one new worker running, which is the next test's victim."""
    with LoggedRedis() as redis, ClusterHarness(kafka, redis, tmp_path_factory.mktemp("busy")) as cluster:
        cluster.session_seconds = 1
        cluster.serving()
        yield cluster


@pytest.mark.parametrize("point", COMMIT_AND_RELAY)
def test_kill_9_at_each_step_of_commit_and_relay(busy_cluster, point):
    (worker,) = busy_cluster.running
    busy_cluster.spring(worker, point)
    assert worker.finish() == -signal.SIGKILL
    busy_cluster.worker()
    busy_cluster.send(300)
    busy_cluster.verify()


def test_kill_9_at_each_step_of_a_takeover(busy_cluster):
    busy_cluster.spring(*busy_cluster.running, "after-commit")
    for point in ("after-claim", "after-reading-published"):
        assert busy_cluster.worker(trap=(point,)).finish() == -signal.SIGKILL
    busy_cluster.worker()
    busy_cluster.verify()


@pytest.mark.parametrize("point", ["before-commit", "commit-checked", "after-commit", "alerts-in-flight"])
def test_a_frozen_worker_wakes_after_losing_its_partitions(busy_cluster, point):
    (zombie,) = busy_cluster.running
    busy_cluster.freeze_and_replace(zombie, point)
    zombie.wake()
    busy_cluster.verify()


def test_a_frozen_worker_wakes_sends_its_old_scores_and_dies(busy_cluster):
    (zombie,) = busy_cluster.running
    busy_cluster.freeze_and_replace(zombie, "before-scores")
    zombie.arm("after-scores")
    zombie.signal(signal.SIGCONT)
    assert zombie.finish() == -signal.SIGKILL
    busy_cluster.verify()


def test_a_produce_whose_acknowledgement_is_lost(busy_cluster):
    before = busy_cluster.observe()
    for point in ("after-alerts-topic", "after-scores", "after-forwarding"):
        busy_cluster.spring(*busy_cluster.running, point, 0)
    busy_cluster.verify()
    after = busy_cluster.observed
    assert len(after.topic) - len(after.stream) > len(before.topic) - len(before.stream), "some were repeated"


def test_without_the_fencing_a_frozen_worker_does_damage(cluster):
    """The same as the frozen worker above, before its commit, but the commit has lost its check."""
    zombie = cluster.serving(fenced=False)
    cluster.freeze_and_replace(zombie, "before-commit", fenced=False)
    zombie.signal(signal.SIGCONT)
    # There may be no draining: the zombie's patches can wreck a record, which stops the workers.
    expected = verifier.expect(cluster.traffic.sent)

    def is_damaged():
        if any("is missing or damaged" in worker.output for worker in cluster.workers):
            return True
        return verifier.CONFLICTING in {p.kind for p in verifier.judge(expected, cluster.observe())}

    until(is_damaged, "damage")


def test_scaling_out_and_in_under_load(cluster):
    first = cluster.serving("--clock", "events")
    for _ in range(2):
        added = cluster.worker("--clock", "events")
        cluster.send_until(lambda added=added: "Serving." in added.output, "a share of the partitions")
    for leaving in (first, cluster.workers[1]):
        leaving.signal(signal.SIGTERM)
        cluster.send_until(lambda leaving=leaving: leaving.status is not None, "the worker to leave")
        assert leaving.status == 0
    cluster.verify()


def test_sigterm_drains_the_batch_in_hand(cluster):
    worker = cluster.serving()
    cluster.spring(worker, "after-commit", signal.SIGTERM)
    assert worker.finish() == 0
    client = cluster.redis.client
    assert [client.hget(key, "outbox") for key in client.keys("*:meta")] == [b""] * cluster.partitions
    assert "Workers       0" in cluster.run("status")
    cluster.worker()
    cluster.verify()
    assert len(cluster.observed.topic) == len(cluster.observed.stream), "nothing had to be sent again"


@pytest.mark.parametrize(
    ("stall", "cause"), [("fetch-hangs", "stopped polling"), ("fetch-brings-nothing", "make no progress")]
)
def test_a_stalled_consumer_fails_its_health_check_and_then_exits(cluster, stall, cause):
    worker = cluster.serving("--stall-seconds", 3)
    until(lambda: worker.ask("/readyz")[0] == 200, "readiness")
    worker.arm(stall)
    cluster.send_until(lambda: cause in worker.ask("/healthz")[1], "the check to fail")
    assert worker.ask("/healthz")[0] == 503
    assert worker.ask("/readyz")[0] == 503
    assert worker.finish(30) == 1
    assert cause in worker.output.splitlines()[-1]
    cluster.worker()
    cluster.verify()


def test_a_worker_that_was_paused_joins_its_group_again_on_the_embedded_broker(tmp_path):
    """There a rebalance lasts nearly a session, so the periodic commit of offsets always falls within it."""
    with EmbeddedBroker() as kafka, LoggedRedis() as redis, ClusterHarness(kafka, redis, tmp_path) as cluster:
        cluster.session_seconds = 4
        worker = cluster.serving()
        worker.signal(signal.SIGSTOP)
        time.sleep(2 * cluster.session_seconds)
        worker.wake()
        cluster.send(300)
        cluster.drain(30)
        assert worker.status is None
        assert worker.ask("/readyz")[0] == 200


def test_a_bug_in_a_rebalance_stops_the_worker_so_that_others_get_its_partitions(cluster):
    assert cluster.worker(trap=("bug-in-a-rebalance",)).finish() == 70


def test_a_killed_workers_partitions_are_served_again_within_30_s(cluster):
    """With the installed command and its default settings."""
    with Site(cluster.settings, cluster.folder) as site:
        victim, survivor = (site.worker(cluster.model, clock="wall") for _ in range(2))

        def served():
            status = cluster.run("status")
            return (
                status.count("partitions [") == 2
                and "partitions []" not in status
                and "Problem" not in status
            )

        until(
            lambda: "Serving." in victim.log.read_text() and "Serving." in survivor.log.read_text(),
            "both",
            200,
        )
        until(served, "a share each")
        victim.kill()
        killed_at = time.monotonic()
        cluster.send(600)
        cluster.run("status", "--wait", "--timeout", 60)
        assert time.monotonic() - killed_at < 30
        assert not verifier.judge(verifier.expect(cluster.traffic.sent), cluster.observe())
