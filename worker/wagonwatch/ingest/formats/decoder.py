"""Choosing how to read a message's bytes, and keeping the reader of each schema."""

import codecs
import os
import time
import uuid
from collections.abc import Callable
from typing import Any

from pydantic_core import from_json

from wagonwatch.ingest.message import MAX_BYTES, UnmappableError

# Newer clients put a schema's id in one of these headers, and not before the bytes.
VALUE_SCHEMA_HEADER = "__value_schema_id"
KEY_SCHEMA_HEADER = "__key_schema_id"

# The first byte of a frame says what follows: a number of four bytes, or a GUID of sixteen.
_NUMBERED = b"\x00"
_NUMBERED_LENGTH = 5
_FRAME_LENGTHS = {_NUMBERED: _NUMBERED_LENGTH, b"\x01": 17}
# A schema that the registry lacks is asked for again after this long.
_REFUSAL_SECONDS = 5
_MAX_REFUSALS = 1000

Reader = Callable[[bytes], Any]


class SchemaNeededError(Exception):
    """Call `Decoder.load` with its frame, which may take long, and then decode again."""

    def __init__(self, frame: bytes) -> None:
        self.frame = frame


def source_variable(source_name: str, setting: str) -> str:
    """The environment variable that gives one source a setting of its own."""
    return f"WAGONWATCH_SOURCE_{source_name}_{setting}".upper().replace("-", "_")


def parse_json(body: bytes) -> Any:
    try:
        return from_json(body.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        raise UnmappableError(f"It is not JSON: {error}") from None


class Decoder:
    def __init__(self, source_name: str, format_name: str) -> None:
        self._format = format_name
        self._readers: dict[bytes, Reader] = {}
        self._refusals: dict[bytes, tuple[float, str]] = {}
        self._is_binary = format_name in ("avro", "protobuf")
        self._parse: Reader = parse_json
        if format_name == "xml":
            from wagonwatch.ingest.formats.xml import parse_xml

            self._parse = parse_xml
        if self._is_binary:
            from wagonwatch.ingest.formats.registry import SchemaRegistry

            own = source_variable(source_name, "SCHEMA_REGISTRY")
            has_own = os.environ.get(own) or os.environ.get(f"{own}_FILE")
            self._registry = SchemaRegistry(own if has_own else "WAGONWATCH_SCHEMA_REGISTRY")

    def value(self, message: Any) -> Any:
        body = message.value
        if len(body) > MAX_BYTES:
            raise UnmappableError(f"It has {len(body):,} bytes; the limit is {MAX_BYTES:,}", "too_large")
        if self._is_binary:
            read = self._readers.get(body[:_NUMBERED_LENGTH])
            if read is not None and not message.headers:
                return read(body[_NUMBERED_LENGTH:])
            return self._read_framed(body, _schema_header(message, VALUE_SCHEMA_HEADER))
        if self._format == "xml" or body[:1] != _NUMBERED:
            return self._parse(body)
        # Under a JSON Schema the frame is followed by plain JSON, which needs no registry.
        try:
            return parse_json(body[_NUMBERED_LENGTH:])
        except UnmappableError:
            raise UnmappableError(
                'It has a Schema Registry frame and is not JSON; set format = "avro" or "protobuf"'
            ) from None

    def key(self, message: Any) -> Any:
        """A key is framed like a value, or is JSON, or else is text."""
        key = message.key
        if not key:
            return None
        header = _schema_header(message, KEY_SCHEMA_HEADER)
        is_framed = key[:1] == _NUMBERED
        try:
            if self._is_binary and (header or is_framed):
                return self._read_framed(key, header)
            if is_framed:
                return parse_json(key[_NUMBERED_LENGTH:])
            return parse_json(key) if key[:1] in b'{"' else key.decode()
        except (UnmappableError, UnicodeError):
            raise UnmappableError("$key: the key is not text, JSON or in the source's format") from None

    def load(self, frame: bytes) -> None:
        """It blocks, and raises `RegistryUnavailableError` if it is worth trying again."""
        schema_id = int.from_bytes(frame[1:]) if frame[:1] == _NUMBERED else str(uuid.UUID(bytes=frame[1:]))
        try:
            self._readers[frame] = self._reader_for(schema_id)
        except UnmappableError as error:
            if len(self._refusals) >= _MAX_REFUSALS:
                self._refusals = {}
            self._refusals[frame] = (time.monotonic() + _REFUSAL_SECONDS, str(error))

    def _reader_for(self, schema_id: int | str) -> Reader:
        schema = self._registry.fetch(schema_id)
        # A key need not be in its value's format.
        if schema.type == "JSON":
            return parse_json
        if schema.type == "PROTOBUF":
            from wagonwatch.ingest.formats.protobuf import protobuf_reader

            return protobuf_reader(schema)
        from wagonwatch.ingest.formats.avro import avro_reader

        return avro_reader(schema)

    def _read_framed(self, body: bytes, header: bytes | None) -> Any:
        if header:
            # Protobuf's message indexes follow the id, wherever that is.
            body = header + body
        length = _FRAME_LENGTHS.get(body[:1], 0)
        frame = body[:length]
        read = self._readers.get(frame)
        if read is not None:
            return read(body[length:])
        if not length or len(frame) < length:
            raise UnmappableError(f'It has no Schema Registry frame, which format = "{self._format}" needs')
        until, cause = self._refusals.get(frame, (0, ""))
        if time.monotonic() < until:
            raise UnmappableError(cause)
        raise SchemaNeededError(frame)


def _schema_header(message: Any, name: str) -> bytes | None:
    headers = message.headers
    return dict(headers).get(name) if headers else None
