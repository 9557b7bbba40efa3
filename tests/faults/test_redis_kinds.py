"""Sentinel, failovers under `forward`, the oldest Redis that works, and Valkey."""

import json
import re

import pytest
import redis

from tests.deploy.tools import ROOT
from tests.faults.cluster import ClusterHarness
from tests.faults.launcher import until
from tests.faults.servers import LoggedRedis, Sentinel
from tests.forward.receivers import FORWARD_ENV, receiver
from wagonwatch.local.processes import LOOPBACK, free_port
from wagonwatch.local.redis_server import RedisServer, fetched_program

PACKAGES = {
    "redis-6.2": "redis-server 6.2.*",
    "redis-7.0": "redis-server 7.0.*",
    "valkey-9": "valkey-server 9.*",
}


class Alertmanager:
    """Keeps the wagons of the alerts that it is sent."""

    def __init__(self):
        self.wagons = set()

    def __call__(self, _, body):
        self.wagons |= {alert["labels"]["wagon_id"] for alert in json.loads(body)}
        return 200

    def wait_for_news(self, cluster, forwarder):
        self.wagons = set()
        cluster.send_until(lambda: self.wagons or forwarder.status is not None, "an alert")
        assert forwarder.status is None, forwarder.output


def replica_of(primary):
    primary.client.config_set("repl-diskless-sync-delay", 0)
    return LoggedRedis("--replicaof", LOOPBACK, str(primary.port))


def test_forward_outlives_a_failover_that_ends_its_wait(cluster):
    primary, manager = cluster.redis, Alertmanager()
    cluster.environment |= FORWARD_ENV
    cluster.serving()
    with receiver(manager) as url, replica_of(primary) as replica:
        forwarder = cluster.start("forward", "--alertmanager", url)
        until(lambda: replica.client.info("replication")["master_link_status"] == "up", "replication")
        until(lambda: primary.client.info("clients")["blocked_clients"], "its wait")
        replica.client.replicaof("NO", "ONE")
        primary.client.replicaof(LOOPBACK, replica.port)
        forwarder.wait_for("UNBLOCKED")
        primary.client.replicaof("NO", "ONE")
        manager.wait_for_news(cluster, forwarder)


def test_the_workers_and_forward_follow_sentinel_to_a_new_primary(cluster):
    primary, manager = cluster.redis, Alertmanager()
    with replica_of(primary) as replica, receiver(manager) as url:
        until(lambda: replica.client.info("replication")["master_link_status"] == "up", "replication")
        with Sentinel(primary) as sentinel:
            cluster.environment |= FORWARD_ENV | {
                "WAGONWATCH_REDIS": sentinel.url,
                "WAGONWATCH_REDIS_PASSWORD": "watch",
            }
            assert "is a Sentinel. Set WAGONWATCH_REDIS to" in cluster.run("status", fails=True)

            # The first Sentinel is down.
            hosts = f"{LOOPBACK}:{free_port()},{LOOPBACK}:{sentinel.port}"
            cluster.environment["WAGONWATCH_REDIS_SENTINEL_PASSWORD"] = "watch"
            cluster.environment["WAGONWATCH_REDIS_PASSWORD"] = ""
            cluster.environment["WAGONWATCH_REDIS"] = f"redis+sentinel://{hosts}/other"
            refusal = cluster.run("status", fails=True)
            assert "Check the primary's name" in refusal
            assert not re.search(r"\bwatch\b", refusal)

            cluster.environment["WAGONWATCH_REDIS"] = f"redis+sentinel://{hosts}/fleet"
            worker = cluster.serving()
            forwarder = cluster.start("forward", "--alertmanager", url)
            manager.wait_for_news(cluster, forwarder)
            primary.kill()
            cluster.redis = replica
            cluster.send(600)
            until(lambda: "+switch-master" in sentinel.log.read_text(), "the failover")
            manager.wait_for_news(cluster, forwarder)
            assert worker.status is None
            cluster.verify()


@pytest.mark.parametrize("name", PACKAGES)
def test_the_documented_rights_serve_a_fleet(apache_only, kafka, tmp_path, name):
    line = re.search(r"^user wagonwatch .*", (ROOT / "docs" / "deployment.md").read_text(), re.M)[0]
    rights = f"--{line}".replace("~wagonwatch:", "~faults-").split()
    with (
        RedisServer(rights, program=fetched_program(name, PACKAGES[name])) as server,
        redis.Redis(LOOPBACK, server.port) as client,
        ClusterHarness(kafka, server, tmp_path) as cluster,
        receiver(manager := Alertmanager()) as url,
    ):
        cluster.environment |= FORWARD_ENV | {
            "WAGONWATCH_REDIS_USERNAME": "wagonwatch",
            "WAGONWATCH_REDIS_PASSWORD": "PASSWORD",
        }
        cluster.serving()
        forwarder = cluster.start("forward", "--alertmanager", url)
        for _ in range(2):  # All the open alerts, and then one from the stream.
            manager.wait_for_news(cluster, forwarder)
        cluster.run("alerts", "list")
        cluster.run("model", "promote", cluster.model, "--dry-run")

        client.config_set("maxmemory", 1)
        client.delete(f"{cluster.settings.prefix}:workers")
        until(lambda: cluster.status()["workers"], "the worker's report to a full Redis", 30)
        client.config_set("maxmemory", 0)
        cluster.verify()
        assert not client.execute_command("ACL", "LOG")
