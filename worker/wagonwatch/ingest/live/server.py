"""The bridge's HTTP server: the sources' paths, health and metrics."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from wagonwatch.adapters.network import is_loopback
from wagonwatch.core.errors import UserError
from wagonwatch.ingest.live import metrics
from wagonwatch.ingest.live.access import SHARED_VARIABLE, Secrets
from wagonwatch.ingest.live.outlet import Outlet
from wagonwatch.ingest.live.posts import BodyBudget, PostHandler
from wagonwatch.ingest.translator import Translator

log = logging.getLogger(__name__)

DEFAULT_PORT = 8090
_STOP_SECONDS = 10


class _WithoutRequestText(logging.Filter):
    """aiohttp's error for a malformed request quotes it, secrets and all."""

    def filter(self, record: logging.LogRecord) -> bool:
        kind = record.exc_info[0] if record.exc_info else None
        if kind and kind.__module__.startswith("aiohttp"):
            record.msg = f"A request was malformed ({kind.__name__})."
            record.args = ()
            record.exc_info = None
        return True


log.addFilter(_WithoutRequestText())


class Server:
    """Making one checks the secrets, and opens nothing."""

    def __init__(self, translators: list[Translator], host: str, port: int | None) -> None:
        posted = [translator for translator in translators if translator.source.path]
        self._secrets = {translator: Secrets(translator.name) for translator in posted}
        self._host = host
        self._port = DEFAULT_PORT if port is None and posted else port
        for translator, secrets in self._secrets.items():
            if not secrets and not is_loopback(host):
                raise UserError(
                    f"Others could post to {translator.source.path} at {host}, so it needs a secret. "
                    f"Set {SHARED_VARIABLE} or {SHARED_VARIABLE}_FILE."
                )

    @asynccontextmanager
    async def listening(self, outlet: Outlet, why_not_ready: Callable[[], str | None]) -> AsyncIterator[None]:
        """POSTs that are under way are finished before it ends."""
        if self._port is None:
            yield
            return
        app = self._application(outlet, why_not_ready)
        runner = web.AppRunner(app, access_log=None, logger=log, shutdown_timeout=_STOP_SECONDS)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, self._host, self._port).start()
            except OSError as error:
                raise UserError(
                    f"Cannot listen on {self._host}, port {self._port}: {error.strerror}. "
                    "Choose another --host or --port."
                ) from None
            _, port, *_ = runner.addresses[0]
            log.info("Listening on %s, port %d.", self._host, port)
            yield
        finally:
            await runner.cleanup()

    def _application(self, outlet: Outlet, why_not_ready: Callable[[], str | None]) -> web.Application:
        async def alive(_request: web.Request) -> web.Response:
            return web.Response(text="ok\n")

        async def ready(_request: web.Request) -> web.Response:
            cause = why_not_ready()
            status = HTTPStatus.SERVICE_UNAVAILABLE if cause else HTTPStatus.OK
            return web.Response(text=f"{cause or 'ok'}\n", status=status)

        async def measured(_request: web.Request) -> web.Response:
            body = generate_latest(metrics.REGISTRY)
            return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

        app = web.Application()
        app.add_routes([web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", measured)])
        budget = BodyBudget()
        for translator, secrets in self._secrets.items():
            handle = PostHandler(translator, secrets, outlet, budget).handle
            path = translator.source.path
            app.add_routes([web.post(f"{path}", handle), web.post(f"{path}/{{rest:.*}}", handle)])
        return app
