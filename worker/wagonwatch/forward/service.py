"""Wiring the receivers to Kafka and Redis."""

import asyncio
import re
import signal
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version
from typing import NamedTuple

import httpx

from wagonwatch.adapters.redis.client import Client, connect
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.settings import Settings
from wagonwatch.core.errors import UserError
from wagonwatch.forward.alertmanager import AlertmanagerMirror, Labels
from wagonwatch.forward.endpoint import TIMEOUT_SECONDS, parse_url
from wagonwatch.forward.reader import open_reader
from wagonwatch.forward.signing import Signer
from wagonwatch.forward.webhook import Webhook, default_name


class _Receiver(NamedTuple):
    url: httpx.URL
    signer: Signer


class Forwarder:
    """Making one checks the options, and connects to nothing."""

    def __init__(
        self,
        settings: Settings,
        alertmanagers: Sequence[str],
        labels: Sequence[str],
        webhook: str | None,
        name: str | None,
    ) -> None:
        if not alertmanagers and not webhook:
            raise UserError("Say where alerts go: --alertmanager URL, --webhook URL or both.")
        if name and not re.fullmatch(r"[A-Za-z0-9._-]{1,64}", name):
            raise UserError("--name takes up to 64 letters, digits, dots, dashes and underscores.")
        self._settings = settings
        self._tls = settings.forward_tls()
        self._labels = Labels(settings.prefix, labels)
        self._alertmanagers = [parse_url(url, "--alertmanager") for url in alertmanagers]
        self._receiver = (
            _Receiver(parse_url(webhook, "--webhook"), Signer.from_environment()) if webhook else None
        )
        self._name = name or (default_name(self._receiver.url) if self._receiver else "")

    async def run(self, resend_seconds: float, new_only: bool) -> None:
        """Until SIGTERM or Ctrl-C. Requests under way to the webhook are finished first."""
        stop = asyncio.Event()
        keys = Keys(self._settings.prefix)
        async with connect(self._settings) as redis, self._http() as http:
            with ExitStack() as stack:
                reader = self._receiver and stack.enter_context(
                    open_reader(self._settings, self._name, new_only)
                )
                for number in (signal.SIGTERM, signal.SIGINT):
                    asyncio.get_running_loop().add_signal_handler(number, stop.set)
                main = asyncio.ensure_future(
                    self._webhook(http, redis).run(reader, stop) if reader else stop.wait()
                )
                mirrors = [
                    asyncio.create_task(
                        AlertmanagerMirror(http, url, redis, keys, self._labels).run(resend_seconds)
                    )
                    for url in self._alertmanagers
                ]
                done, _ = await asyncio.wait([main, *mirrors], return_when=asyncio.FIRST_COMPLETED)
                stop.set()
                for mirror in mirrors:
                    mirror.cancel()
                await asyncio.wait([main, *mirrors])
                for task in done:
                    task.result()

    async def retry_refused(self) -> tuple[int, list[str]]:
        async with connect(self._settings) as redis, self._http() as http:
            return await self._webhook(http, redis).retry_refused()

    def _webhook(self, http: httpx.AsyncClient, redis: Client) -> Webhook:
        if not self._receiver:
            raise UserError("--retry-refused needs the --webhook that refused the messages.")
        refused_key = f"{self._settings.prefix}:forward:{self._name}:refused"
        return Webhook(http, self._receiver.url, self._receiver.signer, redis, refused_key)

    def _http(self) -> httpx.AsyncClient:
        headers = {"user-agent": f"wagonwatch/{version('wagonwatch')}"}
        return httpx.AsyncClient(timeout=TIMEOUT_SECONDS, headers=headers, verify=self._tls or True)
