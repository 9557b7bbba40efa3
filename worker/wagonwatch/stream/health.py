"""Liveness, readiness and metrics over HTTP, on a thread that answers even if the worker is stuck."""

import asyncio
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler

from wagonwatch.core.errors import UserError
from wagonwatch.stream.partition.task import PartitionTask


class HealthChecks:
    def __init__(self, stall_seconds: float) -> None:
        self.polled_at = time.monotonic()
        self.trouble: str | None = "starting"
        self._stall_seconds = stall_seconds
        self._outage: str | None = None
        # When a rebalance began, and when Kafka last failed to answer or came back.
        self._unsettled_at = self._outage_at = self.polled_at
        self._partitions: Mapping[int, PartitionTask] = {}
        self._settled: asyncio.Event | None = None

    def begin(self, partitions: Mapping[int, PartitionTask], settled: asyncio.Event) -> None:
        self._partitions, self._settled, self.polled_at, self.trouble = (
            partitions,
            settled,
            time.monotonic(),
            None,
        )
        self.unsettle()

    def unsettle(self) -> None:
        self._unsettled_at = time.monotonic()

    def note_kafka(self, outage: str | None) -> None:
        if outage or self._outage:
            self._outage_at = time.monotonic()
        self._outage = outage

    def stall(self) -> str | None:
        """What a restart might cure. An outage of Kafka or Redis is not that."""
        long_ago = time.monotonic() - self._stall_seconds
        if self._settled is None or self.trouble or self._outage_at > long_ago:
            return None
        if not self._settled.is_set():
            return "the consumer cannot join its group" if self._unsettled_at < long_ago else None
        if self.polled_at < long_ago:
            return "the consumer has stopped polling"
        stuck = [
            n for n, p in list(self._partitions.items()) if p.trouble is None and p.progressed_at < long_ago
        ]
        return f"partitions {stuck} have input but make no progress" if stuck else None

    def hindrance(self) -> str | None:
        if cause := self.trouble or self._outage or self.stall():
            return cause
        if not (self._settled and self._settled.is_set()):
            return "joining the group"
        troubles = (f"partition {n}: {p.trouble}" for n, p in list(self._partitions.items()) if p.trouble)
        return next(troubles, None)


@contextmanager
def serve_health(health: HealthChecks, host: str, port: int) -> Iterator[str]:
    """Yields the address. Port 0 takes any that is free."""

    class Handler(MetricsHandler):
        timeout = 10

        def handle(self) -> None:
            # A probe that hangs up early would put a bare traceback in the log.
            with suppress(ConnectionError):
                super().handle()

        def do_GET(self) -> None:
            if self.path.partition("?")[0] == "/metrics":
                super().do_GET()
            elif check := {"/healthz": health.stall, "/readyz": health.hindrance}.get(self.path):
                cause = check()
                self.send_response(503 if cause else 200)
                self.send_header("Content-Type", "text/plain; charset=utf-8")
                self.end_headers()
                self.wfile.write(f"{cause or 'ok'}\n".encode())
            else:
                self.send_error(404)

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()
