"""Losses that stop the worker with their cause, and the remedies that it names."""

import json
import signal

import pytest

from tests.faults import verifier
from tests.faults.traffic import FLEET_TOML, model_files
from wagonwatch.adapters.model_folder import write_model
from wagonwatch.adapters.topics import create_topics

CHECK_OFTEN = ("--stall-seconds", 4)
BACKFILL, REBUILD, SKIP = "wagonwatch backfill", "wagonwatch recover rebuild", "wagonwatch recover skip"


def assert_stops(worker, *words):
    assert worker.finish() == 1, worker.output
    last = [
        json.loads(line) for line in worker.output.splitlines() if '"ERROR"' in line and "wagonwatch" in line
    ]
    assert any(all(word in line["message"] for word in words) for line in last), worker.output
    assert "Traceback" not in worker.output


def backfill(cluster, *arguments, name="export", without=(), **options):
    data = cluster.traffic.export(cluster.folder / name, without)
    return cluster.run("backfill", data, "--model", cluster.model, *arguments, **options)


def carry_on(cluster):
    """Alerts go on from where they were, step by step."""
    if not cluster.running:
        cluster.worker()
    cluster.drain()
    cluster.send(600)
    cluster.verify(every_step=False)


class Listener:
    """Follows the Redis stream from the last entry that it read, and drops repeats by id."""

    def __init__(self, cluster):
        self.cluster, self.place, self.messages = cluster, b"0", {}

    def catch_up(self):
        for place, fields in self.cluster.redis.client.xrange(
            self.cluster.names.alert_stream, b"(" + self.place
        ):
            self.messages.setdefault(json.loads(fields[b"data"])["id"], fields[b"data"])
            self.place = place


@pytest.mark.parametrize("remedy", ["backfill", "recover rebuild"])
def test_an_emptied_redis_stops_the_worker_and_consumers_miss_nothing_after_the_remedy(cluster, remedy):
    worker, listener = cluster.serving(), Listener(cluster)
    listener.catch_up()
    cluster.send(600)
    cluster.drain()
    cluster.redis.client.flushall()
    cluster.send(300)
    assert_stops(worker, "Redis holds no state", BACKFILL, REBUILD)
    assert_stops(cluster.worker(), "Redis holds no state", BACKFILL, REBUILD)
    backfill(cluster) if remedy == "backfill" else cluster.run("recover", "rebuild", "--model", cluster.model)
    carry_on(cluster)
    listener.catch_up()
    assert set(listener.messages.values()) == {body for _, body in cluster.observed.topic}


def fall_behind_retention(cluster):
    """Returns the messages that were lost."""
    cluster.serving()
    cluster.stop_workers()
    first = len(cluster.traffic.sent)
    cluster.send(300)
    cluster.expire(*cluster.names.inputs)
    assert_stops(cluster.worker(), "retention has removed", BACKFILL, SKIP)
    return cluster.traffic.sent[first:]


def test_offsets_past_retention_stop_the_worker_and_a_backfill_mends_it(cluster):
    lost = fall_behind_retention(cluster)
    assert "no export" in cluster.run("recover", "rebuild", "--model", cluster.model, fails=True)
    backfill(cluster)
    # An export has no malformed rows.
    malformed = verifier.expect(lost).malformed
    cluster.traffic.sent = [sent for sent in cluster.traffic.sent if sent.value not in malformed]
    carry_on(cluster)


def test_recover_skip_gives_up_only_what_retention_removed(cluster):
    lost = fall_behind_retention(cluster)
    assert f"Skipped {len(lost)} messages" in cluster.run("recover", "skip")
    del cluster.traffic.sent[-len(lost) :]
    cluster.worker()
    cluster.send(600)
    cluster.verify()


def test_retention_that_overtakes_a_running_worker_stops_it(cluster):
    cluster.session_seconds = 30
    worker = cluster.serving()
    worker.signal(signal.SIGSTOP)
    for _ in range(2):  # A fetch that was under way may still bring the first lot.
        cluster.send(300)
    cluster.expire(*cluster.names.inputs)
    worker.signal(signal.SIGCONT)
    assert_stops(worker, "retention has removed", BACKFILL, SKIP)


