"""Taking a source's messages by HTTP POST. A POST is answered only once Kafka has all that it gave."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

import xxhash
from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from aiokafka import errors

from wagonwatch.ingest.formats.registry import RegistryUnavailableError
from wagonwatch.ingest.letters import Place
from wagonwatch.ingest.live import metrics
from wagonwatch.ingest.live.access import Secrets
from wagonwatch.ingest.live.outlet import Batch, Outlet
from wagonwatch.ingest.message import MAX_BYTES, Message
from wagonwatch.ingest.translator import Translator

_READ_SECONDS = 30
_KAFKA_SECONDS = 20
_MAX_BYTES_IN_HAND = 32 << 20
_MAX_URL_LENGTH = 256
_RETRY_AFTER = {"Retry-After": "5"}


class _RefusedError(Exception):
    def __init__(self, status: HTTPStatus, cause: str, headers: dict[str, str] | None = None) -> None:
        self.response = web.json_response({"error": cause}, status=status, headers=headers)


class BodyBudget:
    """Bounds the bytes of all the POSTs that are being handled."""

    def __init__(self) -> None:
        self.in_hand = 0

    @contextmanager
    def lending(self) -> Iterator[bytearray]:
        body = bytearray()
        try:
            yield body
        finally:
            self.in_hand -= len(body)

    def extend(self, body: bytearray, chunk: bytes) -> None:
        if len(body) + len(chunk) > MAX_BYTES:
            raise _too_large()
        if self.in_hand + len(chunk) > _MAX_BYTES_IN_HAND:
            raise _RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, "The bridge is busy.", _RETRY_AFTER)
        body += chunk
        self.in_hand += len(chunk)


class PostHandler:
    def __init__(self, translator: Translator, secrets: Secrets, outlet: Outlet, budget: BodyBudget) -> None:
        self._translator = translator
        self._secrets = secrets
        self._outlet = outlet
        self._budget = budget

    async def handle(self, request: web.Request) -> web.Response:
        try:
            with self._budget.lending() as body:
                response = await self._take(request, body)
        except _RefusedError as refused:
            response = refused.response
        metrics.POSTS.labels(self._translator.name, response.status).inc()
        return response

    async def _take(self, request: web.Request, body: bytearray) -> web.Response:
        source = self._translator.source
        if not self._secrets and "Origin" in request.headers:
            # Any page that is open in a browser on this machine can post to loopback.
            raise _RefusedError(HTTPStatus.FORBIDDEN, "A browser needs a token to post here.")
        is_admitted = not self._secrets or self._secrets.accepts_header(
            request.headers.get("Authorization", "")
        )
        if not is_admitted and not source.passphrase:
            raise _unauthorized()
        await self._read(request, body)
        url = request.match_info.get("rest", "")[:_MAX_URL_LENGTH].encode(errors="replace").decode()
        message = Message(bytes(body), None, self._headers(request), int(time.time() * 1000), url or None)
        if not is_admitted:
            offered = self._translator.passphrases(message)
            if not offered or not all(map(self._secrets.accepts, offered)):
                raise _unauthorized()
        if not body:
            raise _RefusedError(HTTPStatus.BAD_REQUEST, "The POST has no body.")
        return await self._pass_on(message)

    async def _read(self, request: web.Request, body: bytearray) -> None:
        if (request.content_length or 0) > MAX_BYTES:
            raise _too_large()
        try:
            async with asyncio.timeout(_READ_SECONDS):
                async for chunk in request.content.iter_any():
                    self._budget.extend(body, chunk)
        except TimeoutError:
            raise _RefusedError(HTTPStatus.REQUEST_TIMEOUT, "The body did not come in time.") from None
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise _RefusedError(HTTPStatus.BAD_REQUEST, "The body is cut short or wrongly encoded.") from None

    def _headers(self, request: web.Request) -> list[tuple[str, bytes | None]]:
        """Any other header may hold a secret of the sender's, which a dead letter must not keep."""
        return [
            (name.lower(), value.encode(errors="replace"))
            for name, value in request.headers.items()
            if name.lower() in self._translator.headers_read
        ]

    async def _pass_on(self, message: Message) -> web.Response:
        translator = self._translator
        batch = Batch(self._outlet)
        try:
            events, refusal = await translator.translate_soon(message)
            batch.add(translator.name, events)
            if refusal:
                # A sender's retry gives the same place, and so the same letter.
                content = repr((message.url, message.headers, refusal.cause)).encode() + (
                    refusal.value or b""
                )
                place = Place(translator.source.path or "", 0, xxhash.xxh3_64_intdigest(content) >> 11)
                batch.refuse(translator, place, message, refusal)
            await asyncio.wait_for(self._outlet.send(batch), _KAFKA_SECONDS)
        except RegistryUnavailableError:
            cause = "The Schema Registry is out of reach."
            raise _RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, cause, _RETRY_AFTER) from None
        except (errors.KafkaError, TimeoutError):
            raise _RefusedError(
                HTTPStatus.SERVICE_UNAVAILABLE, "Kafka is out of reach.", _RETRY_AFTER
            ) from None
        if refusal and refusal.value is None:
            raise _RefusedError(HTTPStatus.BAD_REQUEST, refusal.cause)
        answer = {"events": len(events), "dead_letter": refusal and refusal.cause}
        return web.json_response(answer, status=HTTPStatus.ACCEPTED)


def _too_large() -> _RefusedError:
    return _RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"The limit is {MAX_BYTES:,} bytes.")


def _unauthorized() -> _RefusedError:
    cause = "The token or passphrase is missing or wrong."
    return _RefusedError(HTTPStatus.UNAUTHORIZED, cause, {"WWW-Authenticate": "Bearer"})
