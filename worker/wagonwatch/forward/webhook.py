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
from wagonwatch.forward.endpoint import TIMEOUT_SECONDS, describe, host_and_port
from wagonwatch.forward.reader import AlertReader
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
    """Two receivers must never share a position in the topic."""
    return hashlib.sha256(str(url.copy_with(userinfo=b"")).encode()).hexdigest()[:12]


class Webhook:
    def __init__(
        self, http: httpx.AsyncClient, url: httpx.URL, signer: Signer, redis: Client, key: str
    ) -> None:
        """Messages that the receiver will not take are set aside in the hash `key`, by id."""
        self._http = http
        self._url = url
        self._signer = signer
        self._redis = redis
        self._key = key
        self._backlog = Backlog()

    async def run(self, reader: AlertReader, stop: asyncio.Event) -> None:
        backlog = self._backlog
        saved_at = 0.0
        log.info("Posting alerts to %s.", host_and_port(self._url))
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
                    for message in await asyncio.to_thread(reader.read, wait):
                        backlog.add(message)
                if time.monotonic() > saved_at + 1:
                    await asyncio.to_thread(reader.save_position, backlog.oldest())
                    saved_at = time.monotonic()
        except UserError:
            reader.save_position(backlog.oldest())
            raise
        reader.save_position(backlog.oldest())

    async def retry_refused(self) -> tuple[int, list[str]]:
        """Try each once more. Returns how many were taken, and what was said of the rest."""
        bodies = {key.decode(): body async for key, body in self._redis.hscan_iter(self._key)}
        data = {message_id: orjson.loads(body)["data"] for message_id, body in bodies.items()}
        left = []
        for message_id in sorted(bodies, key=lambda key: data[key]["sequence"]):
            message = PendingMessage(message_id, data[message_id]["wagon_id"], bodies[message_id])
            reply = await self._post(message)
            if reply.answer is Answer.TAKEN:
                await self._redis.hdel(self._key, message_id)
            else:
                left.append(f"{message_id} of wagon {message.wagon_id}: {reply.cause}")
        return len(bodies) - len(left), left

    async def _deliver(self, messages: list[PendingMessage]) -> None:
        replies = dict(zip(messages, await asyncio.gather(*map(self._post, messages)), strict=True))
        answers = {message: reply.answer for message, reply in replies.items()}
        asked = max(reply.retry_after for reply in replies.values())
        given_up = self._backlog.settle(answers, time.monotonic(), asked)
        for message, reply in replies.items():
            about = {
                "message_id": message.id,
                "wagon_id": message.wagon_id,
                "tries": message.failures,
            }
            if message in given_up and await self._set_aside(message):
                text = "%s keeps refusing a message (%s), which is set aside in %s for --retry-refused."
                log.error(text, host_and_port(self._url), reply.cause, self._key, extra=about)
            elif reply.answer is not Answer.TAKEN:
                log.warning(
                    "%s did not take a message (%s); it will be sent again.",
                    host_and_port(self._url),
                    reply.cause,
                    extra=about,
                )

    async def _set_aside(self, message: PendingMessage) -> bool:
        try:
            await self._redis.hset(self._key, message.id, message.body)
        except Exception as error:
            if not is_outage(error):
                raise
            return False
        self._backlog.remove(message)
        return True

    async def _post(self, message: PendingMessage) -> Reply:
        headers = self._signer.headers(message.id, message.body) | {
            "content-type": "application/cloudevents+json"
        }
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                self._http.stream("POST", self._url, content=message.body, headers=headers) as response,
            ):
                async for _ in response.aiter_raw():
                    pass  # Read to its end, the connection can be used again.
        except (httpx.HTTPError, TimeoutError) as error:
            return Reply(Answer.AWAY, describe(error))
        status = response.status_code
        if status == httpx.codes.GONE:
            raise UserError(
                f"The webhook at {host_and_port(self._url)} wants no more messages (HTTP 410). "
                "Nothing is lost: start again when it does."
            )
        if response.is_success:
            return Reply(Answer.TAKEN, "")
        asked = response.headers.get("retry-after", "")
        seconds = min(int(asked[:9]), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0
        return Reply(_ANSWERS.get(status, Answer.FAILED), f"HTTP {status}", seconds)
