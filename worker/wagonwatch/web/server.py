"""Listening, but never on a network without tokens."""

import gc
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

import uvicorn

from wagonwatch.adapters.network import is_loopback
from wagonwatch.core.errors import UserError
from wagonwatch.web.app import create_app
from wagonwatch.web.auth.tokens import FORM, Tokens
from wagonwatch.web.connections import Connections
from wagonwatch.web.pages import report_model


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, connections: Connections, announce: Callable[[], None]
    ) -> None:
        super().__init__(config)
        self.connections = connections
        self.announce = announce

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            # Parsed alerts are many small objects, which would set off frequent garbage collections.
            # Freezing keeps the imported modules out of each one.
            gc.freeze()
            gc.set_threshold(50_000)
            self.announce()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Event streams never end by themselves.
        self.connections.closing = True
        await super().shutdown(sockets)


async def run_server(
    connections: Connections,
    address: tuple[str, int],
    tokens: Tokens,
    allowed_hosts: Sequence[str],
    report: Path | None,
    announce: Callable[[str], None],
) -> None:
    host, port = address
    private = is_loopback(host)
    if not tokens and (allowed_hosts or not private):
        raise UserError(
            f"Others could reach the dashboard at {allowed_hosts[0] if private else host}, so it needs "
            f"tokens. Set WAGONWATCH_TOKENS or WAGONWATCH_TOKENS_FILE to entries of the form {FORM}."
        )
    hosts = {name.lower() for name in allowed_hosts} if private or allowed_hosts else None
    if report:
        report_model(report)
    app = create_app(connections, tokens, hosts, report)
    try:
        listener = socket.create_server(address, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --host or --port."
        ) from None
    _, bound_port, *_ = listener.getsockname()
    url_host = f"[{host}]" if ":" in host else host
    url = f"http://{url_host}:{bound_port}"
    config = uvicorn.Config(
        app, log_config=None, access_log=False, server_header=False, ws="none", timeout_graceful_shutdown=5
    )
    await _Server(config, connections, lambda: announce(url)).serve([listener])
