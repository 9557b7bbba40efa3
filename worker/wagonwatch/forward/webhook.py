"""Posting every alert message to a webhook, at least once and in order for each wagon."""

import asyncio
import hashlib
import logging
import time
from typing import NamedTuple

import httpx
import orjson

from wagonwatch.adapters.redis.client import Client, is_outage
from wagonwatch.core.errors import UserError
from wagonwatch.forward.backlog import Answer, Backlog, PendingMessage
from wagonwatch.forward.endpoint import TIMEOUT_SECONDS, describe, place
from wagonwatch.forward.feed import AlertReader
from wagonwatch.forward.signing import Signer

_AT_ONCE = 8
# Beyond this many, messages wait in Kafka.
_MOST_HELD = 1000
_LONGEST_RETRY_AFTER = 3600
# Other 4xx answers speak of the address or the credentials.
_ANSWERS = (
    dict.fromkeys((400, 409, 413, 415, 422), Answer.REJECTED)
    | dict.fromkeys((502, 503, 504), Answer.AWAY)
    | {429: Answer.THROTTLED}
)

log = logging.getLogger(__name__)


class Reply(NamedTuple):
    answer: Answer
    cause: str
    retry_after: int = 0


def default_name(url: httpx.URL) -> str:
    """Two receivers must never share a place."""
    return hashlib.sha256(str(url.copy_with(userinfo=b"")).encode()).hexdigest()[:12]


class Webhook:
    def __init__(
        self, http: httpx.AsyncClient, url: httpx.URL, signer: Signer, redis: Client, key: str
    ) -> None:
        """Messages that the receiver will not take are set aside in the hash `key`, by id."""
        self._http, self._url, self._signer, self._redis, self._key = http, url, signer, redis, key
        self._backlog = Backlog()

    async def run(self, feed: AlertReader, stop: asyncio.Event) -> None:
        backlog, kept_at = self._backlog, 0.0
        log.info("Posting alerts to %s.", place(self._url))
        if count := await self._redis.hlen(self._key):
            log.warning("%d messages are set aside in %s. Send them with --retry-refused.", count, self._key)
        try:
            while not stop.is_set():
                if due := backlog.due(time.monotonic(), _AT_ONCE):
                    await self._deliver(due)
                wait = 0 if due else 0.25
                if len(backlog) >= _MOST_HELD:
                    await asyncio.sleep(wait)
                else:
                    for pending_message in await asyncio.to_thread(feed.read, wait):
                        backlog.add(pending_message)
                if time.monotonic() > kept_at + 1:
                    await asyncio.to_thread(feed.keep_place, backlog.oldest())
                    kept_at = time.monotonic()
        except UserError:
            feed.keep_place(backlog.oldest())
            raise
        feed.keep_place(backlog.oldest())

    async def retry_refused(self) -> tuple[int, list[str]]:
        """Try each once more. Returns how many were taken, and what was said of the rest."""
        bodies = {key.decode(): body async for key, body in self._redis.hscan_iter(self._key)}
        data = {message_id: orjson.loads(body)["data"] for message_id, body in bodies.items()}
        left = []
        for message_id in sorted(bodies, key=lambda key: data[key]["sequence"]):
            pending_message = PendingMessage(message_id, data[message_id]["wagon_id"], bodies[message_id])
            if (reply := await self._post(pending_message)).answer is Answer.TAKEN:
                await self._redis.hdel(self._key, message_id)
            else:
                left.append(f"{message_id} of wagon {pending_message.wagon_id}: {reply.cause}")
        return len(bodies) - len(left), left

    async def _deliver(self, pending_messages: list[PendingMessage]) -> None:
        replies = dict(
            zip(pending_messages, await asyncio.gather(*map(self._post, pending_messages)), strict=True)
        )
        answers = {pending_message: reply.answer for pending_message, reply in replies.items()}
        asked = max(reply.retry_after for reply in replies.values())
        hopeless = self._backlog.settle(answers, time.monotonic(), asked)
        for pending_message, reply in replies.items():
            about = {
                "message_id": pending_message.id,
                "wagon_id": pending_message.wagon_id,
                "tries": pending_message.failures,
            }
            if pending_message in hopeless and await self._set_aside(pending_message):
                text = "%s keeps refusing a message (%s), which is set aside in %s for --retry-refused."
                log.error(text, place(self._url), reply.cause, self._key, extra=about)
            elif reply.answer is not Answer.TAKEN:
                log.warning(
                    "%s did not take a message (%s); it will be sent again.",
                    place(self._url),
                    reply.cause,
                    extra=about,
                )

    async def _set_aside(self, pending_message: PendingMessage) -> bool:
        try:
            await self._redis.hset(self._key, pending_message.id, pending_message.body)
        except Exception as error:
            if not is_outage(error):
                raise
            return False
        self._backlog.remove(pending_message)
        return True

    async def _post(self, pending_message: PendingMessage) -> Reply:
        headers = self._signer.headers(pending_message.id, pending_message.body) | {
            "content-type": "application/cloudevents+json"
        }
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                self._http.stream(
                    "POST", self._url, content=pending_message.body, headers=headers
                ) as response,
            ):
                async for _ in response.aiter_raw():
                    pass  # Read to its end, the connection can be used again.
        except (httpx.HTTPError, TimeoutError) as error:
            return Reply(Answer.AWAY, describe(error))
        status, asked = response.status_code, response.headers.get("retry-after", "")
        if status == 410:
            raise UserError(
                f"The webhook at {place(self._url)} wants no more messages (HTTP 410). "
                "Nothing is lost: start again when it does."
            )
        if response.is_success:
            return Reply(Answer.TAKEN, "")
        seconds = min(int(asked[:9]), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0
        return Reply(_ANSWERS.get(status, Answer.FAILED), f"HTTP {status}", seconds)
