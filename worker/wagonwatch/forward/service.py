"""Wiring the receivers to Kafka and Redis."""

import asyncio
import re
import signal
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version

import httpx

from wagonwatch.adapters.redis.client import Client, connect
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.settings import Settings
from wagonwatch.core.errors import UserError
from wagonwatch.forward.alertmanager import Labels, Mirror
from wagonwatch.forward.endpoint import TIMEOUT_SECONDS, parse_url
from wagonwatch.forward.feed import open_feed
from wagonwatch.forward.signing import Signer
from wagonwatch.forward.webhook import Webhook, default_name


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
        self._settings, self._labels = settings, Labels(settings.prefix, labels)
        self._alertmanagers = [parse_url(url, "--alertmanager") for url in alertmanagers]
        self._hook = (parse_url(webhook, "--webhook"), Signer.from_environment()) if webhook else None
        self._name = name or (default_name(self._hook[0]) if self._hook else "")

    async def run(self, resend_seconds: float, new_only: bool) -> None:
        """Until SIGTERM or Ctrl-C. Requests under way to the webhook are finished first."""
        stop, keys = asyncio.Event(), Keys(self._settings.prefix)
        async with connect(self._settings) as redis, _http() as http:
            with ExitStack() as stack:
                feed = self._hook and stack.enter_context(open_feed(self._settings, self._name, new_only))
                for number in (signal.SIGTERM, signal.SIGINT):
                    asyncio.get_running_loop().add_signal_handler(number, stop.set)
                main = asyncio.ensure_future(
                    self._webhook(http, redis).run(feed, stop) if feed else stop.wait()
                )
                mirrors = [
                    asyncio.create_task(Mirror(http, url, redis, keys, self._labels).run(resend_seconds))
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
        async with connect(self._settings) as redis, _http() as http:
            return await self._webhook(http, redis).retry_refused()

    def _webhook(self, http: httpx.AsyncClient, redis: Client) -> Webhook:
        if not self._hook:
            raise UserError("--retry-refused needs the --webhook that refused the messages.")
        return Webhook(http, *self._hook, redis, f"{self._settings.prefix}:forward:{self._name}:refused")


def _http() -> httpx.AsyncClient:
    return httpx.AsyncClient(
        timeout=TIMEOUT_SECONDS, headers={"user-agent": f"wagonwatch/{version('wagonwatch')}"}
    )