def test_unequal_then_changed_partition_counts_stop_the_worker_and_a_backfill_mends_it(cluster):
    worker, names = cluster.serving(*CHECK_OFTEN), cluster.names
    cluster.widen(6, names.telemetry)
    assert_stops(worker, "unequal partition counts", BACKFILL)
    cluster.widen(6, *{*names.inputs, *names.outputs} - {names.telemetry})
    assert_stops(cluster.worker(), "have 6 partitions", "spread over 4", BACKFILL)
    backfill(cluster)
    cluster.repartition(6)
    carry_on(cluster)


def test_an_input_topic_made_anew_stops_the_worker_even_if_it_has_grown_longer(cluster):
    cluster.serving()
    cluster.stop_workers()
    cluster.delete(cluster.names.telemetry)
    create_topics(cluster.settings)
    cluster.repartition(4)
    cluster.send(1500)
    assert_stops(cluster.worker(), "made anew", BACKFILL)
    backfill(cluster)
    carry_on(cluster)


def test_an_evicting_redis_stops_the_worker(cluster):
    worker, client = cluster.serving(*CHECK_OFTEN), cluster.redis.client
    client.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    for stopped in (worker, cluster.worker()):
        assert_stops(stopped, "evicts keys", "noeviction")
    client.config_set("maxmemory-policy", "noeviction")
    cluster.worker()
    cluster.send(300)
    cluster.verify()


def test_a_record_that_redis_has_evicted_stops_the_worker_and_a_rebuild_mends_it(cluster):
    cluster.serving()
    cluster.stop_workers()
    assert sum(cluster.redis.client.hdel(key, "w:W3") for key in cluster.redis.client.keys("*:records")) == 1
    assert_stops(cluster.worker(), "wagon W3 is missing", REBUILD)
    cluster.run("recover", "rebuild", "--model", cluster.model)
    carry_on(cluster)


def test_a_backfill_killed_half_way_stops_the_workers_until_it_is_run_again(cluster):
    worker = cluster.serving()
    backfill(cluster, name="first")
    cluster.drain()
    data = cluster.traffic.export(cluster.folder / "partial", without={"W3"})
    assert cluster.start("backfill", data, "--model", cluster.model, trap=("after-clearing",)).finish() == -9
    assert_stops(worker, "cut short", "Run it again")
    assert "such as W3" in cluster.run("backfill", data, "--model", cluster.model, fails=True)
    backfill(cluster)
    carry_on(cluster)


def test_a_backfill_under_running_workers(cluster):
    """Once with the same features, while events flow and the export lacks a wagon; then with one more."""
    workers = [cluster.worker(), cluster.serving()]
    # More events for each than its record recalls, so that reading them again could flood the dead letters.
    cluster.send(1500, wagons=[0, 3])
    data = cluster.traffic.export(cluster.folder / "partial", without={"W3"})
    command = cluster.start("backfill", data, "--model", cluster.model)
    cluster.send_until(lambda: command.status is not None, "the backfill")
    assert command.status == 0, command.output
    cluster.drain()
    assert not verifier.judge(verifier.expect(cluster.traffic.sent), cluster.observe(), every_step=False)

    write_model(
        model_files(FLEET_TOML + 'peak = { type = "max", reading = "peak", days = 7 }\n'), cluster.model
    )
    backfill(cluster)
    cluster.drain()
    assert cluster.running == workers
    carry_on(cluster)
    assert all("peak" in json.loads(score)["features"] for score in cluster.observed.scores.values())


def test_restoring_a_backup_loses_nothing(cluster):
    cluster.serving()
    cluster.redis.client.save()
    backup = (cluster.redis.folder / "dump.rdb").read_bytes()
    cluster.send(1500)
    cluster.drain()
    cluster.stop_workers()
    cluster.redis.restore(backup)
    assert "Drained       no" in cluster.run("status")
    cluster.worker()
    cluster.send(300)
    cluster.verify()
