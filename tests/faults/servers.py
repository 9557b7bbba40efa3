"""Redis servers that can lose their last writes, a cluster of three, and a proxy that can lose a reply."""

import os
import select
import shutil
import socket
import socketserver
import threading
from contextlib import ExitStack, contextmanager, suppress

import redis

from tests.faults.launcher import until
from wagonwatch.local.processes import LOOPBACK, free_port
from wagonwatch.local.redis_server import RedisServer, redis_program


class LoggedRedis(RedisServer):
    """With an append-only file, as in production."""

    def __init__(self, *extra_args):
        super().__init__(["--appendonly", "yes", "--appendfsync", "no", *extra_args])
        self.client = redis.Redis(LOOPBACK, self.port)

    def restart(self):
        self.kill()
        self.start()

    def mark(self):
        """Note where the file ends. Until `lose_writes`, it is not rewritten."""
        self.client.config_set("auto-aof-rewrite-percentage", 0)
        until(lambda: not self.client.info("persistence")["aof_rewrite_in_progress"], "the rewrite")
        (file,) = self.folder.glob("appendonlydir/*.incr.aof")
        return file, file.stat().st_size

    def lose_writes(self, mark):
        """As a power cut would: all that it acknowledged after the mark is gone."""
        self.kill()
        os.truncate(*mark)
        self.start()

    def restore(self, backup):
        """The runbook's way: with the append-only file on at its start, Redis would ignore the backup."""
        self.kill()
        shutil.rmtree(self.folder / "appendonlydir")
        (self.folder / "dump.rdb").write_bytes(backup)
        self.extra_args += ["--appendonly", "no"]
        self.start()
        del self.extra_args[-2:]
        self.client.config_set("appendonly", "yes")

    def close(self):
        self.client.close()
        super().close()


class Sentinel(RedisServer):
    """It watches `primary` under the name `fleet`, and asks for the password `watch`."""

    def __init__(self, primary):
        super().__init__()
        self.primary = primary
        self.client = redis.Redis(LOOPBACK, self.port, password="watch")

    def _command(self):
        config = self.folder / "sentinel.conf"
        config.write_text(
            f"bind {LOOPBACK}\nport {self.port}\ndir {self.folder}\nrequirepass watch\n"
            f"sentinel monitor fleet {LOOPBACK} {self.primary.port} 1\n"
            "sentinel down-after-milliseconds fleet 1000\n"
            "sentinel failover-timeout fleet 5000\n"
        )
        return [redis_program(), config, "--sentinel"]

    def _ready(self, output):
        return "+monitor master" in output

    def close(self):
        self.client.close()
        super().close()


@contextmanager
def redis_cluster():
    buses = [free_port() for _ in range(3)]
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(LoggedRedis("--cluster-enabled", "yes", "--cluster-port", str(bus)))
            for bus in buses
        ]
        for i, node in enumerate(nodes):
            node.client.execute_command("CLUSTER ADDSLOTSRANGE", 16384 * i // 3, 16384 * (i + 1) // 3 - 1)
            node.client.execute_command("CLUSTER MEET", LOOPBACK, nodes[0].port, buses[0])
        wait_for_cluster(nodes)
        yield nodes


def wait_for_cluster(nodes):
    until(lambda: all(n.client.cluster("INFO")["cluster_state"] == "ok" for n in nodes), "the cluster")


class ReplyLoser(socketserver.ThreadingTCPServer):
    """In front of one Redis. Once armed, it lets a commit of events through and hangs up on the reply."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port):
        super().__init__((LOOPBACK, 0), None)
        self.target, self.armed = (LOOPBACK, port), threading.Event()
        self.url = f"redis://{LOOPBACK}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, client, _):
        with suppress(OSError), socket.create_connection(self.target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            doomed = False
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 20)):
                    return
                if source is server and doomed:
                    self.armed.clear()
                    return
                # Only a commit that has scored wagons names the ranking.
                doomed |= source is client and self.armed.is_set() and b":ranking" in data
                (server if source is client else client).sendall(data)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
