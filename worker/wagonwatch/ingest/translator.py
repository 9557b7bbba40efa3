"""From the bytes of one source's message to its events, or to what its dead letter keeps."""

import asyncio
import base64
from collections.abc import Container
from typing import Any

import orjson

from wagonwatch.ingest.config import Source
from wagonwatch.ingest.formats.decoder import Decoder, SchemaNeededError, parse_json
from wagonwatch.ingest.mapping.mapper import Events, Mapper
from wagonwatch.ingest.mapping.paths import Scope, compile_path, header_name
from wagonwatch.ingest.mapping.shortcut import compile_shortcut
from wagonwatch.ingest.mapping.values import to_text
from wagonwatch.ingest.message import Refusal, UnmappableError
from wagonwatch.ingest.omissions import Omissions
from wagonwatch_schemas.dead_letters import Category

EVENT_OPTIONS = orjson.OPT_UTC_Z

_NOTHING = object()


def encode_event(event: dict[str, Any]) -> bytes:
    return orjson.dumps(event, option=EVENT_OPTIONS)


class Translator:
    def __init__(self, name: str, source: Source) -> None:
        self.name = name
        self.source = source
        self.decoder = Decoder(name, source.format)
        self.mapper = Mapper(source)
        self.shortcut = compile_shortcut(source)
        self._table = source.table
        self.omissions = Omissions([*source.omit, *source.passphrase_keys])
        self.headers_read = {header_name(route) for route in source.routes if route.origin == "$headers"}

    def translate(
        self, message: Any, is_document: bool = False, only: Container[int] | None = None
    ) -> tuple[Events, Refusal | None]:
        """The last two arguments are those of the `Refusal`, when a dead letter is tried again.

        Raises `SchemaNeededError`, before anything has been changed.
        """
        if not message.value:
            # A tombstone only tells Kafka to forget a key.
            return [], None
        document = _NOTHING
        try:
            document = self.document(message, is_document)
            event = self.shortcut(document) if self.shortcut and only is None else None
            if event is not None:
                return [(self._table, event)], None
            events, problems = self.mapper.map(document, Scope(message, self.decoder.key), only)
        except UnmappableError as error:
            return [], self._refusal(message, document, is_document, error.category, str(error))
        if not problems:
            return events, None
        first = next(iter(problems.values()))
        others = len(set(problems.values())) - 1
        cause = f"{first}. {others:,} more items were refused" if others else str(first)
        refusal = self._refusal(message, document, is_document, first.category, cause)
        is_partial = bool(events) or only is not None
        return events, refusal._replace(items=sorted(problems) if is_partial else None)

    def translate_now(self, message: Any) -> tuple[Events, Refusal | None]:
        """For commands, which stop where the running bridge would wait for the registry."""
        while True:
            try:
                return self.translate(message)
            except SchemaNeededError as needed:
                self.decoder.load(needed.frame)

    async def translate_soon(
        self, message: Any, is_document: bool = False, only: Container[int] | None = None
    ) -> tuple[Events, Refusal | None]:
        """It fetches schemas on a thread, and raises `RegistryUnavailableError` if it cannot."""
        while True:
            try:
                return self.translate(message, is_document, only)
            except SchemaNeededError as needed:
                await asyncio.to_thread(self.decoder.load, needed.frame)

    def document(self, message: Any, is_document: bool = False) -> Any:
        """Omitted keys go first of all, so that no mapping, cause or log can show them."""
        document = parse_json(message.value) if is_document else self.decoder.value(message)
        if self.omissions:
            if type(document) is str:
                raise UnmappableError(
                    "It is text in quotes, and not an object, as if it had been encoded twice"
                )
            self.omissions.remove_from(document)
        return document

    def passphrases(self, message: Any) -> list[str]:
        """What the message gives as its passphrase: one for each message of a batch, or none at all."""
        get = compile_path(self.source.passphrase or "$")
        scope = Scope(message, self.decoder.key)
        offered = []
        try:
            for root in self.mapper.roots(self.decoder.value(message), scope):
                scope.root = root
                offered.append(to_text(get(root, scope)) or "")
        except (UnmappableError, SchemaNeededError, ValueError):
            return []
        return offered

    def _refusal(
        self, message: Any, document: Any, is_document: bool, category: Category, cause: str
    ) -> Refusal:
        cause = f"{self.name}: {cause[:500]}."
        if not self.omissions:
            return Refusal(category, cause, message.value, is_document)
        if document is not _NOTHING:
            try:
                return Refusal(category, cause, orjson.dumps(document, default=_as_text), is_document=True)
            except orjson.JSONEncodeError:
                pass
        return Refusal(category, f"{cause} It is not kept, since it may hold what must be omitted.", None)


def _as_text(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
