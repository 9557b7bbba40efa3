import asyncio
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from wagonwatch.adapters.settings import Settings
from wagonwatch.adapters.topics import partition_counts
from wagonwatch.core.errors import UserError
from wagonwatch.local.cache import cached
from wagonwatch.local.processes import Child
from wagonwatch.local.redis_server import RedisServer, fetched_program


def living():
    """The parent of each process that is not a zombie."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    rows = [line.split() for line in table.splitlines()]
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def survivors(pids):
    deadline = time.monotonic() + 10
    while (left := set(pids) & living().keys()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return left


@pytest.mark.parametrize(
    ("broker", "ending"),
    [
        ("embedded", signal.SIGINT),
        ("embedded", signal.SIGTERM),
        ("embedded", signal.SIGKILL),
        ("apache", signal.SIGKILL),
    ],
)
def test_services_serve_until_stopped_and_leave_no_process(broker, ending, tmp_path, request):
    if broker == "apache":
        request.getfixturevalue("apache_only")
    command = [sys.executable, "-m", "wagonwatch", "services", "--broker", broker]
    # A sign-in meant for the user's own cluster must not be tried on the local one.
    env = os.environ | {"TMPDIR": str(tmp_path), "WAGONWATCH_KAFKA_TLS": "true"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as services:
        try:
            printed = dict(services.stdout.readline().strip().split("=") for _ in range(2))
            assert len(partition_counts(Settings(kafka=printed["WAGONWATCH_KAFKA"]))) == 7
            with redis.from_url(printed["WAGONWATCH_REDIS"], decode_responses=True) as client:
                assert client.config_get("maxmemory-policy", "bind") == {
                    "maxmemory-policy": "noeviction",
                    "bind": "127.0.0.1",
                }
            children = [pid for pid, parent in living().items() if parent == services.pid]
            assert len(children) >= 2
            assert list(tmp_path.iterdir())
            services.send_signal(ending)
            services.wait(30)
        finally:
            services.kill()
    assert not survivors(children)
    if ending != signal.SIGKILL:
        assert services.returncode == 0
        assert not list(tmp_path.iterdir())


def test_a_child_that_ignores_sigterm_is_killed_with_its_own_children(tmp_path):
    log = tmp_path / "log"
    with Child("stubborn", ["sh", "-c", "trap '' TERM; sleep 60 & echo $!; wait"], log) as child:
        child.wait_until(log.read_text)
        child.stop(grace=0.1)
        assert not survivors([child.pid, int(log.read_text())])


def test_a_child_outlives_the_thread_that_started_it(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        child = pool.submit(Child, "sleeper", ["sleep", "60"], tmp_path / "log").result()
    with child:
        time.sleep(0.1)
        assert child.returncode is None


def test_a_server_that_cannot_start_shows_its_log_and_leaves_no_folder():
    server = RedisServer(["--no-such-option", "1"])
    with pytest.raises(UserError, match=r"(?s)Redis stopped.*no-such-option"), server:
        pass
    assert not server.folder.exists()


def test_redis_comes_back_from_a_kill_with_its_port_and_data():
    with RedisServer(["--appendonly", "yes", "--appendfsync", "always"]) as server:
        client = redis.from_url(server.url)
        first = server.pid
        client.set("wagon", "kept")
        server.kill()
        server.start()
        assert server.pid != first
        assert redis.from_url(server.url).get("wagon") == b"kept"


def test_the_cache_fetches_once_for_many_and_again_after_a_failure(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path)
    fetches = []

    def broken(folder):
        (folder / "half").touch()
        raise UserError("no network")

    def fetch(folder):
        fetches.append(folder)
        time.sleep(0.1)
        (folder / "whole").touch()

    with pytest.raises(UserError):
        cached("tool", broken)
    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: [f.name for f in cached("tool", fetch).glob("[!.]*")], range(4)))
    assert seen == [["whole"]] * 4
    assert len(fetches) == 1


def test_redis_is_fetched_from_inside_an_event_loop(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    async def fetch():
        return fetched_program("redis", "redis-server >=7")

    program = asyncio.run(fetch())
    assert subprocess.check_output([program, "--version"], text=True).startswith("Redis server v=")
