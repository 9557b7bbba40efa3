"""Workers with different models on their command lines, side by side."""

import signal

from tests.faults.launcher import until
from tests.faults.traffic import FLEET_TOML, model_files
from wagonwatch.adapters.model_folder import load_model, write_model


def stop(worker):
    worker.signal(signal.SIGTERM)
    assert worker.finish() == 0


def start(cluster, model):
    worker = cluster.worker("--model", model)
    worker.wait_for("Partitions assigned.")
    return worker


def test_an_old_worker_that_restarts_leaves_the_new_model_live_until_the_deploy_is_undone(cluster):
    new_model = cluster.folder / "new"
    write_model(model_files(FLEET_TOML + "# Another model.\n"), new_model)
    old_id, new_id = (load_model(folder).model_id for folder in (cluster.model, new_model))
    assert old_id != new_id
    old = cluster.serving()
    new = start(cluster, new_model)
    assert cluster.drain()["model_id"] == new_id

    stop(old)
    start(cluster, cluster.model)
    assert cluster.drain()["model_id"] == new_id

    # Nor while the only new worker is down after a crash.
    new.kill()
    start(cluster, cluster.model)
    assert cluster.drain()["model_id"] == new_id

    # Its entry would run out after five minutes.
    client, launches = cluster.redis.client, f"{cluster.settings.prefix}:launches"
    (crashed,) = (name for name, entry in client.hgetall(launches).items() if new_id.encode() in entry)
    new = start(cluster, new_model)
    client.hset(launches, crashed, f'{{"model_id": "{new_id}", "at": 0}}')
    stop(new)
    until(lambda: cluster.status()["model_id"] == old_id, "the old model", 30)
    cluster.send(300)
    cluster.verify()
